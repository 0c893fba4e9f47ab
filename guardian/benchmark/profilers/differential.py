"""Explaining a regression with profiles of both sides."""

import logging
import math
import re
import time
from collections.abc import Sequence
from statistics import median
from typing import Any, NamedTuple

import polars as pl

from guardian.benchmark.profilers.profile import Profile
from guardian.benchmark.profilers.protocol import ProfileUnavailableError
from guardian.benchmark.profilers.ranking import MAX_HOTSPOTS, FunctionGrowth, rank_functions
from guardian.benchmark.profilers.recorder import ProfileRecorder
from guardian.benchmark.profilers.targets import ProfileTarget, create_recorder, find_target
from guardian.benchmark.session import BenchmarkSession
from guardian.model.comparison import SIDES, MetricComparison
from guardian.model.comparison_result import ComparisonResult
from guardian.model.errors import GuardianError
from guardian.model.hotspot import Hotspot
from guardian.model.progress import ProgressEvent
from guardian.model.text import format_count

TIME_LIMIT_SECONDS = 60  # for all launches together
_MIN_BUDGET_SECONDS = 2
_MAX_ROUNDS = 8
_MIN_SAMPLE_COUNT = 300  # with fewer, the shares are too rough to stop at the first result
_MIN_SCALED_SAMPLE_COUNT = 100
_HUNK_HEADER = re.compile(r"^@@ \S+ \+(\d+)(?:,(\d+))? @@", re.M)


class _Explanation(NamedTuple):
    hotspots: list[Hotspot]
    profiles: pl.DataFrame


def add_profiles(
    session: BenchmarkSession, result: ComparisonResult, measurement_seconds: float = 0.0
) -> ComparisonResult:
    """Add the stacks, hotspots and profile notes of the regressed benchmarks, worst first.

    The worst always gets one round. Further rounds and benchmarks may take up to half of
    `measurement_seconds`, or 2 s. A failure becomes a note, and never changes the verdict.
    """
    change = result.comparison.change
    metrics = [metric for metric in result.comparison.metrics if metric.verdict == "regressed"]
    if not change or not metrics:
        return result
    budget_seconds = max(_MIN_BUDGET_SECONDS, measurement_seconds / 2)
    profiler = _DifferentialProfiler(
        session, change.base, change.merged or change.head, budget_seconds
    )
    explanations = profiler.explain_metrics(metrics)
    hotspots: dict[tuple[str, bool], Hotspot] = {}
    for hotspot in (hotspot for explanation in explanations for hotspot in explanation.hotspots):
        hotspots.setdefault((hotspot.function, hotspot.current_bytes is None), hotspot)
    update = {
        "hotspots": tuple(hotspots.values())[:MAX_HOTSPOTS],
        "profile_notes": tuple(profiler.notes),
    }
    comparison = result.comparison.model_copy(update={"change": change.model_copy(update=update)})
    frames = [explanation.profiles for explanation in explanations]
    return result._replace(comparison=comparison, profiles=pl.concat(frames) if frames else None)


