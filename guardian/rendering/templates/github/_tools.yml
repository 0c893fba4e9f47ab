      - name: Install the sandbox
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq --yes bubblewrap{{ " libbenchmark-dev" if "google-benchmark" in runners }}{{ " wrk" if "wrk" in programs }}
          # Ubuntu denies unprivileged users the namespaces that bubblewrap needs.
          sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0
{% if "go" in programs %}
      - uses: actions/setup-go@v7
        with:
          go-version: stable
          cache: false
{% endif %}
{% if "vitest" in runners or programs.intersection(("node", "npm", "npx", "pnpm", "yarn")) %}
      - uses: actions/setup-node@v7
        with:
          node-version: {{ expression("hashFiles('.nvmrc', '.node-version') == '' && '26' || ''") }}
          node-version-file: {{ expression("hashFiles('.nvmrc') != '' && '.nvmrc' || hashFiles('.node-version') != '' && '.node-version' || ''") }}
          package-manager-cache: false
{% endif %}
{% if "pnpm" in programs %}
      - name: Install the pnpm that package.json pins
        run: |
          version=$(sed -n 's/.*"packageManager": *"pnpm@\([^"+]*\).*/\1/p' package.json || true)
          npm install --global "pnpm@${version:-latest}"
{% endif %}
      - name: Use the project's own Python
        if: hashFiles('.python-version') != ''
        uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
{% for installer in ("uv", "poetry", "pdm") if installer in programs %}
      - run: pipx install {{ installer }}
{% endfor %}
{% if uses_system_python %}
      - name: Install the benchmark's dependencies
        run: |
          python3 -m venv "$RUNNER_TEMP/project"
          echo "$RUNNER_TEMP/project/bin" >> "$GITHUB_PATH"
          pip="$RUNNER_TEMP/project/bin/pip"
          if [ -f requirements.txt ]; then "$pip" install --quiet -r requirements.txt; fi
          if [ -f setup.py ] || grep -qs '^\[build-system\]' pyproject.toml; then "$pip" install --quiet -e .; fi
{% for runner in ("pytest-benchmark", "pyperf") if runner in runners %}
          "$pip" install --quiet {{ runner }}
{% endfor %}
{% endif %}
      # Install here whatever else the benchmark and the checks need.
