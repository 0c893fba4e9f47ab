"""The one writer through which workflows store runs. It redacts everything that it is given."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any
lazy import zipfile

import polars as pl

from guardian.lake import Batch, Lake, open_lake
from guardian.lake.tables import list_distinct_values
from guardian.model.comparison import SIDES, Comparison
from guardian.model.comparison_result import ComparisonResult
from guardian.model.errors import BenchmarkError, GuardianError
from guardian.model.redaction import Redactor
from guardian.model.run import Attempt, Run

LakeLocation = str | PathLike[str] | Lake | None
_MAX_BLOBS_PER_RECORD = 100  # more files are archived, because each blob costs a synced write


class RunWriter:
    """Buffers run events, attempts, measurements and files until `commit` stores them atomically.

    Construction fails unless the lake is writable, so create the writer before measuring. With
    `lake=None` it redacts and stores nothing. Methods return the redacted record: show that one.
    """

    def __init__(self, lake: LakeLocation) -> None:
        self.lake = None if lake is None else open_lake(lake)
        if self.lake:
            self.lake.prepare()
        self._redactor = Redactor()
        self._batch = Batch()

    def add_run(
        self, run: Run, files: Mapping[str, bytes] | None = None, *, chunked: bool = False
    ) -> Run:
        """Buffer an event of a run. `files` are stored as blobs and added to `run.files`.

        Pass `chunked` for a new version of a growing file, so that versions share their storage.
        """
        run = self._redact_record(self._attach_files(run, files, chunked))
        self._batch.runs.append(run)
        return run

    def add_attempt(
        self,
        attempt: Attempt,
        measurements: pl.DataFrame | None = None,
        files: Mapping[str, bytes] | None = None,
        profiles: pl.DataFrame | None = None,
    ) -> Attempt:
        """Buffer an attempt. Its id is assigned to every row of `measurements` and `profiles`."""
        attempt = self._redact_record(self._attach_files(attempt, files))
        self._batch.attempts.append(attempt)
        if measurements is not None:
            self.add_measurements(measurements.with_columns(attempt_id=pl.lit(attempt.attempt_id)))
        if profiles is not None:
            profiles = profiles.with_columns(attempt_id=pl.lit(attempt.attempt_id))
            self._batch.profiles.append(self._redact_frame(profiles, "name", "stack", "function"))
        return attempt

    def add_measurements(self, measurements: pl.DataFrame) -> None:
        """Buffer rows of `measurement_table.SCHEMA` whose `attempt_id` is in the same commit."""
        self._batch.measurements.append(self._redact_frame(measurements, "name", "params", "unit"))

    def commit(self) -> int:
        """Store and clear the buffer. Returns the number of events and attempts that were new."""
        added_count = self.lake.append(self._batch) if self.lake else 0
        self._batch = Batch()
        return added_count

    def store_run(self, run: Run, files: Mapping[str, bytes] | None = None) -> Run:
        """`add_run`, then `commit`."""
        run = self.add_run(run, files)
        self.commit()
        return run

    def store_comparison(
        self, run: Run, result: ComparisonResult, attempt_fields: Sequence[Mapping[str, Any]]
    ) -> Comparison:
        """Commit `run` with one attempt per side, and return its redacted comparison.

        `attempt_fields` has the `Attempt` fields of the baseline, then those of the current side.
        """
        for number, (side, fields) in enumerate(zip(SIDES, attempt_fields, strict=True)):
            attempt = Attempt(run_id=run.run_id, number=number, role=side, **fields)
            if self.lake:
                profiles = None if result.profiles is None else result.profiles.filter(side=side)
                self.add_attempt(
                    attempt, _select_side(result.measurements, side), profiles=profiles
                )
        comparison = result.comparison.model_copy(update={"run_id": run.run_id})
        run = run.model_copy(update={"comparison": comparison})
        run = self.store_run(run, result.files if self.lake else None)
        assert run.comparison
        return run.comparison

    @contextmanager
    def store_failure(self, run: Run) -> Iterator[None]:
        """Commit `run` and the buffer if the block ends in BenchmarkError or KeyboardInterrupt.

        The exception propagates. The message of any GuardianError is redacted first.
        """
        try:
            yield
        except (GuardianError, KeyboardInterrupt) as error:
            error.args = self._redactor.redact_value(error.args)
            if isinstance(error, BenchmarkError | KeyboardInterrupt):
                status = "failed" if isinstance(error, BenchmarkError) else "interrupted"
                detail = run.detail | {"error": str(error)}
                self.store_run(run.model_copy(update={"status": status, "detail": detail}))
            raise

    def _attach_files[T: (Run, Attempt)](
        self, record: T, files: Mapping[str, bytes] | None, chunked: bool = False
    ) -> T:
        if not files:
            return record
        redacted = ((name, self._redactor.redact_bytes(content)) for name, content in files.items())
        blobs = _create_archive(redacted) if len(files) > _MAX_BLOBS_PER_RECORD else dict(redacted)
        digests = self._batch.add_blobs(blobs, chunked)
        return record.model_copy(update={"files": record.files | digests})

    def _redact_record[T: (Run, Attempt)](self, record: T) -> T:
        """The JSON of a comparison without secrets is kept, so that it is serialized only once."""
        comparison = record.comparison
        if not (comparison and (text := self._redactor.serialize_if_clean(comparison))):
            return self._redactor.redact_record(record)
        self._batch.comparison_json[id(comparison)] = text
        remainder = self._redactor.redact_record(record.model_copy(update={"comparison": None}))
        return remainder.model_copy(update={"comparison": comparison})

    def _redact_frame(self, frame: pl.DataFrame, *columns: str) -> pl.DataFrame:
        for column in set(columns).intersection(frame.columns):
            values = list_distinct_values(frame, column).drop_nulls().to_list()
            text = "\n".join(values)
            if self._redactor.redact_text(text) != text:
                replacements = {value: self._redactor.redact_value(value) for value in values}
                frame = frame.with_columns(pl.col(column).replace(replacements))
        return frame


def _select_side(measurements: pl.DataFrame, side: str) -> pl.DataFrame:
    """Contiguous rows are sliced, which copies nothing."""
    indexes = measurements.select(pl.arg_where(pl.col("side") == side)).to_series()
    if len(indexes) and indexes[-1] - indexes[0] == len(indexes) - 1:
        return measurements.slice(indexes[0], len(indexes))
    return measurements.filter(side=side)


def _create_archive(files: Iterable[tuple[str, bytes]]) -> dict[str, bytes]:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files:
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_ZSTANDARD, 1)
    return {"results.zip": buffer.getvalue()}
