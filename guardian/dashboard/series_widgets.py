"""One series of the history on a page: its chart, its steps and its selected point."""

from pathlib import Path

import altair as alt
import polars as pl
import streamlit as st

from guardian import charts
from guardian.config.policy import Policy
from guardian.dashboard import data, history_view, url_state, widgets
from guardian.dashboard.history_view import SeriesRow
from guardian.dashboard.next_actions import select_runnable_actions
from guardian.dashboard.run_index import format_location
from guardian.lake import Lake
from guardian.model.text import escape_control_characters
from guardian.model.units import format_value
from guardian.rendering import html
from guardian.rendering.chart_theme import GRAY
from guardian.workflows.history.actions import PointRun, list_point_actions, list_point_runs
from guardian.workflows.history.paired_series import PAIRED_MACHINE

_MAX_STEP_ROWS = 6


def show_series(identity: dict[str, str], branch: str | None) -> None:
    """`identity` comes from `get_series_parameters`, and `branch` is for `data.load_history`."""
    history = data.load_history(identity["metric"], branch)
    series = history_view.filter_series(history.series, identity).row(0, named=True)
    series_id = series["series"]
    steps = history.steps.filter(series=series_id)
    points = history.points.filter(series=series_id)
    points = points.with_columns(key=pl.coalesce("commit", "run_id"))
    keys = dict(points.select("index", "key").rows())
    default_index = steps["index"][0] if steps.height else points["index"][-1]
    requested_key = st.query_params.get("point")
    index = next((index for index, key in keys.items() if key == requested_key), default_index)
    chart, runs = data.call_for_project(_load_point, identity["metric"], branch, series_id, index)

    def select_point(clicked_index: int) -> None:
        url_state.set_parameters(**identity, point=keys[clicked_index])

    location = format_location(series["branch"], series["machine"])
    legend = "The line is the level, and the band its noise. Click a point to select it."
    widgets.show_html(
        html.render_subheading(series["name"], location),
        html.render_paragraphs([series["status_note"]]),
        html.render_paragraphs([legend], muted=True),
    )
    widgets.show_clickable_chart(chart, "index", f"trend {identity} {index}", select_point)
    if steps.height:
        widgets.show_fragment(
            "steps",
            steps=steps.head(_MAX_STEP_ROWS).to_dicts(),
            step_count=steps.height,
            get_url=lambda step: url_state.build_url(point=keys[step["index"]]),
        )
    _show_point(series, points.reverse(), index, runs)
    actions = [*list_point_actions(history, series_id, index), *(run.exclude for run in runs)]
    widgets.show_actions(select_runnable_actions(dict.fromkeys(actions), data.get_project_root()))


def _load_point(
    lake: Lake,
    metric: str,
    branch: str | None,
    series_id: int,
    index: int,
    *,
    policy: Policy,
    repository: Path,
) -> tuple[widgets.ChartSpec, list[PointRun]]:
    """The series' chart with the point highlighted, and the runs that measured the point."""
    history = data.load_history(metric, branch)
    chart = charts.trend(history, series_id)
    highlight = alt.Chart(pl.DataFrame({"index": [index]})).encode(x="index:Q")
    chart.layer.insert(0, highlight.mark_rule(color=GRAY, opacity=0.2, size=10))
    runs = list_point_runs(lake, history, series_id, index, repository)
    return widgets.build_chart_spec(chart), runs


def _show_point(series: SeriesRow, points: pl.DataFrame, index: int, runs: list[PointRun]) -> None:
    """`points` are the series' own, newest first."""
    labels = {
        key: escape_control_characters(f"{key[:10]}, {time:%Y-%m-%d}")
        for key, time in points.select("key", "time").rows()
    }
    position = points["index"].to_list().index(index)
    point, *older_points = points.slice(position, 2).to_dicts()
    # The values of a paired series are ratios, so there are no two stored results to compare.
    previous = older_points[0] if older_points and series["machine"] != PAIRED_MACHINE else None
    selector_column, facts_column = st.columns([1, 3], vertical_alignment="bottom")
    with selector_column:
        url_state.select_option("Point", list(labels), "point", labels.__getitem__, (), position)
    with facts_column:
        widgets.show_fragment("point", point=point, previous=previous, series=series)
    if len(runs) > 1:
        values = [(run.run_id, format_value(run.value, series["unit"])) for run in runs]
        widgets.show_fragment("point_runs", runs=values)
