import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from guardian.lake import open_lake
from guardian.lake.stores import LocalStore
from guardian.lake.transaction import run_transaction
from guardian.lake.transaction_log import SNAPSHOT_NAME, TransactionLog, format_entry_name
from guardian.model.errors import GuardianError
from tests.lake.conftest import create_batch, read_all_rows


@pytest.fixture
def root(populated_lake):
    return Path(populated_lake.location)


def list_problems(root, checkpoint=None):
    result = open_lake(root).verify(checkpoint)
    assert result.ok == (not result.problems)
    return [f"{problem.file} {problem.fault}" for problem in result.problems]


def flip_bit(path, index):
    content = bytearray(path.read_bytes())
    content[index] ^= 1
    path.write_bytes(content)


def test_a_flipped_bit_in_any_file_is_named(root):
    paths = sorted(root.glob("*/[!.]*"))
    assert len(paths) == 3 * 6
    for path in paths:
        index = path.stat().st_size // 2
        flip_bit(path, index)
        assert list_problems(root) == [f"{path.relative_to(root)} does not match its hash"]
        flip_bit(path, index)


def test_hash_covers_every_byte_of_an_entry(root):
    log, path = TransactionLog(LocalStore(root)), root / format_entry_name(3)
    for index in range(path.stat().st_size):
        flip_bit(path, index)
        with pytest.raises(GuardianError, match=r"does not match its hash|newer format 3"):
            log.read_entry(3)
        flip_bit(path, index)


@pytest.mark.parametrize("directory", ["log", "runs", "measurements", "blobs"])
def test_a_missing_file_is_named(root, directory):
    path = min(root.glob(f"{directory}/[!.]*"))
    path.unlink()
    assert list_problems(root) == [f"{path.relative_to(root)} is missing"]


def test_a_reordered_log_is_named(root):
    first, second = root / format_entry_name(1), root / format_entry_name(2)
    content = first.read_bytes()
    second.replace(first)
    second.write_bytes(content)
    assert list_problems(root) == [
        "log/000000000001.json is out of order: it holds commit 2",
        "log/000000000002.json is out of order: it holds commit 1",
    ]


def test_a_rewritten_entry_breaks_the_chain(root):
    forged = (
        TransactionLog(LocalStore(root))
        .read_entry(2)
        .model_copy(update={"batches": {}, "added": []})
    )
    (root / format_entry_name(2)).write_bytes(forged.serialize_document())
    assert list_problems(root) == ["log/000000000003.json does not follow the entry before"]


def test_an_entry_cannot_name_a_file_outside_the_lake(root):
    forged = (
        TransactionLog(LocalStore(root))
        .read_entry(3)
        .model_copy(update={"removed": ["../notes.txt"]})
    )
    (root / format_entry_name(3)).write_bytes(forged.serialize_document())
    with pytest.raises(GuardianError, match="is corrupt"):
        open_lake(root).compact()


def test_only_a_checkpoint_shows_a_dropped_or_replaced_last_commit(populated_lake, root):
    checkpoint = populated_lake.checkpoint()
    (root / format_entry_name(3)).unlink()
    assert list_problems(root) == []
    assert list_problems(root, checkpoint) == [
        "log/000000000003.json is missing: the checkpoint names it, but the log ends at commit 2"
    ]
    populated_lake.append(create_batch("bb3"))
    assert list_problems(root, checkpoint) == [
        "log/000000000003.json is not the commit that the checkpoint names"
    ]


@pytest.mark.parametrize(
    "edit",
    [
        lambda rows: rows.with_columns(pl.col("value") + 1e-15),
        lambda rows: rows.reverse(),
        lambda rows: rows.head(2),
        lambda rows: pl.concat([rows, rows]),
    ],
)
def test_rows_changed_during_compaction_are_detected(root, edit):
    def replace_rows(transaction):
        file = transaction.snapshot.list_live_files("measurements")[1]
        transaction.remove_file(file)
        transaction.add_rows(
            "measurements", edit(pl.read_parquet(transaction.store.read(file.name)))
        )

    run_transaction(TransactionLog(LocalStore(root)), replace_rows)
    assert list_problems(root) == [
        "log/000000000002.json added rows to measurements that have changed"
    ]
    with pytest.raises(GuardianError, match="does not match its digest"):
        open_lake("other").merge(root)


