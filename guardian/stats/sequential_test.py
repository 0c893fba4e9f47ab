"""A sequential paired test for superiority and non-inferiority.

Each pair's order is random, so under the hypothesis `current = baseline moved by some margin` the
moved baseline and the current value are exchangeable, whatever the machine does. Any antisymmetric
score of the two then has a mean of zero, which is all that an e-process needs. Margins and scores
come from each pair's own values, so no warm-up or outlier fixes a scale for the others.
"""

import math
from bisect import insort
from collections.abc import Sequence
from typing import Literal, NamedTuple

from guardian.model.change import compute_percent_change
from guardian.stats.betting_strategy import BettingStrategy, OrderEffect
from guardian.stats.e_process import EProcess

RegressionState = Literal[
    "regressed", "mean_regressed", "ok", "mean_regression_unconfirmed", "undecided"
]

_MAX_SCORE_WIDTH = 0.75  # a difference of this many margins always wins or loses the whole bet
_TAIL_SHARE = 0.2  # the part of α that is spent on changes that slow only some pairs
_TAIL_DIFFERENCE = 2.5  # a difference of this many margins counts as a slow run
_TAIL_BET_FRACTION = 0.8
_PRIOR_WEIGHT = 5  # in pairs, of the prior that a change is well short of the margin
_MIN_PLAUSIBILITY = 0.2
_TIE = 1e-9  # rounding must not move a change that is exactly at the margin
_UNBOUNDED = 1e6


class ErrorRates(NamedTuple):
    """The chance to find a change where there is none, and to miss one of the margin's size."""

    alpha: float = 0.05
    beta: float = 0.05


class Margin(NamedTuple):
    """`percent` of a value, but at least `floor`, which is in the value's unit.

    A change exactly at `percent` has reached the margin, unless `is_inclusive`. One exactly at
    `floor` has not.
    """

    percent: float = 0.0
    floor: float = 0.0
    is_inclusive: bool = False

    def get_size(self, value: float) -> float:
        return max(abs(value) * self.percent / 100, self.floor)


class Hypotheses(NamedTuple):
    """In the direction `sign`: is the change beyond `null`, and is it short of `margin`?

    Differences are scaled by `unit`, the metric's threshold. With `tests_mean`, a part of α goes
    to changes that only the mean over pairs shows.
    """

    sign: int
    unit: Margin
    margin: Margin
    null: Margin = Margin()
    tests_mean: bool = True

    def compute_difference(self, reference: float, value: float) -> float:
        """`value` against `reference` in units, as a log ratio where both are positive.

        It is antisymmetric in its arguments, and positive in the direction `sign`.
        """
        if min(reference, value) > 0:
            difference = math.log(value) - math.log(reference)
            width = self.get_log_width(reference, value)
        else:
            difference = value - reference
            width = self.unit.get_size(abs(reference) / 2 + abs(value) / 2)
        if abs(difference) <= _TIE * width:
            return 0.0
        scaled = difference / width if width else math.copysign(_UNBOUNDED, difference)
        return self.sign * max(-_UNBOUNDED, min(_UNBOUNDED, scaled))

    def get_log_width(self, first: float, second: float) -> float:
        """The unit as a log ratio, at the level of two positive values."""
        level = math.sqrt(first) * math.sqrt(second)
        return math.log1p(min(max(self.unit.percent / 100, self.unit.floor / level), 1e300))

    def compute_excess(self, baseline: float, current: float) -> float:
        """How far the change is beyond the null."""
        return self.compute_difference(baseline + self.sign * self.null.get_size(baseline), current)

    def compute_slack(self, baseline: float, current: float) -> float:
        """How far the change is short of the margin. Zero or less has reached it."""
        size = self.margin.get_size(baseline)
        slack = -self.compute_difference(baseline + self.sign * size, current)
        return (
            1.0 if not slack and (self.margin.is_inclusive or size == self.margin.floor) else slack
        )


