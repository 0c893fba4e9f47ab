"""History for the terminal: the steps by commit, and each metric's trend."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl
from rich.console import Group, RenderableType
from rich.table import Table

from guardian.model.next_action import NextAction
from guardian.model.status import classify_status
from guardian.model.text import format_count
from guardian.model.units import format_percent, format_value
from guardian.rendering.terminal import create_table, create_text
from guardian.workflows.history.actions import Exclusion, list_step_actions
from guardian.workflows.history.records import History

_MAX_GROUPS = 10
_MAX_GROUP_METRICS = 5
_MAX_SERIES = 25
_MAX_POINTS = 15
_SPARKLINE_BARS = "▁▂▃▄▅▆▇█"
_SPARKLINE_WIDTH = 20
CHANGE_LABELS = {True: "worse", False: "better", None: "moved"}


def render_history(
    history: History,
    exclusions: Sequence[Exclusion],
    adapt_action: Callable[[NextAction], NextAction],
) -> RenderableType:
    """`adapt_action` adds the user's options to each command that is shown."""
    series = history.series
    notes = [create_text(note, style="dim") for note in history.notes]
    for exclusion in exclusions[:_MAX_GROUPS]:
        reason = f" ({exclusion.reason})" if exclusion.reason else ""
        line = f"  {exclusion.run_id[:8]}{reason}. {adapt_action(exclusion.undo)}"
        notes.append(create_text(line, style="dim"))
    if series.is_empty():
        return Group(create_text("No history matches."), *notes)
    groups = history.group_change_points()
    parts: list[RenderableType] = [
        create_text(_format_headline(history, len(groups)), style="bold")
    ]
    for group in groups[:_MAX_GROUPS]:
        parts += ["", *_render_group(group)]
        parts += (create_text(f"  {adapt_action(item)}") for item in list_step_actions(group)[:1])
    parts += _render_overflow(len(groups) - _MAX_GROUPS, "commits with steps")
    tables = series.head(_MAX_SERIES).group_by("machine", "branch", maintain_order=True)
    for (machine, branch), rows in tables:
        title = create_text(f"Trends{_format_location(machine, branch)}", style="bold")
        parts += ["", title, _create_trend_table(rows, history)]
    parts += _render_overflow(series.height - _MAX_SERIES, "series")
    if series.height == 1:
        parts += ["", create_text("Latest results", style="bold"), _create_point_table(history)]
    if notes:
        parts += ["", *notes]
    return Group(*parts)


def _format_headline(history: History, group_count: int) -> str:
    series = history.series
    findings = [
        f"{format_count(history.steps.height, 'step')} at {format_count(group_count, 'commit')}",
        format_count(series["drift_percent"].count(), "slow drift"),
    ]
    for status in ("failing", "ended"):
        if count := series.filter(status=status).height:
            findings.append(f"{count:,} {status}")
    length = format_count(max(series["commits"]), "commit")
    return f"{series.height:,} series of up to {length}: {', '.join(findings)}"


def format_commit_range(group: dict[str, Any]) -> str:
    """Where a step is: one commit, a range of commits, or a run."""
    if not group["bad"]:
        return f"run {group['run_id'][:8]}"
    commits = [group["bad"]] if group["commits"] == 1 else [group["good"], group["bad"]]
    return "..".join(commit[:10] for commit in commits if commit)


def _render_group(group: dict[str, Any]) -> list[RenderableType]:
    location = _format_location(group["machine"], group["branch"])
    title = f"{format_commit_range(group)}, {group['time']:%Y-%m-%d}{location}"
    steps = group["metrics"][:_MAX_GROUP_METRICS]
    rows = []
    for step in steps:
        before, after = (format_value(step[key], step["unit"]) for key in ("before", "after"))
        change = format_percent(step["change_percent"])
        if step["interval_percent"] and len(set(step["interval_percent"])) > 1:
            change += f" ({' to '.join(map(format_percent, step['interval_percent']))})"
        label = (
            f"accepted: {step['accepted']}" if step["accepted"] else CHANGE_LABELS[step["worse"]]
        )
        rows.append((f"  {step['name']}", f"{before} → {after}", change, label))
    return [
        create_text(title, style="bold"),
        create_table((), rows, (0, 3), [classify_status(row[-1]) for row in rows]),
        *_render_overflow(len(group["metrics"]) - _MAX_GROUP_METRICS, "metrics"),
    ]


def _create_trend_table(series: pl.DataFrame, history: History) -> Table:
    sparklines = _draw_sparklines(history.points, series["series"])
    rows = []
    statuses = []
    for row in series.iter_rows(named=True):
        remarks = [f"{row['status']}: {row['status_note']}"] if row["status"] else []
        drift_label = None
        if row["drift_percent"] is not None:
            drift_label = CHANGE_LABELS[row["drift_worse"]]
            remarks.append(f"slow drift: {format_percent(row['drift_percent'])} {drift_label}")
        statuses.append("failed" if row["status"] == "failing" else row["status"] or drift_label)
        rows.append(
            (
                row["name"],
                f"{row['commits']:,}",
                sparklines[row["series"]],
                format_value(row["latest"], row["unit"]),
                format_percent(row["trend_percent"]),
                format_percent(row["noise_percent"]).replace("+", "±"),
                "; ".join(remarks),
            )
        )
    columns = ("Metric", "Commits", "Trend", "Level now", "Overall", "Noise", "Note")
    return create_table(columns, rows, (0, 2, 6), list(map(classify_status, statuses)))


def _create_point_table(history: History) -> Table:
    unit = history.series["unit"][0]
    points = history.points.tail(_MAX_POINTS).select("run_id", "commit", "time", "value")
    rows = [
        (run_id[:8], (commit or "–")[:10], f"{time:%Y-%m-%d %H:%M}", format_value(value, unit))
        for run_id, commit, time, value in points.rows()
    ]
    return create_table(("Run", "Commit", "Time (UTC)", "Value"), rows, (0, 1, 2))


def _draw_sparklines(points: pl.DataFrame, series_ids: pl.Series) -> dict[int, str]:
    value = pl.col("value")
    bucket = (pl.col("index") * _SPARKLINE_WIDTH // pl.len().over("series")).alias("bucket")
    fractions = ((value - value.min()) / (value.max() - value.min())).fill_nan(0)
    heights = (
        points.filter(pl.col("series").is_in(series_ids.implode()))
        .group_by("series", bucket, maintain_order=True)
        .agg(value.median())
        .group_by("series")
        .agg(fractions * (len(_SPARKLINE_BARS) - 1))
    )
    return {
        series: "".join(_SPARKLINE_BARS[round(height)] for height in row)
        for series, row in heights.rows()
    }


def _format_location(machine: str | None, branch: str | None) -> str:
    return (f" on {branch}" if branch else "") + (f" ({machine})" if machine else "")


def _render_overflow(count: int, noun: str) -> list[RenderableType]:
    message = f"  More {noun}: {count:,}. See --metric or --json."
    return [create_text(message, style="dim")] if count > 0 else []
