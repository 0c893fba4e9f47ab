"""The chart of a run's attempts."""

from collections.abc import Sequence

import altair as alt
import polars as pl

from guardian.model.run import Attempt, Run
from guardian.rendering import chart_theme
from guardian.rendering.chart_theme import Chart
from guardian.workflows.optimization import html_report

_DECISION_STYLES = {
    "baseline": (chart_theme.BLUE, "square"),
    "keep": (chart_theme.GREEN, "diamond"),
    "discard": (chart_theme.GRAY, "circle"),
    "inconclusive": (chart_theme.AMBER, "triangle-up"),
    "rejected": (chart_theme.VIOLET, "triangle-down"),
    "failed": (chart_theme.RED, "cross"),
}
_DEFAULT_STYLE = (chart_theme.BLUE, "circle")  # for the decisions of judges and imported ledgers


def trajectory(
    run: Run, attempts: Sequence[Attempt], segment: int = 0, chosen: int | None = None
) -> Chart:
    """Each attempt's value and decision, the best value so far, and the target.

    A run without values, such as a cycle, is drawn by role. `chosen` is an attempt to highlight.
    """
    goal = html_report.get_segment_goal(run, segment)
    rows = html_report.build_attempt_table(run, attempts).filter(segment=segment)
    best_rows = rows.filter(pl.col("value") == pl.col("best"))
    rows = pl.concat(map(chart_theme.downsample_rows, (rows, best_rows)))
    rows = rows.unique("number").sort("number")
    clipped_values = _clip_outliers(rows["value"], rows["best"])
    outlier_count = (clipped_values != rows["value"]).sum()
    unit_size, unit = chart_theme.choose_axis_unit(clipped_values, goal.unit)
    rows = rows.select(
        "role",
        pl.col("best") / unit_size,
        value=clipped_values / unit_size,
        attempt="number",
        decision=chart_theme.format_labels(rows["decision"]),
        measured=chart_theme.format_labels(rows["shown"]),
        summary=chart_theme.format_labels(rows["summary"]),
    )

    value_count = rows["value"].count()
    x_title = "attempt"
    if 0 < value_count < rows.height:
        x_title += "; a mark on the bottom edge has no value"
    if outlier_count:
        x_title += f"; {outlier_count} clipped"
    x_scale = alt.Scale(zero=False, nice=False, padding=16)
    x = alt.X("attempt:Q", title=x_title, axis=chart_theme.COUNT_AXIS, scale=x_scale)
    base = alt.Chart(rows).encode(x=x)
    other_decisions = sorted(set(rows["decision"]) - set(_DECISION_STYLES))
    styles = _DECISION_STYLES | dict.fromkeys(other_decisions, _DEFAULT_STYLE)
    points = base.mark_point(filled=True, size=130 if rows.height < 60 else 55, opacity=0.9).encode(
        tooltip=chart_theme.create_tooltips("attempt", "decision", "measured", "summary"),
        **chart_theme.create_category_encodings("decision", styles, rows["decision"]),
    )
    selection = alt.selection_point("clicked", fields=["attempt"], nearest=True)
    layers = []
    if chosen is not None:
        highlight = alt.Chart(pl.DataFrame({"attempt": [chosen]})).encode(x=x)
        layers.append(highlight.mark_rule(color=chart_theme.BLUE, size=20, opacity=0.15))
    if not value_count:
        role_axis = chart_theme.create_name_axis("role", rows["role"])
        layers.append(points.encode(y=role_axis).add_params(selection))
        return chart_theme.create_layered_chart(*layers, height=120 + 26 * rows["role"].n_unique())

    y_title = f"{goal.metric} ({unit})" if goal.unit else goal.metric or "value"
    y = alt.Y(
        "value:Q",
        title=chart_theme.format_label(y_title, 40),
        axis=chart_theme.VALUE_AXIS,
        scale=alt.Scale(zero=False, padding=28),
    )
    if goal.target is not None:
        target = pl.DataFrame({"value": [goal.target / unit_size]})
        layers += chart_theme.create_reference_lines(target, y, "target", chart_theme.VIOLET)
    bottom_edge = alt.value(alt.expr("height - 8"))
    return chart_theme.create_layered_chart(
        *layers,
        base.mark_line(color=chart_theme.GREEN, interpolate="step-after").encode(y="best:Q"),
        points.encode(y=bottom_edge).transform_filter("!isValid(datum.value)"),
        points.encode(y=y).add_params(selection),
        height=300,
    )


def _clip_outliers(values: pl.Series, best_values: pl.Series) -> pl.Series:
    """Clip `values` near the 10th and 90th percentiles, so that one outlier sets no scale."""
    percentiles = [values.quantile(0.1, "lower"), values.quantile(0.9, "higher")]
    typical = [value for value in (*best_values, *percentiles) if value is not None]
    margin = (max(typical) - min(typical)) / 2 if typical else 0
    return values.clip(min(typical) - margin, max(typical) + margin) if margin else values
