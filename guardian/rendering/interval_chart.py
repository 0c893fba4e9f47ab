"""A dot plot of percentages with confidence intervals."""

from collections.abc import Sequence

import altair as alt
import polars as pl

from guardian.rendering import chart_theme
from guardian.rendering.chart_theme import Chart

_ROW_SCHEMA = {
    **dict.fromkeys(("name", "kind"), pl.String),
    **dict.fromkeys(("percent", "low", "high"), pl.Float64),
}


def build_interval_chart(
    rows: Sequence[tuple[object, ...]], styles: dict[str, tuple[str, str]], title: str
) -> Chart:
    """Each row is (name, kind, percent, low, high). `styles` maps a kind to (color, shape)."""
    frame = pl.DataFrame(rows, _ROW_SCHEMA, orient="row")
    marks = chart_theme.create_category_encodings("kind", styles, frame["kind"])
    base = alt.Chart(frame).encode(y=chart_theme.create_name_axis("name", frame["name"]))
    x = alt.X("percent:Q", title=title, axis=chart_theme.PERCENT_AXIS)
    return chart_theme.create_layered_chart(
        alt.Chart(pl.DataFrame({"percent": [0]})).mark_rule(color=chart_theme.GRAY).encode(x=x),
        base.mark_rule(size=2).encode(x="low:Q", x2="high:Q", color=marks["color"]),
        base.mark_point(filled=True, size=100, opacity=1).encode(
            x=x, tooltip=chart_theme.create_tooltips("name", "kind", "percent:Q"), **marks
        ),
        height=110 + 28 * frame["name"].n_unique(),
    )
