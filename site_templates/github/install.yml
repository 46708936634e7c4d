      # This job sees a key, so every dependency is pinned by its hash.
      # The repository variable CAPSULELOG_SOURCE overrides where capsulelog itself comes from.
      - name: Install capsulelog
        env:
          CAPSULELOG_SOURCE: ${{ vars.CAPSULELOG_SOURCE }}
          DEFAULT_SOURCE: << source >>
          PINS: << pins >>
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          pip=$RUNNER_TEMP/venv/bin/pip
          "$pip" install --quiet --require-hashes --only-binary :all: -r "$PINS"
          "$pip" install --quiet --no-deps --no-build-isolation -- "${CAPSULELOG_SOURCE:-$DEFAULT_SOURCE}"
          "$pip" check
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
