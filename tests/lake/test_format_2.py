"""format-2/ has profiles, a chunked blob and a purge. It is never rewritten."""

import shutil
from pathlib import Path

import pytest

from guardian.dashboard.snapshot import export_snapshot
from guardian.lake import open_lake
from tests.lake.conftest import create_batch, read_all_rows

CHECKPOINT = "6:5ae8843e3c8f17b6a71261e759c11d7778784f5027ae18d2f9fbf42bb02d1cf3"


@pytest.fixture
def old_lake(tmp_path):
    return open_lake(shutil.copytree(Path(__file__).with_name("format-2"), tmp_path / "old"))


def test_lake_verifies_and_holds_every_row(old_lake):
    result = old_lake.verify(CHECKPOINT)
    assert (result.problems, result.purged_runs) == ((), ("5ce260e5f51c5c19",))
    totals = "SELECT count(*), round(sum(value)) FROM measurements"
    assert old_lake.sql(totals).row(0) == (64, 241_021_025)
    assert old_lake.sql("SELECT count(*), sum(samples) FROM profiles").row(0) == (16, 1772)


def test_profiles_and_chunked_original_are_readable(old_lake):
    assert old_lake.run("845f4f74").comparison.change.hotspots[0].line == 8
    assert "▲ unique" in export_snapshot(old_lake, "845f4f74")
    assert "words.py:8" in export_snapshot(old_lake, "69f17924")
    query = "SELECT files->>'history.csv' FROM runs WHERE files != '{}' ORDER BY stored_at DESC"
    assert old_lake.blob(old_lake.sql(query, limit=1).item()).count(b"\n") == 5


def test_lake_merges_with_format_1_and_can_be_purged_and_written_to(old_lake):
    first = open_lake(shutil.copytree(Path(__file__).with_name("format-1"), "first"))
    expected = sorted(read_all_rows(first) + read_all_rows(old_lake))
    checkpoint = first.checkpoint()

    first.merge(old_lake)
    first.compact()
    assert read_all_rows(first) == expected

    first.purge("431e9635", "845f4f74")
    first.append(create_batch("new"))
    assert first.verify(checkpoint).ok
