"""The commands that bisect, accept, exclude and undo, for the terminal and the dashboard alike."""

from os import PathLike
from typing import Any, NamedTuple

import polars as pl

from guardian.lake import Lake
from guardian.model.next_action import NextAction
from guardian.workflows.history.annotations import Annotations
from guardian.workflows.history.query import POINT_KEY, HistoryQuery, match_label, read_first_events
from guardian.workflows.history.records import History, build_bisect_command, is_open_step

_HISTORY_COMMAND = ("guardian", "history")


class PointRun(NamedTuple):
    """One of the results whose median is a point's value."""

    run_id: str
    value: float
    exclude: NextAction


class Exclusion(NamedTuple):
    run_id: str
    commit: str | None
    reason: str
    undo: NextAction


def create_undo_action(annotation_run_id: str, description: str = "Undo it") -> NextAction:
    return NextAction(description, (*_HISTORY_COMMAND, "exclude", annotation_run_id[:12]))


def list_step_actions(group: dict[str, Any]) -> list[NextAction]:
    """For the worst step of a group from `History.group_change_points`."""
    step = group["metrics"][0]
    if step["accepted"]:
        return [create_undo_action(step["accepted_by"], "Undo the acceptance")]
    if not is_open_step(step):
        return []
    key = group["bad"] or group["run_id"]
    accept_command = (
        *(*_HISTORY_COMMAND, "accept", key[:12] if len(key) >= 40 else key),
        *("--metric", step["name"]),
        *("--machine", group["machine"] or ""),
        *("--branch", group["branch"] or ""),
        *("--reason", "intended"),
    )
    actions = [NextAction("Accept the step", accept_command)]
    if bisect_command := build_bisect_command(group):
        description = "Profile the commit" if group["commits"] == 1 else "Find the commit"
        actions.insert(0, NextAction(description, bisect_command))
    return actions


def list_history_actions(history: History) -> list[NextAction]:
    """The actions for the worst step that is open."""
    groups = history._replace(steps=history.steps.head(1)).group_change_points()
    return list_step_actions(groups[0]) if groups and is_open_step(groups[0]["metrics"][0]) else []


def list_point_actions(history: History, series: int, index: int) -> list[NextAction]:
    """The actions for the step at a point, if it has one, and the exclusion of its latest run."""
    steps = history.steps.filter(series=series, index=index)
    groups = history._replace(steps=steps).group_change_points()
    run_id = history.points.filter(series=series, index=index)["run_id"].item()
    return [*(list_step_actions(groups[0]) if groups else ()), _create_exclude_action(run_id)]


def list_point_runs(
    lake: Lake,
    history: History,
    series: int,
    index: int,
    repository: str | PathLike[str] | None = None,
) -> list[PointRun]:
    """The runs that measured a point, oldest first."""
    labels = history.series.filter(series=series).row(0, named=True)
    point = history.points.filter(series=series, index=index).row(0, named=True)
    query = HistoryQuery.from_lake(lake, repository, labels["branch"])
    attempts = query.attempts.filter(
        match_label("machine", labels["machine"] or ""),
        match_label("branch", labels["branch"] or ""),
        POINT_KEY.eq(point["commit"] or point["run_id"]),
    )
    values = lake.collect(query.scan_values(attempts, [labels["name"]])).drop_nulls("value")
    values = values.filter(pl.col("unit").eq_missing(pl.lit(labels["unit"], pl.String)))
    runs = values.join(attempts, on="row").sort("row").group_by("run_id", maintain_order=True)
    # A point of a paired series has no attempts of its own.
    rows = runs.agg(pl.median("value")).rows() or [(point["run_id"], point["value"])]
    return [PointRun(run_id, value, _create_exclude_action(run_id)) for run_id, value in rows]


def list_exclusions(lake: Lake) -> list[Exclusion]:
    """The excluded results, gates and backfills, latest exclusion first."""
    annotations = Annotations.replay(read_first_events(lake, ["curation"]))
    runs = lake.scan("runs").filter(
        pl.col("run_id").is_in(annotations.excluded_run_ids), pl.col("kind") != "curation"
    )
    commits = dict(lake.collect(runs.select("run_id", "commit")).rows())
    return [
        Exclusion(
            item.exclude,
            commits[item.exclude],
            item.reason,
            create_undo_action(run_id, "Include it again"),
        )
        for run_id, item in reversed(annotations.by_run_id.items())
        if item.exclude and item.exclude in commits
    ]


def _create_exclude_action(run_id: str) -> NextAction:
    return NextAction(f"Exclude run {run_id[:8]}", (*_HISTORY_COMMAND, "exclude", run_id[:12]))
