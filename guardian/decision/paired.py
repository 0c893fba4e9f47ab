"""The verdict on a metric that is being measured in pairs."""

import math
from statistics import median
from typing import NamedTuple

from guardian.config.policy import Rule
from guardian.decision.limit_evaluator import LimitEvaluator
from guardian.decision.statistic_evaluator import StatisticEvaluator, list_hypotheses
from guardian.decision.verdicts import UNKNOWN_DIRECTION_NOTE, MetricEstimate, judge_values
from guardian.model.change import compute_percent_change, get_regression_sign
from guardian.model.comparison import Verdict
from guardian.model.errors import GuardianError
from guardian.model.measurement import Measurement
from guardian.model.units import format_percent
from guardian.stats.confidence_sequence import MIN_PAIR_COUNT
from guardian.stats.sample_statistic import (
    compute_statistic,
    get_min_sample_count,
    list_secondary_statistics,
)
from guardian.stats.sequential_test import ErrorRates

KEEP_ERROR_RATES = ErrorRates(alpha=0.01, beta=0.1)
_MAX_IMPROVEMENT_PAIRS = 20  # the most pairs that are spent on telling `improved` from `ok`


class MetricPlan(NamedTuple):
    """What is asked about a metric.

    For a goal, `improved` is a real improvement of any size, and `ok` is one below the rule's
    threshold. Its test starts at `prior_e_value`, which continues an earlier measurement.
    """

    name: str
    unit: str | None
    rule: Rule
    error_rates: ErrorRates = ErrorRates()
    min_pairs: int = 1
    expected_noise_percent: float | None = None
    is_goal: bool = False
    prior_e_value: float = 1.0


