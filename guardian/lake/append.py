"""Appending a batch, without the run events and attempts that the lake already holds."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from guardian.lake import data_files
from guardian.lake.blobs import write_blobs
from guardian.lake.log_entries import BatchManifest
from guardian.lake.row_digests import RowDigests
from guardian.lake.tables import Batch, build_tables
from guardian.lake.transaction import Transaction
from guardian.model.errors import GuardianError
from guardian.model.run import Attempt, Run, get_current_time


def append_batch(transaction: Transaction, batch: Batch, batch_id: str) -> int:
    """Returns the number of new run events and attempts."""
    transaction.run_ids = {run.run_id for run in batch.runs}
    transaction.run_ids |= {attempt.run_id for attempt in batch.attempts}
    _refuse_purged_runs(transaction, batch)
    runs = _select_new_records(transaction, batch.runs, "runs", "sequence")
    attempts = _select_new_records(transaction, batch.attempts, "attempts", "number")
    if not runs and not attempts:
        return 0
    batch = replace(batch, runs=runs, attempts=attempts)
    tables = build_tables(batch, batch_id, get_current_time(), transaction.snapshot.sequence + 1)
    digests = RowDigests()
    files = []
    for table, rows in tables:
        if rows.height:
            digests.add_rows(table, rows)
            files.append(data_files.encode_rows(table, rows))
    transaction.batches[batch_id] = BatchManifest(
        rows=digests.compute_batch_digests()[batch_id], blobs=sorted(batch.blobs)
    )
    transaction.add_files(files)
    write_blobs(transaction.store, batch.blobs, batch.chunked_blobs)
    return len(runs) + len(attempts)


def _refuse_purged_runs(transaction: Transaction, batch: Batch) -> None:
    """A purged run may be stored again from its first event, as by `ingest`, but not continued."""
    restarted = {run.run_id for run in batch.runs if run.sequence == 0}
    if continued := (transaction.run_ids & transaction.snapshot.purged_runs) - restarted:
        stored = {run_id for run_id, _ in _read_stored_keys(transaction, "runs", "sequence")}
        if purged := continued - stored:
            raise GuardianError(
                f"Run {min(purged)} was purged from the lake, so it cannot continue. "
                "Start a new run."
            )


def _select_new_records[T: (Run, Attempt)](
    transaction: Transaction, records: Iterable[T], table: str, index_column: str
) -> list[T]:
    """The first record for each key (`run_id`, `index_column`) that `table` lacks."""
    first_records: dict[tuple[str, int], T] = {}
    for record in records:
        first_records.setdefault((record.run_id, getattr(record, index_column)), record)
    stored_keys = _read_stored_keys(transaction, table, index_column)
    return [record for key, record in first_records.items() if key not in stored_keys]


def _read_stored_keys(
    transaction: Transaction, table: str, index_column: str
) -> set[tuple[str, int]]:
    if not (files := transaction.snapshot.list_live_files(table, transaction.run_ids)):
        return set()
    rows = data_files.scan_rows(transaction.store, table, files)
    keys = rows.filter(pl.col("run_id").is_in(transaction.run_ids)).select("run_id", index_column)
    with data_files.translate_read_errors(transaction.store):
        return set(keys.collect().rows())
