# Written by capsulelog. The repository variable CAPSULELOG_SOURCE overrides what is installed.
name: Publish capsules
on:
  push:
    branches: ["main"]
  workflow_dispatch:
    inputs:
      first_deployment:
        description: First deployment (the log has never been live)
        type: boolean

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
  FOLDER: "site"
  CHECKPOINT: checkpoint
  LEDGER: "capsules"
  LIVE: "THE-URL"

jobs:
  update:
    runs-on: ubuntu-latest
    permissions:
      contents: write
    outputs:
      checkpoint: ${{ steps.gather.outputs.checkpoint }}
    steps:
      - uses: actions/checkout@v7
        with:
          ref: "main"
          fetch-depth: 0
      - name: Install capsulelog
        env:
          CAPSULELOG_SOURCE: ${{ vars.CAPSULELOG_SOURCE }}
          DEFAULT_SOURCE: "unused==1"
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --quiet -- "${CAPSULELOG_SOURCE:-$DEFAULT_SOURCE}"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      # A runner remembers nothing. The history shows a revert, and the live site a forced push.
      - name: Publish
        env:
          CAPSULELOG_KEY: ${{ secrets.CAPSULELOG_KEY }}
          FIRST_DEPLOYMENT: ${{ inputs.first_deployment }}
        run: |
          options=(--push --against "$LIVE")
          # A site that is down can answer 404 too, so only run 1 or a person may expect that.
          if [ "$FIRST_DEPLOYMENT" = true ] || [ "$GITHUB_RUN_NUMBER" = 1 ]; then
            options+=(--first-deployment)
          fi
          capsulelog publish "${options[@]}" -- "$FOLDER" "$LEDGER"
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

  deploy:
    needs: update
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
          LIVE: "THE-URL"
        run: |
          for attempt in $(seq "${TRIES:-44}"); do
            [ "$attempt" = 1 ] || sleep 15
            if [ "$(curl -fsSL -m 30 "${LIVE%/}/$CHECKPOINT?$GITHUB_RUN_ID-$attempt" | sha256sum)" = "$EXPECTED" ]; then
              exit 0
            fi
          done
          echo "::error::The live checkpoint is not the one that was pushed. Push any commit to deploy again."
          exit 1
