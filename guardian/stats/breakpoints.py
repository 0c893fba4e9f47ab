"""Bottom-up segmentation with a kernel cost and a penalty that follows the long-run variance.

Differences far beyond a series' noise are breakpoints outright. For the rest, a candidate is put
every few points, and the weakest are pruned until each reduces the cost by more than the penalty.
A breakpoint is the index of the first point of a segment.
"""

import numpy as np

from guardian.stats.packed_series import Array, PackedSeries

MIN_SEGMENT_LENGTH = 4  # a shorter segment is a run of outliers
MIN_SHIFT = 0.5  # the smallest change of median, in units of noise

_JUMP_WINDOW = 6  # points on each side of a jump, all but one of which must confirm it
_JUMP_FACTOR = 2  # a jump exceeds the 90th percentile of the differences by this factor
_FREQUENCIES = (0.13, 0.31, 0.59)  # of the Fourier features, per unit of noise
_MAX_BLOCK_SIZE = 24  # the time scale, in points, up to which a change of level counts as noise
_PENALTY = 3  # in units of variance × ln(length), as in Schwarz's criterion
_TRIM_FACTOR = 6  # a block difference beyond this many variances is a step, not noise
_SEARCH_RADIUS = 40  # how far a breakpoint may move in one refinement
_PERSISTENCE_WINDOW = 4 * _MAX_BLOCK_SIZE  # points on each side that show whether a shift lasts
_MIN_RECURRENCE = 3  # transient shifts in a series, from which on all of them count as noise
_LOCAL_WINDOW = 3  # points on each side that measure how abrupt a shift is


