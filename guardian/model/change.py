"""The size and the sign of a change between two values."""

import math

from guardian.model.units import Direction


def compute_percent_change(baseline: float, current: float) -> float | None:
    """(current − baseline) / |baseline| in percent. None for a move away from zero.

    The result is rounded, so that a change exactly at a threshold stays exactly there.
    """
    if baseline == 0:
        return 0.0 if current == 0 else None
    change = round((current - baseline) / abs(baseline) * 100, 9)
    return change if math.isfinite(change) else None


def get_regression_sign(direction: Direction) -> int:
    """The sign of a change that is a regression: 1 where higher is worse, else -1."""
    return 1 if direction == "higher_is_worse" else -1
