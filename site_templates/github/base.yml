# Written by capsulelog.
{% block triggers %}{% endblock %}

permissions: {}

{% block concurrency %}
# Runs wait their turn. Without `queue`, a newer run would cancel one that is waiting.
concurrency:
  group: capsulelog
  queue: max
{% endblock %}

# Named, bash also runs with pipefail.
defaults:
  run:
    shell: bash

env:
  FOLDER: << folder >>
{% block env %}{% endblock %}

jobs:
{% block update %}{% endblock %}
  # It takes the branch as it is now, so a re-run of an old run never puts an old site back.
  deploy:
{% block needs %}{% endblock %}
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v7
        with:
          ref: << branch >>
{% block guard %}
          fetch-depth: 0
      # After a forced push, the live checkpoint is what keeps a fresh clone from forking the log.
      - name: Keep the live log
        if: ${{ !inputs.{% block override %}{% endblock %} }}
        env:
          LIVE: << url >>
        run: |
          refuse() {
            echo "::error::Nothing was deployed, since $1."
            exit 1
          }
          live=$RUNNER_TEMP/live
          answer=$(curl -sSL -m 30 -o "$live" -w '%{http_code}' "${LIVE%/}/checkpoint?$GITHUB_RUN_ID") || true
          [ "$answer" != 404 ] || exit 0
          [ "$answer" = 200 ] || refuse "$LIVE cannot be read. Re-run this when it is back"
          size=$(sed -n 2p "$live")
          root=$(sed -n 3p "$live")
          if ! { [ -n "$root" ] && [ "$size" -le "$(sed -n 2p "$FOLDER/checkpoint")" ] &&
            [ -n "$(git log -1 --format=%H -S"$root" -- ":(glob)**/checkpoint")" ]; }; then
            refuse "the branch has lost the log that is live. Undo the revert or forced push. If you mean to replace that site, choose Run workflow and tick the first box"
          fi
{% endblock %}
      - name: Gather the site
        run: |
          mkdir "$RUNNER_TEMP/site"
          git -C "$FOLDER" archive HEAD | tar -x -C "$RUNNER_TEMP/site" --anchored \
            --exclude=journal --exclude=capsules --exclude=vendor --exclude=.github
          # Pages' cache ignores a query string, but cannot hold an old copy of a new path.
          commit=$(git rev-parse HEAD)
          mkdir -p "$RUNNER_TEMP/site/deployed"
          echo "$commit" > "$RUNNER_TEMP/site/deployed/$commit.txt"
      # A run keeps the artifacts of its earlier attempts, and two of one name cannot be deployed.
      - uses: actions/upload-pages-artifact@v5
        with:
          name: site-${{ github.run_attempt }}
          path: ${{ runner.temp }}/site
      - uses: actions/deploy-pages@v5
        id: deploy
        with:
          artifact_name: site-${{ github.run_attempt }}
      # A deployment can report success and leave the old site up. A 404 may be cached for ten minutes.
      - name: Read the deployment back
        env:
          LIVE: {% block live %}<< url >>{% endblock %}

        run: |
          commit=$(git rev-parse HEAD)
          for attempt in $(seq "${TRIES:-44}"); do
            [ "$attempt" = 1 ] || sleep 15
            if [ "$(curl -fsSL -m 30 "${LIVE%/}/deployed/$commit.txt")" = "$commit" ]; then
              exit 0
            fi
          done
          echo "::error::The live site is not the one that was pushed. Push any commit to deploy again."
          exit 1
