import random
from pathlib import Path

import pytest

from guardian.lake import open_lake
from guardian.lake.run_writer import RunWriter
from guardian.model.run import Run


def create_lines(count):
    generator = random.Random(0)
    return [f"commit-{index},{generator.random()}\n".encode() for index in range(count)]


def store_file(lake, content, chunked=True):
    writer = RunWriter(lake)
    run = writer.add_run(Run(kind="result", title=""), {"file": content}, chunked=chunked)
    writer.commit()
    return run


def compute_stored_size(lake):
    paths = [*Path(lake.location).glob("blobs/[!.]*"), *Path(lake.location).glob("chunks/[!.]*")]
    return sum(path.stat().st_size for path in paths)


@pytest.mark.parametrize(
    "content", [b"", b"guardian-chunks\n" + b"0" * 64 + b"\n", bytes(200_000)], ids=len
)
@pytest.mark.parametrize("chunked", [False, True])
def test_blob_round_trips_compressed(lake, content, chunked):
    assert lake.blob(store_file(lake, content, chunked).files["file"]) == content
    assert compute_stored_size(lake) < 2000


@pytest.mark.parametrize("step", [1, -1], ids=["appended", "prepended"])
def test_versions_of_a_growing_file_share_storage(lake, step):
    lines = create_lines(40_000)
    versions = [b"".join(lines[:count][::step]) for count in range(31_000, 40_001, 1000)]
    runs = [store_file(lake, content) for content in versions]
    merged = open_lake("merged")
    merged.merge(lake)

    assert compute_stored_size(lake) == compute_stored_size(merged) < len(versions[-1])
    lake.purge(runs[0].run_id)
    assert [lake.blob(run.files["file"]) for run in runs[1:]] == versions[1:]
    lake.purge(*(run.run_id for run in runs[1:]))
    assert compute_stored_size(lake) == 0


def test_verify_names_a_corrupt_chunk(lake):
    store_file(lake, b"".join(create_lines(5000)))
    path = min(Path(lake.location).glob("chunks/[!.]*"))
    path.write_bytes(path.read_bytes()[:-1])
    assert [problem.file for problem in lake.verify().problems] == [f"chunks/{path.name}"]
