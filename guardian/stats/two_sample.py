"""The uncertainty of a statistic, and of its difference, for samples that were not interleaved."""

import math
from array import array
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple, Self

lazy import numpy as np

from guardian.stats.student_t import compute_t_critical_value

# The expected range of n normal samples, in standard deviations (Tippett's d2).
_EXPECTED_RANGE = {2: 1.128, 3: 1.693, 4: 2.059}
_NORMAL_IQR = 1.349
_MEDIAN_STANDARD_ERROR_RATIO = math.sqrt(math.pi / 2)  # relative to the mean's
_Z = NormalDist().inv_cdf(0.975)
# With fewer samples, even the extremes do not bound the median with 95% confidence.
_MIN_ORDER_STATISTIC_COUNT = 6
_MAX_LIST_SIZE = 100_000  # larger samples are sorted without a Python object for each


class SortedSamples(NamedTuple):
    """One or more finite samples, in ascending order. `statistic` is median, mean or pNN."""

    values: Sequence[float]
    statistic: str = "median"

    @classmethod
    def from_samples(cls, samples: Sequence[float], statistic: str = "median") -> Self:
        if len(samples) > _MAX_LIST_SIZE:
            return cls(array("d", np.sort(np.asarray(samples, float)).tobytes()), statistic)
        return cls(sorted(samples), statistic)

    @property
    def size(self) -> int:
        return len(self.values)

    @property
    def estimate(self) -> float:
        probability = self._probability
        return fmean(self.values) if probability is None else self.compute_quantile(probability)

    def compute_quantile(self, probability: float) -> float:
        """Interpolate linearly between the order statistics."""
        index, weight = divmod(probability * (self.size - 1), 1)
        lower = self.values[int(index)]
        return lower * (1 - weight) + self.values[int(index) + 1] * weight if weight else lower

    def estimate_standard_deviation(self) -> float | None:
        """None for one sample. From five on it uses the quartiles, which ignore an outlier."""
        if self.size >= 5:
            return (self.compute_quantile(0.75) - self.compute_quantile(0.25)) / _NORMAL_IQR
        expected_range = _EXPECTED_RANGE.get(self.size)
        return expected_range and (self.values[-1] - self.values[0]) / expected_range

    def compute_bound(self, sign: int) -> float:
        """The distance from `estimate` to its upper (`sign` 1) or lower (-1) 97.5% bound.

        For a quantile of six or more samples, the bound is an order statistic and assumes no
        distribution. Otherwise it is Student's. It is 0 for a single sample.
        """
        if self.size == 1:
            return 0.0
        probability = self._probability
        if probability is None or self.size < _MIN_ORDER_STATISTIC_COUNT:
            mean = fmean(self.values)
            deviation = math.hypot(*(v - mean for v in self.values)) / math.sqrt(self.size - 1)
            margin = compute_t_critical_value(self.size - 1) * deviation / math.sqrt(self.size)
            return max(0.0, margin + sign * (mean - self.estimate))
        # The normal approximation of the binomial rank, counted from the bound's end.
        share = 1 - probability if sign > 0 else probability
        rank = math.floor(self.size * share + 0.5 - _Z * math.sqrt(self.size * share * (1 - share)))
        index = max(1, rank) - 1
        return abs(self.values[~index if sign > 0 else index] - self.estimate)

    @property
    def _probability(self) -> float | None:
        if self.statistic == "mean":
            return None
        return 0.5 if self.statistic == "median" else float(self.statistic[1:]) / 100


def compute_margin_of_error(baseline: SortedSamples, current: SortedSamples) -> float | None:
    """The half-width of a 95% interval for the difference of the estimates. None with no repeats.

    A side with a single sample is assumed to have the other's spread.
    """
    if baseline.statistic != "median" and baseline.size + current.size > 2:
        sign = 1 if current.estimate > baseline.estimate else -1
        return math.hypot(baseline.compute_bound(sign), current.compute_bound(-sign))
    deviations = [side.estimate_standard_deviation() for side in (baseline, current)]
    if not (known := [deviation for deviation in deviations if deviation is not None]):
        return None
    standard_error = math.hypot(
        known[0] / math.sqrt(baseline.size), known[-1] / math.sqrt(current.size)
    )
    # At least two degrees of freedom, so that too few samples never excuse a large change.
    t = compute_t_critical_value(max(2, baseline.size + current.size - 2))
    return t * _MEDIAN_STANDARD_ERROR_RATIO * standard_error


def are_samples_separated(baseline: SortedSamples, current: SortedSamples) -> bool:
    """Whether the two ranges are disjoint, beyond what chance would give at 5%.

    That takes eight samples. With fewer, the gap must also be far wider than one of the ranges, so
    that an outlier on the other side excuses nothing.
    """
    first, second = baseline.values, current.values
    gap = max(second[0] - first[-1], first[0] - second[-1])
    if gap <= 0 or min(len(first), len(second)) < 3:
        return False
    narrower_range = min(first[-1] - first[0], second[-1] - second[0])
    return len(first) + len(second) >= 8 or gap > 3 * narrower_range
