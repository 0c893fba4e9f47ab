# uv is fetched into .tools when it is not installed.
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --locked

.PHONY: demo dashboard test lint gate docs requirements

demo: | $(UV)
	$(RUN) --no-dev guardian demo

dashboard: | $(UV)
	$(RUN) --no-dev guardian dashboard

test: | $(UV)
	$(RUN) pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: | $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports
	$(EXPORT) | diff requirements.txt -

gate: | $(UV)
	$(RUN) guardian gate

docs: | $(UV)
	$(RUN) python docs/generate.py

EXPORT = $(UV) export --quiet --locked --no-dev --no-hashes --no-header --no-annotate
requirements: | $(UV)
	$(EXPORT) > requirements.txt

.tools/bin/uv:
	python3 -m pip install --quiet --target .tools uv
