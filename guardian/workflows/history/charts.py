"""The chart of a metric's history."""

import altair as alt
import polars as pl

from guardian.model.units import format_percent
from guardian.rendering import chart_theme
from guardian.rendering.chart_theme import Chart
from guardian.workflows.history.records import History

_STEP_STYLES = {
    True: ("worse", chart_theme.RED),
    False: ("better", chart_theme.GREEN),
    None: ("", chart_theme.AMBER),
}
_MAX_LINEAR_RATIO = 50  # values that differ by a larger factor get a logarithmic axis
_MAX_STEP_LABELS = 8  # more would overlap


def trend(history: History, series: int | None = None) -> Chart:
    """One value per commit, with its level, its noise band and its steps.

    `series` is an id from `history.series`, and defaults to the worst series.
    """
    series = history.series["series"][0] if series is None else series
    unit = history.series.filter(series=series)["unit"][0]
    points = history.points.filter(series=series)
    steps = history.steps.filter(series=series)
    step_edges = points.filter(pl.col("index").is_in([*steps["index"], *(steps["index"] - 1)]))
    points = pl.concat([chart_theme.downsample_rows(points), step_edges])
    points = points.unique("index").sort("index")
    divisor, title = chart_theme.choose_axis_unit(points["value"], unit)
    rows = points.select(
        "index",
        pl.col("value", "level", "low", "high") / divisor,
        commit=chart_theme.format_labels(points["commit"].fill_null("unknown").str.head(10)),
        date=pl.col("time").dt.strftime("%Y-%m-%d"),
        measured=chart_theme.format_tooltip_values(points["value"], unit),
    )
    # Commits are evenly spaced, and the axis labels a few with their dates.
    ticks = dict(chart_theme.downsample_rows(rows, 7).select("index", "date").rows())
    axis = alt.Axis(values=list(ticks), labelExpr=f"{ticks}[datum.value]", grid=False)
    x = alt.X("index:Q", title=None, axis=axis, scale=alt.Scale(zero=False, nice=False, padding=10))
    minimum = min(rows["value"])
    if 0 < minimum < max(rows["value"]) / _MAX_LINEAR_RATIO:
        scale = alt.Scale(type="log", padding=16)
        title = f"{title or 'value'}, log scale"
        rows = rows.with_columns(pl.col("low", "level").clip(minimum / 2))
    else:
        scale = alt.Scale(zero=False, padding=16, nice=False)
    y = alt.Y("value:Q", title=title, axis=chart_theme.VALUE_AXIS, scale=scale)
    base = alt.Chart(rows).encode(x=x)
    selection = alt.selection_point("clicked", fields=["index"], nearest=True, empty=False)
    markers = base.mark_circle(color=chart_theme.BLUE, opacity=0.75).encode(
        y=y,
        size=alt.when(selection).then(alt.value(200)).otherwise(alt.value(28)),
        tooltip=chart_theme.create_tooltips("commit", "date", "measured"),
    )
    return chart_theme.create_layered_chart(
        base.mark_area(color=chart_theme.BLUE, opacity=0.13, interpolate="step").encode(
            y="low:Q", y2="high:Q"
        ),
        base.mark_line(color=chart_theme.BLUE, size=1.5, interpolate="step").encode(y="level:Q"),
        *_create_step_layers(steps),
        markers.add_params(selection),
        height=300,
    )


def _create_step_layers(steps: pl.DataFrame) -> list[alt.Chart]:
    rows = []
    for rank, step in enumerate(steps.iter_rows(named=True)):
        label, color = (
            ("accepted", chart_theme.GRAY) if step["accepted"] else _STEP_STYLES[step["worse"]]
        )
        change = format_percent(step["change_percent"])
        text = f"{change} {label}" if rank < _MAX_STEP_LABELS else ""
        rows.append({"index": step["index"] - 0.5, "text": text, "color": color})
    if not rows:
        return []
    marks = pl.DataFrame(rows).sort("index").with_columns(lane=pl.int_range(pl.len()) % 3)
    base = alt.Chart(marks).encode(x="index:Q", color=alt.Color("color:N", scale=None))
    is_left_half = "scale('x', datum.index) < width / 2"
    return [
        base.mark_rule(strokeDash=[4, 3]),
        base.mark_text(
            align=alt.expr(f"{is_left_half} ? 'left' : 'right'"),
            dx=alt.expr(f"{is_left_half} ? 4 : -4"),
            y=alt.expr("6 + 13 * datum.lane"),
            fontWeight=600,
        ).encode(text="text:N"),
    ]
