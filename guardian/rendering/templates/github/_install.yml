      - uses: actions/setup-python@v7
        id: python
        with:
          python-version: "3.15"
          update-environment: false
      - name: Install Guardian from the source pinned under [ci] in guardian.toml
        env:
          PYTHON: {{ expression("steps.python.outputs.python-path") }}
          # Used only while this branch's guardian.toml names no source.
          FIRST_SOURCE: {{ literal(config.ci.install or "") }}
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
