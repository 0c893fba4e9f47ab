"""A rectangular table of text cells, located within a file as spreadsheets and people save it."""

import math
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import chain, islice

from guardian.formats import limits
from guardian.formats.dates import DateError, parse_timestamps
from guardian.formats.delimited_text import TokenizerError, iterate_rows
from guardian.formats.input_file import InputFile
from guardian.formats.numbers import (
    AmbiguousNumberError,
    infer_decimal_separator,
    is_unit,
    parse_quantity,
)
from guardian.model.errors import GuardianError

HeaderPredicate = Callable[[list[str], list[str]], bool]

_MAX_ROWS_BEFORE_HEADER = 30
_TOTAL_LABEL = re.compile(r"(grand )?totals?:?|sum", re.I)
_SUMMARY_LABEL = re.compile(r"average:?|mean:?", re.I)


@dataclass
class Table:
    """`columns` hold stripped cells, and have equal lengths. No row is empty.

    `line_numbers` has each row's line in the file, or with `json_path` its index in that array.
    """

    input_file: InputFile
    header: list[str]
    columns: list[list[str]]
    line_numbers: Sequence[int]
    delimiter: str = ","
    json_path: str | None = None

    @cached_property
    def decimal_separator(self) -> str | None:
        """None if the cells leave it ambiguous. With semicolons, a point may group digits."""
        return self.input_file.options.decimal_separator or infer_decimal_separator(
            chain.from_iterable(self.columns), None if self.delimiter == ";" else "."
        )

    def parse_cell(self, row: int, text: str) -> tuple[float, str | None] | None:
        """Return the number and the unit in a cell of `row`, or None if it holds no number."""
        try:
            return parse_quantity(text, self.decimal_separator)
        except AmbiguousNumberError as error:
            raise self.create_error(row, str(error)) from None

    def parse_number(self, row: int, text: str) -> float | None:
        quantity = self.parse_cell(row, text)
        return quantity and quantity[0]

    def parse_dates(self, column: int) -> list[datetime | None]:
        """Return each row's timestamp, or None for an empty cell."""
        cells = self.columns[column]
        try:
            timestamps = parse_timestamps(cells, self.input_file.options.date_order)
        except DateError as error:
            raise self.create_error(cells.index(error.text), str(error)) from None
        return list(map(timestamps.get, cells))

    def iterate_records(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each row's index, and its cells by header."""
        for row, cells in enumerate(zip(*self.columns, strict=True)):
            yield row, dict(zip(self.header, cells, strict=True))

    def create_error(self, row: int, problem: str) -> GuardianError:
        number = self.line_numbers[row]
        location = f"line {number}" if self.json_path is None else f"`{self.json_path}[{number}]`"
        return GuardianError(f"{self.input_file.name}, {location}: {problem}")


def find_table(input_file: InputFile, is_header: HeaderPredicate) -> Table | None:
    """Return the table under the first row for which `is_header(row, next_row)` is true."""
    candidates = []
    for delimiter in "\t;,":
        if found := _find_header(input_file.text[:4_000_000], delimiter, is_header):
            candidates.append((delimiter, *found))
    if not candidates:
        return None
    delimiter, header_line_number, header = max(candidates, key=lambda item: len(item[2]))
    text = input_file.text
    limits.check_value_count(input_file.name, text.count(delimiter) + text.count("\n"))
    limits.check_metric_count(input_file.name, len(header))
    line_numbers = array("L")
    table = Table(input_file, header, [], line_numbers, delimiter)
    cells: list[str] = []
    try:
        for line_number, row in iterate_rows(text, delimiter):
            # Concatenated tables repeat their header.
            if line_number <= header_line_number or row == header or _is_comment(row, header):
                continue
            line_numbers.append(line_number)
            if len(row) != len(header):
                row = _pad_row(table, row)
                limits.check_value_count(input_file.name, len(cells))
            cells += row
    except TokenizerError as error:
        line_numbers.append(error.line_number)
        raise table.create_error(-1, f"malformed table ({error}). Check its quotes.") from None
    table.columns = [cells[index :: len(header)] for index in range(len(header))]
    del cells
    _merge_unit_row(table)
    while _is_aggregate_row(table):
        label = table.columns[0][-1]
        input_file.record_role(f"row {label}", "metadata", "it aggregates the rows above it")
        _delete_row(table, -1)
    return table


def find_tool_table(input_file: InputFile, *required_headers: str) -> Table | None:
    """Return the table whose header has all of `required_headers`, in any letter case.

    Those headers are respelled as given.
    """
    spellings = {name.lower(): name for name in required_headers}
    table = find_table(input_file, lambda row, _: spellings.keys() <= set(map(str.lower, row)))
    if table:
        table.header = [spellings.get(name.lower(), name) for name in table.header]
    return table


def _find_header(
    text: str, delimiter: str, is_header: HeaderPredicate
) -> tuple[int, list[str]] | None:
    rows: list[tuple[int, list[str]]] = []
    with suppress(TokenizerError):  # reported later, if this delimiter is selected
        rows += islice(iterate_rows(text, delimiter), _MAX_ROWS_BEFORE_HEADER + 2)
    for index, (line_number, row) in enumerate(rows[:_MAX_ROWS_BEFORE_HEADER]):
        following_rows = (cells for _, cells in rows[index + 1 :] if not _parse_units(cells))
        if not row[0].startswith("# ") and is_header(row, next(following_rows, [])):
            return line_number, row
    return None


def _is_comment(row: list[str], header: list[str]) -> bool:
    return len(row) < len(header) and row[0].startswith("# ")


def _pad_row(table: Table, row: list[str]) -> list[str]:
    if len(row) > len(table.header):
        raise table.create_error(
            -1,
            f"{len(row)} cells under a header of {len(table.header)}. "
            f"Put quotes around any cell that contains {table.delimiter!r}.",
        )
    return row + [""] * (len(table.header) - len(row))


def _parse_units(row: list[str]) -> dict[int, str]:
    """Return the units by column if `row` is a row of units, which may have a label, else {}."""
    units = {
        column: cell.strip("()[]")
        for column, cell in enumerate(row)
        if cell.strip("-–()[]") and cell.lower().strip("()[]") not in ("unit", "units", "count")
    }
    return units if all(map(is_unit, units.values())) else {}


def _merge_unit_row(table: Table) -> None:
    """Move a row of units into the header, as in `time (ms)`."""
    if not table.line_numbers or not (units := _parse_units([c[0] for c in table.columns])):
        return
    _delete_row(table, 0)
    for column, unit in units.items():
        if not table.header[column].endswith((")", "]")):
            table.header[column] += f" ({unit})"


def _is_aggregate_row(table: Table) -> bool:
    """Whether the last row is labelled as, and equals, the sum or the mean of the other rows."""
    row_count = len(table.line_numbers) - 1
    if row_count < 1:
        return False
    label = table.columns[0][-1]
    divisor = row_count if row_count > 1 and _SUMMARY_LABEL.fullmatch(label) else None
    if not divisor and not _TOTAL_LABEL.fullmatch(label):
        return False
    for cells in table.columns:
        *values, last = (table.parse_number(row, cell) or 0 for row, cell in enumerate(cells))
        if last and math.isclose(last, sum(values) / (divisor or 1), rel_tol=1e-6):
            return True
    return False


def _delete_row(table: Table, row: int) -> None:
    for cells in table.columns:
        del cells[row]
    table.line_numbers = table.line_numbers[1:] if row == 0 else table.line_numbers[:-1]
