"""history: each metric's trend, its steps and its slow drift."""

from os import PathLike

import polars as pl

from guardian.config.policy import Policy, compile_glob
from guardian.lake import Lake
from guardian.stats.change_points import segment_series
from guardian.stats.segments import estimate_noise
from guardian.workflows.history.coverage import add_series_status, list_omissions, omit_branches
from guardian.workflows.history.paired_series import PAIRED_MACHINE, select_paired_series
from guardian.workflows.history.query import HistoryQuery, match_label
from guardian.workflows.history.records import History
from guardian.workflows.history.summary import build_steps, summarize_series

__all__ = ["History", "history"]

_BAND_DEVIATIONS = 2  # on each side of the level, which covers about 95%


def history(
    lake: Lake,
    metric: str | None = None,
    machine: str | None = None,
    branch: str | None = None,
    last: int | None = None,
    policy: Policy | None = None,
    repository: str | PathLike[str] | None = None,
) -> History:
    """The history of ingested results, gates and backfills, split by machine and branch.

    `metric` is a name, or a pattern with `*` and `?`. An empty `machine` or `branch` selects the
    results where it is unknown. `last` keeps that many of the newest commits of each machine and
    branch. The policy gives directions, and the smallest drift to report: half of a metric's
    threshold. `repository`, by default the current directory, gives the order of the commits.
    """
    query = HistoryQuery.from_lake(lake, repository, branch)
    query = query.filter_attempts(match_label("branch", branch))
    pattern = query.annotations.aliases.get(metric or "", metric)
    is_match = compile_glob("*" if pattern is None else pattern)
    includes_paired = machine in (None, PAIRED_MACHINE)
    paired = select_paired_series(
        query, lambda name: includes_paired and is_match(name), branch, last
    )

    is_paired_gate = pl.col("run_id").is_in(list(paired.gate_run_ids))
    selected = query.filter_attempts(match_label("machine", machine), ~is_paired_gate)
    names = None if pattern is None else [pattern]
    if pattern and ("*" in pattern or "?" in pattern):
        all_names = selected.list_metric_names()
        names = [pattern] if pattern in all_names else list(filter(is_match, all_names))
    series, points = selected.select_series(names, last)
    series = add_series_status(series, points, query.attempts)
    listed = series if branch is not None else omit_branches(series, paired.series, query)
    notes = list_omissions(series, listed, query, branch)
    if listed.height < series.height:
        points = points.filter(pl.col("series").is_in(listed["series"].implode()))
    points = segment_series(points).with_columns(noise=estimate_noise())

    paired_id = pl.col("series") + series.height
    series = pl.concat([listed, paired.series.with_columns(paired_id)], how="diagonal_relaxed")
    points = pl.concat([points, paired.points.with_columns(paired_id)], how="diagonal_relaxed")
    series = _apply_policy(series, policy or Policy())
    steps = build_steps(series, points, query)
    band = _BAND_DEVIATIONS * pl.col("noise")
    return History(
        summarize_series(series, points, steps),
        points.select(
            *("series", "index", "position", "commit", "time", "run_id", "value", "level"),
            low=pl.col("level") - band,
            high=pl.col("level") + band,
        ),
        steps,
        notes,
    )


def _apply_policy(series: pl.DataFrame, policy: Policy) -> pl.DataFrame:
    rules = [policy.get_rule(*row) for row in series.select("name", "unit", "direction").rows()]
    return series.with_columns(
        direction=pl.Series([rule.direction for rule in rules], dtype=pl.String),
        threshold_percent=pl.Series([rule.threshold for rule in rules], dtype=pl.Float64),
    )
