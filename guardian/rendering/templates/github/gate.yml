# Measures a pull request or a merge queue entry against its base, with a read-only token and no secrets.
# A pull request can rewrite this file, so require a code owner's review for .github/.
name: Benchmark Guardian

on: [pull_request, merge_group]

permissions:
  contents: read

concurrency:
  group: guardian-{{ expression("github.event.pull_request.number || github.ref") }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      BASE: {{ expression("github.event.merge_group.base_sha || format('origin/{0}', github.base_ref)") }}
      HEAD: {{ expression("github.event.merge_group.head_sha || github.event.pull_request.head.sha") }}
    steps:
      - name: Create an empty verdict
        run: touch "$RUNNER_TEMP/{{ verdict }}"
      # Installers run outside the sandbox, so they must finish before the change is fetched.
      - name: Check out the base
        uses: actions/checkout@v7
        with:
          ref: {{ expression("github.event.merge_group.base_sha || github.base_ref") }}
          fetch-depth: 0
          submodules: recursive
          persist-credentials: false
{% include "github/_install.yml" %}
{% include "github/_tools.yml" %}
      - name: Fetch the change and its submodules
        uses: actions/checkout@v7
        with:
          ref: {{ expression("env.HEAD") }}
          fetch-depth: 0
          submodules: recursive
          clean: false
          persist-credentials: false
      - name: Switch to the base, so that the change runs only inside Guardian's sandbox
        run: |
          git switch --quiet --detach "$BASE"
          git submodule update --quiet --recursive
{% include "github/_rust.yml" %}
      - name: Gate
        run: |
          guardian gate --base "$BASE" --head "$HEAD" --lake "$RUNNER_TEMP/lake" \
            --report "$RUNNER_TEMP/report.md" --json > "$RUNNER_TEMP/{{ verdict }}"
      - name: Write the job summary
        if: {{ expression("!cancelled()") }}
        run: |
          # GitHub drops a summary of more than 1 MiB.
          head -c 1000000 "$RUNNER_TEMP/report.md" >> "$GITHUB_STEP_SUMMARY" ||
            echo "The gate reached no verdict. The job's log says why." >> "$GITHUB_STEP_SUMMARY"
      - name: Upload the verdict for the comment
        if: {{ expression("!cancelled() && github.event_name == 'pull_request'") }}
        uses: actions/upload-artifact@v7
        with:
          name: {{ artifact }}{{ expression("github.event.pull_request.number") }}
          path: {{ expression("runner.temp") }}/{{ verdict }}
          overwrite: true
      - name: Upload the evidence
        if: {{ expression("!cancelled()") }}
        uses: actions/upload-artifact@v7
        with:
          name: guardian-lake
          path: {{ expression("runner.temp") }}/lake
          overwrite: true
