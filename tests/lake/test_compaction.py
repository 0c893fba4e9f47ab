from datetime import timedelta
from pathlib import Path

import polars as pl

from guardian.lake import append, compaction, log_entries, open_lake
from guardian.lake.stores import LocalStore
from guardian.lake.transaction import Transaction
from tests.lake.conftest import create_batch, read_all_rows


def list_data_files(lake):
    return set(map(str, Path(lake.location).glob("*/*.parquet")))


def test_compaction_changes_no_row(populated_lake, cli):
    before = read_all_rows(populated_lake), populated_lake.measurements("aa2").rows()
    result = cli("lake", "compact", "--lake", populated_lake.location)
    assert result.stdout == "Compacted 12 files into 4.\n"
    assert (read_all_rows(populated_lake), populated_lake.measurements("aa2").rows()) == before
    assert populated_lake.verify().ok
    assert populated_lake.compact() == (0, 0)
    listed = cli(
        "lake", "files", "measurements", "--lake", populated_lake.location
    ).stdout.splitlines()
    assert pl.read_parquet(listed, glob=False).height == 9


def test_automatic_compaction_saves_snapshot_for_next_open(lake, monkeypatch):
    for number in range(compaction.COMPACTION_INTERVAL_COMMITS + 1):
        lake.append(create_batch(f"run{number}"))
    assert len(lake.files("runs")) == 2
    reads, read = [], LocalStore.read
    monkeypatch.setattr(
        LocalStore, "read", lambda self, name: reads.append(name) or read(self, name)
    )
    assert (
        open_lake(lake.location)
        .checkpoint()
        .startswith(f"{compaction.COMPACTION_INTERVAL_COMMITS + 2}:")
    )
    assert len(reads) == 5  # the snapshot, its entry, one more, and two reads past the end


def test_only_removed_files_are_deleted_and_only_after_a_grace_period(populated_lake, monkeypatch):
    uncommitted_file = Path(populated_lake.location) / "runs" / f"{'0' * 24}.parquet"
    uncommitted_file.write_text("a writer's file that is not yet in the log")
    slow_reader, old = populated_lake.scan("measurements"), list_data_files(populated_lake)
    populated_lake.compact()
    populated_lake.compact()
    assert old < list_data_files(populated_lake)
    assert slow_reader.collect().height == 9
    monkeypatch.setattr(log_entries, "DELETION_GRACE_PERIOD", timedelta(0))
    populated_lake.compact()
    assert old & list_data_files(populated_lake) == {str(uncommitted_file)}
    assert populated_lake.verify().ok


def test_concurrent_compactions_conflict(populated_lake, monkeypatch):
    publish, before = Transaction.publish, read_all_rows(populated_lake)

    def commit_concurrently(transaction):
        monkeypatch.setattr(Transaction, "publish", publish)
        assert open_lake(populated_lake.location).compact() == (12, 4)
        return publish(transaction)

    monkeypatch.setattr(Transaction, "publish", commit_concurrently)
    assert populated_lake.compact() == (0, 0)
    assert read_all_rows(populated_lake) == before
    assert len(list_data_files(populated_lake)) == 12 + 4


def test_a_failed_compaction_does_not_fail_the_append(populated_lake, monkeypatch, caplog):
    monkeypatch.setattr(compaction, "COMPACTION_INTERVAL_COMMITS", 4)
    Path(populated_lake.files("measurements")[0]).write_text("junk")
    assert populated_lake.append(create_batch("new")) == 2
    assert "The run is stored, but compaction failed" in caplog.text
    assert populated_lake.measurements("new").height == 3


def test_automatic_compaction_skips_large_files(lake, monkeypatch):
    monkeypatch.setattr(compaction, "COMPACTION_INTERVAL_COMMITS", 4)
    for run_id, samples in {"full": 500_000, "large": 20_000, "a": 1, "b": 1}.items():
        batch = create_batch(run_id, [1.0])
        batch.measurements[0] = batch.measurements[0][[0] * samples]
        lake.append(batch)

    def count_rows():
        return sorted(pl.read_parquet(f, glob=False).height for f in lake.files("measurements"))

    assert count_rows() == [2, 20_000, 500_000]
    lake.compact()
    assert count_rows() == [20_002, 500_000]


def test_unknown_column_is_ignored_and_preserved(populated_lake, monkeypatch):
    def build_with_extra_column(*arguments, build_tables=append.build_tables):
        return [
            (table, rows.with_columns(later=pl.lit("x")))
            for table, rows in build_tables(*arguments)
        ]

    with monkeypatch.context() as patch:
        patch.setattr(append, "build_tables", build_with_extra_column)
        populated_lake.append(create_batch("new"))
    before = read_all_rows(populated_lake)
    populated_lake.compact()
    populated_lake.append(create_batch("last"))
    assert populated_lake.scan("measurements").collect().height == 15
    assert set(before) < set(read_all_rows(populated_lake))
    assert populated_lake.verify().ok
