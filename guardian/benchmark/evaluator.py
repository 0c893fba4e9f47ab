"""The verdicts on all metrics of one benchmark."""

import re
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from guardian.benchmark.observation import ObservationPair
from guardian.benchmark.sample_log import get_series_name
from guardian.config.policy import Policy, compile_glob
from guardian.decision.paired import KEEP_ERROR_RATES, MetricEvaluator, MetricPlan
from guardian.decision.statistic_evaluator import apply_change
from guardian.decision.verdicts import MetricEstimate
from guardian.model.comparison import ScheduleName
from guardian.model.measurement import Measurement
from guardian.model.timing import is_timing
from guardian.stats.sample_statistic import compute_statistic
from guardian.stats.sequential_test import ErrorRates

_SHARED_CORE_NOISE_PERCENT = 0.7


class ImprovementTarget(NamedTuple):
    """Asks whether a metric is really better. `percent` is the least improvement worth finding.

    `prior_e_value` continues an earlier measurement of the same two commits.
    """

    metric: str
    percent: float
    prior_e_value: float = 1.0


class Question(NamedTuple):
    """What a comparison asks. With `metric_patterns`, only metrics that match one are judged."""

    policy: Policy
    error_rates: ErrorRates = ErrorRates()
    improvement_target: ImprovementTarget | None = None
    metric_patterns: Sequence[str] = ()

    def selects_metric(self, name: str) -> bool:
        patterns = self.metric_patterns
        return not patterns or any(compile_glob(pattern)(name) for pattern in patterns)

    def selects_benchmark(self, name: str) -> bool:
        """Its metrics are its name, and its name before a measure in brackets."""
        stems = (pattern.rpartition(" [")[0] or pattern for pattern in self.metric_patterns)
        return self.selects_metric(name) or any(compile_glob(stem)(name) for stem in stems)

    def may_select_prefix(self, prefix: str) -> bool:
        """Whether a metric that starts with a suite's prefix could match."""
        stems = [re.split(r"[*?]", pattern)[0] for pattern in self.metric_patterns]
        return not stems or any(s.startswith(prefix) or prefix.startswith(s) for s in stems)

    def is_goal(self, name: str) -> bool:
        return self.improvement_target is not None and self.improvement_target.metric == name