class BreakpointSearch:
    """`is_fixed` marks the breakpoints that are never moved or pruned: series starts and jumps."""

    def __init__(self, series: PackedSeries) -> None:
        self._series = series
        self.is_fixed = series.offsets == 0
        self.is_fixed[self._find_jumps()] = True
        # The features are bounded, so an outlier has a bounded influence on their means.
        angles = np.outer(_FREQUENCIES, series.values).astype(np.float32)
        features = np.vstack([np.sin(angles), np.cos(angles)])
        self._prefix_sums = np.zeros((len(features), len(series.values) + 1))
        features.cumsum(1, np.float64, self._prefix_sums[:, 1:])
        self._variances = self._estimate_long_run_variances(features)
        self._penalties = _PENALTY * self._variances * np.log(np.maximum(series.lengths, 2))

    def find_breakpoints(self) -> Array:
        """Sorted, and including the start of each series."""
        is_candidate = self._series.offsets % MIN_SEGMENT_LENGTH == 0
        breakpoints = np.flatnonzero(self.is_fixed | is_candidate)
        # The penalty rises in stages, so that breakpoints are refined before the final pruning.
        breakpoints = self._prune_weak(self._prune_weak(breakpoints, 0.1), 0.4)
        for penalty_factor in (0.7, 1):
            breakpoints = self._prune_weak(self._refine_positions(breakpoints), penalty_factor)
        breakpoints = self._merge_short_segments(self._refine_positions(breakpoints))
        breakpoints = self._prune_weak(self._prune_excursions(self._prune_weak(breakpoints, 1)), 1)
        return self._align_with_jumps(breakpoints)

    def _find_jumps(self) -> Array:
        """Without these, many large steps would inflate the estimate of the long-run variance."""
        series = self._series
        values = series.values
        differences = series.differences
        percentiles = series.compute_series_quantiles(differences, 0.9)
        min_jump = np.maximum(_JUMP_FACTOR * percentiles, MIN_SHIFT)[series.series_ids]
        is_interior = np.minimum(series.offsets, series.remaining) >= MIN_SEGMENT_LENGTH
        jumps = np.flatnonzero((differences > min_jump) & is_interior)
        # Near the end of a series, its outermost point fills the window.
        column = jumps[:, None]
        window = np.arange(_JUMP_WINDOW)
        before = np.sort(values[column - np.minimum(window + 1, series.offsets[column])])
        after = np.sort(values[column + np.minimum(window, series.remaining[column] - 1)])
        gap = np.maximum(after[:, 1] - before[:, -2], before[:, 1] - after[:, -2])
        midpoint = (before[:, _JUMP_WINDOW // 2] + after[:, _JUMP_WINDOW // 2]) / 2
        crosses_midpoint = (values[jumps] > midpoint) != (values[jumps - 1] > midpoint)
        jumps = jumps[(gap > min_jump[jumps]) & crosses_midpoint]
        return np.asarray(jumps[np.diff(jumps, prepend=0) >= MIN_SEGMENT_LENGTH])

    def _estimate_long_run_variances(self, features: Array) -> Array:
        """From differences of adjacent blocks, trimmed so that steps do not contribute."""
        series = self._series
        points = np.flatnonzero(~self.is_fixed)
        point_variances = np.square(np.diff(features)).sum(0)[points - 1] / 2
        minimum = series.compute_series_means(point_variances, series.series_ids[points])
        minimum = np.maximum(minimum, 0.02)
        sizes = np.clip(series.lengths // 12, 1, _MAX_BLOCK_SIZE)[series.series_ids]
        has_both_blocks = (series.offsets >= sizes) & (series.remaining >= sizes)
        points = np.flatnonzero(has_both_blocks & (series.offsets % 2 == 0))
        section_ids = np.cumsum(self.is_fixed)
        is_one_section = (
            section_ids[points - sizes[points]] == section_ids[points + sizes[points] - 1]
        )
        points = points[is_one_section]
        gains = self._compute_cost_reduction(points - sizes[points], points, points + sizes[points])
        series_ids = series.series_ids[points]
        variances = minimum
        for _ in range(5):
            is_inlier = gains < _TRIM_FACTOR * variances[series_ids]
            means = series.compute_series_means(gains[is_inlier], series_ids[is_inlier])
            variances = np.maximum(minimum, means)
        return variances

    def _compute_cost_reduction(self, starts: Array, splits: Array, ends: Array) -> Array:
        """The decrease in the features' squared error from splitting each [start, end)."""
        right_sizes = ends - splits
        left_fractions = (splits - starts) / (ends - starts)
        total = np.zeros(left_fractions.shape)
        for sums in self._prefix_sums:  # one feature at a time fits in the CPU cache
            base = sums.take(starts)
            total += np.square(sums.take(splits) - base - left_fractions * (sums.take(ends) - base))
        return np.asarray(total / (left_fractions * right_sizes))

    def _get_free_breakpoints(self, breakpoints: Array) -> tuple[Array, Array, Array, Array]:
        """For those that are not fixed: index in `breakpoints`, previous, position and next."""
        indexes = np.flatnonzero(~self.is_fixed[breakpoints])
        bounds = np.append(breakpoints, len(self.is_fixed))
        return indexes, bounds[indexes - 1], bounds[indexes], bounds[indexes + 1]

    def _prune_weak(self, breakpoints: Array, penalty_factor: float) -> Array:
        """Remove the breakpoints that do not pay the scaled penalty, local minima first."""
        while True:
            indexes, starts, splits, ends = self._get_free_breakpoints(breakpoints)
            penalties = self._penalties[self._series.series_ids[splits]]
            scores = np.full(len(breakpoints), np.inf)
            scores[indexes] = self._compute_cost_reduction(starts, splits, ends) / penalties
            is_minimum = (scores < np.roll(scores, 1)) & (scores <= np.roll(scores, -1))
            is_pruned = is_minimum & (scores < penalty_factor)
            if not is_pruned.any():
                return breakpoints
            breakpoints = breakpoints[~is_pruned]

    def _refine_positions(self, breakpoints: Array) -> Array:
        """Move each to its best position nearby. Even and odd ones alternate, so none cross."""
        series = self._series
        breakpoints = breakpoints.copy()
        series_starts = series.starts[series.series_ids[breakpoints]]
        ranks = np.arange(len(breakpoints)) - np.searchsorted(breakpoints, series_starts)
        for parity in (0, 1):
            indexes, *bounds = self._get_free_breakpoints(breakpoints)
            is_moving = ranks[indexes] % 2 == parity
            starts, splits, ends = (positions[is_moving, None] for positions in bounds)
            shifts = np.arange(-_SEARCH_RADIUS, _SEARCH_RADIUS + 1)
            candidates = np.clip(splits + shifts, starts + 1, ends - 1)
            best = self._compute_cost_reduction(starts, candidates, ends).argmax(1)
            breakpoints[indexes[is_moving]] = candidates[np.arange(len(candidates)), best]
        return breakpoints

    def _prune_excursions(self, breakpoints: Array) -> Array:
        """Remove shifts that the level soon returns from, if they recur or are weak.

        A shared machine has slow periods. An excursion takes two breakpoints, so each of its
        shifts must pay twice the penalty.
        """
        series = self._series
        indexes, starts, splits, ends = self._get_free_breakpoints(breakpoints)
        series_ids = series.series_ids[splits]
        window = np.clip(series.lengths[series_ids] // 10, 1, _PERSISTENCE_WINDOW)
        shifts = series.compute_shifts(splits, splits - starts, ends - splits, window)
        fixed = np.append(np.flatnonzero(self.is_fixed), len(self.is_fixed))
        following = np.searchsorted(fixed, splits)
        extents = (splits - fixed[following - 1], fixed[following] - splits)
        lasting_shifts = series.compute_shifts(splits, *extents, window)
        is_transient = lasting_shifts * np.sign(shifts) < np.abs(shifts) / 2
        counts = np.bincount(series_ids[is_transient], minlength=len(series.lengths))
        is_weak = (
            self._compute_cost_reduction(starts, splits, ends) < 2 * self._penalties[series_ids]
        )
        is_noise = is_transient & (is_weak | (counts[series_ids] >= _MIN_RECURRENCE))
        return np.delete(breakpoints, indexes[is_noise])

    def _align_with_jumps(self, breakpoints: Array) -> Array:
        """Move each breakpoint toward a local jump of the size of its shift.

        Under autocorrelated noise the cost is flat around a step, but a commit changes the level
        at once. The score adds the log likelihood ratio of such a jump, under a t distribution
        with three degrees of freedom.
        """
        series = self._series
        indexes, starts, splits, ends = self._get_free_breakpoints(breakpoints)
        series_ids = series.series_ids[splits, None]
        shifts = series.compute_shifts(splits, splits - starts, ends - splits, _PERSISTENCE_WINDOW)
        starts, splits, ends = (positions[:, None] for positions in (starts, splits, ends))
        # A breakpoint moves at most halfway to a neighbor, so segments keep their minimum length.
        candidates = splits + np.clip(
            np.arange(-_SEARCH_RADIUS, _SEARCH_RADIUS + 1),
            -(np.maximum(splits - starts - MIN_SEGMENT_LENGTH, 0) // 2),
            np.maximum(ends - splits - MIN_SEGMENT_LENGTH, 0) // 2,
        )
        local_shifts = series.compute_local_shifts(_LOCAL_WINDOW)
        medians = series.compute_series_quantiles(np.abs(local_shifts), 0.5)
        scales = np.maximum(medians / 0.765, 0.1)[series_ids]  # the median of |t| is 0.765
        observed = local_shifts[candidates]
        scores = 2 * np.log1p(np.square(observed / scales) / 3)
        scores -= 2 * np.log1p(np.square((observed - shifts[:, None]) / scales) / 3)
        scores += (
            self._compute_cost_reduction(starts, candidates, ends) / self._variances[series_ids]
        )
        breakpoints = breakpoints.copy()
        breakpoints[indexes] = candidates[np.arange(len(indexes)), scores.argmax(1)]
        return breakpoints

    def _merge_short_segments(self, breakpoints: Array) -> Array:
        """Merge each into the previous segment, or into the next if its own start is fixed."""
        indexes, starts, splits, ends = self._get_free_breakpoints(breakpoints)
        is_short = ends - splits < MIN_SEGMENT_LENGTH
        follows_short = (splits - starts < MIN_SEGMENT_LENGTH) & self.is_fixed[starts]
        return np.delete(breakpoints, indexes[is_short | follows_short])
