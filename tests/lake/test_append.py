import errno
import fcntl
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

import guardian
from guardian.lake import Batch, open_lake, tables
from guardian.lake.stores import LocalStore
from guardian.lake.tables import TABLES
from guardian.model.errors import GuardianError
from guardian.model.run import Attempt, Run
from tests.lake.conftest import create_batch, read_all_rows


def test_records_round_trip(lake):
    comparison = guardian.compare({"latency_ms": 1}, {"latency_ms": 2})
    batch = create_batch("r", detail={"a": [1, None, "é\n"]}, comparison=comparison, commit="abc")
    assert lake.append(batch) == 2
    reopened = open_lake(lake.location)
    assert reopened.run("r") == batch.runs[0]
    assert reopened.attempts("r") == batch.attempts
    assert reopened.measurements("r").drop("run_id").equals(batch.measurements[0])
    assert reopened.blob(batch.runs[0].files["input.txt"]) == b"r (3.0, 1.0, 2.0)"


def test_every_field_of_a_record_has_a_column():
    assert set(Run.model_fields) <= set(TABLES["runs"].columns)
    assert set(Attempt.model_fields) <= set(TABLES["attempts"].columns)


def test_opening_and_reading_write_nothing(lake, tmp_path):
    assert read_all_rows(lake) == []
    assert lake.checkpoint() is None
    assert not list(tmp_path.iterdir())


def test_append_skips_stored_ids(populated_lake):
    before = populated_lake.checkpoint()
    assert populated_lake.append(create_batch("aa1", [9.0])) == 0
    assert populated_lake.checkpoint() == before
    grown = create_batch("aa1", [9.0])
    for part in (create_batch("aa1", [7.0], number=1), create_batch("aa1", [], number=1)):
        grown.attempts += part.attempts
        grown.measurements += part.measurements
    assert populated_lake.append(grown) == 1
    assert populated_lake.measurements("aa1")["value"].to_list() == [3, 1, 2, 7]
    assert populated_lake.verify().ok


def test_a_run_is_found_by_id_prefix_or_latest(populated_lake):
    populated_lake.append(
        Batch([Run(run_id=name, kind="result", title="") for name in ("zz", "aa")])
    )
    assert [populated_lake.run(reference).run_id for reference in ("aa", "b", "latest")] == [
        "aa",
        "bb3",
        "aa",
    ]
    populated_lake.append(Batch([populated_lake.run("aa1").create_next_event(status="failed")]))
    assert (populated_lake.run("latest").run_id, populated_lake.run("aa1").status) == (
        "aa1",
        "failed",
    )
    with pytest.raises(GuardianError, match="Several runs match 'a'"):
        populated_lake.run("a")
    with pytest.raises(GuardianError, match="No run matches 'c'"):
        populated_lake.run("c")


def test_an_undecodable_file_name_is_stored_escaped(lake):
    lake.append(Batch([Run(kind="compare", title="t").model_copy(update={"title": "caf\udce9"})]))
    assert lake.run("latest").title == "caf\\udce9"


def test_the_checkpoint_of_a_run_stays_as_the_lake_grows(populated_lake):
    checkpoint = populated_lake.checkpoint("aa2")
    populated_lake.compact()
    populated_lake.append(create_batch("later"))
    assert checkpoint.startswith("2:")
    assert populated_lake.checkpoint("aa2") == checkpoint != populated_lake.checkpoint()
    assert populated_lake.verify(checkpoint).ok


@pytest.mark.parametrize(("concurrent_run_id", "added"), [("other", 2), ("mine", 0)])
def test_writer_retries_after_concurrent_commit(lake, monkeypatch, concurrent_run_id, added):
    create = LocalStore.create

    def commit_concurrently(directory, name, content):
        if name.endswith(".json"):
            monkeypatch.setattr(LocalStore, "create", create)
            open_lake(lake.location).append(create_batch(concurrent_run_id))
        return create(directory, name, content)

    monkeypatch.setattr(LocalStore, "create", commit_concurrently)
    assert lake.append(create_batch("mine")) == added
    assert lake.measurements("mine").height == 3
    assert lake.checkpoint("mine") == lake.checkpoint()
    assert len(list(Path(lake.location).glob("*/*.parquet"))) == lake.verify().files


def test_threads_share_a_lake(lake):
    def append_and_count(number):
        lake.append(create_batch(f"run{number % 30}"))
        return lake.sql("SELECT count(*) % 3 FROM measurements").item()

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(append_and_count, range(36))) == {0}
    assert lake.scan("measurements").collect().height == 90
    assert lake.verify().ok


def test_open_lake_detects_replacement(populated_lake):
    assert populated_lake.run("latest").run_id == "bb3"
    shutil.rmtree(populated_lake.location)
    open_lake(populated_lake.location).append(create_batch("new"))
    assert populated_lake.sql("SELECT run_id FROM runs").rows() == [("new",)]


