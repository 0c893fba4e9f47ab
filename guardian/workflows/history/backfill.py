"""backfill: measure past commits in pairs, with the configuration and harness of today."""

import json
from os import PathLike
from typing import NamedTuple

from guardian.benchmark.session import BenchmarkSession
from guardian.config.loader import Config, load_local_config
from guardian.config.policy import Policy
from guardian.execution.git import Repository
from guardian.lake import Lake
from guardian.lake.run_writer import RunWriter
from guardian.model.errors import BenchmarkError, GuardianError
from guardian.model.machine import get_local_machine_name
from guardian.model.progress import ProgressCallback, ProgressEvent, ignore_progress
from guardian.model.run import Run, compute_sha256
from guardian.model.text import format_names
from guardian.workflows.history.ancestry import Ancestry, list_first_parents
from guardian.workflows.history.backfill_records import BackfillPlan, BackfillResult
from guardian.workflows.history.backfill_runner import BackfillRunner
from guardian.workflows.history.commit_session import create_commit_session
from guardian.workflows.history.paired_ratios import (
    extract_ratios,
    read_backfill_pairs,
    read_backfill_plans,
)
from guardian.workflows.history.query import HistoryQuery

DEFAULT_RESOLUTION_PERCENT = 2.0
_MAX_ANCHOR_ATTEMPTS = 5


class _CommitRange(NamedTuple):
    """`commits` are first parents, oldest first, and start with the commit before the range."""

    commits: list[str]
    branch: str | None


