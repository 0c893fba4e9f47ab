"""The result of a query, as a table for people and as JSON."""

import json
import math
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import polars as pl
from rich.cells import cell_len, set_cell_size

from guardian.model.errors import GuardianError
from guardian.model.text import escape_control_characters, format_count

_MAX_CELL_LENGTH = 100


def to_json(frame: pl.DataFrame) -> str:
    """A list of row objects. Numbers are numbers, or null if not finite, and times are ISO 8601."""
    return json.dumps(
        [_to_json_value(dict(zip(frame.columns, row, strict=True))) for row in _get_rows(frame)]
    )


def to_text(frame: pl.DataFrame, max_rows: int) -> str:
    """The first `max_rows` rows, each on one line with long text truncated, and a row count."""
    # Cells are aligned one by one, because rich's Table is too slow for thousands of rows.
    rows = _get_rows(frame.head(max_rows))
    columns = []
    for dtype, *values in zip(frame.dtypes, frame.columns, *rows, strict=True):
        cells = list(map(_format_cell, values))
        width = max(map(cell_len, cells))
        align = str.rjust if dtype.is_numeric() else set_cell_size
        columns.append([align(cell, width) for cell in cells])
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    suffix = ", and more: raise --limit to see them" if frame.height > max_rows else ""
    return "\n".join([*lines, f"({format_count(len(rows), 'row')}{suffix})"])


def _get_rows(frame: pl.DataFrame) -> list[tuple[Any, ...]]:
    try:
        return frame.rows()
    except ValueError, pl.exceptions.PanicException:
        raise GuardianError("A time in the result is out of range. Cast it to VARCHAR.") from None


def _to_json_value(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_to_json_value(item) for item in value]
    if isinstance(value, Decimal):
        return float(value)
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _format_cell(value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:.6g}"
    text = f"{value:%Y-%m-%d %H:%M:%S}" if isinstance(value, datetime) else str(value)
    return escape_control_characters(
        text if len(text) <= _MAX_CELL_LENGTH else f"{text[: _MAX_CELL_LENGTH - 1]}…"
    )
