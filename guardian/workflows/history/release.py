"""A release's summary: which metrics moved since a tag, and why."""

import json
from os import PathLike
from typing import Any

import polars as pl

from guardian.config.policy import Policy
from guardian.execution.git import Repository
from guardian.lake import Lake
from guardian.model.change import compute_percent_change
from guardian.model.errors import GuardianError
from guardian.model.record import Record
from guardian.model.text import format_count
from guardian.model.units import format_percent, format_value
from guardian.rendering.sections import Section
from guardian.workflows.history import history
from guardian.workflows.history.ancestry import Ancestry, get_commit_subject, list_first_parents
from guardian.workflows.history.report import CHANGE_LABELS

_MAX_ROWS = 50
_RECENT_POINTS = 3


class ReleaseStep(Record):
    """A step in `good..bad`. `commit` is its cause, if the range or a bisection determines it."""

    good: str
    bad: str
    commit: str | None
    subject: str | None
    change_percent: float | None
    accepted: str | None


class ReleaseChange(Record):
    """The change in a series' level from the tag to its latest commit."""

    name: str
    unit: str | None
    machine: str | None
    before: float
    after: float
    change_percent: float | None
    worse: bool | None
    steps: tuple[ReleaseStep, ...]


class ReleaseSummary(Record):
    """`changes` are sorted worst first.

    `steady` counts the other series, and `uncovered` those with no result on one side of `since`.
    """

    since: str
    branch: str | None
    commits: int
    changes: tuple[ReleaseChange, ...]
    steady: int
    uncovered: int


def summarize_release(
    lake: Lake,
    since: str | None = None,
    policy: Policy | None = None,
    repository: str | PathLike[str] | None = None,
) -> ReleaseSummary:
    """What moved on the base branch after `since`, by default the last tag before its tip.

    A series moved if it has a step since then, or if its level changed by half of its threshold.
    """
    source = Repository.discover(repository)
    ancestry = Ancestry(source)
    branch = ancestry.base_branch or ancestry.current_branch
    stored = history(lake, branch=branch, policy=policy, repository=source.root)
    full_ids = ancestry.resolve_objects(stored.points["commit"].drop_nulls().unique())
    tips = ancestry.branch_tips.get(branch or "", ["HEAD"])
    mainline = ancestry.list_mainline(tips, set(full_ids.values()))
    since = since or source.try_git("describe", "--tags", "--abbrev=0", f"{mainline[-1]}^")
    if since is None:
        raise GuardianError(f"{branch} has no earlier tag. Name a revision to start from.")
    released = list_first_parents(source, mainline[-1], f"^{source.resolve_commit(since)}")
    positions = {commit: index for index, commit in enumerate(mainline)}
    depths = {key: positions[full] for key, full in full_ids.items() if full in positions}
    is_new = pl.col("depth") >= len(mainline) - len(released)
    depth = pl.col("commit").replace_strict(depths, default=None, return_dtype=pl.Int64)
    levels = (
        stored.points.with_columns(depth=depth)
        .group_by("series")
        .agg(
            before=pl.col("level").filter(~is_new).last(),
            after=pl.col("level").filter(is_new).last(),
            value_before=pl.col("value").filter(~is_new).tail(_RECENT_POINTS).median(),
            value_after=pl.col("value").filter(is_new).tail(_RECENT_POINTS).median(),
            first_index=pl.col("index").filter(is_new).first(),
        )
        .drop_nulls()
    )
    causes = _read_bisected_commits(lake)
    changes = []
    for row in stored.series.join(levels, on="series").iter_rows(named=True):
        steps = stored.steps.filter(pl.col("index") >= row["first_index"], series=row["series"])
        # The fitted level does not follow the latest few commits, but a summary must.
        has_fit = row["before"] != row["after"]
        before, after = (row[key if has_fit else f"value_{key}"] for key in ("before", "after"))
        change = compute_percent_change(before, after)
        min_change = max(row["threshold_percent"] / 2, 3 * (row["noise_percent"] or 0))
        if steps.height or change is None or (change and abs(change) >= min_change):
            described = [
                _describe_step(source, step, mainline, depths, causes)
                for step in steps.sort("index").drop_nulls(["good", "bad"]).to_dicts()
            ]
            is_higher_worse = row["direction"] == "higher_is_worse"
            changes.append(
                ReleaseChange(
                    **{key: row[key] for key in ("name", "unit", "machine")},
                    before=before,
                    after=after,
                    change_percent=change,
                    worse=(after > before) == is_higher_worse if row["direction"] else None,
                    steps=tuple(described),
                )
            )
    changes.sort(key=lambda item: (item.worse is False, -abs(item.change_percent or 100)))
    return ReleaseSummary(
        since=since,
        branch=branch,
        commits=len(released),
        changes=tuple(changes),
        steady=levels.height - len(changes),
        uncovered=stored.series.height - levels.height,
    )


