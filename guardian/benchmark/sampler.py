"""PairedSampler: the one place that decides order, schedule and budget, for every runner."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress

from guardian.benchmark.benchmark_state import BenchmarkState, Step
from guardian.benchmark.evaluator import ImprovementTarget as ImprovementTarget
from guardian.benchmark.evaluator import Question
from guardian.benchmark.lanes import (
    MAX_LANE_COUNT,
    DeadlineExceededError,
    Lanes,
    Randomization,
    list_cpus,
)
from guardian.benchmark.observation import Observation, ObservationPair, SampleSource
from guardian.benchmark.sample_log import SampleLog
from guardian.config.benchmark import SamplingLimits
from guardian.model.comparison import SIDES
from guardian.model.errors import BenchmarkError
from guardian.model.measurement import Measurement
from guardian.model.progress import ProgressCallback, ProgressEvent, ignore_progress
from guardian.model.text import format_count

_CONCURRENT_STEPS = ("parallel", "shared-core", "crowded-core")


class PairedSampler:
    """Samples in rounds. In each, fresh workers give every undecided benchmark a pair in each lane.

    So all benchmarks share the time budget and any spell of noise, and no two pairs come from the
    same processes. `max_seconds` starts with `sample_until_decided`.
    """

    def __init__(
        self,
        question: Question,
        max_seconds: float | None = None,
        seed: int | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        self.question = question
        self.log = SampleLog(question.policy)
        self.suites: list[tuple[SampleSource, list[BenchmarkState]]] = []
        self.warnings: list[str] = []
        self.deadline = math.inf
        self.current_benchmark: tuple[SampleSource, str] | None = None
        self._max_seconds = max_seconds
        self._randomization = Randomization(seed)
        self._progress = progress

    @property
    def states(self) -> list[BenchmarkState]:
        return [state for _, states in self.suites for state in states]

    def sample_until_decided(self, suites: Sequence[tuple[SampleSource, SamplingLimits]]) -> None:
        """Raises BenchmarkError, with its side, if a benchmark fails."""
        names = [self._list_benchmarks(source) for source, _ in suites]
        count = sum(map(len, names))
        self.suites = [
            (
                source,
                [BenchmarkState(n, source, self.question, limits, self.log, count) for n in own],
            )
            for (source, limits), own in zip(suites, names, strict=True)
        ]
        self.deadline = time.monotonic() + (self._max_seconds or math.inf)
        with suppress(DeadlineExceededError):
            while self._run_rounds():
                pass
        is_goal_refuted = self._is_goal_refuted()
        for state in self.states:
            if is_goal_refuted:
                state.stop("The goal did not improve, so the budget")
            else:
                state.stop(f"The budget of max_seconds={self._max_seconds or 0:.4g}")

    def _list_benchmarks(self, source: SampleSource) -> list[str]:
        """One that a side lacks comes last, where it cannot leave the two processes unalike."""
        baseline, current = map(set, source.benchmarks)
        names = dict.fromkeys([*source.benchmarks[0], *source.benchmarks[1]])
        selected = [n for n in names if not n or self.question.selects_benchmark(source.prefix + n)]
        return sorted(selected, key=lambda name: name not in baseline or name not in current)

    def _run_rounds(self) -> bool:
        """A round for each suite. Returns whether any benchmark was due in the time left."""
        has_sampled = False
        for source, states in self.suites:
            remaining_seconds = self.deadline - time.monotonic()
            due = [s for s in states if s.next_step and s.seconds_per_step < remaining_seconds]
            if due and not self._is_goal_refuted():
                self._run_round(source, due)
                has_sampled = True
        return has_sampled

    def _is_goal_refuted(self) -> bool:
        """Once a candidate is known to gain nothing, its other metrics do not matter."""
        target = self.question.improvement_target
        for state in self.states if target else ():
            goal = state.evaluator.metrics.get(target.metric) if target else None
            if goal and goal.is_decided and goal.pair_count:
                is_refuted = goal.get_estimate().verdict in ("ok", "regressed")
                return is_refuted and not state.is_validation_pending
        return False

    def _run_round(self, source: SampleSource, states: Sequence[BenchmarkState]) -> None:
        allows_overlap = source.is_isolated and states[0].limits.schedule == "auto"
        lane_count = max(self._count_lanes(source, state, allows_overlap) for state in states)
        if source.keeps_processes:
            lane_count = min(lane_count, *(max(1, s.affordable_lane_count) for s in states))
        names = [state.name for state in states]
        with Lanes(source, names, self._randomization, self.deadline, allows_overlap) as lanes:
            lanes.start_workers(lane_count)
            for index, state in enumerate(states):
                if time.monotonic() >= self.deadline:
                    raise DeadlineExceededError
                self._report_progress(state, index, len(states))
                self.current_benchmark = (source, state.name)
                if not self._sample_benchmark(source, lanes, state):
                    return

    def _count_lanes(
        self, source: SampleSource, state: BenchmarkState, allows_overlap: bool
    ) -> int:
        """Processes that are slow to start do that side by side, even if they sample in turns."""
        step = state.next_step
        starts_together = source.keeps_processes and allows_overlap and step == "sequential"
        if step not in _CONCURRENT_STEPS and not starts_together:
            return 1
        limits = (
            MAX_LANE_COUNT,
            len(list_cpus()),
            source.max_lane_count,
            state.affordable_lane_count,
        )
        return max(1, min(state.estimate_remaining_pairs(), *limits))

    def _sample_benchmark(self, source: SampleSource, lanes: Lanes, state: BenchmarkState) -> bool:
        """Returns False if the round's workers are no longer usable."""
        lanes.prepare(state.name, state.build_request())
        pairs: dict[int, ObservationPair] = {}
        # A live process is calibrated where it stands. A launch is a round of its own.
        while (step := state.next_step) and (ready := lanes.list_ready_lanes()):
            started = time.monotonic()
            if step in ("warm-up", "probe"):
                try:
                    (pair,) = lanes.sample_in_order(ready[:1], state.build_request())
                except DeadlineExceededError:
                    state.interrupted_seconds = lanes.sample_seconds
                    raise
                state.seconds_per_step = time.monotonic() - started
                state.add_pair(step, self._require_no_failure(state, pair))
                if source.keeps_processes:
                    continue
                break
            if not source.keeps_processes:
                ready = ready[: self._count_lanes(source, state, False)]
            try:
                ready = (
                    ready[: state.remaining_pair_count or 1] if step != "crowded-core" else ready
                )
                pairs = dict(zip(ready, self._sample_pairs(lanes, ready, state, step), strict=True))
            except BenchmarkError as failure:
                cause = str(failure).partition("\n")[0]
                # In a sandbox nothing collides, so a crash of the current side alone is its own.
                is_own = (
                    source.is_isolated and failure.side == "current" and "timed out" not in cause
                )
                if is_own or step not in _CONCURRENT_STEPS:
                    raise
                self.warnings.append(f"A {step} sample failed, and was repeated alone: {cause}")
                state.fall_back("it failed beside another launch")
                return False
            state.seconds_per_step = time.monotonic() - started
            break
        for lane, late in enumerate(lanes.finish()):
            pair = _add_measurements(pairs.get(lane), late, source.prefix)
            if step and lane in pairs:
                state.add_pair(step, pair)
            else:
                state.add_late_measurements(pair)
        return True

    def _sample_pairs(
        self, lanes: Lanes, ready: Sequence[int], state: BenchmarkState, step: Step
    ) -> list[ObservationPair]:
        request = state.build_request()
        if step == "sequential":
            pairs = [pair for lane in ready for pair in lanes.sample_in_order([lane], request)]
        elif step == "parallel":
            pairs = lanes.sample_in_order(ready, request)
        else:
            filler_count = state.filler_count if step == "crowded-core" else 0
            pairs = lanes.sample_on_shared_cores(ready, request, filler_count)
        return [self._require_no_failure(state, pair) for pair in pairs]

    def _require_no_failure(self, state: BenchmarkState, pair: ObservationPair) -> ObservationPair:
        """An error that a benchmark reports is a failure, unless the policy mutes it."""
        for side, observation in zip(SIDES, pair.sides, strict=True):
            if observation.failure and not self.question.policy.get_rule(state.full_name).is_muted:
                raise BenchmarkError(observation.failure, side)
        return pair

    def _report_progress(self, state: BenchmarkState, index: int, count: int) -> None:
        if self._progress is ignore_progress:
            return
        position = f"benchmark {index + 1} of {count}" if count > 1 else ""
        if state.next_step in ("warm-up", "probe"):
            message = f"Warming up: {position}" if position else "Warming up"
            self._progress(ProgressEvent("sample", message))
        elif not index:
            self._progress(ProgressEvent("sample", self._format_forecast(state)))

    def _format_forecast(self, leader: BenchmarkState) -> str:
        states = [state for state in self.states if state.next_step]

        def format_total(pair_counts: Sequence[int]) -> str:
            seconds = sum(
                count * state.seconds_per_step / (len(list_cpus()) if state.is_concurrent else 1)
                for count, state in zip(pair_counts, states, strict=True)
            )
            return format_duration(min(seconds, self.deadline - time.monotonic()))

        names = [name for state in states for name in state.evaluator.undecided_names]
        first, *others = names or [leader.full_name or "the schedule"]
        subject = f"{first} and {format_count(len(others), 'other')}" if others else first
        expected = format_total([state.estimate_remaining_pairs() for state in states])
        longest = format_total([max(1, state.remaining_pair_count) for state in states])
        number = leader.evaluator.pair_count + 1
        return f"Pair {number}: {subject} open, about {expected} left, {longest} at most"


def format_duration(seconds: float) -> str:
    return f"{math.ceil(seconds)} s" if seconds < 100 else f"{seconds / 60:.0f} min"


def _add_measurements(
    pair: ObservationPair | None, late: Sequence[Sequence[Measurement]], prefix: str
) -> ObservationPair:
    def extend(observation: Observation, measurements: Sequence[Measurement]) -> Observation:
        added = Observation(measurements).add_prefix(prefix).judged
        by_name = {m.name: m for m in (*observation.judged, *added)}
        return observation._replace(judged=list(by_name.values())) if added else observation

    pair = pair or ObservationPair(Observation(), Observation())
    return pair._replace(
        baseline=extend(pair.baseline, late[0]), current=extend(pair.current, late[1])
    )
