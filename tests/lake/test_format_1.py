"""format-1/ was written by Guardian 0.1.0, and is never rewritten. Every release must open it."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from guardian.dashboard.snapshot import export_snapshot
from guardian.lake import open_lake
from guardian.workflows.comparison.handoff import export_handoff_files
from tests.lake.conftest import create_batch, read_all_rows

CHECKPOINT = "32:c8d5bc1c32275a813d50f6dcf7551d414a2f520b1c2cd2998ae139b4f13fbf33"


@pytest.fixture
def old_lake(tmp_path):
    return open_lake(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "old"))


def test_lake_verifies_and_holds_every_row(old_lake):
    assert old_lake.verify(CHECKPOINT).problems == ()
    totals = "SELECT count(*), round(sum(value)) FROM measurements"
    assert old_lake.sql(totals).row(0) == (877, 1_645_338_512)


def test_every_kind_of_run_opens_and_is_shown(old_lake):
    runs = [
        old_lake.run(run_id)
        for run_id in old_lake.sql("SELECT DISTINCT run_id FROM run_events")["run_id"]
    ]

    once = "ab audit bisect cycle experiment ledger live loop repair result"
    assert Counter(run.kind for run in runs) == Counter(once.split(), compare=2, gate=2)
    for run in runs:
        for record in (run, *old_lake.attempts(run.run_id)):
            assert all(old_lake.blob(name) is not None for name in record.files.values())
        assert run.run_id[:8] in export_snapshot(old_lake, run.run_id, include_private=True)
    assert "latency_ms" in export_snapshot(old_lake, None)


def test_a_stored_verdict_is_still_handed_off(old_lake):
    metric = old_lake.run("431e9635").comparison.metrics[0]

    assert (metric.verdict, metric.baseline, metric.current) == ("regressed", 100, 150)
    assert b"latency_ms" in export_handoff_files(old_lake, "431e9635")["codex_repair_goal.md"]


def test_lake_can_be_merged_compacted_and_written_to(old_lake, lake):
    before = read_all_rows(old_lake)
    lake.merge(old_lake)
    old_lake.compact()

    assert read_all_rows(lake) == read_all_rows(old_lake) == before
    old_lake.append(create_batch("new"))
    assert old_lake.verify(CHECKPOINT).ok
