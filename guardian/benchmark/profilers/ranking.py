"""Which functions account for a regression, given profiles of both sides.

A profile gives each function's share of the cost, which a change in the machine's speed does not
move. The timed samples give the ratio of the two totals. A function's growth, as a fraction of the
baseline's total, is therefore `ratio * current share - baseline share`.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, variance
from typing import NamedTuple

from guardian.benchmark.profilers.profile import Profile

SIGNIFICANCE_LEVEL = 0.05  # one-sided, and divided among the functions (Bonferroni)
MAX_HOTSPOTS = 5
_OVERDISPERSION = 2.0  # consecutive samples are correlated, so they vary more than binomial ones
_MIN_SHARE_OF_GROWTH = 0.1
_MIN_GROWTH = 0.01


class FunctionGrowth(NamedTuple):
    """`share` is the function's fraction of the growth of all functions that grew."""

    label: str
    share: float


class _Estimate(NamedTuple):
    """A function's mean share on one side, and the variance of that mean."""

    share: float
    variance: float


def rank_functions(
    baseline: Sequence[Profile], current: Sequence[Profile], ratio: float
) -> list[FunctionGrowth]:
    """The functions that grew significantly, worst first. Each side has one profile per launch.

    Any error in `ratio` makes every unchanged function seem to grow. So a function is named only
    if its share rose significantly, or if its growth is significant and most of the total.
    """
    labels = {label for profile in current for label in profile.function_shares}
    estimates = {
        label: (_estimate_share(baseline, label), _estimate_share(current, label))
        for label in sorted(labels)
    }
    growth = {label: ratio * new.share - old.share for label, (old, new) in estimates.items()}
    total_growth = max(ratio - 1, sum(value for value in growth.values() if value > 0))
    tested_count = sum(new.share * ratio >= _MIN_GROWTH for _, new in estimates.values())
    critical_value = NormalDist().inv_cdf(1 - SIGNIFICANCE_LEVEL / max(1, tested_count))
    ranked = []
    for label, (old, new) in estimates.items():
        if growth[label] < max(_MIN_GROWTH, _MIN_SHARE_OF_GROWTH * total_growth):
            continue
        share_error = math.sqrt(old.variance + new.variance)
        growth_error = math.sqrt(old.variance + ratio**2 * new.variance)
        has_share_risen = new.share - old.share > max(critical_value * share_error, 0.001)
        is_dominant = growth[label] > max(total_growth / 2, critical_value * growth_error)
        if has_share_risen or is_dominant:
            ranked.append(FunctionGrowth(label, growth[label] / total_growth))
    return sorted(ranked, key=lambda function: -function.share)[:MAX_HOTSPOTS]


def _estimate_share(profiles: Sequence[Profile], label: str) -> _Estimate:
    """The variance is the larger of the sampling error and the spread between launches."""
    shares = [profile.function_shares.get(label, 0.0) for profile in profiles]
    sample_counts = [profile.sample_count for profile in profiles]
    sample_count = sum(sample_counts)
    share = fmean(shares, sample_counts if sample_count else None)
    if not sample_count:  # counted exactly, or too short for a single sample
        return _Estimate(share, 0.0 if profiles[0].total_cost else 1.0)
    # Agresti and Coull's adjustment keeps the variance positive for a share of 0 or 1.
    adjusted = (share * sample_count + 2) / (sample_count + 4)
    sampling_variance = _OVERDISPERSION * adjusted * (1 - adjusted) / (sample_count + 4)
    launch_variance = variance(shares) / len(shares) if len(shares) > 1 else 0.0
    return _Estimate(share, max(sampling_variance, launch_variance))
