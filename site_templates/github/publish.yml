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
{% endblock %}
{% block env %}
  CHECKPOINT: checkpoint
  LEDGER: << ledger >>
  LIVE: << url >>
{% endblock %}
{% block checkout %}
          fetch-depth: 0
{% endblock %}
{% block update %}
      # A runner remembers nothing. The history shows a revert, and the live site a forced push.
      - name: Publish
        env:
          CAPSULELOG_KEY: ${{ secrets.CAPSULELOG_KEY }}
          FIRST_DEPLOYMENT: ${{ inputs.first_deployment }}
        run: |
          options=(--push --against "$LIVE")
{% if new %}
          # A site that is down can answer 404 too, so only run 1 or a person may expect that.
          if [ "$FIRST_DEPLOYMENT" = true ] || [ "$GITHUB_RUN_NUMBER" = 1 ]; then
{% else %}
          # A site that is down can answer 404 too, so only a person may expect that.
          if [ "$FIRST_DEPLOYMENT" = true ]; then
{% endif %}
            options+=(--first-deployment)
          fi
          capsulelog publish "${options[@]}" -- "$FOLDER" "$LEDGER"
{% endblock %}
{% block live %}<< url >>{% endblock %}
