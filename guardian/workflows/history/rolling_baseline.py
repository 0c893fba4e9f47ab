"""The history that a result is judged by: earlier commits of the base branch, on its machine."""

from collections.abc import Collection, Sequence
from datetime import UTC
from os import PathLike

import polars as pl

from guardian.lake import Lake
from guardian.model.machine import are_different_machines, get_local_machine_name
from guardian.model.measurement import Measurement, ResultSet
from guardian.stats.prediction_interval import (
    MIN_BASELINE_COMMITS,
    RollingBaseline,
    aggregate_rolling_baseline,
)
from guardian.workflows.history.query import RECENT_COMMIT_COUNT, HistoryQuery
from guardian.workflows.ingest.fingerprints import RESULT_FINGERPRINT, compute_fingerprint


def query_earlier_history(
    lake: Lake,
    inputs: Sequence[ResultSet],
    base: str | None = None,
    repository: str | PathLike[str] | None = None,
) -> HistoryQuery:
    """The history of the branch `base` before the last of `inputs`.

    It omits the inputs and their commits, so that ingesting them changes no verdict.
    """
    query = HistoryQuery.from_lake(lake, repository, base)
    if query.attempts.is_empty():
        return query
    current = inputs[-1]
    commit = pl.col("commit")
    stored = query.all_attempts.filter(commit == pl.lit(current.commit, pl.String))
    if stored.height:
        query = query.filter_attempts(pl.col("row") <= stored["row"].min())
    elif current.time:  # it may be a commit time, which is in whole seconds
        is_earlier = pl.col("time").dt.truncate("1s") <= current.time.astimezone(UTC)
        query = query.filter_attempts(is_earlier)
    is_input = pl.any_horizontal(
        RESULT_FINGERPRINT.is_in(list(map(compute_fingerprint, inputs))),
        *(commit.str.starts_with(item.commit) for item in inputs if item.commit),
    )
    # A result without a machine is compared with others without one, and with the local machine.
    machine = current.machine or get_local_machine_name()
    stored_machines = query.attempts["machine"].drop_nulls().unique()
    machines = [name for name in stored_machines if not are_different_machines(name, machine)]
    base = base or (query.ancestry.base_branch if query.ancestry else None)
    branches = [base] if base else ["main", "master", *filter(None, [inputs[0].branch])]
    return query.filter_attempts(
        ~is_input.fill_null(False),
        pl.col("machine").is_in(machines).fill_null(current.machine is None),
        pl.col("branch").is_in(branches).fill_null(True),
    )


def compute_rolling_baselines(
    query: HistoryQuery, current: ResultSet, other_names: Collection[str] = ()
) -> tuple[ResultSet, dict[str, RollingBaseline]]:
    """The recent level and the baseline of each metric of `current` and of `other_names`.

    Among a metric's series, it prefers one that is long enough, then one from exactly the same
    machine, then the latest.
    """
    if query.attempts.is_empty():
        return ResultSet([]), {}
    units = {measurement.name: measurement.unit for measurement in current.measurements}
    series, points = query.select_series([*units, *other_names], RECENT_COMMIT_COUNT)
    baselines = points.group_by("series").agg(*aggregate_rolling_baseline(), pl.last("time"))
    preference = (
        pl.col("commits") >= MIN_BASELINE_COMMITS,
        pl.col("machine").eq_missing(pl.lit(current.machine, pl.String)),
        "time",
        "series",
    )
    best = series.join(baselines, on="series").sort(*preference).unique("name", keep="last")
    best = best.sort("name")
    levels = best.select("name", pl.concat_list("level"), "unit", "direction").rows()
    rows = best.select("name", "unit", *RollingBaseline._fields).rows()
    return ResultSet([Measurement(*row) for row in levels]), {
        name: RollingBaseline(*fields)
        for name, unit, *fields in rows
        if units.get(name, unit) == unit
    }
