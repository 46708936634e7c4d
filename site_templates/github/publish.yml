{% extends "base.yml" %}
{% block triggers %}
name: Publish capsules
on:
  push:
    branches: [<< branch >>]
  workflow_dispatch:
{% endblock %}
{% block env %}
  CHECKPOINT: checkpoint
  LEDGER: << ledger >>
  LIVE: << url >>
{% endblock %}
{% block update %}
      # A runner remembers nothing, so only the live site can show a revert or a forced push.
      - name: Compare with the live log
        run: |
          live=$RUNNER_TEMP/live
          if ! curl -fsSL -m 30 --retry 2 -o "$live" "${LIVE}checkpoint?$GITHUB_RUN_ID"; then
            echo "::warning::No live checkpoint could be read, which is normal before the first deployment."
            exit 0
          fi
          # Line 2 of a checkpoint is its size, line 3 its root, and a signature starts with its key's id.
          facts() { awk 'NR == 2 { size = $1 } NR == 3 { root = $1 } NR == 5 { key = substr($3, 1, 5) } END { print size, root, key }' "$1"; }
          read -r size root key < <(facts "$FOLDER/checkpoint")
          read -r live_size live_root live_key < <(facts "$live")
          if [ "$key" = "$live_key" ] && [ "$root" != "$live_root" ] && ! [ "$size" -gt "$live_size" ]; then
            echo "::error::The branch does not extend the live log, so appending would fork it. Restore the latest copy of the site."
            exit 1
          fi
      - name: Publish
        env:
          CAPSULELOG_KEY: ${{ secrets.CAPSULELOG_KEY }}
        run: capsulelog publish --push -- "$FOLDER" "$LEDGER"
{% endblock %}
{% block live %}<< url >>{% endblock %}
