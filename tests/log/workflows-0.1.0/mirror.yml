# Written by capsulelog. The repository variable CAPSULELOG_SOURCE overrides what is installed.
name: Mirror a log
on:
  schedule:
    - cron: "17,47 * * * *"
  push:
    branches: ["main"]
  workflow_dispatch:

permissions: {}

# Runs wait their turn. Without `queue`, a newer run would cancel one that is waiting.
concurrency:
  group: capsulelog
  queue: max

# Named, bash also runs with pipefail.
defaults:
  run:
    shell: bash

env:
  FOLDER: "logs"
  CHECKPOINT: "THE-HASH/checkpoint"
  LOG: "THE-URL"
  LOG_KEY: "THE-VKEY"
  PRODUCER_KEYS: ""
  FLAGS: ""

jobs:
  update:
    runs-on: ubuntu-latest
    permissions:
      contents: write
    outputs:
      checkpoint: ${{ steps.gather.outputs.checkpoint }}
      changed: ${{ steps.mirror.outputs.changed }}
    steps:
      - uses: actions/checkout@v7
        with:
          ref: "main"
      - name: Install capsulelog
        env:
          CAPSULELOG_SOURCE: ${{ vars.CAPSULELOG_SOURCE }}
          DEFAULT_SOURCE: "unused==1"
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --quiet -- "${CAPSULELOG_SOURCE:-$DEFAULT_SOURCE}"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      # A cosignature becomes public only through the push, which makes the copy durable first.
      - name: Mirror
        id: mirror
        env:
          WITNESS_KEY: ${{ secrets.WITNESS_KEY }}
        run: |
          options=(--log-key "$LOG_KEY")
          for key in $PRODUCER_KEYS; do options+=(--producer-key "$key"); done
          for flag in $FLAGS; do options+=("$flag"); done
          (umask 077 && printenv WITNESS_KEY > "$RUNNER_TEMP/witness.key")
          options+=(--witness-key "$RUNNER_TEMP/witness.key")
          status=0
          capsulelog mirror "${options[@]}" -- "$LOG" "$FOLDER" || status=$?
          rm -f "$RUNNER_TEMP/witness.key"
          echo "status=$status" >> "$GITHUB_OUTPUT"
          # With any status but a verdict, the run broke off, and may have left half a copy.
          case $status in 0 | 1 | 3) ;; *) exit "$status" ;; esac
          git add -- "$FOLDER"
          # Pages ignores a second deployment for one commit, so a run that deploys adds a commit.
          if [ "$GITHUB_EVENT_NAME" != schedule ] || ! git diff --cached --quiet; then
            git config user.name capsulelog
            git config user.email capsulelog@localhost
            git commit --quiet --allow-empty -m "Update the mirror"
            # The next runner knows of a fork only from this push, so it is worth a second try.
            git push --quiet || { [ "$status" = 1 ] && git pull --quiet --rebase && git push --quiet; }
            echo "changed=true" >> "$GITHUB_OUTPUT"
          fi
      - name: Gather what was pushed
        id: gather
        run: |
          mkdir "$RUNNER_TEMP/site"
          git -C "$FOLDER" archive HEAD |
            tar -x -C "$RUNNER_TEMP/site" --anchored --exclude=capsules --exclude=vendor --exclude=.github
          digest=$(sha256sum < "$RUNNER_TEMP/site/$CHECKPOINT")
          echo "checkpoint=$digest" >> "$GITHUB_OUTPUT"
      - uses: actions/upload-pages-artifact@v5
        with:
          path: ${{ runner.temp }}/site
      - name: Raise the alarm
        if: steps.mirror.outputs.status != '0'
        run: |
          echo "::error::The log did not pass. See the step Mirror."
          exit 1

  deploy:
    needs: update
    if: ${{ !cancelled() && needs.update.outputs.checkpoint && needs.update.outputs.changed }}
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/deploy-pages@v5
        id: deploy
      # A deployment can report success and leave the old site up. Caches last ten minutes.
      - name: Read the live checkpoint back
        env:
          EXPECTED: ${{ needs.update.outputs.checkpoint }}
          LIVE: ${{ steps.deploy.outputs.page_url }}
        run: |
          for attempt in $(seq "${TRIES:-44}"); do
            [ "$attempt" = 1 ] || sleep 15
            if [ "$(curl -fsSL -m 30 "${LIVE%/}/$CHECKPOINT?$GITHUB_RUN_ID-$attempt" | sha256sum)" = "$EXPECTED" ]; then
              exit 0
            fi
          done
          echo "::error::The live checkpoint is not the one that was pushed. Push any commit to deploy again."
          exit 1