def test_append_is_atomic_when_disk_fills_at_any_sync(populated_lake, monkeypatch):
    fsync, outcomes = os.fsync, set()
    for sync_count in range(12):
        steps = iter(range(sync_count))

        def fail_when_full(descriptor, steps=steps):
            if next(steps, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            fsync(descriptor)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fail_when_full)
            with pytest.raises(GuardianError, match=r"No space left on device.*--lake"):
                populated_lake.append(create_batch(f"run{sync_count}"))
        outcomes.add(
            (
                len(populated_lake.attempts(f"run{sync_count}")),
                populated_lake.measurements(f"run{sync_count}").height,
            )
        )
        result = populated_lake.verify()
        assert result.ok
        assert len(list(Path(populated_lake.location).glob("*/*.parquet"))) == result.files
        assert not list(Path(populated_lake.location).glob("*/*.tmp"))
    assert outcomes == {(0, 0), (1, 3)}  # the last step follows the creation of the entry


@pytest.mark.parametrize(
    ("mount", "cause"),
    [
        (["--ro-bind", "lake", "{lake}"], "Read-only file system"),
        (["--size", "24576", "--tmpfs", "{lake}"], "No space left on device"),
    ],
)
def test_a_real_read_only_or_full_disk_is_a_clear_error(sandbox, tmp_path, mount, cause):
    open_lake("lake").append(create_batch("first"))
    Path("a.json").write_text('{"latency_ms": 1}')
    script = '"$@" compare a.json a.json --lake lake; echo $?; "$@" lake verify --lake lake'
    argv = ["bwrap", "--dev-bind", "/", "/", *(m.format(lake=tmp_path / "lake") for m in mount)]
    argv += ["sh", "-c", script, "sh", sys.executable, "-m", "guardian"]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert result.stdout.startswith("2\nThe lake is intact")
    assert result.stderr == (
        f"Error: Cannot write to the lake at {tmp_path / 'lake'}: {cause}. "
        "Correct that, or choose another location with --lake.\n"
    )


def test_a_file_at_the_lake_path_is_a_clear_error():
    Path("file").touch()
    with pytest.raises(GuardianError, match="Not a directory"):
        open_lake("file").append(create_batch("r"))


def test_a_lake_among_other_files_hides_only_its_own_from_git(project):
    project.commit({".gitignore": "*.o\n"})
    project.write({"notes.txt": "", "runs/mine.parquet": "", "log/today.json": ""})
    lake = open_lake(project.root)
    lake.append(create_batch("one"))
    lake.append(create_batch("two"))
    lake.compact()
    untracked = project.git("status", "--porcelain", "-uall").splitlines()
    assert untracked == ["?? log/today.json", "?? notes.txt", "?? runs/mine.parquet"]
    assert lake.verify().ok


def test_a_users_own_ignore_file_is_kept(project):
    project.write({"runs/.gitignore": "mine\n"})
    open_lake(project.root).append(create_batch("one"))
    assert (project.root / "runs/.gitignore").read_text() == "mine\n"


def test_a_local_append_imports_no_heavy_library():
    code = (
        "import sys, guardian; guardian.compare({'a_ms': 1}, {'a_ms': 1}, lake='lake');"
        "print({'duckdb', 'obstore', 'pyarrow'}.intersection(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_auxiliary_samples_are_stored_but_not_summarized(lake):
    created = create_batch("r", [1.0, 50.0])
    created.measurements[0] = created.measurements[0].with_columns(is_auxiliary=pl.col("value") > 1)
    lake.append(created)
    assert lake.sql("SELECT value FROM measurements WHERE is_auxiliary").rows() == [(50,)]
    assert lake.sql("SELECT value, n FROM summaries").rows() == [(1, 1)]
    assert lake.verify().ok


@pytest.mark.parametrize("is_supported", [True, False])
def test_full_sync_replaces_fsync_where_supported(lake, monkeypatch, is_supported):
    calls = []

    def control_file(descriptor, command):
        if not is_supported:
            raise OSError(errno.ENOTSUP, "Operation not supported")
        calls.append(command)

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control_file)
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("fsync"))
    lake.append(create_batch("r"))
    assert set(calls) == {51 if is_supported else "fsync"}


@pytest.mark.parametrize("names", ["aaabbbccc", "abcabcabc"])
def test_large_frames_are_stored_in_slices_and_separate_files(lake, monkeypatch, names):
    monkeypatch.setattr(tables, "_SLICE_ROWS", 2)
    monkeypatch.setattr(tables, "_LARGE_FRAME_ROWS", 2)
    batch = create_batch("r", [1.0] * 9)
    batch.measurements[0] = batch.measurements[0].with_columns(name=pl.Series(list(names)))
    second = create_batch("r", number=1)
    batch.attempts += second.attempts
    batch.measurements += second.measurements
    lake.append(batch)
    rows = lake.sql("SELECT name, n FROM summaries ORDER BY name").rows()
    assert rows == [("a", 3), ("b", 3), ("c", 3), ("time", 3)]
    assert len(lake.files("measurements")) == 2
    lake.compact()
    assert lake.verify().ok
