"""The tokenizer for CSV, TSV and tables drawn with vertical bars."""

import csv
import re
from collections.abc import Iterator
from itertools import chain
from unicodedata import normalize

from guardian.model.text import iterate_lines

_BAR = re.compile(r"(?<!\\)[|│┃]")
_RULE = re.compile(r"[-=:+| ─-╿]*")


class TokenizerError(ValueError):
    """The row that starts on `line_number` has a quoted cell that never ends."""

    def __init__(self, line_number: int, problem: str) -> None:
        super().__init__(problem)
        self.line_number = line_number


def iterate_rows(
    text: str, delimiter: str, *, multiline_cells: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Yield each non-empty row's line number, from 1, and its stripped cells.

    Trailing empty cells are removed. Without `multiline_cells`, each line is one row and an
    unbalanced quote is literal text, so that no row can be absorbed by the one before it.
    """
    lines = iterate_lines(text)
    line_number = 0
    for line in lines:
        line_number += 1
        first_line_number = line_number
        if '"' not in line:
            cells = line.split(delimiter)
        elif multiline_cells:
            terminated_lines = (f"{part}\n" for part in chain([line], lines))
            reader = csv.reader(terminated_lines, delimiter=delimiter, skipinitialspace=True)
            try:
                cells = next(reader)
            except csv.Error as error:
                raise TokenizerError(line_number, str(error)) from None
            if reader.line_num > 1 and cells[-1].endswith("\n"):
                raise TokenizerError(line_number, "a quote is never closed")
            line_number += reader.line_num - 1
        else:
            cells = _split_single_line(line, delimiter)
        cells = [normalize("NFC", cell.strip()) for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield first_line_number, cells


def iterate_bar_rows(text: str) -> Iterator[list[str]]:
    """Yield the cells of each line of Markdown or box-drawn tables, and [] for any other line.

    Horizontal rules are skipped, and Markdown's emphasis and code marks are removed.
    """
    for line in map(str.strip, iterate_lines(text)):
        if line and _RULE.fullmatch(line):
            continue
        cells = _BAR.split(line.removesuffix("|")) if len(line) < 100_000 else []
        if len(cells) < 3:
            yield []
            continue
        cells = cells[not cells[0] : None if cells[-1] else -1]
        yield [_remove_markup(cell.strip()) for cell in cells]


def _split_single_line(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return line.split(delimiter)


def _remove_markup(cell: str) -> str:
    for mark in ("**", "`"):
        if cell.startswith(mark) and cell.endswith(mark):
            cell = cell[len(mark) : -len(mark)].strip()
    return cell.replace("\\|", "|")
