"""Charts of a comparison, and of the samples behind one of its metrics."""

import altair as alt
import polars as pl

from guardian.model.comparison import Comparison, MetricComparison
from guardian.model.units import format_value
from guardian.rendering import chart_theme, comparison_text
from guardian.rendering.chart_theme import Chart
from guardian.rendering.inline_charts import get_signed_thresholds

_SIDE_STYLES = {"baseline": (chart_theme.GRAY, "circle"), "current": (chart_theme.BLUE, "diamond")}
_VERDICT_STYLES = {
    "regressed": (chart_theme.RED, "cross"),
    "missing": (chart_theme.AMBER, "triangle-down"),
    "inconclusive": (chart_theme.AMBER, "square"),
    "waived": (chart_theme.VIOLET, "triangle-up"),
    "improved": (chart_theme.GREEN, "diamond"),
    "new": (chart_theme.BLUE, "triangle-right"),
    "ok": (chart_theme.GRAY, "circle"),
}


def changes(comparison: Comparison, limit: int = 25) -> Chart:
    """The worst `limit` metrics: each change, its 95% interval, and a tick at its threshold."""
    rows = [
        {
            "metric": chart_theme.format_label(metric.name),
            "change": metric.change_percent,
            "low": (metric.interval_percent or (None, None))[0],
            "high": (metric.interval_percent or (None, None))[1],
            "threshold": threshold,
            "verdict": metric.verdict,
            "values": chart_theme.format_label(
                " → ".join(comparison_text.format_metric_row(metric)[1:3])
            ),
        }
        for metric in comparison.metrics[:limit]
        for threshold in get_signed_thresholds(metric)
    ]
    numeric_columns = dict.fromkeys(("change", "low", "high", "threshold"), pl.Float64)
    encodings = chart_theme.create_category_encodings(
        "verdict", _VERDICT_STYLES, {metric.verdict for metric in comparison.metrics}
    )
    base = alt.Chart(
        pl.DataFrame(rows, schema_overrides=numeric_columns) if rows else pl.DataFrame()
    )
    base = base.encode(
        y=chart_theme.create_name_axis("metric", (str(row["metric"]) for row in rows))
    )
    title = "change; the red tick is the threshold"
    x = alt.X("change:Q", title=title, axis=chart_theme.PERCENT_AXIS, scale=alt.Scale(padding=16))
    return chart_theme.create_layered_chart(
        base.mark_bar(size=10, opacity=0.25).encode(x=x, color=encodings["color"]),
        base.mark_rule(size=2).encode(x="low:Q", x2="high:Q", color=encodings["color"]),
        base.mark_tick(color=chart_theme.RED, size=20, thickness=2).encode(x="threshold:Q"),
        base.mark_point(filled=True, size=110, opacity=1).encode(
            x=x,
            tooltip=chart_theme.create_tooltips("metric", "values", "change:Q", "verdict"),
            **encodings,
        ),
        height=110 + 28 * min(limit, len(comparison.metrics)),
    )


def values(summaries: pl.DataFrame, limit: int = 20) -> Chart:
    """One result's largest values, among the metrics in its most common unit.

    `summaries` has a `name`, a `value` and a `unit`, as from `guardian.read`.
    """
    rows = summaries.drop_nulls("value").with_columns(count=pl.len().over("unit"))
    unit = rows.sort("count", "unit")["unit"][-1] if rows.height else None
    rows = rows.filter(pl.col("unit").eq_missing(unit)).sort("value", descending=True).head(limit)
    divisor, title = chart_theme.choose_axis_unit(rows["value"], unit)
    rows = rows.select(
        pl.col("value") / divisor,
        metric=chart_theme.format_labels(rows["name"]),
        measured=chart_theme.format_labels(
            map(format_value, rows["value"], rows["unit"], strict=True)
        ),
    )
    bars = alt.Chart(rows).mark_bar(color=chart_theme.BLUE, size=14, cornerRadiusEnd=3)
    x = alt.X("value:Q", title=title, axis=chart_theme.VALUE_AXIS)
    return chart_theme.create_layered_chart(
        bars.encode(
            x=x,
            y=chart_theme.create_name_axis("metric", rows["metric"]),
            tooltip=chart_theme.create_tooltips("metric", "measured"),
        ),
        height=70 + 24 * rows.height,
    )


