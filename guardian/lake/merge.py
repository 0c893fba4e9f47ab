"""Merging lakes. The result depends only on the set of batches, not on order or repetition.

Every run event is kept. Of two attempts with one id, the one stored first is kept, as in an append.
The other's rows move to superseded/, where their batch's digest still covers them.
"""

from collections.abc import Sequence
from functools import reduce

import polars as pl

from guardian.lake import data_files
from guardian.lake.blobs import copy_blob
from guardian.lake.log_entries import (
    LakeSnapshot,
    LogEntry,
    PurgeRecord,
    filter_files_by_runs,
    list_required_blobs,
)
from guardian.lake.purge import list_referenced_blobs, read_referenced_blobs
from guardian.lake.row_digests import RowDigests
from guardian.lake.stores import CorruptLakeError, ObjectStore
from guardian.lake.transaction import Transaction
from guardian.lake.transaction_log import TransactionLog

_ATTEMPT_VERSION_KEY = ["attempt_id", "batch"]


def merge_log(transaction: Transaction, source: TransactionLog) -> set[str]:
    """Copy the batches of `source` that the lake lacks. Returns the runs that gained rows."""
    entries = source.read_all_entries()
    snapshot = transaction.snapshot
    stored = data_files.read_record_columns(transaction.store, snapshot.files, "batch")
    stored_batches = snapshot.purged_batches.union(stored["batch"].unique())
    transaction.batches = {
        batch_id: manifest
        for entry in entries
        for batch_id, manifest in entry.batches.items()
        if batch_id not in stored_batches
    }
    if transaction.batches:
        _copy_batches(transaction, source.store, entries)
        _supersede_duplicate_attempts(transaction)
    return transaction.run_ids


def _copy_batches(
    transaction: Transaction, source: ObjectStore, entries: Sequence[LogEntry]
) -> None:
    """Rows that either lake has purged are left out, and recorded as purged."""
    digests = RowDigests()
    omitted = RowDigests()
    omitted.add_purged_rows(entries)
    omitted.group_hashes = {
        batch_id: hashes
        for batch_id, hashes in omitted.group_hashes.items()
        if batch_id in transaction.batches
    }
    omitted_blobs: set[str] = set()
    is_purged = pl.col("run_id").is_in(list(transaction.snapshot.purged_runs))
    for file in reduce(LakeSnapshot.apply_entry, entries, LakeSnapshot()).files:
        rows = data_files.load_rows(source, file)
        rows = rows.filter(pl.col("batch").is_in(list(transaction.batches)))
        if transaction.snapshot.purged_runs:
            omitted.add_rows(file.table, rows.filter(is_purged))
            omitted_blobs |= list_referenced_blobs(rows.filter(is_purged))
            rows = rows.filter(~is_purged)
        if file.table == "runs":
            rows = rows.with_columns(log_floor=pl.lit(transaction.snapshot.sequence + 1, pl.Int64))
        digests.add_rows(file.table, rows)
        transaction.run_ids.update(rows["run_id"].unique())
        transaction.add_rows(file.table, rows, file.is_superseded)
    digests.add_group_hashes(omitted.group_hashes)
    batch_digests = digests.compute_batch_digests()
    for batch_id, manifest in transaction.batches.items():
        if batch_digests.get(batch_id) != manifest.rows:
            raise CorruptLakeError(
                source.location, f"batch {batch_id}", "does not match its digest"
            )

    blobs = {blob for manifest in transaction.batches.values() for blob in manifest.blobs}
    available_blobs = blobs & list_required_blobs(entries)
    omitted_blobs |= blobs - available_blobs
    if omitted.group_hashes or omitted_blobs:
        omitted_blobs -= read_referenced_blobs(transaction.store, transaction.files)
        transaction.purged = PurgeRecord(rows=omitted.group_hashes, blobs=sorted(omitted_blobs))
    for blob in available_blobs - omitted_blobs:
        copy_blob(source, transaction.store, blob)


def _supersede_duplicate_attempts(transaction: Transaction) -> None:
    store = transaction.store
    files = [file for file in transaction.files if not file.is_superseded and file.table != "runs"]
    attempt_files = filter_files_by_runs(
        (file for file in files if file.table == "attempts"), transaction.run_ids
    )
    with data_files.translate_read_errors(store):
        duplicates = (
            data_files.scan_rows(store, "attempts", attempt_files)
            .sort("stored_at", "batch")
            .filter(~pl.col("attempt_id").is_first_distinct())
            .select("run_id", *_ATTEMPT_VERSION_KEY)
            .collect()
        )
    for file in filter_files_by_runs(files, duplicates["run_id"]):
        rows = data_files.load_rows(store, file)
        superseded_rows = rows.join(duplicates, _ATTEMPT_VERSION_KEY, "semi", maintain_order="left")
        if superseded_rows.height:
            live_rows = rows.join(duplicates, _ATTEMPT_VERSION_KEY, "anti", maintain_order="left")
            transaction.remove_file(file)
            transaction.add_rows(file.table, live_rows)
            transaction.add_rows(file.table, superseded_rows, superseded=True)
