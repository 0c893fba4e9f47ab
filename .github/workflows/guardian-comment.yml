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
  group: guardian-comment-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}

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
      - uses: actions/setup-python@v7
        id: python
        with:
          python-version: "3.15"
          update-environment: false
      - name: Install Guardian from the source pinned under [ci] in guardian.toml
        env:
          PYTHON: ${{ steps.python.outputs.python-path }}
          # Used only while this branch's guardian.toml names no source.
          FIRST_SOURCE: "./"
        run: |
          source=$("$PYTHON" -I - <<'END'
          import os, pathlib, tomllib
          file = pathlib.Path("guardian.toml")
          config = tomllib.loads(file.read_text("utf-8-sig")) if file.exists() else {}
          print(config.get("ci", {}).get("install", os.environ["FIRST_SOURCE"]))
          END
          )
          case "$source" in
            git+*@* | https://*.whl | ./* | ../* | /*) ;;
            *)
              echo "::error::Set install under [ci] in guardian.toml to a pinned git URL, a wheel's URL or a path."
              exit 2 ;;
          esac
          "$PYTHON" -I -m venv "$RUNNER_TEMP/guardian"
          "$RUNNER_TEMP/guardian/bin/pip" install --quiet "$source"
          mkdir "$RUNNER_TEMP/bin"
          ln -s "$RUNNER_TEMP/guardian/bin/guardian" "$RUNNER_TEMP/bin"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
      - run: guardian comment
        env:
          GITHUB_TOKEN: ${{ github.token }}
