"""A metric's level and noise, estimated from its latest commits."""

import math
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import polars as pl

MIN_BASELINE_COMMITS = 10  # earlier commits that an estimate of the noise requires

_LEVEL_WINDOW = 5  # commits whose median is the level
_NOISE_WINDOW = 20  # differences between commits; few, because shared machines change
# For normal noise, the 80th percentile of the absolute differences is 1.81 standard deviations.
# Real steps fall into the remaining 20%.
_NOISE_QUANTILE = 0.8
_QUANTILE_IN_DEVIATIONS = 1.81
# The false alarm rate per run under normal noise. Real noise has far heavier tails.
_NOMINAL_ERROR_RATE = 0.002


class RollingBaseline(NamedTuple):
    """`noise` is a standard deviation: of the logarithm if `relative`, else of the value."""

    commits: int
    level: float
    last: float
    noise: float
    relative: bool

    def compute_prediction_margin(self, start: float, end: float, metric_count: int) -> float:
        """How far noise can move one of `metric_count` values from `start` toward `end`."""
        margin = _compute_critical_value(metric_count) * self.noise
        if not self.relative:
            return margin
        return abs(start * math.expm1(math.copysign(min(margin, 100), end - start)))


def aggregate_rolling_baseline() -> list[pl.Expr]:
    """The fields of `RollingBaseline`, for groups with a column `value` in commit order."""
    window = pl.col("value").tail(_NOISE_WINDOW + 1)
    is_relative = window.min() > 0
    log_quantile = window.log().diff().abs().quantile(_NOISE_QUANTILE, "linear")
    linear_quantile = window.diff().abs().quantile(_NOISE_QUANTILE, "linear")
    quantile = pl.when(is_relative).then(log_quantile).otherwise(linear_quantile)
    return [
        pl.len().alias("commits"),
        window.tail(_LEVEL_WINDOW).median().alias("level"),
        window.last().alias("last"),
        (quantile / _QUANTILE_IN_DEVIATIONS).fill_null(0).alias("noise"),
        is_relative.alias("relative"),
    ]


@cache
def _compute_critical_value(metric_count: int) -> float:
    """One-sided, with a Bonferroni correction."""
    return -NormalDist().inv_cdf(_NOMINAL_ERROR_RATE / metric_count)
