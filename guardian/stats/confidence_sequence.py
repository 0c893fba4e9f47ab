"""A 95% confidence sequence for a median: an interval that holds wherever sampling stops."""

import math
from collections.abc import Iterable
from functools import cache

MIN_PAIR_COUNT = 6  # the fewest observations that bound a median with 95% confidence

_BET_MIXTURE = ((0.95, 0.73), (0.65, 0.1), (0.4, 0.1), (0.2, 0.07))  # (bet fraction, weight)
_REJECTION_E_VALUE = 40  # 2.5% at each end


def compute_median_interval(values: Iterable[float]) -> tuple[float, float] | None:
    """Two order statistics that bound the median. None with fewer than MIN_PAIR_COUNT values."""
    ordered = sorted(values)
    rank = compute_interval_rank(len(ordered))
    return (ordered[rank], ordered[~rank]) if rank >= 0 else None


@cache
def compute_interval_rank(count: int) -> int:
    """How many of `count` values lie beyond each end of the interval. Negative with too few.

    A candidate median is rejected when a mixture of sign bets against it reaches the e-value 40.
    """

    def compute_e_value(loss_count: int) -> float:
        win_count = count - loss_count
        return sum(
            weight * math.exp(min(win_count * math.log1p(bet) + loss_count * math.log1p(-bet), 50))
            for bet, weight in _BET_MIXTURE
        )

    return next(n for n in range(count + 1) if compute_e_value(n) < _REJECTION_E_VALUE) - 1
