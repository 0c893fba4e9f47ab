# Measures a pull request or a merge queue entry against its base, with a read-only token and no secrets.
# A pull request can rewrite this file, so require a code owner's review for .github/.
name: Benchmark Guardian

on: [pull_request, merge_group]

permissions:
  contents: read

concurrency:
  group: guardian-${{ github.event.pull_request.number || github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      BASE: ${{ github.event.merge_group.base_sha || format('origin/{0}', github.base_ref) }}
      HEAD: ${{ github.event.merge_group.head_sha || github.event.pull_request.head.sha }}
    steps:
      - name: Create an empty verdict
        run: touch "$RUNNER_TEMP/verdict.json"
      # Installers run outside the sandbox, so they must finish before the change is fetched.
      - name: Check out the base
        uses: actions/checkout@v7
        with:
          ref: ${{ github.event.merge_group.base_sha || github.base_ref }}
          fetch-depth: 0
          submodules: recursive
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
      - name: Install the sandbox
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq --yes bubblewrap
          # Ubuntu denies unprivileged users the namespaces that bubblewrap needs.
          sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0
      - name: Use the project's own Python
        if: hashFiles('.python-version') != ''
        uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - name: Install the benchmark's dependencies
        run: |
          python3 -m venv "$RUNNER_TEMP/project"
          echo "$RUNNER_TEMP/project/bin" >> "$GITHUB_PATH"
          pip="$RUNNER_TEMP/project/bin/pip"
          if [ -f requirements.txt ]; then "$pip" install --quiet -r requirements.txt; fi
          if [ -f setup.py ] || grep -qs '^\[build-system\]' pyproject.toml; then "$pip" install --quiet -e .; fi
      # Install here whatever else the benchmark and the checks need.
      - name: Fetch the change and its submodules
        uses: actions/checkout@v7
        with:
          ref: ${{ env.HEAD }}
          fetch-depth: 0
          submodules: recursive
          clean: false
          persist-credentials: false
      - name: Switch to the base, so that the change runs only inside Guardian's sandbox
        run: |
          git switch --quiet --detach "$BASE"
          git submodule update --quiet --recursive
      - name: Gate
        run: |
          guardian gate --base "$BASE" --head "$HEAD" --lake "$RUNNER_TEMP/lake" \
            --report "$RUNNER_TEMP/report.md" --json > "$RUNNER_TEMP/verdict.json"
      - name: Write the job summary
        if: ${{ !cancelled() }}
        run: |
          # GitHub drops a summary of more than 1 MiB.
          head -c 1000000 "$RUNNER_TEMP/report.md" >> "$GITHUB_STEP_SUMMARY" ||
            echo "The gate reached no verdict. The job's log says why." >> "$GITHUB_STEP_SUMMARY"
      - name: Upload the verdict for the comment
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        uses: actions/upload-artifact@v7
        with:
          name: guardian-verdict-${{ github.event.pull_request.number }}
          path: ${{ runner.temp }}/verdict.json
          overwrite: true
      - name: Upload the evidence
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: guardian-lake
          path: ${{ runner.temp }}/lake
          overwrite: true
