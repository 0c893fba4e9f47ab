"""Fingerprints, which identify a result set whatever its file's name or encoding."""

import json
from collections.abc import Iterator, Sequence

import polars as pl

from guardian.lake import Lake
from guardian.model.measurement import ResultSet
from guardian.model.measurement_table import MeasurementArray
from guardian.model.record import Record
from guardian.model.run import compute_sha256

RESULT_FINGERPRINT = pl.col("detail").str.json_path_match("$.content")


class ResultDetail(Record):
    """The `detail` of a run of kind `result`. `content` is its fingerprint."""

    content: str


def compute_fingerprint(result_set: ResultSet) -> str:
    """A digest of the time, the metrics and their samples."""
    return next(compute_fingerprints([result_set]))


def compute_fingerprints(result_sets: Sequence[ResultSet]) -> Iterator[str]:
    """`compute_fingerprint` of each. A shared template is serialized once."""
    shapes: dict[int, str] = {}
    for result_set in result_sets:
        measurements = MeasurementArray.from_measurements(result_set.measurements)
        template = measurements.template
        shape = shapes.get(id(template))
        if shape is None:
            shape = json.dumps([(m.name, m.unit, m.status, len(m.samples)) for m in template])
            if template is not result_set.measurements:
                shapes[id(template)] = shape
        samples = measurements.values.tobytes()
        timestamp = json.dumps(result_set.time and result_set.time.timestamp())
        yield compute_sha256(f"[{timestamp}, {shape}]".encode() + samples)[:16]


def get_stored_fingerprints(lake: Lake) -> dict[str, str]:
    """The fingerprint of each ingested result, by run id."""
    results = lake.scan("runs").filter(kind="result").select("run_id", RESULT_FINGERPRINT)
    return dict(lake.collect(results).rows())
