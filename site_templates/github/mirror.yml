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
  LOG: << log >>
{% if policy %}
  POLICY: << policy >>
{% else %}
  LOG_KEY: << vkey >>
{% endif %}
  PRODUCER_KEYS: << producers >>
  FLAGS: << flags >>
{% endblock %}
{% block update %}
  update:
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pages: read
    outputs:
      changed: ${{ steps.mirror.outputs.changed }}
    steps:
      - uses: actions/checkout@v7
        with:
          ref: << branch >>
{% include "install.yml" %}
      # A run that finds nothing new still deploys if the last deployment failed. It also does so
      # once a month, since GitHub stops the schedule of a repository that is quiet for 60 days.
      - name: See whether a deployment is due
        id: due
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          commit=$(git rev-parse HEAD)
          days=$(( ($(date +%s) - $(git log -1 --format=%ct)) / 86400 ))
          if [ "$GITHUB_EVENT_NAME" != schedule ] || [ "$days" -ge 30 ] ||
            ! live=$(gh api "repos/$GITHUB_REPOSITORY/pages" --jq .html_url) ||
            [ "$(curl -fsSL -m 30 "${live%/}/deployed/$commit.txt")" != "$commit" ]; then
            echo "due=true" >> "$GITHUB_OUTPUT"
          fi
      # A cosignature becomes public only through the push, which makes the copy durable first.
      - name: Mirror
        id: mirror
        env:
          DUE: ${{ steps.due.outputs.due }}
{% if cosigns %}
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
          if [ "$DUE" = true ] || ! git diff --cached --quiet; then
            git config user.name capsulelog
            git config user.email capsulelog@localhost
            git commit --quiet --allow-empty -m "Update the mirror"
            # The next runner knows of a fork only from this push, so it is worth a second try.
            git push --quiet || { [ "$status" = 1 ] && git pull --quiet --rebase && git push --quiet; }
            echo "changed=true" >> "$GITHUB_OUTPUT"
          fi
      - name: Raise the alarm
        if: ${{ steps.mirror.outputs.status != '0' }}
        run: |
          echo "::error::The log did not pass. See the step Mirror."
          exit 1
      - name: Check that the schedule can run
        if: ${{ github.event_name != 'schedule' }}
        env:
          BRANCH: << branch >>
          DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
        run: |
          if [ "$BRANCH" != "$DEFAULT_BRANCH" ]; then
            echo "::error::GitHub runs schedules only on the default branch. Make $BRANCH the default, in Settings > General."
            exit 1
          fi

{% endblock %}
{% block needs %}
    needs: update
    if: ${{ !cancelled() && needs.update.outputs.changed }}
{% endblock %}
{% block live %}${{ steps.deploy.outputs.page_url }}{% endblock %}
{% block guard %}{% endblock %}
