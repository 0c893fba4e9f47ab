"""Annotating history. Each annotation is stored as a run, and excluding that run undoes it."""

import difflib
from os import PathLike

import polars as pl

from guardian.lake import Lake
from guardian.lake.run_writer import RunWriter
from guardian.model.errors import GuardianError
from guardian.model.run import Run
from guardian.model.text import format_count
from guardian.workflows.history import history
from guardian.workflows.history.annotations import Annotation
from guardian.workflows.history.paired_ratios import read_backfill_plans
from guardian.workflows.history.query import HISTORY_RUN_KINDS, HistoryQuery


def exclude_run(lake: Lake, reference: str, reason: str = "") -> Run:
    """Omit a run from history. It stays in the lake."""
    run = lake.run(reference)
    if run.kind not in HISTORY_RUN_KINDS:
        raise GuardianError(
            f"Run {run.run_id[:8]} is of the kind `{run.kind}`, which is no part of history. "
            "Find a point's run with: guardian history --metric NAME"
        )
    verb = "Undid" if run.kind == "curation" else "Excluded"
    title = f"{verb} run {run.run_id[:8]} ({run.title})"
    return _store_annotation(lake, title, Annotation(exclude=run.run_id, reason=reason))


def accept_change_points(
    lake: Lake,
    commit: str,
    reason: str,
    metric: str | None = None,
    machine: str | None = None,
    branch: str | None = None,
    repository: str | PathLike[str] | None = None,
) -> Run:
    """Mark the steps at `commit` as intended, or at a run id for a point without a commit.

    `metric`, `machine` and `branch` select series as in `history`, and only those are affected.
    """
    if not reason.strip():
        raise GuardianError("The reason is empty. Say why the step is accepted.")
    key = pl.coalesce("bad", "run_id").alias("key")
    steps = history(lake, metric, machine, branch, repository=repository).steps
    matches = steps.filter(key.str.starts_with(commit)).select("name", key)
    matches = matches.unique(maintain_order=True)
    commit_count = matches["key"].n_unique()
    if commit_count != 1:
        raise GuardianError(
            f"{'Several commits with steps match' if commit_count else 'No step is at'} "
            f"{commit!r}. Give the last commit of a range that `guardian history` shows."
        )
    scope = "".join(f" on {label}" for label in (branch, machine) if label)
    title = f"Accepted {format_count(matches.height, 'step')} at {matches['key'][0][:10]}{scope}"
    annotation = Annotation(
        accept=tuple(matches.rows()), reason=reason, machine=machine, branch=branch
    )
    return _store_annotation(lake, title, annotation)


def alias_metric(lake: Lake, old: str, new: str, reason: str = "") -> Run:
    """Continue a metric's history under a new name. If both end in `*`, rename a prefix."""
    if new == old or not new.strip():
        raise GuardianError(f"Give a new name for {old!r}, after the old one.")
    query = HistoryQuery.from_lake(lake)
    backfilled = (name for plan in read_backfill_plans(query).values() for name in plan.resolutions)
    names = sorted({*query.list_metric_names(), *backfilled})
    if old.endswith("*") and new.endswith("*") and old not in names:
        old_prefix = old.removesuffix("*")
        new_prefix = new.removesuffix("*")
        renamed = [name for name in names if name.startswith(old_prefix)]
        if new_prefix.startswith(old_prefix):
            renamed = [name for name in renamed if not name.startswith(new_prefix)]
        pairs = tuple((name, new_prefix + name.removeprefix(old_prefix)) for name in renamed)
    else:
        pairs = ((old, new),) if old in names else ()
    if not pairs:
        similar = difflib.get_close_matches(old, names, n=1)
        hint = f"Did you mean {similar[0]!r}?" if similar else "`guardian history` lists the names."
        raise GuardianError(f"No metric in {lake.location} is named {old!r}. {hint}")
    title = f"Renamed {format_count(len(pairs), 'metric')}: {old} to {new}"
    return _store_annotation(lake, title, Annotation(alias=pairs, reason=reason))


def _store_annotation(lake: Lake, title: str, annotation: Annotation) -> Run:
    run = Run(kind="curation", title=title, origin="self-reported", detail=annotation.to_dict())
    return RunWriter(lake).store_run(run)
