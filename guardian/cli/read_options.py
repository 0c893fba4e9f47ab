"""The options that control how result files are read, and the output of --explain."""

from collections.abc import Iterator
from typing import Annotated, Literal

import typer
lazy from rich.console import Group, RenderableType

lazy from guardian.formats.explanation import FileExplanation
lazy from guardian.model.text import format_count
lazy from guardian.rendering.terminal import create_table, create_text

_MAX_ROWS = 50

ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="NAME=ROLE",
        help="The role of a column or a JSON key: measurement, parameter, name, metadata, date, "
        "commit, branch or machine. May be repeated.",
    ),
]
DateOrderOption = Annotated[
    Literal["day-first", "month-first"] | None,
    typer.Option(help="How to read a date like 01/02/2025."),
]
DecimalSeparatorOption = Annotated[
    Literal[".", ","] | None,
    typer.Option(help="How to read a number like 1,234."),
]
ExplainOption = Annotated[
    bool,
    typer.Option(
        "--explain",
        help="Show each file's format, the role of each column, and each metric's unit.",
    ),
]


def list_column_patterns(assignments: list[str] | None) -> list[str]:
    """Return the NAME of each `--column NAME=ROLE`."""
    return [assignment.rpartition("=")[0] for assignment in assignments or ()]


def render_explanation(explanation: FileExplanation) -> RenderableType:
    """Each of its tables is limited to 50 rows."""
    title = (
        f"{explanation.path}: {explanation.format}, {format_count(explanation.run_count, 'run')}"
    )
    parts: list[RenderableType] = [create_text(title, style="bold")]
    if explanation.summary:
        parts.append(create_text(f"Reads {explanation.summary}."))
    field_rows = [[field.name, field.role, field.reason] for field in explanation.fields]
    parts += _render_table(["Field", "Role", "Reason"], field_rows)
    metric_rows = [
        [
            metric.name,
            metric.unit or "none",
            metric.direction or "unknown",
            f"{metric.sample_count:,}" if metric.status == "ok" else metric.status,
        ]
        for metric in explanation.metrics
    ]
    parts += _render_table(["Metric", "Unit", "Direction", "Samples"], metric_rows)
    return Group(*parts, "")


def _render_table(columns: list[str], rows: list[list[str]]) -> Iterator[RenderableType]:
    if rows:
        yield ""
        yield create_table(columns, rows[:_MAX_ROWS], text_columns=(0, 1, 2))
    if len(rows) > _MAX_ROWS:
        yield create_text(f"and {len(rows) - _MAX_ROWS:,} more", style="dim")