class BenchmarkEvaluator:
    """`benchmark_count` benchmarks share α equally, and so do the noisy metrics within each."""

    def __init__(self, question: Question, benchmark_count: int, min_pairs: int) -> None:
        self._question = question
        self._benchmark_count = benchmark_count
        self._min_pairs = min_pairs
        self._known: dict[str, Measurement] = {}
        self._warm_ups: list[ObservationPair] = []
        self._multi_sample_names: set[str] = set()
        self._clock_names: dict[str, str] = {}
        self._are_pairs_expensive = False
        self.schedule: ScheduleName = "sequential"
        self.metrics: dict[str, MetricEvaluator] = {}
        self.skipped_names: set[str] = set()
        self.pair_count = 0

    @property
    def undecided_names(self) -> list[str]:
        return [name for name, metric in self.metrics.items() if not metric.is_decided]

    def add_warm_up(self, pair: ObservationPair) -> None:
        self._warm_ups.append(pair)
        self._discover_metrics(pair)
        self._create_evaluators()

    def set_schedule(self, schedule: ScheduleName, are_pairs_expensive: bool = False) -> None:
        """Start over under a schedule. What earlier pairs lost stays lost."""
        self.schedule = schedule
        self._are_pairs_expensive = are_pairs_expensive
        self._clock_names = {}
        self.pair_count = 0
        self._create_evaluators()

    def add_pair(self, pair: ObservationPair) -> None:
        if self._discover_metrics(pair):
            self._create_evaluators(keeps_existing=self.pair_count > 0)
        baseline, current = self._index_measurements(pair)
        for name, metric in self.metrics.items():
            metric.add_pair(baseline.get(name), current.get(name), pair.current_first)
        self.pair_count += 1

    def get_values(self, name: str, pair: ObservationPair) -> tuple[float, float] | None:
        """A metric's two values in a pair, by the clock and the statistic that decide it."""
        estimate = self.metrics[name].get_estimate()
        baseline, current = (side.get(name) for side in self._index_measurements(pair))
        if not (baseline and baseline.samples and current and current.samples):
            return None
        statistic = estimate.statistic or "median"
        return (
            compute_statistic(baseline.samples, statistic),
            compute_statistic(current.samples, statistic),
        )

    def estimate_remaining_pairs(self) -> int:
        """Where the evidence has not grown, as many again."""
        counts = (self.metrics[name].estimate_remaining_pairs() for name in self.undecided_names)
        return max((count or max(self.pair_count, 1) for count in counts), default=0)

    def list_estimates(
        self, budget: str, probes: Sequence[ObservationPair]
    ) -> list[MetricEstimate]:
        """On a shared core the change is from the pairs, and the level from `probes`."""
        estimates = []
        for name, metric in self.metrics.items():
            estimate = metric.get_estimate(budget)
            if estimate.pairs:
                is_stored = not estimate.rule.statistic and name in self._multi_sample_names
                secondary = estimate.statistic if is_stored else None
                series = get_series_name(self._clock_names.get(name, name), secondary)
                estimate = estimate._replace(
                    schedule=self.schedule, decided_by=None if series == name else series
                )
            alone = [m for p in probes if (m := p.baseline.index_by_name().get(name)) and m.samples]
            is_shared = estimate.schedule == "shared-core" and estimate.evidence == "paired"
            if is_shared and alone and estimate.change is not None and estimate.unit != "bytes":
                statistic = estimate.statistic or "median"
                level = median(compute_statistic(m.samples, statistic) for m in alone)
                current = apply_change(level, estimate.change)
                estimate = estimate._replace(baseline=level, current=current)
            estimates.append(estimate)
        return estimates

    def _index_measurements(self, pair: ObservationPair) -> list[dict[str, Measurement]]:
        """Each side's by name. On a shared core, CPU time replaces what has it on both sides."""
        sides = [side.index_by_name() for side in pair.sides]
        names = pair.baseline.cpu_clock.keys() & pair.current.cpu_clock.keys()
        for name in names if self.schedule == "shared-core" else ():
            self._clock_names[name] = pair.baseline.cpu_clock[name].name
            for measurements, side in zip(sides, pair.sides, strict=True):
                if name in measurements and measurements[name].status == "ok":
                    measurements[name] = side.cpu_clock[name]
        return sides

    def _discover_metrics(self, pair: ObservationPair) -> bool:
        """Returns whether the pair has a metric that no earlier one had."""
        count = len(self._known)
        for measurement in (*pair.baseline.judged, *pair.current.judged):
            if not self._question.selects_metric(measurement.name):
                continue
            if len(measurement.samples) > 2:
                self._multi_sample_names.add(measurement.name)
            if measurement.status == "skipped":
                self.skipped_names.add(measurement.name)
            else:
                self._known.setdefault(measurement.name, measurement)
        return len(self._known) > count

    def _create_evaluators(self, keeps_existing: bool = False) -> None:
        question = self._question
        rules = {
            name: question.policy.get_rule(name, known.unit, known.direction)
            for name, known in self._known.items()
        }
        noisy_count = sum(not rule.exact and not rule.is_muted for rule in rules.values())
        alpha = question.error_rates.alpha / max(1, noisy_count) / self._benchmark_count
        warm_ups = [[side.index_by_name() for side in pair.sides] for pair in self._warm_ups]
        evaluators = dict(self.metrics) if keeps_existing else {}
        for name in [name for name in rules if name not in evaluators]:
            rule, unit = rules[name], self._known[name].unit
            plan = MetricPlan(
                name,
                unit,
                rule.model_copy(update={"exact": True}) if rule.is_muted else rule,
                question.error_rates._replace(alpha=alpha),
                self._min_pairs,
                self._get_expected_noise(name, unit),
            )
            if (target := question.improvement_target) and question.is_goal(name):
                plan = plan._replace(
                    rule=rule.model_copy(update={"threshold": target.percent}),
                    error_rates=KEEP_ERROR_RATES,
                    is_goal=True,
                    prior_e_value=target.prior_e_value,
                )
            evaluators[name] = MetricEvaluator(plan, self.metrics.get(name))
            for baseline, current in warm_ups:
                evaluators[name].add_warm_up(baseline.get(name), current.get(name))
        self.metrics = evaluators

    def _get_expected_noise(self, name: str, unit: str | None) -> float | None:
        """Zero bets the most at first: for low noise, or where a clear result must be cheap."""
        if self._are_pairs_expensive or not is_timing(name, unit):
            return 0.0
        return _SHARED_CORE_NOISE_PERCENT if self.schedule == "shared-core" else None
