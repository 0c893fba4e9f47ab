"""The paired ratios that backfills and gates have stored."""

import json
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl

from guardian.model.comparison import Comparison, MetricComparison
from guardian.stats.log_ratio import LogRatio
from guardian.workflows.history.ancestry import Ancestry
from guardian.workflows.history.backfill_records import BackfillComparison, BackfillPlan
from guardian.workflows.history.query import HistoryQuery


class CommitPair(NamedTuple):
    """A stored comparison of `head` with `base`, which is `distance` first parents older."""

    run_id: str
    base: str
    head: str
    distance: int
    base_time: datetime
    head_time: datetime
    comparison: Comparison


def extract_ratios(comparison: Comparison) -> Iterator[tuple[MetricComparison, LogRatio]]:
    """The metrics that are positive on both sides. None if the change was not measured."""
    for metric in () if comparison.unmeasured else comparison.metrics:
        change = metric.change_percent
        is_positive = (metric.baseline or 0) > 0 and (metric.current or 0) > 0
        if is_positive and change is not None and change > -100:
            is_exact = metric.evidence in ("single", "exact")
            interval = (change, change) if is_exact else metric.interval_percent
            yield metric, LogRatio.from_percent(change, interval)


def read_backfill_plans(query: HistoryQuery) -> dict[str, BackfillPlan]:
    """The plan of each backfill that is not excluded, by run id, oldest first."""
    rows = query.runs.filter(kind="backfill").select("run_id", "detail").rows()
    return {run_id: BackfillPlan.from_detail(json.loads(detail)) for run_id, detail in rows}


def read_backfill_pairs(
    query: HistoryQuery, run_id: str
) -> Iterator[tuple[CommitPair, BackfillComparison]]:
    """A backfill's comparisons, in the order in which they were made."""
    for attempt in query.lake.attempts(run_id):
        assert attempt.commit and attempt.comparison
        detail = BackfillComparison(**attempt.detail)
        base_time = datetime.fromtimestamp(detail.against_time, UTC)
        commits = (detail.against, attempt.commit, detail.distance)
        pair = CommitPair(run_id, *commits, base_time, attempt.started_at, attempt.comparison)
        yield pair, detail


def read_gate_pairs(
    query: HistoryQuery, branch: str | None, anchors: Collection[str]
) -> list[CommitPair]:
    """The gates whose measured tree later became a commit of `branch`, as pairs of its commits.

    Matching by tree covers fast-forwards, merge commits and squashes alike.
    """
    ancestry = query.ancestry
    gate_ids = query.runs.filter(kind="gate")["run_id"]
    if not ancestry or branch not in ancestry.branch_tips or gate_ids.is_empty():
        return []
    comparison = pl.col("comparison")
    gates = query.lake.collect(
        query.lake.scan("runs")
        .filter(pl.col("run_id").is_in(gate_ids.implode()), comparison.is_not_null())
        .sort("started_at")
        .select(
            "run_id",
            comparison,
            base=comparison.str.json_path_match("$.change.base"),
            # A head that is behind its base is measured as their merge.
            head=pl.coalesce(
                comparison.str.json_path_match(f"$.change.{key}") for key in ("merged", "head")
            ),
        )
        .drop_nulls("base")
    )
    mainline = ancestry.list_mainline(ancestry.branch_tips[branch], {*anchors, *gates["base"]})
    positions = {commit: index for index, commit in enumerate(mainline)}
    gates = gates.filter(pl.col("base").is_in(mainline))
    if gates.is_empty():
        return []
    oldest = min(positions[base] for base in gates["base"])
    commits_by_tree, times = _read_trees(ancestry, mainline[oldest:])
    head_trees = ancestry.resolve_objects(gates["head"], "tree")
    pairs = []
    for run_id, document, base, head in gates.select("run_id", comparison, "base", "head").rows():
        matches = commits_by_tree.get(head_trees.get(head, ""), ())
        if commit := next((item for item in matches if positions[item] > positions[base]), None):
            distance = positions[commit] - positions[base]
            parsed = Comparison.model_validate_json(document)
            pairs.append(
                CommitPair(run_id, base, commit, distance, times[base], times[commit], parsed)
            )
    return pairs


def _read_trees(
    ancestry: Ancestry, commits: list[str]
) -> tuple[dict[str, list[str]], dict[str, datetime]]:
    """The commits that have each tree, in the given order, and the time of each commit."""
    output = ancestry.repository.run_git(
        *("rev-list", "--no-walk=unsorted", "--format=%T %ct", "--stdin"),
        stdin="".join(f"{commit}\n" for commit in commits).encode(),
    )
    commits_by_tree: dict[str, list[str]] = {}
    times = {}
    for commit, line in zip(commits, output.splitlines()[1::2], strict=True):
        tree, seconds = line.split()
        commits_by_tree.setdefault(tree, []).append(commit)
        times[commit] = datetime.fromtimestamp(int(seconds), UTC)
    return commits_by_tree, times
