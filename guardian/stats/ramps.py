"""Which breakpoints are steps, and which only divide a ramp."""

import numpy as np

from guardian.stats.breakpoints import MIN_SEGMENT_LENGTH, MIN_SHIFT
from guardian.stats.packed_series import Array, PackedSeries, compute_slice_quantiles
from guardian.stats.segments import MIN_DRIFT_LENGTH

_MIN_STEP_Z_SCORE = 2.5  # by which a step must exceed what the surrounding slope explains
_MIN_SLOPE_Z_SCORE = 4
_OUTLIER_Z_SCORE = 6
_SMALL_BLOCK_SIZES = (3, 6)
_MAX_DIFFERENCE_FRACTION = 0.4
_MIN_NOISE = 0.25  # in a rounded series, the estimate can be zero


def split_outlying_ends(series: PackedSeries, breakpoints: Array) -> Array:
    """Add a breakpoint where a segment starts or ends with a run of points far from its median.

    The segmentation's bounded features can miss a steep ramp, whose points share no level.
    """
    lengths = np.diff(breakpoints, append=len(series.values))
    segment_ids = np.repeat(np.arange(len(lengths)), lengths)
    deviations = series.values - series.compute_medians(breakpoints, lengths)[segment_ids]
    median_deviations = compute_slice_quantiles(np.abs(deviations), breakpoints, lengths, 0.5)
    scales = np.maximum(median_deviations / 0.6745, 1)
    sides = np.sign(deviations) * (np.abs(deviations) > _OUTLIER_Z_SCORE * scales[segment_ids])
    runs = np.union1d(np.flatnonzero(np.diff(sides)) + 1, breakpoints)
    ends = np.append(runs[1:], len(sides))
    is_long = (sides[runs] != 0) & (ends - runs >= MIN_SEGMENT_LENGTH)
    is_first = np.isin(runs, breakpoints)
    is_last = np.append(is_first[1:], True)
    return np.unique(np.r_[breakpoints, ends[is_long & is_first], runs[is_long & is_last]])


def classify_breakpoints(
    series: PackedSeries, breakpoints: Array, is_fixed: Array
) -> tuple[Array, Array]:
    """The steps, including each series' start, and the knots: breakpoints that lie on a ramp."""
    indexes, starts, splits, ends = _get_interior_breakpoints(series, breakpoints)
    shifts = series.compute_shifts(splits, splits - starts, ends - splits, len(series.values))
    is_free = ~is_fixed[splits]
    signs = np.zeros(len(breakpoints) + 1)
    signs[indexes] = np.sign(shifts) * is_free
    # A slow ramp is segmented into consecutive shifts of the same sign.
    has_same_sign = (signs[indexes - 1] == signs[indexes]) | (signs[indexes + 1] == signs[indexes])
    staircase = splits[has_same_sign & is_free]
    breakpoints = np.delete(breakpoints, indexes[(np.abs(shifts) < MIN_SHIFT) & is_free])

    steps = breakpoints
    candidates = staircase
    min_z_score = _MIN_STEP_Z_SCORE
    knots = _find_steep_ramps(series, breakpoints)
    while True:
        gradual = np.intersect1d(_find_gradual_shifts(series, steps, min_z_score), candidates)
        is_knot = np.isin(steps, gradual) | np.isin(steps, knots)
        if not is_knot.any():
            return steps, np.setdiff1d(breakpoints, steps)
        # What remains next to a ramp is the largest of many shifts, so it faces a stricter test.
        neighbors = steps[np.roll(is_knot, 1) | np.roll(is_knot, -1)]
        candidates = np.intersect1d(neighbors, staircase)
        min_z_score = 1.5 * _MIN_STEP_Z_SCORE
        steps = steps[~is_knot]


