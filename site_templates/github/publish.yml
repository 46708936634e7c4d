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
{% endblock %}
{% block update %}
      - name: Publish
        env:
          CAPSULELOG_KEY: ${{ secrets.CAPSULELOG_KEY }}
        run: capsulelog publish --push -- "$FOLDER" "$LEDGER"
{% endblock %}
{% block live %}<< url >>{% endblock %}
