import shutil
from pathlib import Path

import polars as pl
import pytest

from guardian.lake import Batch, open_lake, purge
from guardian.lake.transaction import Transaction
from guardian.model.errors import GuardianError
from tests.lake.conftest import create_batch, read_all_rows


def list_run_ids_on_disk(lake):
    paths = Path(lake.location).glob("*/*.parquet")
    return {run_id for path in paths for run_id in pl.read_parquet(path.read_bytes())["run_id"]}


def count_blobs_on_disk(lake):
    return len(list(Path(lake.location).glob("blobs/[!.]*")))


def combine_batches(first, second):
    return Batch(
        runs=first.runs + second.runs,
        attempts=first.attempts + second.attempts,
        measurements=first.measurements + second.measurements,
        blobs=first.blobs | second.blobs,
    )


@pytest.fixture
def mixed_lake(lake):
    """Two runs in one batch, and a third run that was compacted into the same files."""
    lake.append(combine_batches(create_batch("leaky"), create_batch("sibling")))
    lake.append(create_batch("later"))
    lake.compact()
    return lake


def test_purge_deletes_rows_and_blobs_and_keeps_checkpoints_valid(mixed_lake):
    checkpoint = mixed_lake.checkpoint()
    expected = [row for row in read_all_rows(mixed_lake) if "leaky" not in row[1]]

    summary = mixed_lake.purge("lea")

    assert summary.to_dict() == {"runs": ["leaky"], "rows": 6, "blobs": 1, "shared_blobs": 0}
    assert read_all_rows(mixed_lake) == expected
    assert list_run_ids_on_disk(mixed_lake) == {"sibling", "later"}
    assert count_blobs_on_disk(mixed_lake) == 2
    mixed_lake.compact()
    result = open_lake(mixed_lake.location).verify(checkpoint)
    assert (result.problems, result.purged_runs) == ((), ("leaky",))
    with pytest.raises(GuardianError, match="Run leaky was purged"):
        mixed_lake.run("leaky")


def test_shared_blob_stays_until_its_last_run_is_purged(lake):
    first = create_batch("first")
    lake.append(first)
    lake.append(Batch([first.runs[0].model_copy(update={"run_id": "second"})]))

    assert lake.purge("first").shared_blobs == 1
    assert lake.blob(lake.run("second").files["input.txt"]).startswith(b"first")
    assert lake.purge("second").blobs == 1
    assert (count_blobs_on_disk(lake), list_run_ids_on_disk(lake)) == (0, set())
    assert lake.verify().ok


def test_merge_does_not_restore_a_purged_run(mixed_lake):
    copy = open_lake(shutil.copytree(mixed_lake.location, "copy"))
    copy.append(combine_batches(create_batch("leaky", [9.0], 1, 1), create_batch("new")))
    mixed_lake.purge("leaky")

    assert mixed_lake.merge(copy) == 1
    checkpoint = mixed_lake.checkpoint()
    assert (mixed_lake.merge(copy), mixed_lake.checkpoint()) == (0, checkpoint)
    assert list_run_ids_on_disk(mixed_lake) == {"sibling", "later", "new"}
    assert count_blobs_on_disk(mixed_lake) == 3
    assert mixed_lake.verify().ok


def test_purged_lake_is_a_valid_merge_source_and_deletes_nothing(mixed_lake):
    copy = open_lake(shutil.copytree(mixed_lake.location, "copy"))
    mixed_lake.purge("leaky", "later")
    mixed_lake.append(create_batch("new"))
    fresh = open_lake("fresh")

    fresh.merge(mixed_lake, copy)
    copy.merge(mixed_lake)

    assert list_run_ids_on_disk(fresh) == {"sibling", "new"}
    assert copy.sql("FROM runs").height == 4
    assert fresh.verify().ok
    assert copy.verify().ok


def test_purge_covers_superseded_attempts(lake):
    other = open_lake("other")
    lake.append(create_batch("run", [1.0]))
    other.append(create_batch("run", [2.0]))
    lake.merge(other)
    lake.purge("run")
    assert (count_blobs_on_disk(lake), list_run_ids_on_disk(lake)) == (0, set())
    assert lake.verify().ok


def test_purged_run_can_be_stored_again_but_not_continued(lake):
    lake.append(create_batch("run"))
    lake.purge("run")
    with pytest.raises(GuardianError, match="cannot continue"):
        lake.append(create_batch("run", sequence=1, number=1))
    lake.append(create_batch("run"))
    lake.append(create_batch("run", sequence=1, number=1))
    assert lake.measurements("run").height == 6
    assert lake.verify().ok


def test_repeating_an_interrupted_purge_completes_it(mixed_lake, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(purge, "delete_blobs", interrupt)
        mixed_lake.purge("leaky")
    assert mixed_lake.verify().ok

    mixed_lake.purge("leaky")
    assert "leaky" not in list_run_ids_on_disk(mixed_lake)
    assert count_blobs_on_disk(mixed_lake) == 2


def test_append_rewrites_a_blob_that_a_concurrent_purge_deleted(lake, monkeypatch):
    first = create_batch("first")
    lake.append(first)
    publish = Transaction.publish

    def purge_concurrently(transaction):
        monkeypatch.setattr(Transaction, "publish", publish)
        open_lake(lake.location).purge("first")
        return publish(transaction)

    monkeypatch.setattr(Transaction, "publish", purge_concurrently)
    lake.append(Batch([first.runs[0].model_copy(update={"run_id": "second"})], blobs=first.blobs))
    assert count_blobs_on_disk(lake) == 1
    assert lake.verify().ok


def test_command_requires_confirmation(mixed_lake, cli):
    arguments = ("lake", "purge", "leaky", "--lake", mixed_lake.location)
    refused = cli(*arguments)
    assert (refused.returncode, "add --yes" in refused.stderr) == (2, True)
    assert mixed_lake.run("leaky")
    assert cli(*arguments, "--yes").stdout == "Purged 1 run: 6 rows and 1 blob deleted.\n"
