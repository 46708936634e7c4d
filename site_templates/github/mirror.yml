{% extends "base.yml" %}
{% block triggers %}
name: Mirror a log
on:
  schedule:
    - cron: "17,47 * * * *"
  push:
    branches: [<< branch >>]
  workflow_dispatch:
{% endblock %}
{% block env %}
  CHECKPOINT: << checkpoint >>
  LOG: << log >>
{% if policy %}
  POLICY: << policy >>
{% else %}
  LOG_KEY: << vkey >>
{% endif %}
  PRODUCER_KEYS: << producers >>
  FLAGS: << flags >>
{% endblock %}
{% block outputs %}
      changed: ${{ steps.mirror.outputs.changed }}
{% endblock %}
{% block update %}
      # A cosignature becomes public only through the push, which makes the copy durable first.
      - name: Mirror
        id: mirror
{% if cosigns %}
        env:
          WITNESS_KEY: ${{ secrets.WITNESS_KEY }}
{% endif %}
        run: |
{% if policy %}
          printenv POLICY > "$RUNNER_TEMP/policy"
          options=(--policy "$RUNNER_TEMP/policy")
{% else %}
          options=(--log-key "$LOG_KEY")
{% endif %}
          for key in $PRODUCER_KEYS; do options+=(--producer-key "$key"); done
          for flag in $FLAGS; do options+=("$flag"); done
{% if cosigns %}
          (umask 077 && printenv WITNESS_KEY > "$RUNNER_TEMP/witness.key")
          options+=(--witness-key "$RUNNER_TEMP/witness.key")
{% endif %}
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
{% endblock %}
{% block after %}
      - name: Raise the alarm
        if: steps.mirror.outputs.status != '0'
        run: |
          echo "::error::The log did not pass. See the step Mirror."
          exit 1
{% endblock %}
{% block deploy_if %}
    if: ${{ !cancelled() && needs.update.outputs.checkpoint && needs.update.outputs.changed }}
{% endblock %}
{% block live %}${{ steps.deploy.outputs.page_url }}{% endblock %}
