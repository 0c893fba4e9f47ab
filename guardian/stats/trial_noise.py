"""Noise estimated from a ledger alone: the distance of non-improving trials from the incumbent.

That distance also contains the true cost of bad changes, and the incumbent's selection bias. Both
inflate the estimate, so the resulting threshold is conservative.
"""

from collections.abc import Mapping
from heapq import nsmallest
from statistics import median

from guardian.stats.student_t import compute_t_critical_value

_NEIGHBOR_COUNT = 10  # trials that estimate the local noise
_HALF_NORMAL_MEDIAN = 0.6745  # the median of |x| for a standard normal x


def compute_noise_threshold(
    distances: Mapping[int, float], trial_number: int, degrees_of_freedom: int
) -> float | None:
    """The change that noise exceeds with probability 5% at `trial_number`.

    `distances` are keyed by trial number. Noise varies over time, so the larger of the local and
    the global estimate is used. None if `distances` is empty.
    """
    if not distances:
        return None
    neighbors = nsmallest(_NEIGHBOR_COUNT, distances, key=lambda other: abs(other - trial_number))
    local_distance = median(distances[neighbor] for neighbor in neighbors)
    standard_deviation = max(median(distances.values()), local_distance) / _HALF_NORMAL_MEDIAN
    return compute_t_critical_value(degrees_of_freedom) * standard_deviation
