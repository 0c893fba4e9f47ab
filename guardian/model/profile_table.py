"""Profiles as a table, with one row per metric, side and call stack."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

# lake/README.md describes the columns.
SCHEMA = pl.Schema(
    {
        "attempt_id": pl.String,
        "side": pl.String,
        "name": pl.String,
        "stack": pl.String,
        "function": pl.String,
        "file": pl.String,
        "line": pl.Int32,
        "value": pl.Float64,
        "unit": pl.String,
        "samples": pl.Int64,
    }
)
_LOCATION = re.compile(r"(.*) \((.*):(\d+)\)")


class StackFrame(NamedTuple):
    """`file` is relative to the repository, and None for code outside it. Line 0 is unknown."""

    function: str
    file: str | None = None
    line: int = 0

    @property
    def label(self) -> str:
        """Identifies the function on both sides of a change, which may move its line."""
        return f"{self.function} ({self.file})" if self.file else self.function


def format_stack(frames: Iterable[StackFrame]) -> str:
    """Folded-stack text: the frames from the outermost, separated by semicolons."""
    texts = (f"{name} ({file}:{line})" if file else name for name, file, line in frames)
    return ";".join(text.replace(";", ",") for text in texts)


def parse_stack(stack: str) -> list[StackFrame]:
    frames = []
    for text in stack.split(";"):
        match = _LOCATION.fullmatch(text)
        frames.append(StackFrame(match[1], match[2], int(match[3])) if match else StackFrame(text))
    return frames
