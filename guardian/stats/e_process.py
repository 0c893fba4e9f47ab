"""An anytime-valid test by betting (Waudby-Smith and Ramdas, 2024)."""

import math
from dataclasses import dataclass


@dataclass
class EProcess:
    """Tests the null hypothesis E[score] <= 0, and may be inspected after every score.

    By Ville's inequality, it rejects a true null with probability at most `significance_level`.
    A rejection is final.
    """

    significance_level: float
    log_e_value: float = 0.0
    has_rejected: bool = False

    def add_score(self, score: float, bet_fraction: float) -> None:
        """`score` is clipped to [-1, 1]. `bet_fraction` is in [0, 1), and must not depend on it."""
        self.log_e_value += math.log1p(bet_fraction * max(-1.0, min(1.0, score)))
        self.has_rejected |= self.log_e_value >= -math.log(self.significance_level)

    def estimate_remaining_scores(self, score_count: int) -> int | None:
        """How many more would reject, at the growth of the first `score_count`. None without."""
        if self.log_e_value <= 0.1:
            return None
        total = score_count * -math.log(self.significance_level) / self.log_e_value
        return max(0, math.ceil(total - score_count))
