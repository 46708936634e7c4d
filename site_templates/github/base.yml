# Written by capsulelog. The repository variable CAPSULELOG_SOURCE overrides what is installed.
{% block triggers %}{% endblock %}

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
  FOLDER: << folder >>
{% block env %}{% endblock %}

jobs:
  update:
    runs-on: ubuntu-latest
    permissions:
      contents: write
    outputs:
      checkpoint: ${{ steps.gather.outputs.checkpoint }}
{% block outputs %}{% endblock %}
    steps:
      - uses: actions/checkout@v7
        with:
          ref: << branch >>
{% block checkout %}{% endblock %}
      - name: Install capsulelog
        env:
          CAPSULELOG_SOURCE: ${{ vars.CAPSULELOG_SOURCE }}
          DEFAULT_SOURCE: << source >>
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --quiet -- "${CAPSULELOG_SOURCE:-$DEFAULT_SOURCE}"
{% if in_agent %}
          # The package is installed by now, so this adds only what its extra needs.
          "$RUNNER_TEMP/venv/bin/pip" install --quiet "capsulelog[ssh]"
{% endif %}
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
{% block update %}{% endblock %}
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
{% block after %}{% endblock %}

  deploy:
    needs: update
{% block deploy_if %}{% endblock %}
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
          LIVE: {% block live %}{% endblock %}

        run: |
          for attempt in $(seq "${TRIES:-44}"); do
            [ "$attempt" = 1 ] || sleep 15
            if [ "$(curl -fsSL -m 30 "${LIVE%/}/$CHECKPOINT?$GITHUB_RUN_ID-$attempt" | sha256sum)" = "$EXPECTED" ]; then
              exit 0
            fi
          done
          echo "::error::The live checkpoint is not the one that was pushed. Push any commit to deploy again."
          exit 1
