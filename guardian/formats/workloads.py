"""Which columns of a generic table distinguish workloads, whose rows must not be pooled.

Pooling different workloads can hide a regression. Treating a column as a parameter cannot: if its
values change, the metric is reported as missing. So doubt is resolved towards a parameter.
"""

from collections.abc import Iterable, Sequence

from guardian.formats import field_names
from guardian.formats.columns import Column, create_ambiguity_error, find_column
from guardian.formats.row_groups import IDENTITY_ROLES, group_rows, iterate_keys
from guardian.formats.table import Table
from guardian.model.metric_names import SIZE_UNITS, split_words

_RUN_ROLES = ("commit", "branch", "machine")
_WORKLOAD_WORDS = SIZE_UNITS | {"size", "tokens"}
_MEMORY_WORDS = {"memory", "mem", "rss", "heap", "peak", "allocated", "alloc"}
_ID_KEYS = ("id", "#", "no", "no.", "index", "idx")
_INSPECTED_ROW_COUNT = 100_000


def assign_identity_roles(table: Table, columns: list[Column]) -> None:
    """Select the name column, and make a parameter of each column that separates workloads."""
    is_history = find_column(columns, "date") or find_column(columns, "commit")
    for column in columns:
        is_label = column.key.endswith(("version", "description")) and not column.is_explicit
        if is_label and column.role == "metadata" and not is_history:
            column.role = None
    for column in _find_annotations(table, columns):
        column.assign("metadata", "it annotates each day's run")
    text_columns = [column for column in columns if not column.role]
    if not find_column(columns, "name") and (name := _select_name(table, columns)):
        name.assign("name", "it is the first column of text")
    groups = _group_samples(table, columns)
    for column in text_columns:
        if column.role:
            continue
        if _varies_within(table.columns[column.index], groups):
            column.assign("parameter", "it distinguishes rows of one name")
        else:
            column.assign("metadata", "it distinguishes no rows")
    for column in columns:
        if column.key == "size" and not column.is_explicit and not find_column(columns, "name"):
            column.assign("measurement", "it has numbers")  # unless it is a sweep, below
    groups = _group_samples(table, columns)
    doubtful_columns = []
    for column in columns:
        if not groups or not _may_be_parameter(column, columns):
            continue
        series = _get_varying_series(table, column, groups)
        if series and _is_sweep(series, is_count=column.role == "metadata"):
            column.assign("parameter", "its values step through a series of settings")
            groups = _group_samples(table, columns)
        elif series and column.role == "measurement" and _is_unexplained(column):
            doubtful_columns.append(column)
    if not _has_repetition_column(columns):
        for column in doubtful_columns:
            _reject_ambiguous_integers(table, column, groups)
        _reject_dissimilar_rows(table, columns, groups)


def _find_annotations(table: Table, columns: list[Column]) -> list[Column]:
    """In a table of one row a day, text that follows the values and never repeats is a note."""
    indexes = [column.index for column in columns if column.role in ("value", "measurement")]
    row_count = len(table.line_numbers)
    notes = [
        column
        for column in columns[min(indexes) :]
        if not column.role and len(set(table.columns[column.index])) == row_count
    ]
    if not notes or not (date_column := find_column(columns, "date")):
        return []
    days = {time and time.date() for time in table.parse_dates(date_column.index)}
    return notes if len(days) == row_count else []


def _select_name(table: Table, columns: list[Column]) -> Column | None:
    """Select the first column of text that is leftmost, or that varies within a run."""
    rows = range(min(len(table.line_numbers), _INSPECTED_ROW_COUNT))
    run_columns = [column for column in columns if column.role in _RUN_ROLES]
    runs = group_rows(iterate_keys(table, run_columns, rows), rows).values()
    for column in columns:
        cells = table.columns[column.index]
        is_text = not column.role or (
            column.key in ("id", "")
            and not column.is_explicit
            and not any(cell[:1].isdigit() for cell in cells[:50])
        )
        is_usable = is_text and all(cells) and not column.key.endswith("version")
        if is_usable and (column.index == 0 or _varies_within(cells, runs)):
            return column
    return None


def _varies_within(cells: list[str], groups: Iterable[Sequence[int]]) -> bool:
    return any(len({cells[row] for row in rows}) > 1 for rows in groups)