def distributions(measurements: pl.DataFrame, name: str) -> Chart:
    """Each side's samples of a metric as dots, over a box of their quartiles and median."""
    samples, title = _select_samples(measurements, name)
    value = pl.col("value")
    boxes = samples.group_by("side", maintain_order=True).agg(
        q1=value.quantile(0.25, "linear"), value=value.median(), q3=value.quantile(0.75, "linear")
    )
    # The golden ratio spreads the dots evenly, and the same way each time.
    jitter = (pl.int_range(pl.len()).over("side") * 0.618 + 0.5) % 1 * 36 - 18
    encodings = {
        channel: encoding.legend(None)
        for channel, encoding in chart_theme.create_category_encodings(
            "side", _SIDE_STYLES, _SIDE_STYLES
        ).items()
    }
    x = alt.X(
        "value:Q", title=title, axis=chart_theme.VALUE_AXIS, scale=alt.Scale(zero=False, padding=16)
    )
    y = chart_theme.create_name_axis("side", _SIDE_STYLES)
    box = alt.Chart(boxes).encode(y=y, color=encodings["color"])
    return chart_theme.create_layered_chart(
        box.mark_bar(size=48, opacity=0.18, cornerRadius=3).encode(x="q1:Q", x2="q3:Q"),
        alt.Chart(chart_theme.downsample_rows(samples).with_columns(jitter=jitter))
        .mark_point(filled=True, size=55, opacity=0.8, yOffset=alt.expr("datum.jitter"))
        .encode(x=x, y=y, tooltip=chart_theme.create_tooltips("side", "sample"), **encodings),
        box.mark_tick(size=48, thickness=2, opacity=1).encode(x=x),
        height=260,
    )


def pairs(measurements: pl.DataFrame, name: str) -> Chart:
    """Both sides of each pair in the order measured, which shows drift and bursts of noise."""
    samples, title = _select_samples(measurements, name)
    encodings = chart_theme.create_category_encodings("side", _SIDE_STYLES, _SIDE_STYLES)
    plotted_pairs = chart_theme.downsample_rows(
        samples.select("pair").unique().sort("pair"), chart_theme.MAX_POINTS // 2
    )
    base = alt.Chart(samples.join(plotted_pairs, on="pair")).encode(
        x=alt.X(
            "pair:Q",
            axis=chart_theme.COUNT_AXIS,
            scale=alt.Scale(zero=False, nice=False, padding=12),
        ),
        y=alt.Y("value:Q", title=title, scale=alt.Scale(zero=False, padding=12)),
    )
    return chart_theme.create_layered_chart(
        base.mark_line(color=chart_theme.GRAY, opacity=0.35, size=1).encode(detail="pair:N"),
        base.mark_point(filled=True, size=55, opacity=0.9).encode(
            tooltip=chart_theme.create_tooltips("pair", "side", "sample", "order"), **encodings
        ),
        height=260,
    )


def growth(steps: pl.DataFrame, metric: MetricComparison) -> Chart:
    """The estimate and its 95% interval after each pair, against the threshold.

    `steps` comes from `guardian.workflows.samples.replay`.
    """
    color = _VERDICT_STYLES[metric.verdict][0] if metric.verdict != "ok" else chart_theme.BLUE
    x = alt.X(
        "pairs:Q", axis=chart_theme.COUNT_AXIS, scale=alt.Scale(zero=False, nice=False, padding=12)
    )
    y = alt.Y("change:Q", title="change and 95% interval", axis=chart_theme.PERCENT_AXIS)
    base = alt.Chart(steps).encode(x=x)
    return chart_theme.create_layered_chart(
        base.mark_area(color=color, opacity=0.15).encode(y="low:Q", y2="high:Q"),
        *chart_theme.create_reference_lines(
            pl.DataFrame({"change": get_signed_thresholds(metric)}), y, "threshold", chart_theme.RED
        ),
        base.mark_line(color=color, point={"color": color, "size": 30}).encode(
            y=y, tooltip=chart_theme.create_tooltips("pairs", "change:Q", "low:Q", "high:Q")
        ),
        height=260,
    )


def _select_samples(measurements: pl.DataFrame, name: str) -> tuple[pl.DataFrame, str | None]:
    """A metric's samples without warm-ups, in a readable unit, and that unit's name."""
    rows = measurements.filter(pl.col("pair").ne_missing(0), name=name).drop_nulls("value")
    if "schedule" in rows.columns:  # wall times under other schedules are on another scale
        labels = rows.filter(~pl.col("schedule").is_in(["probe", "crowded-core"]))["schedule"]
        rows = rows.filter(schedule=labels[-1]) if labels.len() else rows
    unit = rows["unit"][0] if rows.height else None
    divisor, title = chart_theme.choose_axis_unit(rows["value"], unit)
    sample = chart_theme.format_tooltip_values(rows["value"], unit)
    return rows.select("side", "pair", "order", pl.col("value") / divisor, sample=sample), title
