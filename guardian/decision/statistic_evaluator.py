"""The sequential tests on one statistic of one metric, such as its median or its p99."""

import math
from statistics import median
from typing import NamedTuple

from guardian.config.policy import Rule
from guardian.model.change import compute_percent_change, get_regression_sign
from guardian.stats.confidence_sequence import compute_median_interval
from guardian.stats.sequential_test import (
    ErrorRates,
    Hypotheses,
    Margin,
    RegressionState,
    SequentialPairedTest,
)

_WORST_FIRST: tuple[RegressionState, ...] = (
    *("regressed", "mean_regressed", "undecided", "mean_regression_unconfirmed", "ok"),
)


class Effect(NamedTuple):
    """`change` and `interval` are in percent, and None from a baseline of zero."""

    baseline: float
    current: float
    change: float | None
    interval: tuple[float, float] | None = None


def list_hypotheses(rule: Rule, is_goal: bool) -> list[Hypotheses]:
    """One for each direction that could be harmful. For a goal, the one that is an improvement.

    Under a waiver both tests are against its limit.
    """
    unit = Margin(rule.threshold, rule.floor)
    signs = [get_regression_sign(rule.direction)] if rule.direction else [1, -1]
    if is_goal:
        return [Hypotheses(-signs[0], unit, unit, tests_mean=False)]
    if waiver := rule.active_waiver:
        limit = Margin(max(waiver.up_to, rule.threshold), rule.floor, is_inclusive=True)
        return [Hypotheses(sign, unit, limit, null=limit) for sign in signs]
    return [Hypotheses(sign, unit, unit) for sign in signs]


class StatisticEvaluator:
    """`values` holds each pair's baseline and current value."""

    def __init__(
        self,
        hypotheses: list[Hypotheses],
        error_rates: ErrorRates,
        expected_noise_percent: float | None,
    ) -> None:
        share = error_rates._replace(alpha=error_rates.alpha / len(hypotheses))
        self.tests = [SequentialPairedTest(h, share, expected_noise_percent) for h in hypotheses]
        self.values: list[tuple[float, float]] = []

    def add_pair(self, baseline: float, current: float, current_first: bool | None) -> None:
        self.values.append((baseline, current))
        for test in self.tests:
            test.add_pair(baseline, current, current_first)

    def get_state(self) -> RegressionState:
        return min((test.get_regression_state() for test in self.tests), key=_WORST_FIRST.index)

    @property
    def has_regressed(self) -> bool:
        return self.get_state() in ("regressed", "mean_regressed")

    @property
    def is_suspect(self) -> bool:
        """Whether half of the margin is estimated and not ruled out, or the mean reaches all."""
        return any(
            test.is_mean_suspect
            or (test.median_slack <= 0.5 and not test.non_inferiority.has_rejected)
            for test in self.tests
        )

    @property
    def is_constant(self) -> bool:
        return len(self.values) > 1 and len(set(self.values)) == 1

    def estimate_remaining_pairs(self) -> int | None:
        counts = [test.estimate_remaining_pairs() for test in self.tests]
        return None if None in counts else max(count or 0 for count in counts)

    def estimate_effect(self) -> Effect:
        """The median change within pairs, or the change in the means if only they regressed.

        `current` is the baseline's median moved by the change, which leaves the drift out.
        """
        baselines, currents = zip(*self.values, strict=True)
        if self.get_state() == "mean_regressed":
            baseline, current = (sum(v / len(side) for v in side) for side in (baselines, currents))
            return Effect(baseline, current, compute_percent_change(baseline, current))
        baseline = median(baselines)
        change = self.tests[0].median_change
        if not baseline or not math.isfinite(change):
            current = median(currents)
            return Effect(baseline, current, compute_percent_change(baseline, current))
        interval = compute_median_interval(self.tests[0].changes)
        is_bounded = interval and all(map(math.isfinite, interval))
        current = median(currents) if self.is_constant else apply_change(baseline, change)
        return Effect(baseline, current, round(change, 9), interval if is_bounded else None)


def apply_change(baseline: float, change_percent: float) -> float:
    """The value at that change from the baseline, rounded to the precision of the change."""
    if not change_percent:
        return baseline
    return float(f"{baseline + abs(baseline) * change_percent / 100:.10g}")