class MetricEvaluator:
    """Follows one metric until the evidence suffices. `predecessor` had its pairs discarded."""

    def __init__(self, plan: MetricPlan, predecessor: MetricEvaluator | None = None) -> None:
        self.plan = plan
        self.pair_count = 0
        self.statistics: dict[str, StatisticEvaluator] = {}  # the first is the primary one
        self._discarded: dict[str, StatisticEvaluator] = (
            predecessor.statistics or predecessor._discarded if predecessor else {}
        )
        self._rule = rule = plan.rule
        self._statistic = rule.statistic or "median"
        self._blank = MetricEstimate(plan.name, plan.unit, rule, "inconclusive", "paired")
        self._warm_up = self._blank
        self._final: MetricEstimate | None = None
        self._new_values: list[float] = []
        self._limits = LimitEvaluator(rule, plan.error_rates)

    @property
    def is_decided(self) -> bool:
        if self._final and self._final.verdict in ("missing", "inconclusive"):
            return True
        return self._final is not None and self._limits.is_decided

    def add_warm_up(self, baseline: Measurement | None, current: Measurement | None) -> None:
        """A pair that is no evidence. It decides only an exact metric, or one that has failed."""
        if baseline is None or baseline.value is None or current is None or current.value is None:
            if baseline and baseline.value is not None:
                self._check_pair(baseline, current)
            return
        if not (values := self._check_pair(baseline, current)) or self._final:
            return
        self._warm_up = self._blank._replace(
            baseline=values[0], current=values[1], change=compute_percent_change(*values)
        )
        if self._rule.exact:
            verdict, note = judge_values(*values, self._rule)
            self._final = self._warm_up._replace(verdict=verdict, note=note, evidence="single")

    def add_pair(
        self, baseline: Measurement | None, current: Measurement | None, current_first: bool
    ) -> None:
        """A verdict stays once it is reached, unless the metric fails later."""
        if self._rule.exact:
            self.add_warm_up(baseline, current)
        values = self._check_pair(baseline, current)
        if (current_value := self._get_value(current)) is not None:
            self._limits.add_value(current_value)
        if not (values and baseline and current) or self._final:
            return
        self.statistics = self.statistics or self._create_evaluators(len(baseline.samples))
        self.pair_count += 1
        for statistic, evaluator in self.statistics.items():
            before, after = (compute_statistic(m.samples, statistic) for m in (baseline, current))
            evaluator.add_pair(before, after, current_first)
        if self._get_verdict() and not self._may_show_improvement():
            self._final = self._build_estimate("")

    def estimate_remaining_pairs(self) -> int | None:
        """None when the evidence has not grown either way."""
        if self._final:
            return 0 if self.is_decided else None
        minimum = self._get_min_pairs() - self.pair_count
        if not self.statistics or minimum > 0:
            return max(minimum, 1)
        count = self._primary.estimate_remaining_pairs()
        return None if count is None else max(count, 1)

    def get_e_value(self) -> float | None:
        """The evidence for a goal's improvement, including its prior. None without pairs."""
        if not self.statistics:
            return None
        log_e_value = self._primary.tests[0].superiority.log_e_value
        return self.plan.prior_e_value * math.exp(min(log_e_value, 100))

    def get_estimate(self, budget: str = "The budget") -> MetricEstimate:
        """What the evidence says so far. `budget` names the limit that would end the sampling."""
        estimate = self._final or self._build_estimate(budget)
        if not self._limits.has_limits or estimate.current is None:
            return estimate
        if not self._limits.is_decided and estimate.verdict not in ("regressed", "inconclusive"):
            note = f"{budget} ran out before it was shown to be within its absolute limit."
            estimate = estimate._replace(verdict="inconclusive", note=note)
        value = self._limits.get_value_beyond_limit()
        return estimate._replace(is_limit_tested=True, value_beyond_limit=value)

    @property
    def _primary(self) -> StatisticEvaluator:
        return self.statistics[self._statistic]

    def _get_min_pairs(self) -> int:
        return (
            self.plan.min_pairs if self.plan.is_goal else max(self.plan.min_pairs, MIN_PAIR_COUNT)
        )

    def _create_evaluators(self, sample_count: int) -> dict[str, StatisticEvaluator]:
        """Secondary statistics share half of α."""
        plan, rule = self.plan, self._rule
        sign = get_regression_sign(rule.direction) if rule.direction else None
        is_default = not (rule.statistic or plan.is_goal)
        secondary = list_secondary_statistics(sample_count, sign) if is_default else []
        alpha = plan.error_rates.alpha * plan.prior_e_value / (2 if secondary else 1)
        alphas = {self._statistic: alpha} | {name: alpha / len(secondary) for name in secondary}
        evaluators = {
            name: StatisticEvaluator(
                list_hypotheses(rule, plan.is_goal),
                plan.error_rates._replace(alpha=share),
                plan.expected_noise_percent,
            )
            for name, share in alphas.items()
        }
        if plan.is_goal and not rule.statistic:  # it only withholds a keep, so it needs no share
            hypotheses = list_hypotheses(rule, is_goal=False)
            noise = plan.expected_noise_percent
            evaluators["mean"] = StatisticEvaluator(hypotheses, plan.error_rates, noise)
        for name in evaluators.keys() & self._discarded.keys():
            for test, earlier in zip(
                evaluators[name].tests, self._discarded[name].tests, strict=True
            ):
                test.inherit_losses(earlier)
        return evaluators

    def _get_verdict(self) -> Verdict | None:
        """None while the evidence does not suffice."""
        if self.pair_count < self._get_min_pairs():
            return None
        if self.plan.is_goal:
            return self._get_goal_verdict()
        evaluators = list(self.statistics.values())
        if any(evaluator.has_regressed for evaluator in evaluators):
            return "regressed" if self._rule.direction else "inconclusive"
        if self._primary.get_state() != "ok" or any(e.is_suspect for e in evaluators[1:]):
            return None
        return "improved" if self._is_clearly_better() else "ok"

    def _get_goal_verdict(self) -> Verdict | None:
        """An improvement of the median counts only if the mean has not paid for it."""
        is_improved = self._primary.tests[0].get_improvement_state()
        if is_improved is False:
            return "ok"
        guards = list(self.statistics.values())[1:]
        if any(guard.has_regressed for guard in guards):
            return "regressed"
        return "improved" if is_improved and not any(g.is_suspect for g in guards) else None

    def _is_clearly_better(self) -> bool:
        effect = self._primary.estimate_effect()
        if not self._rule.direction or abs(effect.current - effect.baseline) <= self._rule.floor:
            return False
        sign = get_regression_sign(self._rule.direction)
        # On a shared core even an accident of memory layout is significant.
        is_material = (
            self._primary.is_constant or abs(effect.change or 0) >= self._rule.threshold / 10
        )
        return bool(
            is_material and effect.interval and max(sign * end for end in effect.interval) < 0
        )

    def _may_show_improvement(self) -> bool:
        """Whether a pass looks so much better that a few more pairs would show it."""
        if self.plan.is_goal or not self._rule.direction or self._rule.active_waiver:
            return False
        is_promising = self._get_verdict() == "ok" and self._primary.tests[0].median_slack > 2.5
        return is_promising and self.pair_count < _MAX_IMPROVEMENT_PAIRS

    def _build_estimate(self, budget: str) -> MetricEstimate:
        if not self.pair_count:
            note = f"{budget} ran out before its first pair. Raise it."
            return self._warm_up._replace(pairs=0, note=note)
        verdict = self._get_verdict()
        candidates = list(self.statistics.items())[1 if self.plan.is_goal else 0 :]
        regressed = [name for name, evaluator in candidates if evaluator.has_regressed]
        statistic = regressed[0] if verdict == "regressed" else self._statistic
        evaluator = self.statistics[statistic]
        baseline, current, change, interval = evaluator.estimate_effect()
        is_exact = bool(verdict) and evaluator.is_constant
        return self._blank._replace(
            verdict=verdict or "inconclusive",
            evidence="exact" if is_exact else "paired",
            baseline=baseline,
            current=current,
            change=change,
            interval=None if is_exact else interval,
            pairs=self.pair_count,
            statistic=None if statistic == "median" else statistic,
            note=self._describe_verdict(verdict, statistic, budget),
            is_waiver_tested=bool(self._rule.active_waiver) and not self.plan.is_goal,
        )

    def _describe_verdict(self, verdict: Verdict | None, statistic: str, budget: str) -> str | None:
        typical = self._primary.tests[0].median_change
        typical_text = format_percent(typical if math.isfinite(typical) else None)
        if verdict == "inconclusive":
            return UNKNOWN_DIRECTION_NOTE
        if verdict == "regressed" and statistic != self._statistic:
            return f"This is the {statistic} within a launch. The median is {typical_text}."
        if verdict == "regressed" and self._primary.get_state() == "mean_regressed":
            return (
                f"Only some runs are worse. This is the total; the typical run is {typical_text}."
            )
        if verdict:
            return None
        if any(e.get_state() == "mean_regression_unconfirmed" for e in self.statistics.values()):
            return f"{budget} ran out. Some runs were much worse, but too few to rule out chance."
        if count := self.estimate_remaining_pairs():
            return f"{budget} ran out. About {_round_up(2 * count)} more runs would settle it."
        return (
            f"{budget} ran out, as it is near the threshold or very noisy. "
            f"Perhaps {_round_up(8 * self.pair_count)} more runs would settle it."
        )

    def _check_pair(
        self, baseline: Measurement | None, current: Measurement | None
    ) -> tuple[float, float] | None:
        """A pair's two values. When it lacks one, the metric is closed with the reason."""
        before, after = (self._get_value(side) for side in (baseline, current))
        estimate = self._blank._replace(baseline=before, current=after)
        has_no_baseline = baseline is None or baseline.status == "skipped"
        if after is None:
            note = f"It is {current.status if current else 'absent'} in the current results."
            estimate = estimate._replace(verdict="missing", note=note)
        elif has_no_baseline and not self.pair_count and self._warm_up.baseline is None:
            self._new_values.append(after)
            estimate = estimate._replace(verdict="new", current=median(self._new_values))
        elif before is None or self._new_values:
            status = baseline.status if baseline and before is None else "absent in some runs"
            note = f"Its baseline is {status}. Repair the benchmark on the base."
            estimate = estimate._replace(note=note)
        elif baseline and current and current.unit != baseline.unit:
            note = f"Its unit changed from {baseline.unit} to {current.unit}."
            estimate = estimate._replace(note=f"{note} Measure both sides alike.")
        elif baseline and current and len(baseline.samples) == 1 < len(current.samples):
            note = "It is printed more than once in the current results."
            estimate = estimate._replace(verdict="missing", current=None, note=note)
        else:
            return before, after
        if not self._final or self._final.verdict not in ("regressed", "missing"):
            self._final = estimate
        return None

    def _get_value(self, measurement: Measurement | None) -> float | None:
        if measurement is None or not measurement.samples:
            return None
        if len(measurement.samples) < (minimum := get_min_sample_count(self._statistic)):
            raise GuardianError(
                f"statistic={self._statistic!r} needs at least {minimum:,} samples in each launch, "
                f"but {self.plan.name} has {len(measurement.samples):,}. Report more samples, or "
                "choose another statistic."
            )
        return compute_statistic(measurement.samples, self._statistic)


def _round_up(count: int) -> int:
    """To 10, 20, 50, 100 and so on. A forecast is no more exact than that."""
    unit = 10 ** max(1, len(str(count)) - 1)
    return int(next(step * unit for step in (1, 2, 5, 10) if step * unit >= count))
