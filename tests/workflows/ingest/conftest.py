"""Ledgers as their tools write them."""

import json
from pathlib import Path

import pytest

from guardian.lake import open_lake
from guardian.workflows.ingest.ledgers import add_ledger, find_ledgers


@pytest.fixture
def lake(tmp_path):
    return open_lake(tmp_path / "lake")


@pytest.fixture
def ingest(lake, tmp_path):
    """Write a file, from text or a list of JSON lines, and import it."""

    def import_file(content, name="results.tsv", **options):
        if isinstance(content, list):
            content = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in content)
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        (files,) = find_ledgers(path)
        return add_ledger(files, lake, **options)

    return import_file


@pytest.fixture
def artifacts(tmp_path):
    """Write SigMap attempt files into one directory, and return it."""
    directory = tmp_path / "artifacts"
    directory.mkdir()

    def write(repetition, condition, task="task", experiment="trial-1", **changes):
        score = {
            "passed": True,
            "static_checks_passed": True,
            "runtime_seconds": 100.0,
            "input_tokens": 1000,
            "cached_input_tokens": 600,
            "output_tokens": 50,
            "command_events": 4,
            "patch_lines": 10,
            "unexpected_files": [],
            "target_file_precision": 1.0,
            "target_file_recall": 1.0,
            "target_symbol_precision": 0.0,
            "target_symbol_recall": 0.0,
        }
        thread = f"thread-{repetition}-{condition}"
        stream = json.dumps({"type": "thread.started", "thread_id": thread})
        artifact = {
            "artifact_schema_version": 1,
            "experiment_id": experiment,
            "task_id": task,
            "repetition": repetition,
            "condition": condition,
            "order_position": 1,
            "resolved_revision": "a" * 40,
            "started_at": "2026-07-18T15:41:21Z",
            "environment": {"model": "a-model"},
            "score": score | changes,
            "bridge": {
                "worktree_cleaned": True,
                "changes": [{"path": "src/a.py"}],
                "codex": {"thread_id": thread, "process": {"stdout": stream}},
            },
        }
        name = f"{experiment}-{Path(task).name}-{repetition}-{condition}.json"
        (directory / name).write_text(json.dumps(artifact))
        return directory

    return write
