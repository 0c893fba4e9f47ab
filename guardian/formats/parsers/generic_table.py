"""CSV and TSV: long, with a name and a value in each row, or wide, with a metric in each column."""

import math
import re
from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress

from guardian.formats import field_names
from guardian.formats.columns import Column, classify_columns, find_column, is_header
from guardian.formats.input_file import FieldRole, InputFile
from guardian.formats.measurement_builder import MeasurementBuilder, sort_by_time
from guardian.formats.naming import append_parameters, format_metric_name
from guardian.formats.numbers import AmbiguousNumberError, is_missing_value, parse_quantity
from guardian.formats.row_groups import group_rows, group_runs, iterate_keys
from guardian.formats.table import Table, find_table
from guardian.formats.workloads import assign_identity_roles
from guardian.model.measurement import Measurement, ResultSet
from guardian.model.metric_names import CENTRAL_STATISTICS, TIME_WORDS, split_words
from guardian.model.units import Direction, infer_direction, normalize_unit
lazy from guardian.model.measurement_table import MeasurementArray

_DIRECTIONS: dict[str, Direction] = {
    **dict.fromkeys(("higher_is_worse", "lower_is_better", "lower"), "higher_is_worse"),
    **dict.fromkeys(("lower_is_worse", "higher_is_better", "higher"), "lower_is_worse"),
}
_SUCCESS_STATUS = re.compile(r"|ok|pass(ed)?|success(ful)?|done|completed?|true|[23]\d\d", re.I)
_DESCRIBING_ROLES = ("name", "measure", "parameter", "unit", "direction", "status")


def parse_text(input_file: InputFile) -> list[ResultSet] | None:
    is_declared = input_file.name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
    table = find_table(input_file, lambda row, next_row: is_header(row, next_row, is_declared))
    return parse_table(table) if table else None


def parse_table(table: Table) -> list[ResultSet] | None:
    """Rows with equal names and parameters are samples. Returns None if nothing is measured."""
    columns = classify_columns(table)
    if not any(column.role in ("value", "measurement") for column in columns):
        return None
    assign_identity_roles(table, columns)
    for column in columns:
        prefix = f"{table.json_path}." if table.json_path else ""
        table.input_file.record_role(
            prefix + column.header, column.role or "metadata", column.reason
        )
    reader = _RowReader(table, columns)
    runs = group_runs(table, columns)
    return sort_by_time([run._replace(measurements=reader.read_run(rows)) for run, rows in runs])


