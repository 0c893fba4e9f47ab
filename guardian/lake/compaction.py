"""Size-tiered compaction, which keeps the file count logarithmic in the number of commits."""

from collections.abc import Iterable

import polars as pl

from guardian.lake import data_files
from guardian.lake.log_entries import DataFile
from guardian.lake.tables import TABLES
from guardian.lake.transaction import Transaction
from guardian.model.run import get_current_time

COMPACTION_INTERVAL_COMMITS = 25  # about 100 small files, compacted by one of the writers
_SMALL_FILE_WEIGHT = 10_000  # up to this, a file is always compacted
# From this, a file is never compacted, which bounds the time and memory that compaction adds to
# the command that triggers it.
_FULL_FILE_WEIGHT = 500_000


def compact_files(transaction: Transaction, thorough: bool) -> tuple[int, int]:
    """Returns the numbers of removed files and of the files that replace them."""
    for name in transaction.snapshot.list_expired_files(get_current_time()):
        transaction.store.delete(name)
    for table in TABLES:
        for group in _group_files(transaction.snapshot.list_live_files(table), thorough):
            frames = [data_files.load_rows(transaction.store, file) for file in group]
            transaction.add_rows(table, pl.concat(frames, how="diagonal"))
            for file in group:
                transaction.remove_file(file)
    return len(transaction.removed), len(transaction.added)


def _group_files(files: Iterable[DataFile], thorough: bool) -> list[list[DataFile]]:
    """The groups of files to combine, smallest first.

    Unless `thorough`, a file joins only a group of at least half its weight, so that a row is
    seldom rewritten.
    """
    groups: list[list[DataFile]] = [[]]
    group_weight = 0
    for file in sorted(files, key=_compute_weight):
        weight = _compute_weight(file)
        if weight >= _FULL_FILE_WEIGHT:
            break
        is_same_tier = thorough or weight <= max(_SMALL_FILE_WEIGHT, 2 * group_weight)
        if group_weight >= _FULL_FILE_WEIGHT or not is_same_tier:
            groups.append([])
            group_weight = 0
        groups[-1].append(file)
        group_weight += weight
    return [group for group in groups if len(group) > 1]


def _compute_weight(file: DataFile) -> int:
    """The row count, or the number of 8-byte measurements in the file's size if that is larger."""
    return max(file.rows, file.size // 8)
