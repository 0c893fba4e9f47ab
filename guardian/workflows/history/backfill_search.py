"""Which commit a backfill measures next. Commits are indexes into the range, oldest first.

A coarse grid is measured against the anchor. Each gap across which a metric's level shifts is
bisected down to neighboring commits, which are then compared directly. That independent comparison
decides whether a step is named. A gap that is neither shifted nor flat gets more pairs.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from guardian.stats.confidence_sequence import MIN_PAIR_COUNT
from guardian.stats.log_ratio import LogRatio

_GRID_INTERVAL_COUNT = 8
_MAX_REPEAT_COUNT = 3  # comparisons of the same commits, each with twice the pairs of the last
_POOL_SIZE = 3  # commits on each side of a gap
# Priorities, highest first: cover the range, follow the shifts, then reduce the uncertainty.
_COVERAGE, _SHIFT, _PRECISION = 2, 1, 0


class ComparisonRequest(NamedTuple):
    """Compare `head` with `base`, or with the anchor if `base` is None."""

    base: int | None
    head: int
    pair_count: int
    metrics: tuple[str, ...]


class _Candidate(NamedTuple):
    priority: int
    size: float
    base: int | None
    head: int


class _Level(NamedTuple):
    commit: int
    ratio: LogRatio


class _Gap(NamedTuple):
    """Two consecutive measured commits. `score` is the evidence for a shift of `size`."""

    low: _Level
    high: _Level
    is_shifted: bool
    score: float
    size: float


@dataclass
class _MetricState:
    """`ratios` are by (base, head), where None stands for a comparison that gave no ratio."""

    resolution: float
    ratios: dict[tuple[int | None, int], list[LogRatio | None]] = field(default_factory=dict)

    def get_ratio(self, base: int | None, head: int) -> LogRatio | None:
        ratios = [ratio for ratio in self.ratios.get((base, head), ()) if ratio is not None]
        return LogRatio.pool(ratios) if ratios else None

    def count_comparisons(self, base: int | None, head: int) -> int:
        return len(self.ratios.get((base, head), ()))

    def list_levels(self) -> list[_Level]:
        """The ratio to the anchor of each commit that has one, in order."""
        heads = sorted(head for base, head in self.ratios if base is None)
        return [_Level(head, ratio) for head in heads if (ratio := self.get_ratio(None, head))]

    def list_open_gaps(self, levels: Sequence[_Level]) -> list[_Gap]:
        """The gaps that are shifted or undecided, by binary segmentation of `levels`.

        A lasting step moves all commits after it, so each gap is also judged on the pooled levels
        on either side, up to the next shift.
        """
        gaps = []
        for index, (low, high) in enumerate(pairwise(levels), 1):
            left = LogRatio.pool([item.ratio for item in levels[:index][-_POOL_SIZE:]])
            right = LogRatio.pool([item.ratio for item in levels[index:][:_POOL_SIZE]])
            local = high.ratio.multiply(low.ratio.invert())
            pooled = right.multiply(left.invert())
            direct = self.get_ratio(low.commit, high.commit)
            is_lasting = pooled.is_shift(self.resolution) and pooled.value * local.value > 0
            is_shifted = local.is_shift(self.resolution, 0 if is_lasting else 1)
            is_flat = local.is_within(self.resolution) or pooled.is_within(self.resolution)
            if direct:
                is_flat = direct.is_within(self.resolution) and not direct.is_step(self.resolution)
                is_shifted = not is_flat
            if is_shifted or not is_flat:
                score = max(abs(item.value) / max(item.margin, 1e-12) for item in (local, pooled))
                gaps.append(_Gap(low, high, is_shifted, score, abs(local.value)))
        if not (shifted := [gap for gap in gaps if gap.is_shifted]):
            return gaps
        best = max(shifted, key=lambda gap: gap.score)
        split = levels.index(best.high)
        return [*self.list_open_gaps(levels[:split]), best, *self.list_open_gaps(levels[split:])]


class BackfillSearch:
    """`resolutions` has the smallest step to find in each metric, in percent.

    `anchor_index` is None if the anchor is outside the range. At most `max_commits` distinct
    commits of the range are measured.
    """

    def __init__(
        self,
        commit_count: int,
        anchor_index: int | None,
        resolutions: Mapping[str, float],
        max_commits: int | None = None,
    ) -> None:
        self._last_index = commit_count - 1
        self._max_commits = max_commits or commit_count
        # A small budget is saved for bisection.
        interval_count = _GRID_INTERVAL_COUNT
        if self._max_commits < commit_count:
            interval_count = min(interval_count, max(1, self._max_commits // 4))
        self._max_gap = -(-self._last_index // interval_count)
        self._states = {name: _MetricState(value) for name, value in resolutions.items()}
        self.visited: set[int] = set()
        if anchor_index is not None:
            exact = dict.fromkeys(resolutions, LogRatio(0, 0))
            self.add_result(None, anchor_index, resolutions, exact)

    def add_result(
        self, base: int | None, head: int, metrics: Collection[str], ratios: Mapping[str, LogRatio]
    ) -> None:
        """Record a comparison of `metrics`. One that is not in `ratios` failed."""
        self.visited.add(head)
        for name in self._states.keys() & {*metrics, *ratios}:
            self._states[name].ratios.setdefault((base, head), []).append(ratios.get(name))

    def select_next_comparison(self) -> ComparisonRequest | None:
        """The most urgent comparison within the budget, for every metric that needs it."""
        has_budget = len(self.visited) < self._max_commits
        candidates = [
            (candidate, name)
            for name, state in self._states.items()
            for candidate in self._list_candidates(state)
            if has_budget or candidate.head in self.visited
        ]
        if not candidates:
            return None
        _, _, base, head = max((item for item, _ in candidates), key=lambda item: item[:2])
        names = dict.fromkeys(name for item, name in candidates if item[2:] == (base, head))
        repeat_count = min(self._states[name].count_comparisons(base, head) for name in names)
        pair_count = MIN_PAIR_COUNT * 2 ** (repeat_count + (base is not None))
        return ComparisonRequest(base, head, pair_count, tuple(names))

    @property
    def is_complete(self) -> bool:
        return not any(next(self._list_candidates(state), None) for state in self._states.values())

    def list_imprecise_metrics(self) -> list[str]:
        """The metrics with a gap that is neither shifted nor flat at their resolution."""
        names = []
        for name, state in self._states.items():
            gaps = state.list_open_gaps(state.list_levels())
            changes = (state.get_ratio(gap.low.commit, gap.high.commit) for gap in gaps)
            if not all(change and change.is_step(state.resolution) for change in changes):
                names.append(name)
        return names

    def _list_candidates(self, state: _MetricState) -> Iterator[_Candidate]:
        attempted = sorted(head for base, head in state.ratios if base is None)
        if range_ends := sorted({0, self._last_index}.difference(attempted)):
            yield _Candidate(_COVERAGE, self._last_index + 1, None, range_ends[0])
            return
        levels = state.list_levels()
        first = levels[0].commit if levels else 0
        last = levels[-1].commit if levels else self._last_index
        for low, high in pairwise(attempted):
            # Where the range starts or ends with broken commits, find the outermost that works.
            is_outer = high == first or low == last
            if high - low > self._max_gap or (is_outer and high - low > 1):
                priority = _COVERAGE if high - low > self._max_gap else _PRECISION
                yield _Candidate(priority, high - low, None, (low + high) // 2)
        for gap in state.list_open_gaps(levels):
            low = gap.low.commit
            high = gap.high.commit
            if gap.is_shifted:
                broken = [index for index in attempted if low < index < high]
                yield from _bisect_gap(state, low, high, broken, gap.size)
                continue
            # More pairs for an end help only while it contributes much of the uncertainty.
            ends = sorted((gap.low, gap.high), key=lambda end: end.ratio.margin, reverse=True)
            for end in ends:
                has_repeats = state.count_comparisons(None, end.commit) < _MAX_REPEAT_COUNT
                if has_repeats and end.ratio.margin >= ends[0].ratio.margin / 2:
                    yield _Candidate(_PRECISION, gap.size, None, end.commit)
                    break


def _bisect_gap(
    state: _MetricState, low: int, high: int, broken: list[int], size: float
) -> Iterator[_Candidate]:
    """Narrow a shift from both sides of its broken commits, and then compare its ends directly."""
    bounds = [low, *broken, high]
    for start, end in (bounds[:2], bounds[-2:]):
        if end - start > 1:
            yield _Candidate(_SHIFT, size, None, (start + end) // 2)
            return
    direct = state.get_ratio(low, high)
    count = state.count_comparisons(low, high)
    if direct is None or direct.is_step(state.resolution):
        max_count = 1
    else:  # the last and longest comparison is only for an estimate of a step's size
        max_count = _MAX_REPEAT_COUNT - (not direct.is_shift(state.resolution, margin_factor=0))
    if count < max_count:
        yield _Candidate(_SHIFT, size, low, high)
