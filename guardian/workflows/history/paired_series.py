"""Series built from paired ratios, which are free of machine drift and continue across machines.

The ratios of a metric form a graph on commits. Its series is the part of that graph that is
connected to the anchor of the branch's latest backfill.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

import polars as pl

from guardian.model.comparison import MetricComparison
from guardian.stats.log_ratio import LogRatio
from guardian.workflows.history.paired_ratios import (
    CommitPair,
    extract_ratios,
    read_backfill_pairs,
    read_backfill_plans,
    read_gate_pairs,
)
from guardian.workflows.history.query import HistoryQuery

PAIRED_MACHINE = "paired, any machine"

_SERIES_SCHEMA: dict[str, Any] = {
    "series": pl.UInt32,
    **dict.fromkeys(("name", "unit", "machine", "branch", "direction"), pl.String),
}
_POINT_SCHEMA: dict[str, Any] = {
    "series": pl.UInt32,
    "index": pl.Int64,
    "position": pl.Int64,
    "commit": pl.String,
    "time": pl.Datetime("us", "UTC"),
    "run_id": pl.String,
    **dict.fromkeys(("value", "level", "noise"), pl.Float64),
    "pairs": pl.Int64,
    "segment": pl.UInt32,
    "step_percent": pl.Float64,
    "interval_percent": pl.List(pl.Float64),
}


class PairedSeries(NamedTuple):
    """Frames like those of `HistoryQuery.select_series`, with the points already segmented.

    The first point after a step has that step's `step_percent` and `interval_percent`.
    `gate_run_ids` are the gates that are connected to a series.
    """

    series: pl.DataFrame
    points: pl.DataFrame
    gate_run_ids: set[str]


class _Edge(NamedTuple):
    """`source` identifies the harness. Only ratios with the same source are pooled."""

    source: str
    pair: CommitPair
    metric: MetricComparison
    ratio: LogRatio
    pair_count: int


class _Point(NamedTuple):
    position: int
    commit: str
    time: datetime
    run_id: str
    ratio: LogRatio
    pair_count: int


def select_paired_series(
    query: HistoryQuery, is_selected: Callable[[str], bool], branch: str | None, last: int | None
) -> PairedSeries:
    """The series of the metrics that `is_selected` accepts, over the `last` commits of `branch`."""
    plans = read_backfill_plans(query)
    aliases = query.annotations.aliases
    series_rows: list[tuple[Any, ...]] = []
    point_rows: list[tuple[Any, ...]] = []
    run_ids: set[str] = set()
    for plan in {plan.branch: plan for plan in plans.values()}.values():
        if branch not in (None, plan.branch or ""):
            continue
        # Gates first and the latest backfill last: where edges compete, the later one is used.
        anchors = {other.anchor for other in plans.values()}
        pairs = [(pair.run_id, pair) for pair in read_gate_pairs(query, plan.branch, anchors)]
        for run_id, other in plans.items():
            if other.branch == plan.branch:
                stored = read_backfill_pairs(query, run_id)
                pairs += [(other.harness_digest, pair) for pair, _ in stored]
        edges: dict[str, list[_Edge]] = {}
        for source, pair in pairs:
            for metric, ratio in extract_ratios(pair.comparison):
                name = aliases.get(metric.name, metric.name)
                edges.setdefault(name, []).append(
                    _Edge(source, pair, metric, ratio, metric.pairs or 1)
                )
        for stored_name, resolution in plan.resolutions.items():
            name = aliases.get(stored_name, stored_name)
            anchored = [edge for edge in edges.get(name, ()) if edge.pair.base == plan.anchor]
            if not anchored or not is_selected(name):
                continue
            metric = anchored[-1].metric
            pooled = _pool_edges([edge for edge in edges[name] if edge.metric.unit == metric.unit])
            points = _place_commits(anchored[-1].pair, pooled)
            commits = {point.commit for point in points}
            run_ids |= {edge.pair.run_id for edge in edges[name] if edge.pair.head in commits}
            points = [
                item for item in points if not last or item.position > points[-1].position - last
            ]
            series_id = len(series_rows)
            series_rows.append(
                (series_id, name, metric.unit, PAIRED_MACHINE, plan.branch, metric.direction)
            )
            rows = _build_point_rows(points, pooled, metric.baseline or 0, resolution)
            point_rows += [(series_id, *row) for row in rows]
    points_frame = pl.DataFrame(point_rows, _POINT_SCHEMA, orient="row")
    return PairedSeries(
        pl.DataFrame(series_rows, _SERIES_SCHEMA, orient="row"),
        points_frame.with_columns(pl.col("segment").cum_sum()),
        run_ids - set(plans),
    )


def _pool_edges(edges: list[_Edge]) -> dict[tuple[str, str], _Edge]:
    """One edge per (base, head), from the last source that has it, with the latest edge first."""
    groups: dict[tuple[str, str], list[_Edge]] = {}
    for edge in reversed(edges):
        group = groups.setdefault((edge.pair.base, edge.pair.head), [])
        if not group or group[0].source == edge.source:
            group.append(edge)
    return {
        key: group[0]._replace(
            ratio=LogRatio.pool([edge.ratio for edge in group]),
            pair_count=sum(edge.pair_count for edge in group),
        )
        for key, group in groups.items()
    }


def _place_commits(anchor: CommitPair, edges: dict[tuple[str, str], _Edge]) -> list[_Point]:
    """The ratio of each commit to `anchor.base` by the shortest path, in commit order."""
    neighbors: dict[str, list[_Point]] = {}
    for _, pair, _, ratio, count in edges.values():
        forward = _Point(pair.distance, pair.head, pair.head_time, pair.run_id, ratio, count)
        backward = _Point(
            -pair.distance, pair.base, pair.base_time, pair.run_id, ratio.invert(), count
        )
        neighbors.setdefault(pair.base, []).append(forward)
        neighbors.setdefault(pair.head, []).append(backward)
    origin = _Point(0, anchor.base, anchor.base_time, anchor.run_id, LogRatio(0, 0), 0)
    points = {origin.commit: origin}
    queue = deque([origin])
    while queue:
        point = queue.popleft()
        for neighbor in neighbors[point.commit]:
            if neighbor.commit not in points and math.isfinite(neighbor.ratio.margin):
                points[neighbor.commit] = neighbor._replace(
                    position=point.position + neighbor.position,
                    ratio=point.ratio.multiply(neighbor.ratio),
                    pair_count=point.pair_count + neighbor.pair_count,
                )
                queue.append(points[neighbor.commit])
    return sorted(points.values())


def _build_point_rows(
    points: list[_Point],
    edges: dict[tuple[str, str], _Edge],
    anchor_value: float,
    resolution: float,
) -> Iterator[tuple[Any, ...]]:
    """A step is judged by the direct comparison of two neighboring points, where there is one."""
    for index, (previous, point) in enumerate(pairwise([points[0], *points])):
        direct = edges.get((previous.commit, point.commit))
        change = direct.ratio if direct else point.ratio.multiply(previous.ratio.invert())
        is_step = index > 0 and change.is_step(resolution)
        value = anchor_value * math.exp(point.ratio.value)
        yield (
            *(index, point.position, point.commit, point.time, point.run_id),
            *(value, value, value * point.ratio.margin / 2, point.pair_count),
            int(is_step or index == 0),
            *((change.percent, change.interval_percent) if is_step else (None, None)),
        )
