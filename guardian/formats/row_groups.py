"""The division of a generic table's rows into runs."""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import pairwise, repeat

from guardian.formats.columns import Column, create_ambiguity_error, find_column
from guardian.formats.table import Table
from guardian.model.measurement import ResultSet

IDENTITY_ROLES = ("name", "measure", "parameter")
# Rows of one benchmark that are closer in time than this are samples of one run.
_MIN_RUN_INTERVAL = timedelta(minutes=1)


def group_runs(table: Table, columns: list[Column]) -> list[tuple[ResultSet, Sequence[int]]]:
    """Return each run, without its measurements, and the indexes of its rows."""
    date_column = find_column(columns, "date")
    times = table.parse_dates(date_column.index) if date_column else None
    run_columns = [find_column(columns, role) for role in ("commit", "branch", "machine")]
    row_count = len(table.line_numbers)
    cells = [table.columns[c.index] if c else repeat("", row_count) for c in run_columns]
    rows_by_run = group_rows(zip(*cells, strict=True), range(row_count))
    if len({not commit for commit, _, _ in rows_by_run}) > 1:
        row = next(rows[0] for (commit, _, _), rows in rows_by_run.items() if not commit)
        raise table.create_error(row, "the commit is empty. Fill it in on every row.")
    runs = []
    for (commit, branch, machine), rows in rows_by_run.items():
        parts: Sequence[Sequence[int]] = [rows]
        if times and date_column and not commit:
            parts = _split_by_time(table, columns, date_column, times, rows)
        for part in parts:
            time = times[part[0]] if times else None
            runs.append(
                (ResultSet((), commit or None, branch or None, time, machine or None), part)
            )
    return runs


def group_rows[K: Hashable](keys: Iterable[K], rows: Iterable[int]) -> Mapping[K, Sequence[int]]:
    """Group `rows` by their corresponding `keys`, in order of first appearance."""
    groups: dict[K, array[int]] = defaultdict(lambda: array("L"))
    for row, key in zip(rows, keys, strict=False):
        groups[key].append(row)
    return groups


def iterate_keys(
    table: Table, columns: Iterable[Column], rows: Sequence[int]
) -> Iterable[tuple[str, ...]]:
    """Yield, for each of `rows`, its cells in `columns`."""
    cells = [map(table.columns[column.index].__getitem__, rows) for column in columns]
    return zip(*cells, strict=True) if cells else repeat((), len(rows))


def _split_by_time(
    table: Table,
    columns: list[Column],
    date_column: Column,
    times: list[datetime | None],
    rows: Sequence[int],
) -> Sequence[Sequence[int]]:
    """Split rows into runs: by a shared timestamp, or else where a benchmark recurs later."""
    identity_columns = [column for column in columns if column.role in IDENTITY_ROLES]
    identities = dict(zip(rows, iterate_keys(table, identity_columns, rows), strict=True))
    if len(set(identities.values())) == len(rows):
        return [rows]
    rows_by_time = group_rows((times[row] for row in rows), rows)
    pair_count = len({(times[row], identities[row]) for row in rows})
    if len(rows_by_time) == 1 or pair_count >= 2 * len(rows_by_time) or None in rows_by_time:
        return list(rows_by_time.values())
    runs: list[list[int]] = [[]]
    last_seen: dict[tuple[str, ...], datetime] = {}
    for time in sorted(filter(None, rows_by_time)):
        current = [identities[row] for row in rows_by_time[time]]
        if any(time - last_seen.get(key, time) >= _MIN_RUN_INTERVAL for key in current):
            runs.append([])
            last_seen.clear()
        runs[-1] += rows_by_time[time]
        last_seen.update(dict.fromkeys(current, time))
    for previous, latest in pairwise(runs[-2:]):
        omitted = {identities[row] for row in previous} - {identities[row] for row in latest}
        if omitted and not date_column.is_explicit:
            raise create_ambiguity_error(
                table,
                date_column,
                f"does not divide the rows into complete runs: the last has no {min(omitted)[0]}",
                metadata="if the file is one run",
                date="if it is a history",
            )
    return runs
