"""The stored tables, and the conversion between records and rows. See lake/README.md."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import polars as pl

from guardian.model import measurement_table, profile_table
from guardian.model.run import Attempt, Run, compute_sha256

_TIMESTAMP = pl.Datetime("us", "UTC")
_LARGE_FRAME_ROWS = 40_000
_SLICE_ROWS = 500_000
_JSON_COLUMNS = ("comparison", "detail", "files")
# Hidden from queries: the append that created a row, and a lower bound on the sequence number of
# the commit that added it to this lake.
INTERNAL_COLUMNS = ("batch", "log_floor")


@dataclass
class Batch:
    """The content of one atomic commit. Workflows fill it through `RunWriter`.

    `measurements` and `profiles` have columns of their tables' `SCHEMA`, and belong to attempts in
    this batch. `blobs` is {digest: content}, and `chunked_blobs` is a subset of its digests.
    `comparison_json` caches the JSON of these records' comparisons, by object identity.
    """

    runs: list[Run] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    measurements: list[pl.DataFrame] = field(default_factory=list)
    profiles: list[pl.DataFrame] = field(default_factory=list)
    blobs: dict[str, bytes] = field(default_factory=dict)
    chunked_blobs: set[str] = field(default_factory=set)
    comparison_json: dict[int, str] = field(default_factory=dict)

    def add_blobs(self, files: Mapping[str, bytes], chunked: bool = False) -> dict[str, str]:
        """Add `files` as blobs, and return {name: digest} for a record's `files` field."""
        digests = {name: compute_sha256(content) for name, content in files.items()}
        self.blobs |= {digests[name]: content for name, content in files.items()}
        if chunked:
            self.chunked_blobs.update(digests.values())
        return digests


class TableDefinition(NamedTuple):
    """Rows with one value of `group_column` stay in one file, and are hashed in `digest_order`.

    Files are sorted by `sort_columns`, so that a lookup reads few row groups.
    """

    schema: pl.Schema
    group_column: str
    digest_order: tuple[str, ...]
    sort_columns: tuple[str, ...]
    row_group_size: int

    @property
    def columns(self) -> list[str]:
        return [name for name in self.schema if name not in INTERNAL_COLUMNS]


def _build_schema(*names: str, **types: Any) -> pl.Schema:
    """The columns `names` and `batch`, which are strings unless `types` says otherwise."""
    return pl.Schema({name: types.get(name, pl.String) for name in (*names, "batch")})


_RUNS = _build_schema(
    *("run_id", "sequence", "kind", "status", "title", "origin", "label", "score"),
    *("started_at", "stored_at", "commit", "base_commit", "branch", "machine", "version"),
    *(*_JSON_COLUMNS, "log_floor"),
    sequence=pl.Int32,
    score=pl.Int32,
    started_at=_TIMESTAMP,
    stored_at=_TIMESTAMP,
    log_floor=pl.Int64,
)
_ATTEMPTS = _build_schema(
    *("attempt_id", "run_id", "number", "role", "started_at", "stored_at", "commit", "branch"),
    *("machine", "decision", "reason", *_JSON_COLUMNS),
    number=pl.Int32,
    started_at=_TIMESTAMP,
    stored_at=_TIMESTAMP,
)
_MEASUREMENTS = _build_schema("run_id", *measurement_table.SCHEMA, **measurement_table.SCHEMA)
_SUMMARIES = _build_schema(
    *("run_id", "attempt_id", "side", "name", "value", "unit", "direction", "params", "status"),
    *("n", "min", "q1", "q3", "max", "started_at"),
    **dict.fromkeys(("value", "min", "q1", "q3", "max"), pl.Float64),
    n=pl.Int64,
    started_at=_TIMESTAMP,
)
_PROFILES = _build_schema("run_id", *profile_table.SCHEMA, **profile_table.SCHEMA)
TABLES = {
    "runs": TableDefinition(_RUNS, "run_id", ("sequence",), ("run_id",), 256),
    "attempts": TableDefinition(_ATTEMPTS, "attempt_id", (), ("run_id",), 2048),
    "measurements": TableDefinition(_MEASUREMENTS, "attempt_id", (), ("run_id",), 65_536),
    "summaries": TableDefinition(
        _SUMMARIES, "attempt_id", ("side", "name"), ("name", "started_at"), 16_384
    ),
    "profiles": TableDefinition(_PROFILES, "attempt_id", (), ("run_id",), 16_384),
}


