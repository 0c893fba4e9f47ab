"""How long a sample is, and how many calls it takes."""

import math

from guardian.benchmark.observation import ObservationPair, SampleRequest

_MAX_STEP_COUNT = 6
_MAX_FIRST_ITERATIONS = 10_000
_MAX_ITERATIONS = 10**9
_PERIODIC_CALL_COUNTS = (64, 16)  # 64 calls show a cost that every 50th one pays
_SELF_TIMED_FACTOR = 4  # a wall clock on a shared core is off by up to a time slice
_PAIRS_PER_DOUBLING = 8
_MAX_GROWTH = 8
_SLOW_CALL_SECONDS = 0.01
_MAX_FIRST_CALL_SHARE = 0.1


class Calibration:
    """Finds a number of iterations for both sides, from calls after each process's first.

    The first call may cost a thousand times a later one, so it never sets the number.
    """

    def __init__(self, threshold_percent: float, benchmark_count: int) -> None:
        self._seconds = min(max(0.1 / (threshold_percent or 10), 0.01), 0.1)
        self._max_periodic_seconds = min(1.5 / benchmark_count, 0.5)
        self._first_call_seconds: list[float] = []
        self._call_seconds = math.inf
        self._iterations = 1
        self._first_call_share = 0.0  # what the first call would add to a sample
        self._needs_warm_up = False
        self._step_count = 0
        self.is_complete = False

    def add_pair(self, pair: ObservationPair) -> None:
        """Take the warm-up, and then pairs that ran alone until it is complete."""
        sides = [side for side in pair.sides if side.iterations and side.timed_seconds is not None]
        costs = [max((s.timed_seconds or 0) / (s.iterations or 1), 1e-10) for s in sides]
        if not self._step_count and any(side.timed_seconds for side in pair.sides):
            is_self_timed = not any(side.cpu_clock for side in pair.sides)
            self._seconds *= _SELF_TIMED_FACTOR if is_self_timed else 1
        self._step_count += 1
        if not costs:
            self.is_complete = True
            return
        self._call_seconds = max(costs)
        affordable = self._max_periodic_seconds / self._call_seconds
        periodic_count = next((n for n in _PERIODIC_CALL_COUNTS if n <= affordable), 1)
        iterations = max(self._count_iterations(self._seconds), periodic_count)
        if self._step_count == 1:  # one cheap call says little about the next thousands
            self._first_call_seconds = costs
            self._needs_warm_up = True
            self._first_call_share = math.inf
            self._iterations = min(iterations, _MAX_FIRST_ITERATIONS)
            return
        # A periodic cost raises the mean, and must not shrink the sample below its own period.
        iterations = max(iterations, min(self._iterations, _PERIODIC_CALL_COUNTS[0]))
        is_capped = any((side.iterations or 1) < self._iterations / 2 for side in sides)
        is_close = self._iterations / 2 <= iterations <= 2 * self._iterations
        is_close &= self._iterations >= periodic_count
        self.is_complete = is_close or is_capped or self._step_count >= _MAX_STEP_COUNT
        if not self.is_complete:
            self._iterations = iterations
            return
        costs_by_side = zip(self._first_call_seconds, costs, strict=False)
        self._first_call_share = max(
            (first - later) / (later * self._iterations) for first, later in costs_by_side
        )
        self._needs_warm_up = min(costs) < _SLOW_CALL_SECONDS or self._first_call_share > 0.2

    def build_request(self, pair_count: int) -> SampleRequest:
        """Samples grow while `pair_count` pairs have not sufficed: longer ones are quieter."""
        growth = min(2 ** (pair_count // _PAIRS_PER_DOUBLING), _MAX_GROWTH)
        seconds = self._seconds * growth
        iterations = max(self._iterations, self._count_iterations(seconds) if growth > 1 else 1)
        return SampleRequest(
            iterations, seconds, self._needs_warm_up, self._first_call_share > _MAX_FIRST_CALL_SHARE
        )

    def _count_iterations(self, seconds: float) -> int:
        return min(max(1, round(seconds / self._call_seconds)), _MAX_ITERATIONS)
