"""Colors, axes and encodings shared by all charts, legible on light and dark backgrounds."""

from collections.abc import Iterable, Mapping
from typing import Any

import altair as alt
import polars as pl
from markupsafe import Markup
lazy import vl_convert

from guardian.model.text import escape_control_characters
from guardian.model.units import format_value, get_display_scale

Chart = alt.LayerChart

RED = "#e5484d"
GREEN = "#1f9d6b"
AMBER = "#d08a0a"
BLUE = "#4f7cf0"
VIOLET = "#9b6df0"
GRAY = "#8690a2"
MAX_LABEL_FRACTION = 0.35  # of a chart's width, for the labels of its y axis
LEGEND_COLUMN_WIDTH = 110
WIDTH = 900
MAX_POINTS = 2000  # more are indistinguishable, and Altair refuses over 5,000 rows
VALUE_AXIS = alt.Axis(tickCount=6, labelFlush=False)
COUNT_AXIS = alt.Axis(format="d", tickMinStep=1, grid=False)
PERCENT_AXIS = alt.Axis(labelExpr="(datum.value > 0 ? '+' : '') + datum.label + '%'", tickCount=6)


def format_label(text: object, max_length: int = 200) -> str:
    """A user's text for a chart. A control character would abort the renderer."""
    line = escape_control_characters(str(text))
    half = max_length // 2
    return line if len(line) <= max_length else f"{line[:half]}…{line[-half:]}"


def format_labels(texts: Iterable[object]) -> pl.Series:
    return pl.Series([format_label(text) for text in texts], dtype=pl.String)


def choose_axis_unit(values: pl.Series, unit: str | None) -> tuple[float, str | None]:
    """The divisor and the axis title that suit these values, such as (0.001, "ms")."""
    divisor, name = get_display_scale(max(map(abs, values.drop_nulls()), default=0), unit)
    return divisor, format_label(name) or None


def format_tooltip_values(values: Iterable[float | None], unit: str | None) -> pl.Series:
    """Values with their units, for a tooltip."""
    return format_labels(format_value(value, unit) for value in values)


def downsample_rows(frame: pl.DataFrame, max_rows: int = MAX_POINTS) -> pl.DataFrame:
    """At most about `max_rows` evenly spaced rows, always with the last."""
    return frame.reverse().gather_every(frame.height // max_rows + 1).reverse()


def create_tooltips(*fields: str) -> list[alt.Tooltip]:
    """Tooltips. Given plain strings, Altair would take tens of milliseconds over each list."""
    return [
        alt.Tooltip(field, format="+.3~f") if field.endswith(":Q") else alt.Tooltip(f"{field}:N")
        for field in fields
    ]


def create_name_axis(field: str, order: Iterable[str]) -> alt.Y:
    """An axis of names, from the top down in the given order."""
    axis = alt.Axis(ticks=False, domain=False, labelPadding=8, labelFlush=False)
    scale = alt.Scale(domain=list(dict.fromkeys(order)), paddingInner=0.3)
    return alt.Y(f"{field}:N", title=None, axis=axis, scale=scale)


def create_category_encodings(
    field: str, styles: Mapping[str, tuple[str, str]], categories: Iterable[str]
) -> dict[str, Any]:
    """Color and shape encodings of `field`. `styles` maps each category to (color, shape)."""
    used = set(categories)
    domain = [name for name in styles if name in used]
    legend = alt.Legend(title=None, orient="top", symbolOpacity=1, symbolSize=90, offset=6)
    colors = alt.Scale(domain=domain, range=[styles[name][0] for name in domain])
    shapes = alt.Scale(domain=domain, range=[styles[name][1] for name in domain])
    return {
        "color": alt.Color(f"{field}:N", scale=colors, legend=legend),
        "shape": alt.Shape(f"{field}:N", scale=shapes, legend=legend),
    }


def create_reference_lines(
    values: pl.DataFrame, y: alt.Y, text: str, color: str
) -> list[alt.Chart]:
    """A dashed line with a label, across the chart at each value."""
    base = alt.Chart(values).encode(y=y)
    return [
        base.mark_rule(color=color, strokeDash=[5, 4]),
        base.mark_text(text=text, color=color, align="left", x=4, dy=-8),
    ]


def create_layered_chart(*layers: alt.Chart, height: int = 220) -> Chart:
    """The size includes the axes and the legend, as it does in the dashboard."""
    autosize = alt.AutoSizeParams(type="fit", contains="padding")
    return alt.LayerChart(layer=list(layers), width=WIDTH, height=height, autosize=autosize)


def to_svg(chart: Chart, width: int = WIDTH) -> Markup:
    """A chart as SVG in the page's text color. Unlike Altair's HTML, it can run no script."""
    text_colors = dict.fromkeys(("labelColor", "titleColor"), "currentColor")
    line_colors = dict.fromkeys(("gridColor", "domainColor", "tickColor"), GRAY)
    label_style = text_colors | {"labelFontSize": 12}
    config = {
        "aria": False,  # it would repeat the data in an attribute of every mark
        "background": "transparent",
        "view": {"stroke": None},
        "title": {"color": "currentColor", "anchor": "start"},
        "legend": label_style | {"columns": width // LEGEND_COLUMN_WIDTH},
        "axis": label_style | line_colors | {"gridOpacity": 0.2, "titleFontWeight": 400},
        "axisX": {"labelOverlap": "greedy", "labelSeparation": 8},
        "axisY": {"labelLimit": width * MAX_LABEL_FRACTION},
    }
    spec = chart.to_dict(validate=False) | {"config": config, "width": width}
    return Markup(vl_convert.vegalite_to_svg(spec))
