{% extends "base.yml" %}
{% block triggers %}
name: Publish capsules
on:
  push:
    branches: [<< branch >>]
  workflow_dispatch:
    inputs:
      first_deployment:
        description: First deployment (the log has never been live)
        type: boolean
      allow_missing_parent:
        description: Log capsules whose parent is nowhere (readers see them as incomplete)
        type: boolean
{% endblock %}
{% block env %}
  LEDGER: << ledger >>
  LIVE: << url >>
{% endblock %}
{% block update %}
  update:
    runs-on: ubuntu-latest
    permissions:
      contents: write
    outputs:
      published: ${{ steps.publish.outputs.published }}
    steps:
      - uses: actions/checkout@v7
        with:
          ref: << branch >>
          fetch-depth: 0
{% include "install.yml" %}
      # A runner remembers nothing. The history shows a revert, and the live site a forced push.
      - name: Publish
        id: publish
        env:
          CAPSULELOG_KEY: ${{ secrets.CAPSULELOG_KEY }}
          FIRST_DEPLOYMENT: ${{ inputs.first_deployment }}
          ALLOW_MISSING_PARENT: ${{ inputs.allow_missing_parent }}
        run: |
          options=(--push --keep-going --against "$LIVE")
          # A site that is down can answer 404 too, so only a person may expect that.
          [ "$FIRST_DEPLOYMENT" != true ] || options+=(--first-deployment)
          [ "$ALLOW_MISSING_PARENT" != true ] || options+=(--allow-missing-parent)
          status=0
          capsulelog publish "${options[@]}" -- "$FOLDER" "$LEDGER" | tee "$RUNNER_TEMP/summary" || status=$?
          # Status 1 is a refused capsule or a refused site. Only the first has a summary.
          if [ "$status" = 1 ] && [ -s "$RUNNER_TEMP/summary" ]; then
            echo "refused=true" >> "$GITHUB_OUTPUT"
          elif [ "$status" != 0 ]; then
            exit "$status"
          fi
          echo "published=true" >> "$GITHUB_OUTPUT"
      - name: Report refused capsules
        if: ${{ steps.publish.outputs.refused }}
        run: |
          echo "::error::The step Publish names the capsules that it refused. The rest are logged." \
            "A refused capsule's descendants wait for it, and go in with it once the cause is mended." \
            "If it can never be logged, remove it from $LEDGER/, then choose Run workflow and tick" \
            "'Log capsules whose parent is nowhere'."
          exit 1

{% endblock %}
{% block needs %}
    needs: update
    if: ${{ !cancelled() && needs.update.outputs.published }}
{% endblock %}
{% block override %}first_deployment{% endblock %}
