"""The charts of paired experiments."""

from collections.abc import Sequence
from itertools import cycle

import altair as alt
import polars as pl

from guardian.model.experiment import SCORES, Contrast
from guardian.rendering import chart_theme
from guardian.rendering.chart_theme import Chart
from guardian.rendering.interval_chart import build_interval_chart

_CONDITION_STYLES = (
    (chart_theme.GRAY, "circle"),
    (chart_theme.BLUE, "diamond"),
    (chart_theme.VIOLET, "square"),
    (chart_theme.AMBER, "triangle-up"),
    (chart_theme.GREEN, "triangle-down"),
)
_VERDICT_STYLES = {
    "lower": (chart_theme.BLUE, "triangle-left"),
    "higher": (chart_theme.AMBER, "triangle-right"),
    "undecided": (chart_theme.GRAY, "circle"),
}


def paired(scores: pl.DataFrame, name: str, conditions: Sequence[str]) -> Chart:
    """One score by task. A line joins the conditions of a pair, and a failed attempt is hollow.

    `scores` comes from `guardian.workflows.experiment.analysis.build_score_table`.
    """
    score = SCORES[name]
    rows = scores.filter(name=name).drop_nulls("value").sort("task", "repetition")
    rows = rows.head(chart_theme.MAX_POINTS)
    size, unit = chart_theme.choose_axis_unit(rows["value"], score.unit)
    rows = rows.select(
        *("repetition", "passed", pl.col("value") / size),
        task=chart_theme.format_labels(rows["task"]),
        condition=chart_theme.format_labels(rows["condition"]),
        measured=chart_theme.format_tooltip_values(rows["value"], score.unit),
    )
    names = [chart_theme.format_label(condition) for condition in conditions]
    base = alt.Chart(rows).encode(
        x=alt.X(
            "value:Q",
            title=f"{score.label} ({unit})" if score.unit else score.label,
            axis=alt.Axis(tickCount=5),
        ),
        y=chart_theme.create_name_axis("task", rows["task"]),
        yOffset="repetition:O",
    )
    encodings = chart_theme.create_category_encodings(
        "condition", dict(zip(names, cycle(_CONDITION_STYLES))), names
    )
    points = base.encode(
        tooltip=chart_theme.create_tooltips(
            "task", "repetition", "condition", "measured", "passed"
        ),
        **encodings,
    )
    return chart_theme.create_layered_chart(
        base.mark_line(color=chart_theme.GRAY, opacity=0.45, size=1.5).encode(
            detail=["task:N", "repetition:O"]
        ),
        points.mark_point(filled=True, size=80, opacity=1).transform_filter("datum.passed"),
        points.mark_point(filled=False, size=80, opacity=1).transform_filter("!datum.passed"),
        height=min(640, 110 + 22 * rows.n_unique(["task", "repetition"])),
    )


def effects(contrast: Contrast) -> Chart:
    """Each score's median change within pairs, with its 95% interval."""
    rows: list[tuple[object, ...]] = [
        (SCORES[e.score].label, e.verdict, e.change_percent, *(e.interval_percent or (None, None)))
        for e in contrast.effects
        if e.change_percent is not None
    ]
    title = f"change with {chart_theme.format_label(contrast.condition, 40)}, and its 95% interval"
    return build_interval_chart(rows, _VERDICT_STYLES, title)