def test_the_snapshot_is_only_a_cache(populated_lake, root):
    populated_lake.compact()
    before = read_all_rows(populated_lake)
    flip_bit(root / SNAPSHOT_NAME, 200)
    assert list_problems(root) == [f"{SNAPSHOT_NAME} does not match its hash"]
    assert read_all_rows(open_lake(root)) == before
    (root / SNAPSHOT_NAME).unlink()
    assert list_problems(root) == []
    assert read_all_rows(open_lake(root)) == before


def test_a_snapshot_that_hides_files_is_found(populated_lake, root):
    populated_lake.compact()
    forged = (
        TransactionLog(LocalStore(root)).read_cached_snapshot().model_copy(update={"files": []})
    )
    (root / SNAPSHOT_NAME).write_bytes(forged.serialize_document())
    assert list_problems(root) == [f"{SNAPSHOT_NAME} does not match the log, and can be deleted"]


def test_a_gap_in_the_log_stops_readers_and_writers(root):
    (root / format_entry_name(2)).unlink()
    for use in (lambda lake: lake.run("latest"), lambda lake: lake.append(create_batch("new"))):
        with pytest.raises(GuardianError, match=r"000002\.json is missing.*lake verify"):
            use(open_lake(root))


@pytest.mark.parametrize("corrupt_file", [Path.unlink, lambda path: flip_bit(path, -1)])
def test_reading_a_corrupt_file_points_to_verify(populated_lake, root, corrupt_file):
    for path in root.glob("*/*.parquet"):
        corrupt_file(path)
    for use in (
        lambda: populated_lake.run("latest"),
        lambda: populated_lake.measurements("aa1"),
        lambda: populated_lake.sql("FROM runs"),
        lambda: populated_lake.append(create_batch("aa1")),
        populated_lake.compact,
    ):
        with pytest.raises(GuardianError, match="guardian lake verify"):
            use()


def test_a_truncated_file_is_named_before_history_reads_it(populated_lake):
    Path(name := populated_lake.files("summaries")[0]).write_bytes(b"PAR1")
    with pytest.raises(GuardianError, match=f"{Path(name).name} does not match its hash"):
        populated_lake.scan("summaries")


def test_a_newer_format_is_refused(root):
    (root / format_entry_name(4)).write_text(json.dumps({"format": 3}))
    before, lake = sorted(root.rglob("*")), open_lake(root)
    for use in (
        lambda: lake.sql("FROM runs"),
        lambda: lake.append(create_batch("new")),
        lambda: open_lake("other").merge(lake),
        lake.verify,
    ):
        with pytest.raises(GuardianError, match=r"newer format 3 .* Upgrade Guardian"):
            use()
    assert sorted(root.rglob("*")) == before


def test_the_command_exits_1_on_corruption_and_2_on_bad_input(populated_lake, root, cli):
    result = cli("lake", "verify", "--lake", root)
    assert (result.returncode, result.stdout) == (
        0,
        f"The lake is intact: 3 commits, 18 rows, 3 blobs.\n"
        f"Checkpoint: {populated_lake.checkpoint()}\n",
    )
    shutil.rmtree(root / "blobs")
    result = cli("lake", "verify", "--lake", root, "--json")
    assert (result.returncode, result.json["ok"], len(result.json["problems"])) == (1, False, 3)
    result = cli("lake", "verify", "--lake", "mistyped")
    assert (result.returncode, "There is no lake at" in result.stderr) == (2, True)
    with pytest.raises(GuardianError, match="'abc' is not a checkpoint"):
        populated_lake.verify("abc")
