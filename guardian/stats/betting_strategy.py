"""How much to bet on a pair, and how much of its difference the order of execution explains.

Both depend only on earlier pairs and on the present pair's level, never on its order. So the
constants here change the number of pairs that a verdict takes, and not its error rates.
"""

from collections import deque

_DECAY = 0.85  # the weight that the running averages keep from one pair to the next
_PRIOR_WEIGHT = 1.5
_DEFAULT_NOISE = 0.8
_HALF_BET_NOISE = 1.35  # the noise at which the bet fraction is one half
_MAX_RESIDUAL = 3  # caps the influence of an outlier


class BettingStrategy:
    """Bets less while pairs are noisy. All quantities are in units of the margin.

    Without `expected_noise`, the sides run one after the other on a machine whose speed moves, so
    it also bets less on a pair that is slow or whose level jumped. With it, the first bet stays
    for as long as all pairs fall on one side of the margin, so that a clear result comes early.
    """

    def __init__(self, expected_noise: float | None) -> None:
        prior = _DEFAULT_NOISE if expected_noise is None else min(expected_noise, _DEFAULT_NOISE)
        self._noise_sum = prior * _PRIOR_WEIGHT
        self._noise_weight = _PRIOR_WEIGHT
        self._recent_levels: deque[float] = deque(maxlen=12 if expected_noise is None else 0)
        self._outcomes: set[bool] = set() if expected_noise is not None else {False, True}
        self._prior = prior

    def get_bet_fraction(self, level: float) -> float:
        noise = self._noise_sum / self._noise_weight
        if len(self._outcomes) < 2:
            noise = min(noise, self._prior)
        if levels := self._recent_levels:
            jump = min(abs(level - levels[-1]), _MAX_RESIDUAL)
            excess = min(max(level - sorted(levels)[len(levels) // 5], 0), _MAX_RESIDUAL)
            noise = 0.5 * noise + 0.3 * jump + 0.2 * excess
        return min(max(1 / (1 + float((noise / _HALF_BET_NOISE) ** 1.5)), 0.25), 0.97)

    def add_pair(self, residual: float, level: float, reaches_margin: bool) -> None:
        self._outcomes.add(reaches_margin)
        self._noise_sum = _DECAY * self._noise_sum + min(residual, _MAX_RESIDUAL)
        self._noise_weight = _DECAY * self._noise_weight + 1
        self._recent_levels.append(level)


class OrderEffect:
    """The recent cost of running second, shrunk to zero unless it is clear."""

    def __init__(self) -> None:
        self._sum = 0.0
        self._sum_of_squares = 0.0
        self._weight = 0.0

    def get_estimate(self) -> float:
        if not (self._sum**2):
            return 0.0
        shrinkage = max(0.0, 1 - 2 * self._sum_of_squares / self._sum**2)
        return shrinkage * self._sum / self._weight

    def add_residual(self, residual: float) -> None:
        """`residual` is the second run minus the first, without the effect of the change."""
        clipped = max(-5.0, min(5.0, residual))
        self._sum = _DECAY * self._sum + clipped
        self._sum_of_squares = _DECAY**2 * self._sum_of_squares + clipped**2
        self._weight = _DECAY * self._weight + 1
