"""One benchmark's way from its warm-up, through the choice of a schedule, to its verdicts."""

import os
from collections.abc import Sequence
from typing import Literal

from guardian.benchmark import schedules
from guardian.benchmark.calibration import Calibration
from guardian.benchmark.evaluator import BenchmarkEvaluator, Question
from guardian.benchmark.observation import ObservationPair, SampleRequest, SampleSource
from guardian.benchmark.sample_log import SampleLog
from guardian.benchmark.shared_core_monitor import SharedCoreMonitor
from guardian.config.benchmark import SamplingLimits
from guardian.config.policy import PEAK_MEMORY
from guardian.decision.verdicts import MetricEstimate
from guardian.model.change import compute_percent_change
from guardian.model.comparison import SIDES, ScheduleName
from guardian.model.measurement import Measurement
from guardian.model.timing import is_tail_timing, is_timing
from guardian.model.units import format_value

Step = Literal["warm-up", "probe", "sequential", "parallel", "shared-core", "crowded-core"]

_EXPENSIVE_LAUNCH_SECONDS = 5  # beyond this a warm-up costs more than it could change
_MIN_PARALLEL_SECONDS = 0.5  # below this a second lane costs more to create than it saves
_MAX_PROBE_COUNT = 3
_MAX_TIMING_SAMPLE_COUNT = 50  # more within a launch are short, and time slices distort them