class SequentialPairedTest:
    """May be inspected after every pair. `changes` are the pairs' changes in percent, ascending.

    `expected_noise_percent` is a prior for pairs whose noise does not follow the machine's speed.
    """

    def __init__(
        self,
        hypotheses: Hypotheses,
        error_rates: ErrorRates,
        expected_noise_percent: float | None = None,
    ) -> None:
        self.hypotheses = hypotheses
        self.changes: list[float] = []
        tail_share = _TAIL_SHARE if hypotheses.tests_mean else 0.0
        self.superiority = EProcess(error_rates.alpha * (1 - tail_share))
        self.non_inferiority = EProcess(error_rates.beta)
        self._tail = EProcess(error_rates.alpha * _TAIL_SHARE)
        self._excesses: list[float] = []
        self._slacks: list[float] = []
        self._sums = (0.0, 0.0)
        self.is_mean_suspect = False
        self._order_effect = OrderEffect()
        unit_percent = hypotheses.unit.percent or math.inf
        self._strategy = BettingStrategy(
            None if expected_noise_percent is None else expected_noise_percent / unit_percent
        )

    def add_pair(self, baseline: float, current: float, current_first: bool | None) -> None:
        """`current_first` must be random. It is None where the two values have no order."""
        hypotheses = self.hypotheses
        self._sums = (self._sums[0] + baseline, self._sums[1] + current)
        level = 0.0
        if min(baseline, current) > 0 and (width := hypotheses.get_log_width(baseline, current)):
            level = hypotheses.sign * (math.log(baseline) + math.log(current)) / 2 / width
            if current_first is not None:
                current = self._remove_order_effect(baseline, current, current_first, width)
        excess = hypotheses.compute_excess(baseline, current)
        slack = hypotheses.compute_slack(baseline, current)

        bet_fraction = self._strategy.get_bet_fraction(level)
        score_width = self._get_score_width()
        self.superiority.add_score(excess / score_width, bet_fraction)
        self.non_inferiority.add_score(
            slack / score_width, bet_fraction * self._get_plausibility(score_width, bet_fraction)
        )
        if hypotheses.tests_mean:
            self._tail.add_score(excess * (abs(excess) > _TAIL_DIFFERENCE), _TAIL_BET_FRACTION)

        center = _get_median(self._excesses) if self._excesses else excess / 2
        residual = min(abs(excess - center), abs(excess))
        self._strategy.add_pair(residual, level, reaches_margin=slack <= 0)
        insort(self._excesses, excess)
        insort(self._slacks, slack)
        change = compute_percent_change(baseline, current)
        insort(self.changes, math.copysign(math.inf, current) if change is None else change)
        # Once the mean has disagreed with the median, it must clearly agree again. The tail process
        # only counts slow runs, so a mean at twice the margin is suspect without it.
        hysteresis = 0.4 if self.is_mean_suspect and self.non_inferiority.has_rejected else 0.0
        mean_slack = self._get_mean_slack()
        is_supported = self._tail.log_e_value > 0 or mean_slack <= -1
        self.is_mean_suspect = hypotheses.tests_mean and is_supported and mean_slack <= hysteresis

    def inherit_losses(self, earlier: SequentialPairedTest) -> None:
        """Continue a test whose pairs were discarded, so that both stay within one error rate."""
        self.superiority.log_e_value = min(0.0, earlier.superiority.log_e_value)
        self.non_inferiority.log_e_value = min(0.0, earlier.non_inferiority.log_e_value)
        self._tail.log_e_value = min(0.0, earlier._tail.log_e_value)

    @property
    def median_change(self) -> float:
        """In percent. Infinite or NaN where the baseline is zero."""
        return _get_median(self.changes)

    @property
    def median_slack(self) -> float:
        return _get_median(self._slacks)

    def get_regression_state(self) -> RegressionState:
        """`mean_regressed`: only some pairs are worse, but the mean has reached the margin."""
        is_non_inferior = self.non_inferiority.has_rejected
        if not is_non_inferior and self.superiority.has_rejected and self.median_slack <= 0:
            return "regressed"
        if self._tail.has_rejected and self._get_mean_slack() <= 0:
            return "regressed" if self.median_slack <= 0 else "mean_regressed"
        if is_non_inferior:
            return "mean_regression_unconfirmed" if self.is_mean_suspect else "ok"
        return "undecided"

    def get_improvement_state(self) -> bool | None:
        """True for a real move of any size, False for one below the margin, None while open."""
        if self.superiority.has_rejected:
            return True
        return False if self.non_inferiority.has_rejected else None

    def estimate_remaining_pairs(self) -> int | None:
        """At the rate that the evidence has grown so far. None when it has not grown."""
        process = self.superiority if self.median_slack <= 0 else self.non_inferiority
        return process.estimate_remaining_scores(len(self.changes))

    def _get_mean_slack(self) -> float:
        count = len(self.changes)
        return self.hypotheses.compute_slack(self._sums[0] / count, self._sums[1] / count)

    def _get_plausibility(self, score_width: float, bet_fraction: float) -> float:
        """Scales the bet on non-inferiority down while the change looks close to the margin.

        That keeps the rate of false passes clearly under β. Noisy pairs count for less.
        """
        if not self._slacks:
            return 1.0
        weight = len(self._slacks) * bet_fraction**2
        estimate = (_PRIOR_WEIGHT + weight * self.median_slack / score_width) / (
            _PRIOR_WEIGHT + weight
        )
        return min(max(estimate, _MIN_PLAUSIBILITY), 1.0)

    def _get_score_width(self) -> float:
        """Where earlier pairs agree closely, a small difference is already decisive."""
        if len(self._excesses) < 2:
            return _MAX_SCORE_WIDTH
        quartile = len(self._excesses) // 4
        spread = self._excesses[~quartile] - self._excesses[quartile]
        return min(max(2 * spread, _TIE), _MAX_SCORE_WIDTH)

    def _remove_order_effect(
        self, baseline: float, current: float, current_first: bool, width: float
    ) -> float:
        """`current` without the cost of its position, which is then learned from this pair."""
        order_sign = -1 if current_first else 1
        effect = self._order_effect.get_estimate()
        # The first pairs cannot tell an effect of the order from one of the change.
        if len(self._excesses) > 2:
            excess = self.hypotheses.compute_excess(baseline, current)
            self._order_effect.add_residual(order_sign * (excess - _get_median(self._excesses)))
        else:
            self._order_effect.add_residual(0.0)
        log_factor = -self.hypotheses.sign * order_sign * effect * width
        return current * math.exp(max(-10.0, min(10.0, log_factor)))


def _get_median(ordered: Sequence[float]) -> float:
    middle = len(ordered) // 2
    return (ordered[middle] + ordered[~middle]) / 2
