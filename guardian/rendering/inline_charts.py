"""The geometry of the small charts inside table rows, on a scale from 0 to 100.

The templates draw them as SVG, so that a table of any length needs no chart library.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from guardian.model.comparison import MetricComparison

_MARGIN = 4


class Gauge(NamedTuple):
    """The positions of a change, its interval, and the ranges that count as a regression."""

    zero: float
    change: float | None
    interval: tuple[float, ...]
    regression_ranges: list[tuple[float, float]]


def get_signed_thresholds(metric: MetricComparison) -> list[float]:
    """The signed changes at which a metric regresses: both, when its direction is unknown."""
    signs = {"higher_is_worse": [1], "lower_is_worse": [-1], None: [1, -1]}[metric.direction]
    return [sign * metric.threshold_percent for sign in signs]


def compute_gauges(metrics: Sequence[MetricComparison]) -> list[Gauge]:
    """One gauge for each metric, on a shared scale.

    The scale is linear near the threshold and logarithmic beyond, so that one huge change does
    not flatten the others.
    """
    linear_range = max((metric.threshold_percent for metric in metrics), default=0) or 10
    percents = [
        value for m in metrics for value in (m.change_percent or 0, *(m.interval_percent or ()))
    ]
    low = math.asinh(min([-2 * linear_range, *percents]) / linear_range)
    high = math.asinh(max([2 * linear_range, *percents]) / linear_range)

    def get_position(percent: float) -> float:
        fraction = (math.asinh(percent / linear_range) - low) / (high - low)
        return round(_MARGIN + fraction * (100 - 2 * _MARGIN), 1)

    return [
        Gauge(
            get_position(0),
            None if metric.change_percent is None else get_position(metric.change_percent),
            tuple(map(get_position, metric.interval_percent or ())),
            [
                (0, get_position(threshold))
                if math.copysign(1, threshold) < 0
                else (get_position(threshold), 100)
                for threshold in get_signed_thresholds(metric)
            ],
        )
        for metric in metrics
    ]


def format_sparkline_points(values: Sequence[float], max_points: int = 120) -> str:
    """The points of an SVG polyline through at most about `max_points` of the values."""
    values = values[::-1][:: len(values) // max_points + 1][::-1]
    low = min(values)
    high = max(values)
    heights = [(value - low) / (high - low) if high > low else 0.5 for value in values]
    last_index = max(1, len(values) - 1)
    return " ".join(
        f"{100 * index / last_index:.1f},{90 - 80 * height:.0f}"
        for index, height in enumerate(heights)
    )
