"""Finding the header and the rows of a table of trials."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from guardian.formats.delimited_text import iterate_rows
from guardian.formats.input_file import InputFile
from guardian.formats.ledgers.ledger import (
    describe_ignored_line,
    describe_truncated_line,
)
from guardian.formats.ledgers.table import (
    STATUS_COLUMNS,
    SUMMARY_COLUMNS,
    Cells,
    TrialTable,
    parse_status,
)
from guardian.formats.numbers import (
    is_unit,
    parse_quantity,
)
from guardian.model.errors import GuardianError
from guardian.model.text import format_names

# Cells that identify a ledger whatever their column is called.
_DECISION_CELL = re.compile(r"\W*(keep|kept|discard|discarded|revert|reverted)\W*", re.I)
_TOTAL_CELL = re.compile(r"\W*((grand )?totals?|sum|mean|average)\W*", re.I)
_MAX_HEADER_LINE = 100
_MAX_HEADER_OFFSET = 1_000_000


class _Header(NamedTuple):
    """`line_number` is None if trials come first. `status` is the status column, if it is named."""

    delimiter: str
    line_number: int | None
    cells: list[str]
    status: str | None


def is_trial_table(source: InputFile) -> bool:
    """A table of plain results may have a status column too, but it records no decisions."""
    header = _find_header(source)
    if header is None or header.status is None:
        return header is not None
    table = read_trial_table(source)
    if _count_decisions(table.status_column, table.rows):
        return True
    return table.delimiter == "\t" and bool(table.find_column(SUMMARY_COLUMNS) or not table.rows)


def read_trial_table(source: InputFile) -> TrialTable:
    """Requires `is_trial_table`. Every row with several cells becomes a trial."""
    header = _find_header(source)
    assert header
    if header.line_number is None:
        raise GuardianError(
            f"{source.name} has trials, but no header above them. Add a line that names each "
            "column, with `status` above keep and discard."
        )
    status = header.status or _find_unnamed_status(source, header)
    names, rows, warnings = _read_rows(source, header, status)
    candidates = [key for key in STATUS_COLUMNS if key in names] if header.status else [status]
    status = max(candidates, key=lambda key: _count_decisions(key, rows))
    return TrialTable(source, header.delimiter, names, rows, status, warnings)


def _count_decisions(column: str, rows: Iterable[Cells]) -> int:
    outcomes = (parse_status(column, cells[column]) for cells in rows)
    return sum(outcome in ("keep", "discard", "baseline") for outcome in outcomes)


def _has_number(cells: Iterable[str]) -> bool:
    return any(parse_quantity(cell) for cell in cells)


def _find_status_name(cells: Sequence[str]) -> str | None:
    """The status column of a header. None if the cells are no header, or name no such column."""
    keys = {cell.lower() for cell in cells}
    status = next((key for key in STATUS_COLUMNS if key in keys), None)
    return status if status and len(cells) > 1 and not _has_number(cells) else None


def _find_header(source: InputFile) -> _Header | None:
    """The header comes before the first trial, and has no number in it."""
    text = "\n".join(source.text[:_MAX_HEADER_OFFSET].split("\n")[:_MAX_HEADER_LINE])
    if text.lstrip().startswith(("{", "[")):
        return None
    for delimiter in "\t;,":
        candidate = _Header(delimiter, None, [], None)
        trial_count = 0
        for line_number, cells in iterate_rows(text, delimiter, multiline_cells=False):
            if cells[0].startswith("# ") and (delimiter != "\t" or not _find_status_name(cells)):
                continue
            if any(map(_DECISION_CELL.fullmatch, cells)) and _has_number(cells):
                trial_count += 1
                if trial_count > 1:
                    is_aligned = len(cells) <= len(candidate.cells)
                    return candidate if is_aligned else candidate._replace(line_number=None)
            elif not trial_count and len(cells) > 1 and not _has_number(cells):
                cells[0] = cells[0].removeprefix("# ")
                header = _Header(delimiter, line_number, cells, _find_status_name(cells))
                if header.status:
                    return header
                candidate = header if len(cells) >= len(candidate.cells) else candidate
    return None


def _find_unnamed_status(source: InputFile, header: _Header) -> str:
    """The column with the decisions. As only its cells identify it, all must be known."""
    keys = [cell.lower() for cell in header.cells]
    body = (cells for _, cells in _iterate_body(source, header) if not _is_annotation(cells))
    rows = [dict(zip(keys, cells + [""] * len(keys), strict=False)) for cells in body]
    column = max(filter(None, keys), key=lambda key: _count_decisions(key, rows))
    if unknown := [row[column] for row in rows if not _has_known_status(row, column)]:
        statuses = format_names(map(repr, unknown))
        raise GuardianError(
            f"{source.name} has no `status` column. Its column `{column}` has decisions, but also "
            f"{statuses}. Write keep or discard for those, or rename the column to "
            "`status` to count them as inconclusive."
        )
    return column


def _read_rows(
    source: InputFile, header: _Header, status: str
) -> tuple[dict[str, str], list[Cells], list[str]]:
    """The column names, the rows and warnings. A later header applies to the rows below it."""
    names = {cell.lower(): cell for cell in header.cells if cell}
    keys = [cell.lower() for cell in header.cells]
    unterminated_line = source.text.count("\n") + 1
    rows = []
    warnings = []
    for line_number, cells in _iterate_body(source, header):
        row = dict(zip(keys, cells, strict=False))
        # Agents sometimes type spaces in place of delimiters.
        spaced_row = dict(zip(keys, " ".join(cells).split(maxsplit=len(keys) - 1), strict=False))
        if status in map(str.lower, cells) and _is_later_header(cells, names):
            keys = [cell.lower() for cell in cells]
            names |= {cell.lower(): cell for cell in cells if cell}
        elif _has_known_status(row, status):
            rows.append(row)
        elif line_number == unterminated_line and len(cells) <= keys.index(status) + 1:
            warnings.append(describe_truncated_line(line_number))
        elif len(cells) < len(keys) and "" not in cells and _has_known_status(spaced_row, status):
            rows.append(spaced_row)
        elif _is_annotation(cells):
            warnings.append(describe_ignored_line(line_number))
        elif any(map(_DECISION_CELL.fullmatch, cells)) and len(cells) != len(keys):
            rows.append({key: " ".join(cells) for key in keys if key in SUMMARY_COLUMNS})
            warnings.append(
                f"Line {line_number} has {len(cells)} cells, and the header has {len(keys)}, "
                "so its trial has no value. Correct the line."
            )
        else:
            rows.append(row)
    return names, [dict.fromkeys(names, "") | row for row in rows], warnings


def _iterate_body(source: InputFile, header: _Header) -> Iterator[tuple[int, list[str]]]:
    """The rows below the header, without comments."""
    for line_number, cells in iterate_rows(source.text, header.delimiter, multiline_cells=False):
        if line_number > (header.line_number or 0) and not cells[0].startswith("# "):
            yield line_number, cells


def _has_known_status(row: Cells, column: str) -> bool:
    return parse_status(column, row.get(column, "")) != "unknown"


def _is_annotation(cells: Sequence[str]) -> bool:
    """Whether a row without a status is a remark, a total or a row of units."""
    is_unit_row = all(is_unit(cell.strip("()[]")) for cell in cells if cell not in ("", "-"))
    return len(cells) == 1 or bool(_TOTAL_CELL.fullmatch(cells[0])) or is_unit_row


def _is_later_header(cells: Sequence[str], names: dict[str, str]) -> bool:
    shared_count = sum(cell.lower() in names for cell in cells)
    return not _has_number(cells) and 2 * shared_count > len(names)