class BenchmarkState:
    """`next_step` says what to run. A `warm-up` and a `probe` run alone, like `sequential` pairs.

    `reason` is the evidence for the schedule, and `budget` the limit that would end the sampling.
    """

    def __init__(
        self,
        name: str,
        source: SampleSource,
        question: Question,
        limits: SamplingLimits,
        log: SampleLog,
        benchmark_count: int,
    ) -> None:
        self.name = name
        self.full_name = source.prefix + name
        self.limits = limits
        self.evaluator = BenchmarkEvaluator(question, benchmark_count, limits.min_pairs)
        self.reason = ""
        self.budget = f"The budget of max_pairs={limits.max_pairs}"
        self.seconds_per_step = 0.0
        self.interrupted_seconds: dict[int, float] = {}  # by side; the last was killed
        self.affordable_lane_count = 1
        self._source = source
        self._question = question
        self._log = log
        threshold = question.policy.get_rule(self.full_name).threshold
        if question.improvement_target and question.is_goal(self.full_name):
            threshold = question.improvement_target.percent
        self._calibration = Calibration(threshold, benchmark_count)
        self._step: Step = "warm-up"
        self._probes: list[ObservationPair] = []
        self._monitor: SharedCoreMonitor | None = None
        self._first_pair: ObservationPair | None = None
        self._is_expensive = False
        self.is_cut_short = False

    @property
    def next_step(self) -> Step | None:
        if self.is_cut_short:
            return None
        if self._step == "warm-up":
            return "warm-up"
        if self._monitor and (step := self._monitor.next_step):
            is_over_budget = self.evaluator.pair_count >= self.limits.max_pairs
            return None if step == "shared-core" and is_over_budget else step
        is_open = self.evaluator.undecided_names and self.remaining_pair_count > 0
        return self._step if is_open else None

    @property
    def remaining_pair_count(self) -> int:
        return self.limits.max_pairs - self.evaluator.pair_count

    @property
    def is_concurrent(self) -> bool:
        return self.evaluator.schedule != "sequential"

    @property
    def is_validation_pending(self) -> bool:
        """Whether verdicts from a shared core still wait for a check."""
        return bool(self._monitor and self._monitor.next_step)

    @property
    def filler_count(self) -> int:
        """How many more processes halve the pair's share of its core."""
        return self._monitor.get_filler_count() if self._monitor else 0

    def estimate_remaining_pairs(self) -> int:
        if self.next_step == "crowded-core":
            return 2
        return max(1, min(self.evaluator.estimate_remaining_pairs(), self.remaining_pair_count))

    def build_request(self) -> SampleRequest:
        request = self._calibration.build_request(self.evaluator.pair_count)
        is_probe = self.next_step in ("warm-up", "probe") and not self._find_policy_obstacle()
        return request._replace(is_probe=is_probe)

    def stop(self, budget: str) -> None:
        if self.next_step:
            self.budget = budget
            self.is_cut_short = True

    def add_pair(self, step: Step, pair: ObservationPair) -> None:
        if self.name and self._source.prefix + PEAK_MEMORY in self._question.policy.metrics:
            baseline, current = (side.add_peak_memory(self.full_name) for side in pair.sides)
            pair = pair._replace(baseline=baseline, current=current)
        if step == "warm-up":
            self._add_warm_up(pair)
        elif step == "probe":
            self._add_probe(pair)
        elif step in ("sequential", "parallel"):
            self._add_evidence(pair, step)
        else:
            self._log.add_pair(self.full_name, pair, step)
            if self._monitor and (obstacle := self._monitor.add_pair(step, pair)):
                self.fall_back(obstacle)

    def add_late_measurements(self, pair: ObservationPair) -> None:
        """Take what a worker reports at a benchmark's end, from a round without evidence."""
        if not self.evaluator.pair_count and any(side.judged for side in pair.sides):
            self._log.add_pair(self.full_name, pair, None)
            self.evaluator.add_warm_up(pair)

    def fall_back(self, reason: str) -> None:
        """Discard the pairs so far, and go on with one launch at a time."""
        self._monitor = None
        self._set_schedule("sequential", reason)

    def list_estimates(self) -> list[MetricEstimate]:
        estimates = self.evaluator.list_estimates(self.budget, self._probes)
        if self.is_validation_pending:
            note = f"{self.budget} ran out before the shared core was shown to hide nothing."
            estimates = [
                estimate._replace(verdict="inconclusive", note=note)
                if estimate.verdict in ("ok", "improved") and estimate.evidence == "paired"
                else estimate
                for estimate in estimates
            ]
        is_unreported = not self._first_pair or not any(s.judged for s in self._first_pair.sides)
        if estimates or self.evaluator.skipped_names or not is_unreported:
            return estimates
        if self._first_pair and not self.name:
            return []
        name = self.full_name if self.name else f"{self.full_name}wall_s"
        rule = self._question.policy.get_rule(name, "s")
        if self._first_pair:
            note = "The suite lists it, but it gave no result on either side."
            return [MetricEstimate(name, "s", rule, "missing", "paired", note=note)]
        estimate = MetricEstimate(name, "s", rule, "inconclusive", "paired")
        return [self._describe_interruption(estimate)]

    def _describe_interruption(self, estimate: MetricEstimate) -> MetricEstimate:
        """A first run that was killed still bounds the change, if the other side had finished."""
        if not (seconds := self.interrupted_seconds):
            return estimate._replace(note=f"{self.budget} ran out before its first run. Raise it.")
        side, killed_seconds = list(seconds.items())[-1]
        note = (
            f"{self.budget} ran out while the {SIDES[side]} side's first run had taken "
            f"{format_value(killed_seconds, 's')}. Raise it."
        )
        if len(seconds) < 2 or killed_seconds < 2 * min(seconds.values()):
            return estimate._replace(note=note)
        change = compute_percent_change(seconds[0], seconds[1])
        return estimate._replace(baseline=seconds[0], current=seconds[1], change=change, note=note)

    def _add_warm_up(self, pair: ObservationPair) -> None:
        self._first_pair = pair
        self.affordable_lane_count = schedules.count_affordable_lanes(pair)
        self._calibration.add_pair(pair)
        self.evaluator.add_warm_up(pair)
        seconds = max((side.usage.wall_seconds for side in pair.sides if side.usage), default=0)
        is_launch = self._calibration.is_complete and not self._source.keeps_processes
        has_score_goal = any(
            metric.plan.is_goal and not is_timing(name, metric.plan.unit)
            for name, metric in self.evaluator.metrics.items()
        )
        self._is_expensive = is_launch and (seconds > _EXPENSIVE_LAUNCH_SECONDS or has_score_goal)
        if self._is_expensive:
            # The order was random, so the pair is as valid as any other.
            self._probes.append(pair)
            score_reason = "the goal is no timing" if has_score_goal else None
            self._choose_schedule(pair, self._find_fixed_obstacle(pair) or score_reason)
            self._add_evidence(pair, "sequential")
            return
        self._log.add_pair(self.full_name, pair, None)
        self._step = "probe"
        if self._calibration.is_complete and (obstacle := self._find_fixed_obstacle(pair)):
            self._set_schedule("sequential", obstacle)

    def _add_probe(self, pair: ObservationPair) -> None:
        if self._monitor:
            self._log.add_pair(self.full_name, pair, "probe")
            self._probes.append(pair)
            if obstacle := self._monitor.check_inflation():
                self.fall_back(obstacle)
            return
        if not self._calibration.is_complete:
            self._calibration.add_pair(pair)
            if not self._calibration.is_complete:
                self._log.add_pair(self.full_name, pair, None)
                return
        self._probes.append(pair)
        fixed_obstacle = self._find_fixed_obstacle(pair)
        is_affordable = len(self._probes) < _MAX_PROBE_COUNT and self.seconds_per_step < 2
        may_retry = is_affordable and schedules.is_marginal(pair, self._source.is_isolated)
        if not fixed_obstacle and may_retry and self._find_observed_obstacle(pair):
            self._log.add_pair(self.full_name, pair, "probe")
            return
        self._choose_schedule(pair, fixed_obstacle)
        if self._step == "sequential" and not self._source.keeps_processes:
            self._add_evidence(pair, "sequential")
        else:
            self._log.add_pair(self.full_name, pair, "probe")

    def _add_evidence(self, pair: ObservationPair, label: str) -> None:
        self._log.add_pair(self.full_name, pair, label)
        self.evaluator.add_pair(pair)

    def _choose_schedule(self, probe: ObservationPair, fixed_obstacle: str | None) -> None:
        self.affordable_lane_count = schedules.count_affordable_lanes(probe)
        if not (obstacle := fixed_obstacle or self._find_observed_obstacle(probe)):
            threshold = self._get_threshold()
            is_full_length = self._first_pair and self._first_pair.baseline.iterations is None
            warm_up = self._first_pair if is_full_length and not self._is_expensive else None
            self._monitor = SharedCoreMonitor(
                self.evaluator, self._probes, threshold, self._is_expensive, warm_up
            )
            self._set_schedule(
                "shared-core", "both sides compute without waiting, on about one core"
            )
            return
        seconds = max((side.usage.wall_seconds for side in probe.sides if side.usage), default=0)
        is_worthwhile = self._is_expensive and seconds > _MIN_PARALLEL_SECONDS
        may_overlap = self.limits.schedule == "auto" and not self._find_concurrency_obstacle(probe)
        self._set_schedule("parallel" if is_worthwhile and may_overlap else "sequential", obstacle)

    def _set_schedule(self, schedule: ScheduleName, reason: str) -> None:
        self._step = schedule
        self.reason = reason
        self.evaluator.set_schedule(schedule, self._is_expensive)

    def _get_threshold(self) -> float:
        """The smallest among the metrics that a shared core could distort, as a fraction."""
        plans = [metric.plan for metric in self.evaluator.metrics.values()]
        percents = [p.rule.threshold for p in plans if p.unit != "bytes" and not p.rule.exact]
        return max(min(percents, default=10), 0.5) / 100

    def _find_policy_obstacle(self) -> str | None:
        if self.limits.schedule == "sequential":
            return "that schedule was requested"
        if not hasattr(os, "sched_setaffinity"):
            return "this system cannot pin a process to a core"
        if self._source.keeps_processes and not self._source.is_isolated:
            return "no sandbox separates the sides"
        return None

    def _find_fixed_obstacle(self, pair: ObservationPair) -> str | None:
        """A reason that another probe would not remove."""
        if obstacle := self._find_policy_obstacle() or schedules.find_permanent_obstacle(pair):
            return obstacle
        measurements = pair.baseline.index_by_name()
        for name, metric in self.evaluator.metrics.items():
            rule = metric.plan.rule
            if rule.exact or metric.plan.unit == "bytes":
                continue
            if rule.floor or rule.min is not None or rule.max is not None:
                return f"the floor or limit of {name} needs values from launches that ran alone"
            is_percentile = (rule.statistic or "").startswith("p")
            is_self_timed = name not in pair.baseline.cpu_clock
            if is_percentile or (is_self_timed and _is_distribution(measurements.get(name))):
                return f"time slices would distort the latencies in {name}"
        return None

    def _find_observed_obstacle(self, probe: ObservationPair) -> str | None:
        return self._find_concurrency_obstacle(probe) or schedules.find_utilization_obstacle(
            probe, self._get_threshold()
        )

    def _find_concurrency_obstacle(self, probe: ObservationPair) -> str | None:
        """A resource that any probe used counts, since polling can miss it in the others."""
        probes: Sequence[ObservationPair] = [] if self._source.is_isolated else self._probes
        writers = (p for p in probes if any(s.usage and s.usage.shared_resource for s in p.sides))
        return schedules.find_concurrency_obstacle(next(writers, probe), self._source.is_isolated)


def _is_distribution(measurement: Measurement | None) -> bool:
    if measurement is None or not is_timing(measurement.name, measurement.unit):
        return False
    is_tail = is_tail_timing(measurement.name, measurement.unit)
    return is_tail or len(measurement.samples) > _MAX_TIMING_SAMPLE_COUNT