def build_release_sections(summary: ReleaseSummary) -> list[Section]:
    worse_count = sum(change.worse is not False for change in summary.changes)
    better_count = len(summary.changes) - worse_count
    title = (
        f"Since {summary.since} ({format_count(summary.commits, 'commit')}): "
        f"{worse_count:,} worse, {better_count:,} better, {summary.steady:,} steady"
    )
    if not summary.changes and not summary.steady:
        title = f"No series has results from both before and after {summary.since}"
    has_machines = len({change.machine for change in summary.changes}) > 1
    rows = [
        [
            change.name + (f" ({change.machine})" if has_machines and change.machine else ""),
            format_value(change.before, change.unit),
            format_value(change.after, change.unit),
            f"{format_percent(change.change_percent)} {CHANGE_LABELS[change.worse]}",
            "; ".join(map(_format_cause, change.steps)) or "no single step",
        ]
        for change in summary.changes[:_MAX_ROWS]
    ]
    lines = []
    if len(summary.changes) > _MAX_ROWS:
        lines.append(f"The other {len(summary.changes) - _MAX_ROWS:,} changes are in --json.")
    if summary.uncovered or not (summary.changes or summary.steady):
        command = f"guardian history backfill {summary.since}..{summary.branch or 'HEAD'}"
        lines.append(
            f"Series without results on both sides of {summary.since}: {summary.uncovered:,}. "
            f"`{command}` measures the range."
        )
    return [Section(title, ("Metric", "Before", "Now", "Change", "Cause"), rows, lines, (0, 4))]


def _read_bisected_commits(lake: Lake) -> set[tuple[str, str]]:
    """(metric, first bad commit) of each bisection that found one."""
    details = lake.collect(lake.scan("runs").filter(kind="bisect", status="found").select("detail"))
    bisections = (json.loads(detail)["bisection"] for detail in details["detail"])
    return {(bisection["overall"]["name"], bisection["commit"]) for bisection in bisections}


def _describe_step(
    repository: Repository,
    step: dict[str, Any],
    mainline: list[str],
    depths: dict[str, int],
    causes: set[tuple[str, str]],
) -> ReleaseStep:
    cause = None
    if step["good"] in depths and step["bad"] in depths:
        good, bad = (depths[step[key]] for key in ("good", "bad"))
        bisected = {commit for name, commit in causes if name == step["name"]}
        if bisected:  # a bisection may name a commit of a merged branch
            in_range = repository.run_git("rev-list", f"{mainline[good]}..{mainline[bad]}").split()
            cause = next((commit for commit in in_range if commit in bisected), None)
        cause = cause or (mainline[bad] if bad - good == 1 else None)
    return ReleaseStep(
        **{key: step[key] for key in ("good", "bad", "change_percent", "accepted")},
        commit=cause,
        subject=cause and get_commit_subject(repository, cause),
    )


def _format_cause(step: ReleaseStep) -> str:
    location = f"in {step.good[:10]}..{step.bad[:10]}"
    if step.commit:
        location = f"at {step.commit[:10]} {step.subject}"
    acceptance = f" (accepted: {step.accepted})" if step.accepted else ""
    return f"{format_percent(step.change_percent)} {location}{acceptance}"