def backfill(
    revision_range: str,
    lake: Lake,
    *,
    max_commits: int | None = None,
    threshold: float = DEFAULT_RESOLUTION_PERCENT,
    repository: str | PathLike[str] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> BackfillResult:
    """Find the steps of at least `threshold` percent in `OLD..NEW`, or up to one revision.

    Each comparison is stored as it ends, and those of earlier backfills are not repeated.
    `max_commits` limits the distinct commits of the range that are measured, by all of them.
    """
    if not 0 < threshold < 100:
        raise GuardianError(f"--threshold is {threshold:g}. Give a percentage above 0, below 100.")
    if max_commits is not None and max_commits < 2:
        raise GuardianError(f"--max-commits is {max_commits}. A comparison takes 2 commits.")
    source = Repository.discover(repository)
    commits, branch = _resolve_range(source, revision_range)
    config = load_local_config(source.root)
    policy = _replace_thresholds(config.policy, threshold)
    writer = RunWriter(lake)
    query = HistoryQuery.from_lake(lake, source.root)
    config = config.model_copy(update={"policy": policy})
    with create_commit_session(source, config, lake, progress) as session:
        digest = _compute_harness_digest(session)
        plans = {
            run_id: plan
            for run_id, plan in read_backfill_plans(query).items()
            if (plan.harness_digest, plan.branch) == (digest, branch)
        }
        anchors = [plan.anchor for plan in plans.values()][-1:]
        anchors += reversed(commits[-_MAX_ANCHOR_ATTEMPTS:])
        anchor, anchor_index, resolutions, warnings = _select_anchor(session, anchors, commits)
        plan = BackfillPlan(
            anchor=anchor, branch=branch, harness_digest=digest, resolutions=resolutions
        )
        # This first event is the run's state if the process is killed.
        run = Run(
            kind="backfill",
            status="incomplete",
            title=f"Backfill of {revision_range}",
            commit=commits[-1],
            base_commit=commits[0],
            branch=branch,
            machine=get_local_machine_name(),
            detail=plan.to_detail(),
        )
        run = writer.store_run(run)
        runner = BackfillRunner(session, writer, run, commits, anchor_index, max_commits)
        for run_id, earlier in plans.items():
            if earlier.anchor == anchor:
                runner.restore_comparisons(read_backfill_pairs(query, run_id))
        result = runner.measure_range(warnings)
    run = writer.store_run(
        run.create_next_event(status="done", detail=run.detail | result.to_detail())
    )
    return BackfillResult.from_run(run) or result


def _resolve_range(repository: Repository, revision_range: str) -> _CommitRange:
    if "..." in revision_range:
        raise GuardianError(f"The range {revision_range!r} has three dots. Give OLD..NEW.")
    old, separator, new = revision_range.rpartition("..")
    end = repository.resolve_commit(new or "HEAD")
    exclusions = [f"^{repository.resolve_commit(old or 'HEAD')}"] if separator else []
    commits = list_first_parents(repository, end, *exclusions)
    if commits and (parent := repository.find_commit(f"{commits[0]}^")):
        commits.insert(0, parent)
    if len(commits) < 2:
        raise GuardianError(
            f"The range {revision_range!r} has no two commits to compare. Give OLD..NEW, such as "
            "v1.0..main. In a shallow clone, run `git fetch --unshallow` first."
        )
    ancestry = Ancestry(repository)
    base_tips = ancestry.branch_tips.get(ancestry.base_branch or "", ())
    if end in ancestry.list_mainline(base_tips, [end]):
        return _CommitRange(commits, ancestry.base_branch)
    return _CommitRange(commits, repository.get_branch_name(new or "HEAD"))


def _replace_thresholds(policy: Policy, threshold: float) -> Policy:
    """The policy with one threshold for all metrics, and without waivers or absolute limits."""
    removed = {"threshold", "waiver", "min", "max"}
    rules = {
        pattern: rule.model_dump(exclude_unset=True, exclude=removed)
        for pattern, rule in policy.metrics.items()
    }
    return policy.with_options(threshold=threshold, metrics=rules)


def _compute_harness_digest(session: BenchmarkSession) -> str:
    config: Config = session.config
    ignored = {"min_pairs", "max_pairs", "max_seconds", "timeout_seconds"}
    suites = {
        name: suite.model_dump(mode="json", exclude_defaults=True, exclude=ignored)
        for name, suite in config.suites.items()
    }
    rules = config.policy.model_dump(mode="json", exclude_unset=True)["metrics"]
    statistics = {name: rule["statistic"] for name, rule in rules.items() if "statistic" in rule}
    files = [
        session.repository.run_git("ls-tree", session.harness_commit, "--", path)
        for path in config.harness
    ]
    document = [suites, config.sandbox.model_dump(exclude_defaults=True), statistics, files]
    return compute_sha256(json.dumps(document).encode())[:16]


def _select_anchor(
    session: BenchmarkSession, candidates: list[str], commits: list[str]
) -> tuple[str, int, dict[str, float], list[str]]:
    """The first candidate on which the benchmark runs.

    Returns it, its index relative to `commits`, the resolution of each metric, and warnings.
    """
    errors = []
    for anchor in candidates:
        index = _locate_commit(session.repository, anchor, commits)
        if index is None:
            continue
        session.progress(ProgressEvent("prepare", f"Listing the metrics of {anchor[:10]}"))
        limits = session.limits.with_options(min_pairs=1, max_pairs=1, schedule="sequential")
        try:
            comparison = session.compare(anchor, anchor, checks=(), limits=limits).comparison
        except BenchmarkError as error:
            session.release_checkout(anchor)
            errors.append(str(error))
            continue
        policy = session.config.policy
        resolutions = {}
        for metric, _ in extract_ratios(comparison):
            rule = policy.get_rule(metric.name, metric.unit, metric.direction)
            if not rule.is_muted and metric.baseline:
                resolutions[metric.name] = max(rule.threshold, 100 * rule.floor / metric.baseline)
        if resolutions:
            others = [item.name for item in comparison.metrics if item.name not in resolutions]
            warning = (
                f"Not backfilled, being muted, failed or not positive: {format_names(others)}."
            )
            return anchor, index, resolutions, [warning] if others else []
        errors += [*comparison.failures, *comparison.unmeasured, "No metric has a positive value."]
    raise BenchmarkError(
        f"The benchmark runs on none of the newest {min(len(commits), _MAX_ANCHOR_ATTEMPTS)} "
        f"commits of the range. End the range at a commit on which it does.\n{errors[0]}"
    )


def _locate_commit(repository: Repository, commit: str, commits: list[str]) -> int | None:
    """The index that `commit` has on the first-parent path through `commits`, which may be outside.

    None if it is not on that path.
    """
    if not repository.find_commit(commit):
        return None
    for tip in (commits[-1], commit):
        path = list_first_parents(repository, tip)
        if commit in path and commits[-1] in path:
            return path.index(commit) - path.index(commits[0])
    return None
