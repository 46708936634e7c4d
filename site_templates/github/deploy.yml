{% extends "base.yml" %}
{% block triggers %}
name: Deploy the log
on:
  push:
    branches: [<< branch >>]
  workflow_dispatch:
    inputs:
      replace:
        description: Deploy, whatever is live now
        type: boolean
{% endblock %}
{% block concurrency %}
# One run at a time. Of those that wait, only the newest is kept, and it deploys for them all.
concurrency:
  group: capsulelog
{% endblock %}
{% block override %}replace{% endblock %}
