"""Checks, pair by pair, that a shared core hides nothing from a benchmark's verdicts."""

from collections.abc import Sequence
from statistics import median
from typing import Literal

from guardian.benchmark import schedules
from guardian.benchmark.evaluator import BenchmarkEvaluator
from guardian.benchmark.observation import ObservationPair
from guardian.decision.verdicts import MetricEstimate
from guardian.model.change import compute_percent_change, get_regression_sign

_INFLATION_PAIR_COUNT = 2
_MAX_PROBE_COUNT = 4
_NOISE_PAIR_COUNT = 16
_MAX_WAITING_PROBE_COUNT = 12
_MAX_UNRESOLVED_PAIR_COUNT = 60
_MIN_PROBE_EXCESS_PERCENT = 8  # a smaller difference between two launches alone is common


class SharedCoreMonitor:
    """Feeds shared-core pairs to the evaluator, and withholds its verdicts until they are checked.

    `probes` ran alone, as did `warm_up` if it was as long. `threshold` is a fraction.
    The methods that take a
    pair return the reason to abandon the shared core, if there is one.
    """

    def __init__(
        self,
        evaluator: BenchmarkEvaluator,
        probes: Sequence[ObservationPair],
        threshold: float,
        is_expensive: bool,
        warm_up: ObservationPair | None,
    ) -> None:
        self._evaluator = evaluator
        self._probes = probes
        self._warm_up = warm_up
        self._unresolved_pair_count = 0
        self._threshold = threshold
        self._is_expensive = is_expensive
        self._pairs: list[ObservationPair] = []
        self._needs_probe = False
        self._crowded_pairs: list[ObservationPair] = []
        self._unconfirmed: dict[str, float] | None = None  # sizes, until crowding confirms them

    @property
    def next_step(self) -> Literal["probe", "shared-core", "crowded-core"] | None:
        """What the checks still need. None also while the evaluator itself needs more pairs."""
        if self._needs_probe:
            return "probe"
        if self._evaluator.undecided_names or not self._pairs:
            return None
        if not self._excludes_waiting():
            alone = self._list_alone_pairs()
            may_probe = len(self._probes) < _MAX_WAITING_PROBE_COUNT and not self._is_expensive
            is_clearer = may_probe and schedules.is_waiting_clearer_alone(self._pairs, alone)
            return "probe" if is_clearer else "shared-core"
        if self._unconfirmed is None:
            self._unconfirmed = self._list_changes_to_confirm()
        return "crowded-core" if self._unconfirmed else None

    def get_filler_count(self) -> int:
        return min(round(schedules.get_slowdown(self._pairs)), 6)

    def add_pair(self, step: str, pair: ObservationPair) -> str | None:
        for side, alone in zip(pair.sides, self._probes[-1].sides, strict=True):
            reported = {measurement.name for measurement in side.judged if measurement.samples}
            if any(m.samples and m.name not in reported for m in alone.judged):
                return "it reports other metrics on one core"
        if step == "crowded-core":
            return self._add_crowded_pair(pair)
        self._unresolved_pair_count += bool(self._pairs) and not self._evaluator.undecided_names
        if self._unresolved_pair_count > _MAX_UNRESOLVED_PAIR_COUNT:
            return "the time that the sides spend waiting is too noisy to compare"
        self._pairs.append(pair)
        self._evaluator.add_pair(pair)
        if len(self._pairs) == _INFLATION_PAIR_COUNT and (obstacle := self.check_inflation()):
            return obstacle
        change = max((abs(e.change or 0) / 100 for e in self._list_timing_estimates()), default=0)
        waiting_obstacle = schedules.find_waiting_obstacle(self._pairs, self._threshold, change)
        return waiting_obstacle or self._find_noise_obstacle()

    def check_inflation(self) -> str | None:
        """One launch alone is noisy, so a disagreement first asks for more."""
        obstacle = schedules.find_inflation_obstacle(self._probes, self._pairs)
        probe_limit = 2 if self._is_expensive else _MAX_PROBE_COUNT
        self._needs_probe = bool(obstacle) and len(self._probes) < probe_limit
        return None if self._needs_probe else obstacle

    def _add_crowded_pair(self, pair: ObservationPair) -> str | None:
        self._crowded_pairs.append(pair)
        unconfirmed = self._unconfirmed or {}
        for name, size in list(unconfirmed.items()):
            changes, crowded = (
                self._list_changes(name, p) for p in (self._pairs, self._crowded_pairs)
            )
            is_pass = self._evaluator.metrics[name].get_estimate().verdict == "ok"
            is_computation = not (changes and crowded) or schedules.judge_crowding(
                changes, crowded, size, is_pass
            )
            if is_computation is False:
                return "the change takes a fixed time, like a spin or a sleep"
            if is_computation:
                del unconfirmed[name]
        return None

    def _list_changes(self, name: str, pairs: Sequence[ObservationPair]) -> list[float]:
        values = filter(None, (self._evaluator.get_values(name, pair) for pair in pairs))
        return [c for pair in values if (c := compute_percent_change(*pair)) is not None]

    def _list_alone_pairs(self) -> list[ObservationPair]:
        return [*filter(None, [self._warm_up]), *self._probes]

    def _list_timing_estimates(self) -> list[MetricEstimate]:
        estimates = (metric.get_estimate() for metric in self._evaluator.metrics.values())
        return [e for e in estimates if e.evidence == "paired" and e.pairs and e.unit != "bytes"]

    def _excludes_waiting(self) -> bool:
        """Only CPU time can hide waiting altogether, and only a pass is at stake."""
        for estimate in self._list_timing_estimates():
            if estimate.name not in self._pairs[0].baseline.cpu_clock:
                continue
            change = median(self._list_changes(estimate.name, self._pairs) or [0]) / 100
            if self._evaluator.metrics[estimate.name].plan.is_goal:
                # Added waiting must not account for the whole improvement.
                limit, change = max(-change, 1e-4), 0.0
                is_at_stake = estimate.verdict == "improved"
            else:
                waiver = estimate.rule.active_waiver
                limit = max(waiver.up_to if waiver else 0, estimate.rule.threshold) / 100
                is_at_stake = estimate.verdict in ("ok", "improved")
            if is_at_stake and not schedules.excludes_waiting(
                self._pairs, self._list_alone_pairs(), limit, change
            ):
                return False
        return True

    def _list_changes_to_confirm(self) -> dict[str, float]:
        """The size, in percent, of what could be the visible part of a spin or a sleep.

        That is a clear change, or what the probes show beyond it where a spin replaced computation.
        """
        visible_share = 1 / (1.5 * schedules.get_slowdown(self._pairs))
        sizes = {}
        for estimate in self._list_timing_estimates():
            change, interval = estimate.change or 0.0, estimate.interval
            threshold = estimate.rule.threshold
            is_refuted_goal = (
                self._evaluator.metrics[estimate.name].plan.is_goal
                and estimate.verdict != "improved"
            )
            if is_refuted_goal or (self._is_expensive and estimate.verdict != "ok"):
                continue
            if (
                interval
                and interval[0] * interval[1] > 0
                and abs(change) >= threshold * visible_share
            ):
                sizes[estimate.name] = abs(change)
            sign = get_regression_sign(estimate.rule.direction or "higher_is_worse")
            alone = self._list_changes(estimate.name, self._probes)
            excess = min((sign * (own - change) for own in alone), default=0)
            if estimate.verdict == "ok" and excess > max(threshold, _MIN_PROBE_EXCESS_PERCENT):
                sizes[estimate.name] = max(excess, abs(change))
        return {
            name: size
            for name, size in sizes.items()
            if schedules.can_crowding_tell(self._list_changes(name, self._pairs) or [0], size)
        }

    def _find_noise_obstacle(self) -> str | None:
        """A short span that times itself is either interrupted by the other side or not."""
        if len(self._pairs) != _NOISE_PAIR_COUNT or self._pairs[0].baseline.timed_seconds:
            return None
        for name in self._evaluator.undecided_names:
            changes = list(map(abs, self._list_changes(name, self._pairs)))
            is_self_timed = name not in self._pairs[0].baseline.cpu_clock
            if is_self_timed and changes and median(changes) > max(20, 300 * self._threshold):
                return f"time slices make {name} noisy"
        return None
