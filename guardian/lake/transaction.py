"""Optimistic transactions: data files first, then the log entry that publishes them atomically."""

import itertools
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import polars as pl

from guardian.lake import data_files
from guardian.lake.log_entries import (
    BatchManifest,
    DataFile,
    LakeSnapshot,
    LogEntry,
    PurgeRecord,
    filter_files_by_runs,
)
from guardian.lake.stores import StoreUnavailableError
from guardian.lake.transaction_log import TransactionLog, format_entry_name
from guardian.model.errors import GuardianError
from guardian.model.run import get_current_time

_jitter = random.SystemRandom()  # the global generator belongs to the caller


class Transaction:
    """An unpublished commit, based on `snapshot`.

    It conflicts with any concurrent commit that adds rows to `run_ids`. `sequence` is its entry's
    number once it is published.
    """

    def __init__(self, log: TransactionLog) -> None:
        self.log = log
        self.store = log.store
        self.snapshot = log.read_snapshot()
        self.run_ids: set[str] = set()
        self.batches: dict[str, BatchManifest] = {}
        self.added: list[DataFile] = []
        self.removed: list[str] = []
        self.purged: PurgeRecord | None = None
        self.sequence: int | None = None
        self._submitted_entry: tuple[str, bytes] | None = None

    @property
    def files(self) -> list[DataFile]:
        """The lake's files as they will be after this commit."""
        return [file for file in self.snapshot.files if file.name not in self.removed] + self.added

    def add_rows(self, table: str, rows: pl.DataFrame, superseded: bool = False) -> None:
        """Write `rows` as one file, unless there are none."""
        if rows.height:
            self.add_files([data_files.encode_rows(table, rows, superseded)])

    def add_files(self, encoded: Sequence[tuple[DataFile, bytes]]) -> None:
        self.added += [file for file, _ in encoded]
        self.store.create_all({file.name: content for file, content in encoded})

    def remove_file(self, file: DataFile) -> None:
        if file in self.added:
            self.added.remove(file)
            self.store.delete(file.name)
        else:
            self.removed.append(file.name)

    def publish(self) -> bool:
        """Create the next log entry. Returns False if a concurrent commit conflicts."""
        snapshot = self.snapshot
        for retry in itertools.count():
            entry = LogEntry(
                sequence=snapshot.sequence + 1,
                previous=snapshot.head,
                time=get_current_time(),
                batches=self.batches,
                added=self.added,
                removed=self.removed,
                purged=self.purged,
            )
            if self.removed:
                for name in snapshot.list_expired_files(entry.time):
                    self.store.delete(name)
            self._submitted_entry = (format_entry_name(entry.sequence), entry.serialize_document())
            # A request that is retried after a lost response collides with its own entry.
            if self.store.create(*self._submitted_entry) or self._is_published():
                self.sequence = entry.sequence
                return True
            time.sleep(_jitter.uniform(0, 0.005 * 2 ** min(retry, 9)))
            snapshot = self.log.read_snapshot()
            if self._conflicts_with(snapshot):
                break
        return False

    def discard(self) -> None:
        """Delete the added files, unless the entry was published after all.

        Blobs stay, because a concurrent writer may refer to them.
        """
        with suppress(GuardianError):
            if not self._is_published():
                for file in self.added:
                    self.store.delete(file.name)

    def _is_published(self) -> bool:
        if self._submitted_entry is None:
            return False
        name, content = self._submitted_entry
        return self.store.read(name) == content

    def _conflicts_with(self, latest: LakeSnapshot) -> bool:
        # A purge depends on every reference to a blob, so it conflicts with any other commit.
        if self.purged or latest.purge_sequence > self.snapshot.sequence:
            return True
        known_names = {file.name for file in self.snapshot.files}
        added_files = [file for file in latest.files if file.name not in known_names]
        removed_names = known_names - {file.name for file in latest.files}
        return bool(
            removed_names.intersection(self.removed)
            or filter_files_by_runs(added_files, self.run_ids)
        )


def run_transaction[T](
    log: TransactionLog, write: Callable[[Transaction], T]
) -> tuple[T, int | None]:
    """Fill a transaction with `write` and publish it, starting over after each conflict.

    Returns the result of `write`, and the commit's sequence number or None if it was empty.
    """
    while True:
        transaction = Transaction(log)
        try:
            result = write(transaction)
            if not (transaction.added or transaction.purged) or transaction.publish():
                return result, transaction.sequence
        except StoreUnavailableError:
            raise  # the entry may still arrive, and then it needs its files
        except GuardianError:
            transaction.discard()
            if log.read_snapshot().purge_sequence <= transaction.snapshot.sequence:
                raise
            continue  # a concurrent purge deleted files of this transaction's snapshot
        transaction.discard()