def build_tables(
    batch: Batch, batch_id: str, stored_at: datetime, log_floor: int
) -> Iterator[tuple[str, pl.DataFrame]]:
    """The table and rows of each file. The runs are stored a microsecond apart, to order them."""
    run_rows = [
        _serialize_record(run, batch)
        | {"stored_at": stored_at + timedelta(microseconds=index)}
        | {"batch": batch_id, "log_floor": log_floor}
        | (dict(run.comparison.readiness) if run.comparison else {})
        for index, run in enumerate(batch.runs)
    ]
    attempt_rows = [
        _serialize_record(attempt, batch)
        | {"attempt_id": attempt.attempt_id, "stored_at": stored_at, "batch": batch_id}
        for attempt in batch.attempts
    ]
    attempts = pl.DataFrame(attempt_rows, schema=_ATTEMPTS)
    yield "runs", pl.DataFrame(run_rows, schema=_RUNS)
    yield "attempts", attempts
    for samples in _combine_frames(batch.measurements, measurement_table.SCHEMA):
        yield "measurements", _join_attempts(samples, attempts, _MEASUREMENTS)
        summaries = pl.concat(
            measurement_table.summarize_measurements(part, ("attempt_id", "side"))
            for part in _slice_between_metrics(samples)
        )
        yield "summaries", _join_attempts(summaries, attempts, _SUMMARIES)
    for stacks in _combine_frames(batch.profiles, profile_table.SCHEMA):
        yield "profiles", _join_attempts(stacks, attempts, _PROFILES)


def parse_records[T: (Run, Attempt)](rows: Iterable[Mapping[str, Any]], model: type[T]) -> list[T]:
    return [
        model.parse(
            {
                key: json.loads(value) if key in _JSON_COLUMNS and value else value
                for key, value in row.items()
                if key in model.model_fields
            },
            f"Run {row['run_id']} may need a newer Guardian",
        )
        for row in rows
    ]


def list_distinct_values(frame: pl.DataFrame, column: str) -> pl.Series:
    """It works in slices, because polars sizes a hash table by the row count."""
    parts = [part[column].unique() for part in frame.select(column).iter_slices(_SLICE_ROWS)]
    return pl.concat(parts).unique() if parts else frame[column]


def _slice_between_metrics(samples: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Slices that each hold whole metrics, to bound the memory for summarizing a long frame."""
    start = 0
    if samples.height > _SLICE_ROWS:
        runs = samples["name"].rle().struct.unnest()
        for end in runs["len"].cum_sum() if runs["value"].is_unique().all() else ():
            if end - start >= _SLICE_ROWS:
                yield samples[start:end]
                start = end
    yield samples[start:]


def _combine_frames(frames: Sequence[pl.DataFrame], schema: pl.Schema) -> list[pl.DataFrame]:
    """One frame of `schema` for each file to write. An attempt is never split between files.

    Large frames stay separate: that bounds the memory for sorting and summarizing them, and
    concatenation would materialize their constant columns.
    """
    completed = [
        frame.select(
            name if name in frame.columns else pl.lit(None, dtype).alias(name)
            for name, dtype in schema.items()
        )
        for frame in frames
        if frame.height
    ]
    if any(frame.height > _LARGE_FRAME_ROWS for frame in completed):
        attempt_ids = pl.concat(list_distinct_values(frame, "attempt_id") for frame in completed)
        if not attempt_ids.is_duplicated().any():
            return completed
    return [pl.concat(completed)] if completed else []


def _join_attempts(rows: pl.DataFrame, attempts: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """Add the columns of `schema` that come from `attempts`, and drop rows of other attempts."""
    columns = [name for name in schema if name not in rows.columns]
    attempt_ids = list_distinct_values(rows, "attempt_id")
    parents = attempts.filter(pl.col("attempt_id").is_in(attempt_ids.implode()))
    if parents.height == len(attempt_ids) == 1:  # constant columns take no memory
        rows = rows.with_columns(
            pl.lit(parents[name][0], schema[name]).alias(name) for name in columns
        )
    else:
        rows = rows.join(
            parents.select("attempt_id", *columns), "attempt_id", maintain_order="left"
        )
    return rows.select(schema.names())


def _serialize_record(record: Run | Attempt, batch: Batch) -> dict[str, Any]:
    comparison = record.comparison
    cached_json = batch.comparison_json.get(id(comparison))
    # A name that the system could not decode holds surrogates, which Parquet cannot store.
    return {
        key: value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
        for key, value in record
    } | {
        "comparison": comparison and (cached_json or comparison.model_dump_json()),
        "detail": json.dumps(record.model_dump(mode="json", include={"detail"})["detail"]),
        "files": json.dumps(record.files),
    }
