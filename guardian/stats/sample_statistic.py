"""The statistic that reduces the samples of one launch to one observation."""

import math
from collections.abc import Sequence
from statistics import fmean, median

_MIN_TAIL_SAMPLE_COUNTS = (("p99", 200), ("p95", 100))  # for a tail that nobody asked for


def compute_statistic(samples: Sequence[float], statistic: str) -> float:
    """`statistic` is `median`, `mean` or `pNN`, a percentile with linear interpolation."""
    if len(samples) == 1:
        return samples[0]
    if statistic == "median":
        return median(samples)
    if statistic == "mean":
        return fmean(samples)
    ordered = sorted(samples)
    position = (len(ordered) - 1) * float(statistic[1:]) / 100
    low = ordered[math.floor(position)]
    return low + (ordered[math.ceil(position)] - low) * (position % 1)


def get_min_sample_count(statistic: str) -> int:
    """The fewest samples of which one is expected beyond the percentile."""
    if not statistic.startswith("p"):
        return 1
    percent = float(statistic[1:])
    return math.ceil(round(100 / min(percent, 100 - percent), 6))


def list_secondary_statistics(sample_count: int, regression_sign: int | None) -> list[str]:
    """What is judged beside the median: the mean, and with enough samples the harmful tail."""
    if sample_count < 3:
        return []
    tails = [name for name, count in _MIN_TAIL_SAMPLE_COUNTS if sample_count >= count]
    if not tails or regression_sign is None:
        return ["mean"]
    return ["mean", tails[0] if regression_sign > 0 else f"p{100 - int(tails[0][1:])}"]
