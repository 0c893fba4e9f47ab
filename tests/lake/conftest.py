import shutil

import polars as pl
import pytest

from guardian.lake import Batch, open_lake
from guardian.model.measurement_table import SCHEMA
from guardian.model.run import Attempt, Run

VIEWS = ("runs", "run_events", "attempts", "measurements", "summaries", "verdicts", "profiles")


def create_batch(run_id, values=(3.0, 1.0, 2.0), sequence=0, number=0, name="time", **fields):
    """One event and one attempt with its samples and a blob."""
    batch = Batch()
    files = batch.add_blobs({"input.txt": f"{run_id} {values}".encode()})
    fields = {"kind": "result", "title": run_id, "files": files} | fields
    batch.runs.append(Run(run_id=run_id, sequence=sequence, **fields))
    batch.attempts.append(attempt := Attempt(run_id=run_id, number=number, role="result"))
    rows = [
        {"attempt_id": attempt.attempt_id, "name": name, "value": value, "status": "ok"}
        for value in values
    ]
    batch.measurements.append(pl.DataFrame(rows, schema=SCHEMA))
    return batch


def read_all_rows(lake):
    """Every row that a query can see."""
    parts = (f"SELECT '{view}', to_json({view})::VARCHAR FROM {view}" for view in VIEWS)
    return sorted(lake.sql(" UNION ALL ".join(parts)).rows())


@pytest.fixture
def lake(tmp_path):
    return open_lake(tmp_path / "l'aké [1] *?" / "a=b")


@pytest.fixture(scope="session")
def three_runs(tmp_path_factory):
    lake = open_lake(tmp_path_factory.mktemp("lake"))
    for run_id in ("aa1", "aa2", "bb3"):
        lake.append(create_batch(run_id))
    return lake.location


@pytest.fixture
def populated_lake(lake, three_runs):
    shutil.copytree(three_runs, lake.location)
    return lake
