"""A default chart for any table."""

import altair as alt
import polars as pl

from guardian.rendering import chart_theme
from guardian.rendering.chart_theme import Chart

_MAX_BARS = 40
_MAX_GROUPS = 50


def quick(rows: pl.DataFrame, x: str, y: str, color: str | None = None) -> Chart:
    """The numbers in `y`: a bar for each row where `x` is text, and otherwise dots.

    Dots over time are joined by a line for each value of `color`, unless a line would have two
    values at one time. The axis title says when rows are omitted.
    """
    is_temporal = rows.schema[x] in (pl.Date, pl.Datetime)
    is_categorical = not is_temporal and not rows.schema[x].is_numeric()
    # Columns get fixed names, because Vega-Lite reads dots and brackets in a name as a path.
    frame = rows.select(
        x=pl.col(x), y=pl.col(y).cast(float), group=pl.col(color) if color else pl.lit("")
    )
    has_lines = is_temporal and not frame.select("group", "x").is_duplicated().any()
    frame = frame.head(_MAX_BARS) if is_categorical else _downsample_groups(frame)
    frame = frame.with_columns(
        group=chart_theme.format_labels(frame["group"]),
        value=chart_theme.format_tooltip_values(frame["y"], None),
    )
    title = chart_theme.format_label(y)
    if frame.height < rows.height:
        title += f" ({frame.height:,} of {rows.height:,} rows)"
    legend = alt.Legend(title=None, orient="top", labelLimit=320)
    encodings = {
        "color": alt.Color("group:N", legend=legend) if color else alt.value(chart_theme.BLUE),
        "tooltip": chart_theme.create_tooltips(*(["group"] if color else []), "value"),
    }
    if is_categorical:
        frame = frame.with_columns(x=_number_duplicates(chart_theme.format_labels(frame["x"])))
        bars = alt.Chart(frame).mark_bar(cornerRadiusEnd=3)
        value_axis = alt.X("y:Q", title=title, axis=chart_theme.VALUE_AXIS, stack=None)
        name_axis = chart_theme.create_name_axis("x", frame["x"])
        height = (110 if color else 70) + 30 * frame.height
        layer = bars.encode(x=value_axis, y=name_axis, **encodings)
        return chart_theme.create_layered_chart(layer, height=height)
    base = alt.Chart(frame if is_temporal else frame.cast({"x": float}))
    marks = base.mark_line(point=True) if has_lines else base.mark_point(filled=True)
    x_axis = alt.X("x:T" if is_temporal else "x:Q", title=chart_theme.format_label(x))
    layer = marks.encode(x=x_axis, y=alt.Y("y:Q", title=title), **encodings)
    return chart_theme.create_layered_chart(layer, height=320)


def _downsample_groups(frame: pl.DataFrame) -> pl.DataFrame:
    """About MAX_POINTS rows, in which each of the first _MAX_GROUPS groups has an equal share."""
    if frame.height <= chart_theme.MAX_POINTS:
        return frame
    groups = frame.partition_by("group")[:_MAX_GROUPS]
    max_rows = chart_theme.MAX_POINTS // len(groups)
    return pl.concat(chart_theme.downsample_rows(group.sort("x"), max_rows) for group in groups)


def _number_duplicates(labels: pl.Series) -> pl.Series:
    """Prefix each label with its row number if any repeats, since bars would share a band."""
    if labels.is_unique().all():
        return labels
    return pl.Series([f"{number}. {label}" for number, label in enumerate(labels, 1)])
