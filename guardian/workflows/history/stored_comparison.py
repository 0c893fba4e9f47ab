"""Comparing two commits or runs from their stored measurements."""

import math
from os import PathLike
from statistics import median

import polars as pl

from guardian.config.policy import Policy
from guardian.decision.recorded import evaluate_recorded_results
from guardian.decision.verdicts import MetricEstimate, decide_comparison, judge_values
from guardian.lake import Lake
from guardian.model.comparison import Comparison
from guardian.model.errors import GuardianError
from guardian.model.measurement import Measurement, ResultSet
from guardian.stats.log_ratio import LogRatio
from guardian.workflows.history.paired_series import PAIRED_MACHINE, select_paired_series
from guardian.workflows.history.query import HistoryQuery, match_label
from guardian.workflows.history.rolling_baseline import (
    compute_rolling_baselines,
    query_earlier_history,
)

_MIN_PREFIX_LENGTH = 4


def compare_stored(
    lake: Lake,
    baseline: str,
    current: str,
    policy: Policy | None = None,
    machine: str | None = None,
    repository: str | PathLike[str] | None = None,
) -> Comparison:
    """Judge `current` against `baseline`. Each is a git revision, a commit id or a run id.

    Ids may be abbreviated. A run that has two sides stands for its current side. Paired ratios are
    preferred, then results from a machine that measured both. Nothing is measured or stored.
    """
    policy = policy or Policy()
    query = HistoryQuery.from_lake(lake, repository)
    allows_paired = machine in (None, PAIRED_MACHINE)
    if allows_paired and (estimates := _estimate_from_ratios(query, baseline, current, policy)):
        return decide_comparison(estimates)
    sides = [_find_attempts(query, reference, machine) for reference in (baseline, current)]
    shared = sides[1].join(sides[0], on="machine", how="semi", nulls_equal=True)
    result_sets = []
    for attempts in sides:
        latest = (shared if shared.height else attempts).sort("stored_at")["machine"][-1]
        result_sets.append(
            _read_result_set(query, attempts.filter(match_label("machine", latest or "")))
        )
    earlier = query_earlier_history(lake, result_sets, repository=repository)
    _, baselines = compute_rolling_baselines(earlier, result_sets[1])
    return evaluate_recorded_results(result_sets[0], result_sets[1], policy, baselines)


def _match_commit(query: HistoryQuery, reference: str, column: pl.Expr) -> pl.Expr:
    commit = query.ancestry.repository.find_commit(reference) if query.ancestry else None
    is_prefix = pl.lit(len(reference) >= _MIN_PREFIX_LENGTH)
    return (column == (commit or reference)) | (is_prefix & column.str.starts_with(reference))


def _estimate_from_ratios(
    query: HistoryQuery, baseline: str, current: str, policy: Policy
) -> list[MetricEstimate]:
    """One estimate per paired series, or none unless both commits are points of a paired series.

    A backfill measures a commit only for the metrics that need it, and the others are undecided.
    """
    series, points, _ = select_paired_series(query, lambda name: True, None, None)
    before, after = (
        points.filter(_match_commit(query, reference, pl.col("commit")))
        for reference in (baseline, current)
    )
    pairs = before.join(after, on="series", suffix="_after")
    if pairs.n_unique(["commit", "commit_after"]) != 1:
        return []
    branches = series.join(pairs, on="series")["branch"]
    series = series.filter(pl.col("branch").eq_missing(pl.lit(branches[0], pl.String)))
    estimates = []
    for row in series.join(pairs, on="series", how="left").iter_rows(named=True):
        rule = policy.get_rule(row["name"], row["unit"], row["direction"])
        estimate = MetricEstimate(row["name"], row["unit"], rule, "inconclusive", "paired")
        if row["value"] is None:
            estimates.append(estimate._replace(note="It was not measured on both commits."))
            continue
        errors = (row["noise"] / row["value"], row["noise_after"] / row["value_after"])
        ratio = LogRatio(math.log(row["value_after"] / row["value"]), 2 * math.hypot(*errors))
        bounds = (row["value_after"] * math.exp(sign * ratio.margin) for sign in (-1, 1))
        verdicts = {judge_values(row["value"], bound, rule)[0] for bound in bounds}
        verdict, note = judge_values(row["value"], row["value_after"], rule)
        if len(verdicts) > 1 and not verdicts <= {"ok", "improved"}:
            verdict = "inconclusive"
            note = "Its interval includes the threshold. `guardian gate` would settle it."
        estimates.append(
            estimate._replace(
                verdict=verdict,
                note=note,
                baseline=row["value"],
                current=row["value_after"],
                change=ratio.percent,
                interval=ratio.interval_percent,
                pairs=row["pairs"] + row["pairs_after"],
            )
        )
    return estimates


def _find_attempts(query: HistoryQuery, reference: str, machine: str | None) -> pl.DataFrame:
    """The attempts of the commit or run `reference`. A commit's excluded runs are left out."""
    is_excluded = pl.col("run_id").is_in(query.annotations.excluded_run_ids)
    is_prefix = pl.lit(len(reference) >= _MIN_PREFIX_LENGTH)
    key = pl.coalesce("full_commit", "commit")
    is_commit = _match_commit(query, reference, key)
    attempts = query.all_attempts.filter(is_commit, ~is_excluded).with_columns(key=key)
    if attempts.is_empty():
        runs = query.lake.scan("attempts").filter(
            is_prefix & pl.col("run_id").str.starts_with(reference),
            pl.col("role").is_in(["result", "current"]),
        )
        attempts = query.lake.collect(runs.with_columns(key="run_id", time="started_at"))
    attempts = attempts.filter(match_label("machine", machine))
    if attempts["key"].n_unique() > 1:
        raise GuardianError(f"Several commits or runs match {reference!r}. Give a longer id.")
    if attempts.is_empty():
        scope = f" from the machine {machine!r}" if machine else ""
        raise GuardianError(
            f"{query.lake.location} has no result{scope} for the commit or run {reference!r}. "
            "`guardian history --metric NAME` lists the measured commits, and `guardian gate "
            "--base OLD --head NEW` measures two."
        )
    return attempts


def _read_result_set(query: HistoryQuery, attempts: pl.DataFrame) -> ResultSet:
    """Several results of one commit contribute one sample each: their median."""
    lake = query.lake
    frames = [lake.measurements(run_id) for run_id in attempts["run_id"].unique()]
    samples = pl.concat(frames).filter(
        pl.col("attempt_id").is_in(attempts["attempt_id"].implode()),
        pl.col("pair").ne_missing(0),
        pl.col("is_auxiliary").ne_missing(True),
    )
    if query.annotations.aliases:
        samples = samples.with_columns(pl.col("name").replace(query.annotations.aliases))
    summaries = (
        samples.filter(pl.col("status") == "ok")
        .group_by("name", "attempt_id", maintain_order=True)
        .agg("value", pl.first("unit", "direction"))
        .filter(pl.col("unit").eq_missing(pl.last("unit").over("name")))
        .group_by("name", maintain_order=True)
        .agg("value", pl.last("unit", "direction"))
    )
    measurements = {
        name: Measurement(name, (), unit, direction, status)
        for name, unit, direction, status in samples.filter(pl.col("status") != "ok")
        .select("name", "unit", "direction", "status")
        .rows()
    }
    for name, groups, unit, direction in summaries.rows():
        values = groups[0] if len(groups) == 1 else list(map(median, groups))
        measurements[name] = Measurement(name, values, unit, direction)
    labels = attempts.select("commit", "branch", "time", "machine").row(-1)
    return ResultSet(list(measurements.values()), *labels)
