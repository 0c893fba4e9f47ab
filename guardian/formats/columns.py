"""The role of each column of a generic table, from its header and its cells."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice

from guardian.formats import field_names
from guardian.formats.dates import is_date, parse_timestamp
from guardian.formats.input_file import Role
from guardian.formats.numbers import is_missing_value, is_unit, parse_quantity, resembles_number
from guardian.formats.table import Table
from guardian.model.errors import GuardianError
from guardian.model.units import Direction, infer_direction

# Normalized headers by role, in order of preference. Each role goes to at most one column.
_HEADERS_BY_ROLE: dict[Role, str] = {
    "name": "benchmark benchmark_name name test test_name case command method metric metric_name",
    "measure": "metric metric_name measure",
    "value": "value result median mean",
    "unit": "unit units time_unit",
    "direction": "direction better",
    "status": "status",
    "commit": "commit commit_hash commit_id commit_sha sha git_sha git_commit git_hash revision",
    "branch": "branch",
    "machine": "machine",
    "date": "timestamp datetime date_time date",
}
_HEADER_WITH_UNIT = re.compile(r"(.*\S) *[(\[]([^()\[\]]+)[)\]]")
_TIME_HEADER = re.compile(r"time|ts|t|epoch|when|created|(unix|epoch)_?(time|s|ms|seconds)")
_OUTCOME_WORD = re.compile(r"ok|pass(ed)?|success|fail(ed|ure)?|error|skip(ped)?|true|false", re.I)
_EARLIEST_RUN = datetime(2010, 1, 1, tzinfo=UTC)
_INSPECTED_CELL_COUNT = 50


@dataclass
class Column:
    """`title` is the header without a bracketed `unit`, and `key` is the normalized title.

    `role` is None until it is assigned. `is_explicit` is set if the user assigned it.
    `cell_unit` is the first unit that a cell states.
    """

    index: int
    header: str
    title: str
    key: str
    unit: str | None
    role: Role | None = None
    reason: str = ""
    is_explicit: bool = False
    cell_unit: str | None = None

    @property
    def direction(self) -> Direction | None:
        return infer_direction(self.title, None)

    def assign(self, role: Role, reason: str) -> None:
        self.role = role
        self.reason = reason


def is_header(row: list[str], next_row: list[str], is_declared_table: bool) -> bool:
    """Prose has commas too, so a header must be recognisable unless the file is named as CSV."""
    if len(row) < 2 - is_declared_table:
        return False
    if any(len(cell) > 100 or parse_quantity(cell.replace("%", "th")) for cell in row):
        return False
    columns = _parse_headers(row)
    _assign_roles_by_header(columns)
    roles = {column.role for column in columns}
    if "name" in roles and "value" in roles:
        return True
    if len(next_row) > len(row) or not any(map(parse_quantity, next_row)):
        return False
    has_metric = any(c.unit or (" " not in c.title and c.direction) for c in columns)
    return is_declared_table or has_metric + ("name" in roles) + (len(next_row) == len(row)) >= 2


def classify_columns(table: Table) -> list[Column]:
    """Assign the roles that a column shows by itself. Columns of text are left without one."""
    columns = _parse_headers(table.header)
    for column in columns:
        names = (column.header, column.title)
        if role := field_names.get_assigned_role(table.input_file.options, *names):
            is_value = role == "measurement" and column.key in ("value", "result")
            column.assign("value" if is_value else role, "set by an option")
            column.is_explicit = True
    _assign_roles_by_header(columns)
    for column in columns:
        if not column.is_explicit:
            _classify_by_cells(table, column, columns)
    headers = [c.header for c in columns if c.role in ("value", "measurement")]
    if len(set(headers)) < len(headers):
        raise GuardianError(
            f"{table.input_file.name} has the column `{Counter(headers).most_common(1)[0][0]}` "
            "twice. Give each metric one name."
        )
    numeric = {c.title: c for c in columns if c.role in ("value", "measurement")}
    for spread in field_names.find_spreads(numeric, are_columns=True):
        if not numeric[spread.name].is_explicit:
            numeric[spread.name].assign(spread.role, spread.reason)
    value = find_column(columns, "value")
    for column in columns:
        if value and value.key == "median" and column.key == "mean" and not column.is_explicit:
            column.assign("metadata", "the median is judged instead")
    return columns


def find_column(columns: list[Column], role: Role) -> Column | None:
    return next((column for column in columns if column.role == role), None)


def create_ambiguity_error(
    table: Table, column: Column, problem: str, **outcome_by_role: str
) -> GuardianError:
    """Create the refusal for an ambiguous column. It lists an option for each possible role."""
    name = f"{table.json_path}.{column.title}" if table.json_path else column.title
    quote = "" if re.fullmatch(r"[\w./-]+", column.title) else "'"
    options = ", or ".join(
        f"--column {quote}{column.title}={role}{quote} {outcome}"
        for role, outcome in outcome_by_role.items()
    )
    return GuardianError(
        f"{table.input_file.name}: column `{name}` {problem}. Pass {options}. "
        "In guardian.toml, the section is [formats.columns]."
    )


def _parse_headers(headers: list[str]) -> list[Column]:
    columns = []
    for index, header in enumerate(headers):
        match = _HEADER_WITH_UNIT.fullmatch(header)
        title, unit = match.groups() if match and is_unit(match[2]) else (header, None)
        columns.append(Column(index, header, title, field_names.normalize_key(title), unit))
    return columns


def _assign_roles_by_header(columns: list[Column]) -> None:
    unassigned = {column.key: column for column in reversed(columns) if not column.role}
    assigned_roles = {column.role for column in columns}
    for role, keys in _HEADERS_BY_ROLE.items():
        key = next((key for key in keys.split() if key in unassigned), None)
        if key and role not in assigned_roles:
            unassigned.pop(key).assign(role, "by its header")


def _classify_by_cells(table: Table, column: Column, columns: list[Column]) -> None:
    cells = list(islice(filter(None, table.columns[column.index]), _INSPECTED_CELL_COUNT))
    quantities = list(filter(None, map(parse_quantity, cells)))
    is_outcome = column.key in ("result", "ok", "success", "passed") and all(
        map(_OUTCOME_WORD.fullmatch, cells)
    )
    is_error = column.key in field_names.ERROR_KEYS and not any(map(resembles_number, cells))
    if cells and (is_outcome or is_error):
        column.assign("metadata" if find_column(columns, "status") else "status", "it has outcomes")
    elif column.role:
        return
    elif cells and _contains_dates(table, column, cells, columns):
        role: Role = "metadata" if find_column(columns, "date") else "date"
        column.assign(role, "its cells are dates")
    elif not column.unit and (reason := field_names.get_metadata_reason(column.title)):
        column.assign("metadata", reason)
    elif field_names.is_parameter_key(column.title) and len(columns) > 2 - bool(column.index == 0):
        column.assign("parameter", "its header names a setting")
    elif column.unit or any(unit for _, unit in quantities):
        column.cell_unit = next((unit for _, unit in quantities if unit), None)
        column.assign("measurement", "it has a unit")
    elif quantities and 2 * (len(quantities) + sum(map(is_missing_value, cells))) >= len(cells):
        column.assign("measurement", "it has numbers")
    elif _has_unparsed_numbers(column, cells):
        column.assign("measurement", "its header names a metric")
    elif not cells:
        column.assign("metadata", "it is empty")


def _has_unparsed_numbers(column: Column, cells: list[str]) -> bool:
    """Whether a metric's cells were meant as numbers. A setting such as `runtime` has text."""
    if not column.direction or column.key in ("error", "runtime", "precision"):
        return False
    if column.key == "time" and all(re.match(r"\d\d:\d\d", cell) for cell in cells or [""]):
        return False  # the time of day
    return all(is_missing_value(cell) or resembles_number(cell) for cell in cells)


def _contains_dates(table: Table, column: Column, cells: list[str], columns: list[Column]) -> bool:
    if not any(map(parse_quantity, cells)):
        return all(map(is_date, cells))
    if column.unit or not _TIME_HEADER.fullmatch(column.key):
        return False
    next_year = datetime.now(UTC).year + 1
    times = [parse_timestamp(cell) for cell in cells]
    if not all(time and time >= _EARLIEST_RUN and time.year <= next_year for time in times):
        return False
    # A duration of 1.7 seconds in nanoseconds has the same digits as a Unix time.
    is_ordered = len(cells) > 3 and cells in (sorted(cells), sorted(cells, reverse=True))
    if column.key != "time" or (is_ordered and not find_column(columns, "unit")):
        return True
    if find_column(columns, "date") or find_column(columns, "unit"):
        return False
    raise create_ambiguity_error(
        table,
        column,
        "could contain Unix timestamps or durations",
        date="for timestamps",
        measurement="for durations",
    )
