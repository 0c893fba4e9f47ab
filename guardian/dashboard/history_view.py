"""A lake's history as HTML fragments."""

from collections.abc import Mapping
from typing import Any

import polars as pl
from markupsafe import Markup

from guardian.dashboard.run_index import format_location
from guardian.model.status import StatusClass, classify_status
from guardian.model.text import format_count
from guardian.model.units import format_percent
from guardian.rendering import html
from guardian.workflows.history.records import History

SeriesRow = dict[str, Any]

RECENT_COMMIT_COUNT = 1000  # of each branch and machine, where all metrics are listed
# The URL parameter for each column that identifies a series. An empty value stands for null.
SERIES_PARAMETERS = {"metric": "name", "unit": "unit", "machine": "machine", "branch": "branch"}
_MIN_TREND_COMMITS = 5
_IS_FAILING = pl.col("status").eq_missing("failing")
_WORSE_CLASSES: dict[bool | None, StatusClass] = {True: "bad", False: "good", None: "warn"}


def get_series_parameters(row: SeriesRow) -> dict[str, str]:
    """The URL parameters that identify a row of `History.series`."""
    return {parameter: row[column] or "" for parameter, column in SERIES_PARAMETERS.items()}


def filter_series(series: pl.DataFrame, parameters: Mapping[str, str]) -> pl.DataFrame:
    """The rows that match each of the SERIES_PARAMETERS that `parameters` has."""
    for parameter, column in SERIES_PARAMETERS.items():
        if parameter in parameters:
            series = series.filter(pl.col(column).fill_null("") == parameters[parameter])
    return series


def rank_series(series: pl.DataFrame) -> pl.DataFrame:
    """The series to list: the worst first, then those that moved, then the longest.

    Each gated branch adds a series of one commit. Those are listed only when there is no other.
    """
    longer_series = series.filter(_IS_FAILING | (pl.col("commits") > 1))
    listed = longer_series if longer_series.height else series
    order = (_IS_FAILING, "harm", pl.col("trend_percent").abs().fill_null(0), "commits")
    return listed.sort(order, descending=True, maintain_order=True)


def select_regressed_series(history: History) -> pl.DataFrame:
    """The series that fail, or have a harmful step or drift that nobody accepted, worst first."""
    return history.series.filter(_IS_FAILING | (pl.col("harm") > 0))


def render_history_banner(history: History) -> Markup:
    listed = rank_series(history.series)
    regressed = select_regressed_series(history)
    metric_count = format_count(listed.height, "metric")
    if regressed.height:
        worst = regressed.row(0, named=True)
        finding, _ = _describe_finding(history, worst)
        headline = f"{regressed.height:,} of {metric_count} got worse at some point"
        return html.render_banner("bad", headline, f"The worst is {worst['name']}: {finding}.")
    if max(listed["commits"]) < _MIN_TREND_COMMITS:
        detail = "Each gate and each imported result adds a commit."
        return html.render_banner("info", "Too few commits for a trend", detail)
    headline = f"No harmful step or drift in {metric_count}"
    return html.render_banner("good", headline, "Steps that someone accepted do not count.")


def render_series_table(
    history: History,
    series: pl.DataFrame,
    linked: bool = False,
    selected: SeriesRow | None = None,
    url_parameters: Mapping[str, str] = {},
) -> Markup:
    """Rows of `history.series`, each with a sparkline. Their links keep `url_parameters`."""
    points = history.points.filter(pl.col("series").is_in(series["series"].to_list()))
    values_by_series = dict(points.group_by("series").agg("value").rows())
    rows = series.to_dicts()
    for row in rows:
        parameters = get_series_parameters(row)
        row["values"] = values_by_series[row["series"]]
        row["location"] = format_location(row["branch"], row["machine"])
        row["finding"], row["status_class"] = _describe_finding(history, row)
        row["url"] = html.build_url("history", **parameters, **url_parameters)
        row["is_selected"] = selected is not None and parameters == get_series_parameters(selected)
    return html.render_fragment("series", rows=rows, linked=linked)


def _describe_finding(history: History, row: SeriesRow) -> tuple[str, StatusClass]:
    """A series' failure, else its worst step, else its drift, in a few words."""
    if row["status"] == "failing" or (row["status"] and not row["harm"]):
        return row["status"], classify_status(row["status"])
    drift = row["drift_percent"]
    if drift and (not row["steps"] or abs(drift) == row["harm"]):
        return f"{format_percent(drift)} drift", _WORSE_CLASSES[row["drift_worse"]]
    if not row["steps"]:
        return "steady" if row["commits"] >= _MIN_TREND_COMMITS else "few commits", "plain"
    step = history.steps.filter(series=row["series"]).row(0, named=True)
    text = f"{format_percent(step['change_percent'])} step"
    if step["accepted"]:
        return f"{text}, accepted", "plain"
    return text, _WORSE_CLASSES[step["worse"]]