class _DifferentialProfiler:
    def __init__(
        self, session: BenchmarkSession, base: str, head: str, budget_seconds: float
    ) -> None:
        self._session = session
        self._commits = (base, head)
        self._changed_paths = session.repository.list_changed_paths(base, head)
        started = time.monotonic()
        self._deadline = started + min(TIME_LIMIT_SECONDS, session.remaining_seconds)
        self._budget_end = min(self._deadline, started + budget_seconds)
        self._round_seconds = 0.0
        self.notes: list[str] = []

    def explain_metrics(self, metrics: Sequence[MetricComparison]) -> list[_Explanation]:
        targets: dict[tuple[str, str, str], tuple[ProfileTarget, MetricComparison]] = {}
        # A time metric says more than a count of allocations from the same benchmark.
        for metric in sorted(metrics, key=lambda metric: metric.unit != "s"):
            target = find_target(self._session, metric.name, metric.unit, self._changed_paths)
            if target and (metric.pairs or metric.evidence == "exact"):
                key = (target.suite_name, target.benchmark, target.profiler.unit)
                targets.setdefault(key, (target, metric))
        explanations = []
        for index, (target, metric) in enumerate(targets.values()):
            if index and not self._has_time_for_round():
                count = format_count(len(targets) - index, "more regressed benchmark")
                self.notes.append(f"No time was left to profile {count}.")
                break
            self._session.progress(ProgressEvent("profile", f"Profiling {metric.name}"))
            try:
                explanations.append(self._explain_metric(target, metric))
            except (ProfileUnavailableError, GuardianError) as error:
                reason = str(error).partition("\n")[0].rstrip(".")
                self.notes.append(f"No profile of {metric.name}: {reason}.")
            except Exception as error:  # the profiled program can write anything as its profile
                logging.getLogger("guardian").debug("Profiling failed", exc_info=True)
                self.notes.append(f"No profile of {metric.name}: it is unreadable ({error!r:.80}).")
        return explanations

    def _has_time_for_round(self) -> bool:
        return time.monotonic() + 1.5 * self._round_seconds < self._budget_end

    def _explain_metric(self, target: ProfileTarget, metric: MetricComparison) -> _Explanation:
        self._session.select_sides(*self._commits)
        recorders = [create_recorder(self._session, target, commit) for commit in self._commits]
        rounds: tuple[list[Profile], list[Profile]] = ([], [])
        while True:
            started = time.monotonic()
            for recorder, profiles in zip(recorders, rounds, strict=True):
                profile = recorder.record_profile(target.benchmark, self._deadline, len(profiles))
                profiles.append(profile)
            self._round_seconds = time.monotonic() - started
            baseline, current = map(Profile.compute_mean, rounds)
            ratio = _estimate_ratio(target, metric, rounds)
            ranking = rank_functions(*rounds, ratio)
            # A second launch reveals what is peculiar to one process.
            is_precise = len(rounds[0]) > 1 and current.sample_count >= _MIN_SAMPLE_COUNT
            is_decided = target.profiler.is_exact or (ranking and is_precise)
            if is_decided or len(rounds[0]) == _MAX_ROUNDS or not self._has_time_for_round():
                break
        if not current.total_cost:
            raise ProfileUnavailableError("the profiler saw none of the project's code")
        unit = target.profiler.unit
        if not target.has_fixed_work and baseline.total_cost:
            is_timed = metric.unit == "s" and metric.baseline
            unit = "s" if is_timed else unit
            baseline = baseline.scale_to((is_timed and metric.baseline) or baseline.total_cost)
            current = current.scale_to(ratio * baseline.total_cost)
        elif (
            baseline.sample_count >= _MIN_SCALED_SAMPLE_COUNT
        ):  # else start-up dilutes the ratio too much
            current = current.scale_to(ratio * baseline.total_cost)
        if not ranking:
            self.notes.append(f"In a profile of {metric.name}, no function grew significantly.")
        sides = (baseline, current)
        return _Explanation(
            [
                self._create_hotspot(item, metric.name, unit, sides, recorders[1])
                for item in ranking
            ],
            pl.concat(
                p.build_frame(metric.name, unit, s) for p, s in zip(sides, SIDES, strict=True)
            ),
        )

    def _create_hotspot(
        self,
        growth: FunctionGrowth,
        metric_name: str,
        unit: str,
        profiles: Sequence[Profile],
        recorder: ProfileRecorder,
    ) -> Hotspot:
        frame = profiles[1].find_costliest_frame(growth.label)
        lines = recorder.sources.find_line_range(frame)
        costs: dict[str, Any] = {
            f"{side}_{unit}": profile.total_cost * profile.function_shares.get(growth.label, 0)
            for side, profile in zip(SIDES, profiles, strict=True)
            if unit in ("s", "bytes")
        }
        return Hotspot(
            function=growth.label,
            metric=metric_name,
            file=frame.file,
            line=frame.line if unit == "bytes" else lines.start,
            share_percent=round(100 * growth.share, 1),
            changed=not self._list_changed_lines(frame.file or "").isdisjoint(lines),
            **costs,
        )

    def _list_changed_lines(self, path: str) -> set[int]:
        """The head's added and edited lines. A deletion counts for the line before it."""
        if path not in self._changed_paths:
            return set()
        arguments = ("diff-tree", "-p", "-U0", "--text", *self._commits, "--", path)
        diff = self._session.repository.run_git_bytes(*arguments).decode(errors="replace")
        lines: set[int] = set()
        for start, count in _HUNK_HEADER.findall(diff):
            lines.update(range(int(start), int(start) + max(1, int(count or 1))))
        return lines


def _estimate_ratio(
    target: ProfileTarget, metric: MetricComparison, rounds: Sequence[Sequence[Profile]]
) -> float:
    """The current side's profiled cost for a unit of work, over the baseline's."""
    measured = 1.0
    is_cost = metric.unit == "s" or metric.unit == "bytes" or metric.direction == "lower_is_worse"
    if metric.baseline and metric.current and (is_cost or target.has_fixed_work):
        measured = abs(metric.current / metric.baseline)
        measured = max(measured, 1 / measured)
    if not target.has_fixed_work:
        return measured if metric.unit != "bytes" else 1.0
    baseline, current = (median(profile.total_cost for profile in side) for side in rounds)
    observed = current / baseline if baseline else math.inf
    if target.profiler.is_exact and baseline:
        return observed
    # A reported metric may cover only a part of the process, and a sampled total is noisy.
    return max(1.0, min(measured, observed))
