"""Deleting runs: a commit that records the removal, then the deletion of their files."""

import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress

import polars as pl

from guardian.lake import data_files
from guardian.lake.blobs import delete_blobs
from guardian.lake.log_entries import (
    DATA_FILE_PATTERN,
    DataFile,
    PurgeRecord,
    filter_files_by_runs,
    list_required_blobs,
)
from guardian.lake.row_digests import RowDigests
from guardian.lake.stores import ObjectStore
from guardian.lake.tables import TABLES
from guardian.lake.transaction import Transaction, run_transaction
from guardian.lake.transaction_log import TransactionLog
from guardian.model.record import Record


class PurgeSummary(Record):
    """`rows` and `blobs` count what was deleted. Other runs still refer to the `shared_blobs`."""

    runs: tuple[str, ...]
    rows: int
    blobs: int
    shared_blobs: int


def purge_runs(log: TransactionLog, run_ids: Collection[str]) -> PurgeSummary:
    """Delete all rows of `run_ids`, and the blobs that no other run refers to.

    It is idempotent, so repeating it completes an interrupted deletion.
    """
    summary, _ = run_transaction(log, lambda transaction: _remove_rows(transaction, run_ids))
    entries = log.read_all_entries()
    required_blobs = list_required_blobs(entries)
    purged_blobs = {blob for entry in entries if entry.purged for blob in entry.purged.blobs}
    delete_blobs(log.store, purged_blobs - required_blobs, required_blobs)
    _delete_unlisted_files(log, run_ids)
    return summary


def read_referenced_blobs(store: ObjectStore, files: Sequence[DataFile]) -> set[str]:
    """The blobs that the run events and attempts in `files` refer to."""
    return list_referenced_blobs(data_files.read_record_columns(store, files, "files"))


def list_referenced_blobs(rows: pl.DataFrame) -> set[str]:
    documents = rows["files"].unique() if "files" in rows.columns else ()
    return {digest for document in documents for digest in json.loads(document).values()}


def _remove_rows(transaction: Transaction, run_ids: Collection[str]) -> PurgeSummary:
    digests = RowDigests()
    blobs: set[str] = set()
    row_count = 0
    is_purged = pl.col("run_id").is_in(list(run_ids))
    for file in filter_files_by_runs(transaction.snapshot.files, run_ids):
        rows = data_files.load_rows(transaction.store, file)
        purged_rows = rows.filter(is_purged)
        if purged_rows.height:
            digests.add_rows(file.table, purged_rows)
            blobs |= list_referenced_blobs(purged_rows)
            row_count += purged_rows.height
            transaction.remove_file(file)
            transaction.add_rows(file.table, rows.filter(~is_purged), file.is_superseded)
    retained_blobs = read_referenced_blobs(transaction.store, transaction.files)
    # A batch also lists the blobs of records that it left out as duplicates.
    for entry in transaction.log.iterate_entries():
        for batch_id in entry.batches.keys() & digests.group_hashes.keys():
            blobs |= set(entry.batches[batch_id].blobs) - retained_blobs
    if row_count:
        transaction.purged = PurgeRecord(
            runs=sorted(run_ids), rows=digests.group_hashes, blobs=sorted(blobs - retained_blobs)
        )
    return PurgeSummary(
        runs=sorted(run_ids),
        rows=row_count,
        blobs=len(blobs - retained_blobs),
        shared_blobs=len(blobs & retained_blobs),
    )


def _delete_unlisted_files(log: TransactionLog, run_ids: Collection[str]) -> None:
    """Delete the replaced and the never committed files that hold rows of `run_ids`."""
    store = log.store
    names = [name for directory in (*TABLES, "superseded") for name in store.list_names(directory)]
    live_names = {file.name for file in log.read_snapshot().files}
    for name in names:
        if re.fullmatch(DATA_FILE_PATTERN, name) and name not in live_names:
            with suppress(pl.exceptions.PolarsError):  # not the lake's file, or deleted meanwhile
                rows = pl.read_parquet(store.read(name) or b"", columns=["run_id"])
                if rows["run_id"].is_in(list(run_ids)).any():
                    store.delete(name)
