"""Ratios from paired measurements, with their uncertainty, on a logarithmic scale."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

# A step's estimate exceeds its 95% margin by this factor. With many metrics and commits, a plain
# 5% test would name false steps.
_STEP_MARGIN_FACTOR = 1.5
# The interval of a confidence sequence spans about 2.7 standard errors on each side. A one-sided
# 5% bound at a fixed number of pairs takes 1.65.
_ONE_SIDED_FACTOR = 0.6


class LogRatio(NamedTuple):
    """`margin` is the half-width of a 95% interval: 0 for an exact ratio, infinite if unknown."""

    value: float
    margin: float

    @classmethod
    def from_percent(cls, change: float, interval: Sequence[float] | None) -> Self:
        """`change` is above -100."""
        if not interval or interval[0] <= -100:
            return cls(math.log1p(change / 100), math.inf)
        low, high = (math.log1p(bound / 100) for bound in interval)
        return cls(math.log1p(change / 100), (high - low) / 2)

    @classmethod
    def pool(cls, ratios: Sequence[Self]) -> Self:
        """The inverse-variance mean of independent estimates of one ratio."""
        best = min(ratios, key=lambda ratio: ratio.margin)
        if best.margin in (0, math.inf):
            return best
        weights = [(best.margin / ratio.margin) ** 2 for ratio in ratios]
        total = sum(weight * ratio.value for weight, ratio in zip(weights, ratios, strict=True))
        return cls(total / sum(weights), best.margin / math.sqrt(sum(weights)))

    def multiply(self, other: Self) -> Self:
        """The product of two independent ratios."""
        return type(self)(self.value + other.value, math.hypot(self.margin, other.margin))

    def invert(self) -> Self:
        return type(self)(-self.value, self.margin)

    @property
    def percent(self) -> float:
        return round(100 * math.expm1(self.value), 9) + 0.0

    @property
    def interval_percent(self) -> tuple[float, float] | None:
        if self.margin == math.inf:
            return None
        low = self._replace(value=self.value - self.margin)
        high = self._replace(value=self.value + self.margin)
        return low.percent, high.percent

    def is_shift(self, resolution_percent: float, margin_factor: float = 1) -> bool:
        """Whether it differs from 1 beyond its margin, and by at least half the resolution."""
        is_significant = abs(self.value) > margin_factor * self.margin
        return is_significant and abs(self.percent) >= resolution_percent / 2

    def is_step(self, resolution_percent: float) -> bool:
        """`is_shift` at the stricter level that naming a commit requires."""
        return self.is_shift(resolution_percent, _STEP_MARGIN_FACTOR)

    def is_within(self, resolution_percent: float) -> bool:
        """Whether a change of `resolution_percent` is ruled out, at about 5% in each direction."""
        return abs(self.value) + _ONE_SIDED_FACTOR * self.margin < math.log1p(
            resolution_percent / 100
        )
