# Keeps one comment with the gate's verdict on each pull request, also on those from forks.
# This job may write, so it must never check out or run anything from a pull request.
name: Benchmark Guardian comment

on:
  workflow_run:
    workflows: [Benchmark Guardian]
    types: [completed]

permissions:
  actions: read
  contents: read
  pull-requests: write

concurrency:
  group: guardian-comment-{{ expression("github.event.workflow_run.head_repository.id") }}-{{ expression("github.event.workflow_run.head_branch") }}

jobs:
  comment:
    if: github.event.workflow_run.event == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - name: Check out the default branch
        uses: actions/checkout@v7
        with:
          persist-credentials: false
{% include "github/_install.yml" %}
      - run: guardian comment
        env:
          GITHUB_TOKEN: {{ expression("github.token") }}
