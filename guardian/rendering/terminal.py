"""Terminal output: styled text, tables, next actions and a whole comparison."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import zip_longest

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from guardian.model.comparison import Comparison, MetricComparison
from guardian.model.next_action import NextAction
from guardian.model.status import StatusClass, classify_exit_code, classify_status
from guardian.model.text import escape_control_characters, escape_multiline_text
from guardian.rendering import comparison_text

_MAX_ROWS = 25
_COLORS: dict[StatusClass, str] = {"bad": "red", "warn": "yellow", "good": "green"}


def create_text(line: str, status_class: StatusClass = "plain", style: str = "") -> Text:
    """One line with control characters escaped. `style` is rich's, such as `bold` or `dim`."""
    color = _COLORS.get(status_class, "")
    return Text(escape_control_characters(line), f"{style} {color}".strip())


def create_table(
    columns: Sequence[str],
    rows: Iterable[Sequence[str]],
    text_columns: Collection[int] = (0,),
    row_classes: Iterable[StatusClass] = (),
) -> Table:
    """A table of plain text. Without `columns` it has no header.

    The indexes in `text_columns` are left-aligned and wrap; the others are right-aligned numbers.
    `row_classes` colors the rows, in order.
    """
    table = Table(box=None, pad_edge=False, header_style="dim", show_header=bool(columns))
    for heading in columns:
        table.add_column(create_text(heading))
    for cells, status_class in zip_longest(rows, row_classes):
        table.add_row(*map(create_text, cells), style=_COLORS.get(status_class))
    for index, column in enumerate(table.columns):
        column.overflow = "fold"
        column.no_wrap = index not in text_columns
        column.justify = "left" if index in text_columns else "right"
    return table


def format_next_actions(actions: Iterable[NextAction]) -> list[str]:
    """One line for each alternative: `Next: ...`, then `  or: ...`."""
    return [
        escape_control_characters(f"{'  or' if index else 'Next'}: {action}")
        for index, action in enumerate(actions)
    ]


def render_comparison(comparison: Comparison) -> RenderableType:
    """The headline, the metrics that matter, and the evidence."""
    headline = comparison_text.format_headline(comparison)
    parts: list[RenderableType] = [
        create_text(headline, classify_exit_code(comparison.exit_code), "bold")
    ]
    metrics, omitted_summary = comparison_text.select_metrics(comparison, _MAX_ROWS)
    if metrics:
        parts += ["", _create_metric_table(metrics), ""]
    if omitted_summary:
        parts.append(create_text(omitted_summary))
    parts += map(create_text, _format_details(comparison, metrics))
    failed_checks = (f"Check {check.output}" for check in comparison.checks if not check.passed)
    parts += (Text(escape_multiline_text(text), "red") for text in comparison.failures)
    parts += (Text(escape_multiline_text(text), "red") for text in failed_checks)
    parts += (create_text(f"Warning: {warning}", "warn") for warning in comparison.warnings)
    for label, text, status_class in comparison_text.list_notes(comparison):
        style = "dim" if status_class == "plain" else ""
        parts.append(create_text(f"{label}: {text}", status_class, style))
    parts.append(create_text(comparison_text.format_evidence_summary(comparison), style="dim"))
    return Group(*parts)


def _format_details(comparison: Comparison, metrics: Sequence[MetricComparison]) -> Iterator[str]:
    """The metrics' notes, each once, then the hotspots and the checks that passed."""
    names_by_note: dict[str, list[str]] = {}
    for metric in metrics:
        if metric.note:
            names_by_note.setdefault(metric.note, []).append(metric.name)
    for note, names in names_by_note.items():
        yield f"{', '.join(names)}: {note}"
    yield from comparison_text.list_profile_findings(comparison)
    for check in comparison.checks:
        if check.passed:
            yield f"Check passed: {shlex.join(check.command)}"


def _create_metric_table(metrics: Sequence[MetricComparison]) -> Table:
    rows = [comparison_text.format_metric_row(metric) for metric in metrics]
    indexes = list(range(len(comparison_text.COLUMNS)))
    if all(row.interval == comparison_text.NO_INTERVAL for row in rows):
        indexes.remove(comparison_text.MetricRow._fields.index("interval"))
    return create_table(
        [comparison_text.COLUMNS[index] for index in indexes],
        [[row[index] for index in indexes] for row in rows],
        text_columns=(0, len(indexes) - 1),
        row_classes=[classify_status(metric.verdict) for metric in metrics],
    )
