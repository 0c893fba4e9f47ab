"""The steps of segmented series, and one summary row per series."""

import polars as pl

from guardian.stats.segments import compute_change_percent, extract_change_points
from guardian.workflows.history.annotations import Acceptance
from guardian.workflows.history.paired_series import PAIRED_MACHINE
from guardian.workflows.history.query import POINT_KEY, SERIES_COLUMNS, HistoryQuery

# The points by which a detected step may move away from its acceptance as results are added.
_ACCEPTANCE_TOLERANCE = 2
_MIN_PAIRED_DRIFT_DEVIATIONS = 3
_IS_PAIRED = pl.col("machine").eq_missing(PAIRED_MACHINE)
_IS_OPEN = pl.col("worse").fill_null(True) & pl.col("accepted").is_null()


def build_steps(series: pl.DataFrame, points: pl.DataFrame, query: HistoryQuery) -> pl.DataFrame:
    """One row per step: open ones first, then by size."""
    step_percent = pl.col("step_percent")
    previous = {"good": pl.col("commit").shift(), "commits": pl.col("position").diff()}
    steps = (
        extract_change_points(points.with_columns(**previous))
        .join(series, on="series", maintain_order="left")
        .with_columns(
            bad="commit",
            commits=pl.when(_IS_PAIRED).then("commits"),
            after=pl.coalesce(pl.col("before") * (1 + step_percent / 100), "after"),
            change_percent=pl.coalesce(step_percent, "change_percent"),
        )
        .with_columns(worse=_is_worse(pl.col("after") - pl.col("before")))
    )
    size = pl.col("change_percent").abs().fill_null(float("inf"))
    return (
        steps.join(_match_acceptances(steps, points, query), on=["series", "index"], how="left")
        .sort(_IS_OPEN, size, "time", "series", descending=[True, True, True, False])
        .select(
            *("series", *SERIES_COLUMNS, "index", "before", "after", "change_percent"),
            *("interval_percent", "worse", "good", "bad", "commits", "time", "run_id"),
            *("accepted", "accepted_by", "threshold_percent"),
        )
    )


def summarize_series(
    series: pl.DataFrame, points: pl.DataFrame, steps: pl.DataFrame
) -> pl.DataFrame:
    """Add the trend, noise, drift and harm of each series: failing ones first, then by harm."""
    level = pl.col("level")
    value = pl.col("value")
    drift = pl.col("drift_percent")
    # A flat fit says only that nothing was detected, so the outer thirds are compared instead.
    is_flat = level.min() == level.max()
    third = ((pl.len() + 1) // 3).clip(1)
    ends = points.group_by("series").agg(
        commits=pl.len(),
        first=pl.when(is_flat).then(value.head(third).median()).otherwise(level.first()),
        latest=pl.when(is_flat).then(value.tail(third).median()).otherwise(level.last()),
        noise_percent=compute_change_percent(level, level + pl.col("noise")).median(),
    )
    drifts = (
        points.group_by("series", "segment")
        .agg(drift_percent=compute_change_percent(level.first(), level.last()))
        .group_by("series")
        .agg(steps=pl.len() - 1, drift_percent=((1 + drift / 100).product() - 1) * 100)
    )
    step_size = pl.col("change_percent").abs().fill_null(100)
    worst_steps = steps.filter(_IS_OPEN).group_by("series").agg(harm=step_size.max())
    # The level of a paired series is not smoothed, so its drift includes the error of each end.
    drift_error = pl.col("noise_percent") * (2 * pl.col("steps") + 2).sqrt()
    is_noise = _IS_PAIRED & (drift.abs() < _MIN_PAIRED_DRIFT_DEVIATIONS * drift_error)
    is_notable = (drift != 0) & (drift.abs() >= pl.col("threshold_percent") / 2) & ~is_noise
    harmful_drift = pl.when(pl.col("drift_worse").fill_null(True)).then(drift.abs())
    trend = compute_change_percent(pl.col("first"), pl.col("latest"))
    return (
        series.join(ends, on="series")
        .join(drifts, on="series")
        .join(worst_steps, on="series", how="left")
        .with_columns(
            drift_percent=pl.when(is_notable).then(drift),
            noise_percent=pl.when(pl.col("commits") > 2).then("noise_percent"),
            trend_percent=pl.when(pl.col("commits") > 1).then(trend),
        )
        .with_columns(drift_worse=_is_worse(drift))
        .with_columns(harm=pl.max_horizontal("harm", harmful_drift, 0.0))
        .sort(
            pl.col("status").eq_missing("failing"), "harm", "series", descending=[True, True, False]
        )
    )


def _is_worse(change: pl.Expr) -> pl.Expr:
    return (change > 0) == (pl.col("direction") == "higher_is_worse")


def _match_acceptances(
    steps: pl.DataFrame, points: pl.DataFrame, query: HistoryQuery
) -> pl.DataFrame:
    """`accepted` and `accepted_by` for each accepted step, by `series` and `index`.

    An acceptance is located among all attempts, so it holds when its commit's run is excluded.
    """
    schema = dict.fromkeys(Acceptance._fields, pl.String)
    acceptances = pl.DataFrame(
        list(map(tuple, query.annotations.acceptances)), schema, orient="row"
    )
    candidates = (
        steps.select("series", "index", "name", "machine", "branch", "bad")
        .join(acceptances.with_row_index("order"), on="name")
        .filter(
            (pl.col(f"scope_{column}") == pl.col(column).fill_null("")).fill_null(True)
            for column in ("machine", "branch")
        )
    )
    position = pl.col("position")
    windows = points.filter(pl.col("series").is_in(candidates["series"].implode())).select(
        "series",
        "index",
        after=position.shift(_ACCEPTANCE_TOLERANCE + 1).over("series").fill_null(0),
        until=position.shift(-_ACCEPTANCE_TOLERANCE).forward_fill().over("series"),
    )
    keys = ["machine", "branch", "point_key"]
    locations = query.all_attempts.filter(~pl.col("is_side_commit")).select(
        "machine", "branch", "position", point_key=POINT_KEY
    )
    is_near = position.is_between("after", "until", closed="right")
    return (
        candidates.join(windows, on=["series", "index"])
        .join(locations, on=keys, how="left", nulls_equal=True)
        .filter(is_near | (pl.col("bad") == pl.col("point_key")))
        .sort("order")
        .unique(["series", "index"], keep="last")
        .select("series", "index", "accepted", "accepted_by")
    )