class _RowReader:
    """Converts the rows of a classified table into measurements."""

    def __init__(self, table: Table, columns: list[Column]) -> None:
        self._table = table
        self._measured = [c for c in columns if c.role == "value"]
        self._measured += [c for c in columns if c.role == "measurement"]
        self._describing = [column for column in columns if column.role in _DESCRIBING_ROLES]
        self._numbers = {column.index: self._parse_plain(column) for column in self._measured}
        self._unjudged_names = _find_unjudged_rows(table, columns)
        self._status_column = find_column(columns, "status")
        # The runs of a history mostly have the same layout, which is then interpreted only once.
        self._layout: list[tuple[tuple[str, ...], int]] = []
        self._template: list[Measurement] = []
        self._sources: list[tuple[int, array[float], float]] = []  # group index, column, factor

    def read_run(self, rows: Sequence[int]) -> Sequence[Measurement]:
        groups = group_rows(iterate_keys(self._table, self._describing, rows), rows)
        layout = [(key, len(group)) for key, group in groups.items()]
        if layout == self._layout and (reused := self._reuse_template(list(groups.values()))):
            return reused
        builder = MeasurementBuilder(self._table.input_file.name)
        self._layout = layout
        self._sources = []
        for index, (key, group) in enumerate(groups.items()):
            self._add_group(builder, zip(self._describing, key, strict=True), index, group)
        self._template = builder.build_measurements()
        if len(self._sources) != len(self._template) or not all(m.samples for m in self._template):
            self._layout = []
        return self._template

    def _reuse_template(self, groups: list[Sequence[int]]) -> Sequence[Measurement] | None:
        values = [
            numbers[row] * factor
            for index, numbers, factor in self._sources
            for row in groups[index]
        ]
        if not math.isfinite(sum(values)):
            return None
        return MeasurementArray(self._template, array("d", values))

    def _parse_plain(self, column: Column) -> array[float] | None:
        """Parse a whole column in one pass if it has only plain numbers."""
        if self._table.decimal_separator == ".":
            with suppress(ValueError):
                return array("d", map(float, self._table.columns[column.index]))
        return None

    def _add_group(
        self,
        builder: MeasurementBuilder,
        key: Iterable[tuple[Column, str]],
        index: int,
        rows: Sequence[int],
    ) -> None:
        cells: dict[str | None, str] = {}
        params = {}
        for column, cell in key:
            if column.role != "parameter" and column.role not in cells:
                cells[column.role] = cell
            elif cell:
                params[column.key] = self._normalize_parameter(rows[0], cell)
        if cells.get("name") == "":
            raise self._table.create_error(rows[0], "the name is empty. Give each row a name.")
        if cells.get("measure", cells.get("name")) in self._unjudged_names:
            return
        benchmark = append_parameters(cells["name"], params) if "name" in cells else None
        status = cells.get("status", "")
        has_succeeded = bool(_SUCCESS_STATUS.fullmatch(status))
        if self._status_column and self._status_column.key in field_names.ERROR_KEYS:
            has_succeeded = not field_names.reports_failure("error", status)
        stated_direction = _DIRECTIONS.get(field_names.normalize_key(cells.get("direction", "")))
        for column in self._measured:
            is_primary = column.role == "value" or len(self._measured) == 1
            unit = column.unit
            if "unit" in cells and (is_primary or _shares_unit(column, cells["unit"])):
                unit = unit or cells["unit"]
            direction = stated_direction if is_primary or _is_statistic(column) else None
            if benchmark is None:
                name = append_parameters(column.title, params)
            elif column.role == "value":
                name = format_metric_name(benchmark, cells.get("measure"))
            else:
                measure = f"{cells.get('measure', '')} {column.title}".strip()
                name = format_metric_name(benchmark, measure)
            if not has_succeeded:
                is_skipped = status.lower().startswith("skip")
                builder.set_status(name, "skipped" if is_skipped else "failed", unit)
            elif numbers := self._numbers[column.index]:
                builder.add_samples(name, map(numbers.__getitem__, rows), unit, direction, params)
                self._sources.append((index, numbers, normalize_unit(unit)[1]))
            else:
                self._layout = []
                self._add_cells(builder, column, rows, name, unit, direction, params)

    def _add_cells(
        self,
        builder: MeasurementBuilder,
        column: Column,
        rows: Sequence[int],
        name: str,
        unit: str | None,
        direction: Direction | None,
        params: dict[str, str],
    ) -> None:
        table = self._table
        cells = table.columns[column.index]
        if (
            column.role != "value"
            and all(cells[row] in ("", "-") for row in rows)
            and any(table.columns[c.index][rows[0]] not in ("", "-") for c in self._measured)
        ):
            builder.set_status(name, "skipped", unit)  # not every benchmark has every measure
            return
        for row in rows:
            try:
                separator = table.decimal_separator
                builder.add_text_sample(name, cells[row], separator, unit, direction, params)
            except AmbiguousNumberError as error:
                raise table.create_error(row, str(error)) from None

    def _normalize_parameter(self, row: int, text: str) -> str:
        """Give a number one spelling, whatever format a spreadsheet applied."""
        value = self._table.parse_number(row, text) if text[-1].isdigit() else None
        if value is not None and value.is_integer() and abs(value) < 1e15:
            return f"{value:.0f}"
        return text.replace(",", ".") if value and self._table.decimal_separator == "," else text


def _is_statistic(column: Column) -> bool:
    """Whether the header names only a statistic of the row's measure, like `mean` or `p99`."""
    return column.key in CENTRAL_STATISTICS or bool(re.fullmatch(r"p[\d.]+|score", column.key))


def _shares_unit(column: Column, unit: str) -> bool:
    """A row's unit applies to its statistics, and a unit of time to its durations."""
    words = split_words(column.title)
    is_duration = bool(words) and words[-1] in TIME_WORDS
    return _is_statistic(column) or (is_duration and normalize_unit(unit)[0] == "s")


def _find_unjudged_rows(table: Table, columns: list[Column]) -> set[str]:
    """Return the cells of a column such as `metric` that name a spread or metadata."""
    column = find_column(columns, "measure") or find_column(columns, "name")
    if not column or (column.role == "name" and "metric" not in column.key):
        return set()
    names = dict.fromkeys(table.columns[column.index])
    roles = list(field_names.find_spreads(names, are_columns=column.role == "measure"))
    roles += (
        FieldRole(n, "metadata", r)
        for n in names
        if n and (r := field_names.get_metadata_reason(n))
    )
    if value := find_column(columns, "value"):
        texts = dict(zip(table.columns[column.index], table.columns[value.index], strict=True))
        roles += (
            FieldRole(name, "metadata", "it is text")
            for name, text in texts.items()
            if text[:1].isalpha()
            and not (is_missing_value(text) or parse_quantity(text) or infer_direction(name, None))
        )
    options = table.input_file.options
    roles = [r for r in roles if field_names.get_assigned_role(options, r.name) != "measurement"]
    table.input_file.field_roles.extend(roles)
    return {role.name for role in roles}