def _get_interior_breakpoints(
    series: PackedSeries, breakpoints: Array
) -> tuple[Array, Array, Array, Array]:
    """For those that start no series: index in `breakpoints`, previous, position and next."""
    indexes = np.flatnonzero(series.offsets[breakpoints] > 0)
    bounds = np.append(breakpoints, len(series.values))
    return indexes, bounds[indexes - 1], bounds[indexes], bounds[indexes + 1]


def _compute_block_increments(series: PackedSeries, splits: Array, sizes: Array) -> Array:
    """The three increments of the medians of four blocks centered on each split.

    They are positive in the direction of their sum. Each has a variance of π/size under noise.
    """
    medians = series.compute_medians(splits + np.arange(-2, 2)[:, None] * sizes, sizes)
    return np.asarray(np.diff(medians, axis=0) * np.sign(medians[-1] - medians[0]))


def _find_gradual_shifts(series: PackedSeries, breakpoints: Array, min_z_score: float) -> Array:
    """Those that a straight line explains: on one, the middle increment is a third of the sum."""
    _, starts, splits, ends = _get_interior_breakpoints(series, breakpoints)
    sizes = np.maximum(np.minimum(splits - starts, ends - splits) // 2, 1)
    increments = _compute_block_increments(series, splits, sizes)
    excess = increments[1] - increments.mean(0)
    return np.asarray(splits[excess < min_z_score * np.sqrt(10 / 9 * np.pi / sizes)])


def _find_steep_ramps(series: PackedSeries, breakpoints: Array) -> Array:
    """Those next to which the level keeps moving, about as fast as across the breakpoint itself."""
    _, _, splits, _ = _get_interior_breakpoints(series, breakpoints)
    noise = np.clip(series.detrended_noise[series.series_ids[splits]], _MIN_NOISE, 1)
    max_sizes = np.minimum(series.offsets[splits], series.remaining[splits]) // 2
    is_ramp = np.zeros(len(splits), bool)
    for size in _SMALL_BLOCK_SIZES:
        sizes = np.clip(max_sizes, 1, size)
        left, middle, right = _compute_block_increments(series, splits, sizes)
        slope = np.maximum(left, right)
        is_significant = slope > _MIN_SLOPE_Z_SCORE * noise * np.sqrt(np.pi / sizes)
        # On a ramp, no single difference accounts for much of the change.
        window = np.clip(np.arange(-size, size + 1), 1 - 2 * sizes[:, None], sizes[:, None])
        largest_difference = series.differences[splits[:, None] + window].max(1, initial=0)
        is_smooth = largest_difference < _MAX_DIFFERENCE_FRACTION * (left + middle + right)
        is_ramp |= is_significant & is_smooth & (slope / 4 < middle) & (middle < 1.5 * slope)
    return np.asarray(splits[is_ramp])


def find_linear_pieces(series: PackedSeries, breakpoints: Array, knots: Array) -> Array:
    """Whether the piece that starts at each breakpoint should be fitted with a straight line.

    That holds next to a knot, and for a short piece whose thirds rise or fall well beyond the
    noise.
    """
    ends = np.append(breakpoints[1:], len(series.values))
    lengths = ends - breakpoints
    is_linear = np.isin(breakpoints, knots) | np.isin(ends, knots)
    short = np.flatnonzero((lengths >= MIN_SEGMENT_LENGTH) & (lengths < MIN_DRIFT_LENGTH))
    if not len(short):
        return is_linear
    sizes = (lengths[short] + 1) // 3
    middles = breakpoints[short] + (lengths[short] - sizes) // 2
    first, middle, last = series.compute_medians(
        np.stack([breakpoints[short], middles, ends[short] - sizes]), sizes
    )
    noise = series.detrended_noise[series.series_ids[breakpoints[short]]]
    standard_errors = noise * np.sqrt(np.pi / sizes)
    change = np.abs(last - first)
    is_even = np.abs(middle - (first + last) / 2) < change / 3
    is_linear[short] |= is_even & (change > _MIN_SLOPE_Z_SCORE * standard_errors)
    return is_linear
