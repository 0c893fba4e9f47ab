"""The lake's public interface."""

import itertools
import logging
import secrets
import shlex
import shutil
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from guardian.lake import compaction, data_files
from guardian.lake.append import append_batch
from guardian.lake.blobs import read_blob
from guardian.lake.merge import merge_log
from guardian.lake.purge import PurgeSummary, purge_runs
from guardian.lake.stores import CorruptLakeError, LocalStore, ObjectStore, StoreUnavailableError
from guardian.lake.tables import TABLES, Batch, parse_records
from guardian.lake.transaction import run_transaction
from guardian.lake.transaction_log import TransactionLog, format_entry_name
from guardian.lake.verification import Verification, verify_lake
from guardian.model.errors import GuardianError
from guardian.model.run import Attempt, Run
from guardian.model.text import escape_multiline_text
lazy from guardian.lake.query import describe_views, execute_query
lazy from guardian.lake.s3_store import S3ObjectStore

_PROBE_NAME = "log/.guardian-probe"


class Lake:
    """Every run, attempt and measurement, in a directory or at `s3://bucket/prefix`.

    Opening one writes nothing. Each call sees the latest commit, and the object is thread-safe.
    """

    def __init__(self, location: str | PathLike[str]) -> None:
        self._store: ObjectStore
        self._outbox: Path | None = None
        if str(location).startswith("s3://"):
            self._store = S3ObjectStore(str(location))
            self._outbox = self._store.outbox
            self._local_directories = [self._store.cache, self._store.outbox]
        elif "://" in str(location):
            raise GuardianError(f"Cannot open {location}. Give a directory or s3://bucket/prefix.")
        else:
            self._store = LocalStore(Path(location).expanduser().absolute())
            self._local_directories = [self._store.root]
        self.location = self._store.location
        self._log = TransactionLog(self._store)
        self._is_prepared = False

    def __repr__(self) -> str:
        return f"Lake({self.location!r})"

    def prepare(self) -> None:
        """Create the lake, check that it is writable, and upload the outbox."""
        self._log.read_snapshot()
        if self._store.create(_PROBE_NAME, b"") and self._store.create(_PROBE_NAME, b""):
            raise GuardianError(
                f"The store at {self.location} ignores conditional writes (If-None-Match), so "
                "writers could overwrite each other's commits. Use one that honours them."
            )
        self._is_prepared = True
        self._flush_outbox()

    def require_exists(self) -> None:
        """Raise GuardianError if nothing was ever written here, which suggests a mistyped path."""
        if self._store.read(_PROBE_NAME) is None and not self._store.list_names("log"):
            raise GuardianError(
                f"There is no lake at {self.location}. Give the directory that holds log/."
            )

    def list_local_directories(self) -> list[Path]:
        """The local directories with the lake's files, which a sandbox must hide."""
        return [directory.resolve() for directory in self._local_directories]

    def append(self, batch: Batch) -> int:
        """Commit `batch` unredacted, and return the number of new run events and attempts.

        Those whose ids the lake holds are skipped. If S3 is unavailable, or the upload is
        interrupted, the batch is saved to the local outbox with a warning.
        """
        batch_id = secrets.token_hex(8)
        try:
            return self._commit_batch(batch, batch_id)
        except (StoreUnavailableError, KeyboardInterrupt) as error:
            if not self._outbox:
                raise
            self._is_prepared = False
            outbox_lake = Lake(self._outbox / batch_id)
            added_count = outbox_lake._commit_batch(batch, batch_id)
            command = ["guardian", "lake", "merge", outbox_lake.location, "--lake", self.location]
            _log_warning(
                f"{str(error) or 'The upload was interrupted.'}\nThe run is saved on this machine, "
                f"and the next write uploads it. To upload it yourself: {shlex.join(command)}"
            )
            if isinstance(error, KeyboardInterrupt):
                raise
            return added_count

    def merge(self, *sources: str | PathLike[str] | Lake) -> int:
        """Copy the rows of `sources`, one commit each. Returns how many runs gained rows."""
        lakes = [open_lake(source) for source in sources]
        for lake in lakes:
            lake.require_exists()
        self.prepare()
        return len({run_id for lake in lakes for run_id in self._merge_lake(lake)})

    def compact(self) -> tuple[int, int]:
        """Combine small files. Returns the numbers of removed files and of their replacements."""
        self.require_exists()
        self.prepare()
        return self._compact_files(thorough=True)

    def purge(self, *references: str) -> PurgeSummary:
        """Irreversibly delete runs, with the blobs that no other run refers to."""
        self.require_exists()
        self.prepare()
        run_ids = {self.resolve_run_id(reference, include_purged=True) for reference in references}
        return purge_runs(self._log, run_ids)

    def verify(self, checkpoint: str | None = None) -> Verification:
        """Verify everything. Only an earlier `checkpoint` reveals dropped last commits."""
        return verify_lake(self._log, checkpoint)

    def checkpoint(self, run_id: str | None = None) -> str | None:
        """`sequence:hash` of the last commit, or None in an empty lake.

        With `run_id`, it is that of the commit that stored the run's latest event.
        """
        if run_id is None:
            return self._log.read_snapshot().checkpoint
        event = self._read_latest_event(run_id)
        for sequence in itertools.count(event["log_floor"]):
            if (entry := self._log.read_entry(sequence)) is None:
                break
            if event["batch"] in entry.batches:
                return entry.checkpoint
        raise CorruptLakeError(self.location, format_entry_name(sequence), "is missing")

    def sql(
        self,
        query: str,
        params: Sequence[Any] = (),
        *,
        limit: int | None = None,
        timeout: float | None = None,
    ) -> pl.DataFrame:
        """Run one SELECT over the views in `schema`, within `limit` rows and `timeout` seconds."""
        snapshot = self._log.read_snapshot()

        def get_paths(table: str) -> list[str]:
            return data_files.get_local_paths(self._store, snapshot.list_live_files(table))

        return execute_query(get_paths, query, params, limit, timeout)

    def schema(self) -> dict[str, dict[str, str]]:
        """The SQL type of each column of each view."""
        return describe_views()

    def files(self, table: str) -> list[str]:
        """The current Parquet files of `table`, for other engines. `runs` holds every event."""
        files = self._log.read_snapshot().list_live_files(_validate_table_name(table))
        return [f"{self.location}/{file.name}" for file in files]

    def scan(self, table: str) -> pl.LazyFrame:
        """A stored table for polars, to collect within an hour. `runs` holds every event."""
        files = self._log.read_snapshot().list_live_files(_validate_table_name(table))
        return data_files.scan_rows(self._store, table, files).select(TABLES[table].columns)

    def collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        """Execute a query that is built on `scan`. A corrupt file raises GuardianError."""
        with data_files.translate_read_errors(self._store):
            return query.collect()

    def run(self, reference: str) -> Run:
        """The latest event of a run, given its id, a unique prefix or `latest`."""
        return parse_records([self._read_latest_event(reference)], Run)[0]

    def attempts(self, run_id: str) -> list[Attempt]:
        rows = self._read_run_rows("attempts", run_id).sort("number")
        return parse_records(rows.iter_rows(named=True), Attempt)

    def measurements(self, run_id: str) -> pl.DataFrame:
        """A run's samples, by attempt number and then in the order in which they were stored."""
        rows = self._read_run_rows("measurements", run_id).select(TABLES["measurements"].columns)
        number = pl.col("attempt_id").str.strip_prefix(f"{run_id}/").cast(pl.Int32)
        return rows.sort(number, maintain_order=True)

    def profiles(self, run_id: str) -> pl.DataFrame:
        """A run's profiled call stacks. The frame is empty if nothing was profiled."""
        return self._read_run_rows("profiles", run_id).select(TABLES["profiles"].columns)

    def blob(self, name: str) -> bytes:
        """The content of a blob. `name` is a digest from a record's `files`."""
        return read_blob(self._store, name)

    def resolve_run_id(self, reference: str, include_purged: bool = False) -> str:
        """The full id of a run, given its id, a unique prefix or `latest`."""
        events = self.scan("runs")
        if reference == "latest":
            events = events.top_k(1, by=["stored_at", "run_id"])
        else:
            events = events.filter(pl.col("run_id").str.starts_with(reference))
        matches: set[str] = set(self.collect(events.select("run_id").unique())["run_id"])
        purged_runs = self._log.read_snapshot().purged_runs
        purged_matches = {run_id for run_id in purged_runs if run_id.startswith(reference)}
        if include_purged:
            matches |= purged_matches
        elif purged_matches and not matches:
            raise GuardianError(f"Run {min(purged_matches)} was purged from {self.location}.")
        if reference in matches:
            return reference
        if len(matches) != 1:
            raise GuardianError(
                f"{'Several runs match' if matches else 'No run matches'} {reference!r} in "
                f"{self.location}. List them with: "
                'guardian lake sql "SELECT run_id, kind, title FROM runs"'
            )
        return matches.pop()

    def _read_run_rows(self, table: str, run_id: str) -> pl.DataFrame:
        files = self._log.read_snapshot().list_live_files(table, [run_id])
        return self.collect(data_files.scan_rows(self._store, table, files).filter(run_id=run_id))

    def _read_latest_event(self, reference: str) -> dict[str, Any]:
        events = self._read_run_rows("runs", reference)
        if events.is_empty():
            events = self._read_run_rows("runs", self.resolve_run_id(reference))
        return events.sort("sequence", "stored_at", "batch").row(-1, named=True)

    def _commit_batch(self, batch: Batch, batch_id: str) -> int:
        if not self._is_prepared:
            self.prepare()
        added_count, sequence = run_transaction(
            self._log, lambda transaction: append_batch(transaction, batch, batch_id)
        )
        self._compact_files_if_due(sequence)
        return added_count

    def _merge_lake(self, source: Lake) -> set[str]:
        run_ids, sequence = run_transaction(
            self._log, lambda transaction: merge_log(transaction, source._log)
        )
        self._compact_files_if_due(sequence)
        return run_ids

    def _compact_files(self, thorough: bool) -> tuple[int, int]:
        file_counts, _ = run_transaction(
            self._log, lambda transaction: compaction.compact_files(transaction, thorough)
        )
        self._log.save_snapshot()
        return file_counts

    def _compact_files_if_due(self, sequence: int | None) -> None:
        """A failure is only a warning, because the commit `sequence` is already durable."""
        if sequence and sequence % compaction.COMPACTION_INTERVAL_COMMITS == 0:
            try:
                self._compact_files(thorough=False)
            except GuardianError as error:
                _log_warning(f"The run is stored, but compaction failed. {error}")

    def _flush_outbox(self) -> None:
        """Each subdirectory is a lake of one commit, or of none while it is being written."""
        for directory in sorted(self._outbox.glob("*")) if self._outbox else ():
            try:
                outbox_lake = Lake(directory)
                if outbox_lake.checkpoint():
                    self._merge_lake(outbox_lake)
                    shutil.rmtree(directory, ignore_errors=True)
            except GuardianError as error:
                _log_warning(f"The run saved in {directory} was not uploaded. {error}")


def open_lake(location: str | PathLike[str] | Lake) -> Lake:
    """Open a lake for queries. A location that does not exist yet is an empty lake."""
    return location if isinstance(location, Lake) else Lake(location)


def _log_warning(message: str) -> None:
    logging.getLogger("guardian").warning("Warning: %s", escape_multiline_text(message))


def _validate_table_name(table: str) -> str:
    if table not in TABLES:
        raise GuardianError(f"There is no table {table!r}. Give one of {', '.join(TABLES)}.")
    return table
