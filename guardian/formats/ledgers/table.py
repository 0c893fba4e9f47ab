"""The cells of a table of trials, which an agent typed without any validation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from guardian.formats.input_file import InputFile
from guardian.formats.numbers import (
    AmbiguousNumberError,
    infer_decimal_separator,
    parse_quantity,
)
from guardian.model.errors import GuardianError
from guardian.model.units import normalize_unit

STATUS_COLUMNS = (
    *("status", "verdict", "decision", "outcome", "event", "result"),
    *("kept", "keep", "accepted", "action"),
)
SUMMARY_COLUMNS = (
    *("description", "desc", "hypothesis", "change", "summary", "notes", "note", "idea"),
)
_STATUS_WORDS = {
    "baseline": "baseline",
    "keep": "keep kept better improved accept accepted",
    "discard": "discard discarded revert reverted reject rejected worse same regressed",
    "failed": "crash crashed fail failed error timeout oom checks_failed",
    "note": "no-op blocked refine pivot search drift note",
}
_OUTCOMES = {word: outcome for outcome, words in _STATUS_WORDS.items() for word in words.split()}
_BOOLEAN_STATUSES = {
    **dict.fromkeys(("yes", "y", "true", "1"), "keep"),
    **dict.fromkeys(("no", "n", "false", "0"), "discard"),
}
Cells = dict[str, str]


@dataclass(frozen=True)
class TrialTable:
    """Rows by lower-case column name. `names` maps those to the names as written."""

    source: InputFile
    delimiter: str
    names: dict[str, str]
    rows: list[Cells]
    status_column: str
    warnings: list[str]

    def find_column(self, candidates: Sequence[str]) -> str:
        """The first of `candidates` that is a column, or an empty name."""
        return next((name for name in candidates if name in self.names), "")

    def get_outcome(self, cells: Cells) -> str:
        return parse_status(self.status_column, cells[self.status_column])

    def parse_cell(self, cell: str) -> float | None:
        """A cell's number, in standard units if the cell has a unit."""
        value, unit = self._parse_quantity(cell) or (None, None)
        return value and value * normalize_unit(unit)[1]

    def get_unit(self, column: str) -> str | None:
        """The standard unit of a column's cells, on which all that have a number must agree."""
        quantities = (self._parse_quantity(cells.get(column, "")) for cells in self.rows)
        units = {normalize_unit(unit)[0] for value, unit in filter(None, quantities) if value}
        if len(units - {"%"}) > 1:
            raise GuardianError(
                f"{self.source.name}: the cells of {self.names[column]} differ in their unit. "
                "Give each the same kind of unit, or none."
            )
        return "%" if "%" in units else next(iter(units), None)

    @cached_property
    def _decimal_separator(self) -> str | None:
        cells = (cell for row in self.rows for cell in row.values())
        is_ambiguous = self.delimiter == ";"
        inferred = infer_decimal_separator(cells, None if is_ambiguous else ".")
        return self.source.options.decimal_separator or inferred or (None if is_ambiguous else ".")

    def _parse_quantity(self, cell: str) -> tuple[float, str | None] | None:
        try:
            return parse_quantity(cell.strip("*"), self._decimal_separator)
        except AmbiguousNumberError as error:
            raise GuardianError(f"{self.source.name}: {error}") from None


@cache
def parse_status(column: str, text: str) -> str:
    """An outcome of `TrialRow`, or `note` for a row that is no trial. Marks are ignored."""
    word = re.sub(r"\(.*\)|[^\w\s?>-]", "", text[:200]).strip().lower()
    if column in ("keep", "kept", "accepted"):
        word = _BOOLEAN_STATUSES.get(word, word)
    return _OUTCOMES.get(word, "unknown")