def _group_samples(table: Table, columns: list[Column]) -> list[Sequence[int]]:
    """Return the groups of several rows that would be pooled under the current roles."""
    rows = range(min(len(table.line_numbers), _INSPECTED_ROW_COUNT))
    key_columns = [c for c in columns if c.role in (*IDENTITY_ROLES, *_RUN_ROLES)]
    groups = group_rows(iterate_keys(table, key_columns, rows), rows)
    return [group for group in groups.values() if len(group) > 1]


def _may_be_parameter(column: Column, columns: list[Column]) -> bool:
    """Whether a numeric column could be a setting under which another column was measured."""
    if column.is_explicit:
        return False
    if column.role == "metadata":
        return field_names.is_count_key(column.title)
    others = [c for c in columns if c is not column and c.role in ("value", "measurement")]
    if column.role == "value":
        is_unqualified = not column.unit and not find_column(columns, "unit")
        return column.key == "value" and is_unqualified and any(c.direction for c in others)
    if column.role != "measurement" or not others:
        return False
    is_before_another = any(other.index > column.index for other in others)
    if _is_unexplained(column):
        return is_before_another or not _has_repetition_column(columns)
    words = {*split_words(f"{column.header} {column.cell_unit or ''}")}
    is_workload = bool(words & _WORKLOAD_WORDS) and not words & _MEMORY_WORDS
    return is_workload and is_before_another and column.direction != "lower_is_worse"


def _is_unexplained(column: Column) -> bool:
    """Whether neither a unit nor the header shows that a column is measured."""
    return not (column.direction or column.unit or column.cell_unit)


def _has_repetition_column(columns: list[Column]) -> bool:
    return any(field_names.is_repetition_key(column.title) for column in columns)


def _get_varying_series(
    table: Table, column: Column, groups: list[Sequence[int]]
) -> list[list[float]]:
    """Return the column's numbers within each group in which they vary."""
    cells = table.columns[column.index]
    all_series = []
    for rows in groups:
        numbers = (table.parse_number(row, cells[row]) for row in rows)
        series = [number for number in numbers if number is not None]
        if len(set(series)) > 1:
            all_series.append(series)
    return all_series


def _is_sweep(all_series: list[list[float]], is_count: bool) -> bool:
    """Whether values look chosen, not measured: round, and either recurring or widely stepped."""
    steps_by_group = [list(dict.fromkeys(series)) for series in all_series]
    values = {value for steps in steps_by_group for value in steps}
    if not all(value.is_integer() or float(f"{value:.2g}") == value for value in values):
        return False
    if is_count and not all(float(f"{v:.2g}") == v or v.hex()[4:17] == "0" * 13 for v in values):
        return False
    if len(steps_by_group) > 1 and all(set(steps) == values for steps in steps_by_group):
        return True
    return all(
        steps in (sorted(steps), sorted(steps, reverse=True))
        and max(steps) >= 2 * min(steps)
        and (min(steps) > 0 or (min(steps) == 0 and len(steps) > 2))
        for steps in steps_by_group
    )


def _reject_ambiguous_integers(table: Table, column: Column, groups: list[Sequence[int]]) -> None:
    all_series = _get_varying_series(table, column, groups)
    values = [value for series in all_series for value in series]
    if values and all(value.is_integer() for value in values):
        raise create_ambiguity_error(
            table,
            column,
            "has whole numbers that differ between rows of one benchmark",
            parameter="to judge those rows separately",
            measurement="to pool them as samples",
        )


def _reject_dissimilar_rows(
    table: Table, columns: list[Column], groups: list[Sequence[int]]
) -> None:
    """An `id` may number samples or workloads. Samples' quartiles are not a factor of 3 apart."""
    identifier = next((c for c in columns if c.key in _ID_KEYS and not c.is_explicit), None)
    if not identifier or identifier.role != "metadata" or find_column(columns, "date"):
        return
    for column in (c for c in columns if c.role in ("value", "measurement")):
        for series in map(sorted, _get_varying_series(table, column, groups)):
            if series[-1 - len(series) // 4] > 3 * series[len(series) // 4] > 0:
                raise create_ambiguity_error(
                    table,
                    identifier,
                    f"numbers rows whose `{column.title}` differs widely",
                    parameter="to judge those rows separately",
                    metadata="to pool them as samples",
                )
