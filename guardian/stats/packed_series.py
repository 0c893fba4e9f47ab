"""Many series in one array, so that no Python loop runs over points or series."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class PackedSeries:
    """Concatenated series, each standardized to units of its own point-to-point noise.

    `series_ids`, `offsets` and `remaining` have one entry per point: its series, its position in
    that series, and the number of points from it to the end of that series.
    """

    def __init__(self, values: Array, lengths: Array) -> None:
        self.lengths = lengths
        self.starts = np.cumsum(lengths) - lengths
        self.series_ids = np.repeat(np.arange(len(lengths)), lengths)
        self.offsets = np.arange(len(values)) - self.starts[self.series_ids]
        self.remaining = lengths[self.series_ids] - self.offsets
        self.values = self._standardize(values)
        self.differences = self._compute_differences(self.values)

    @cached_property
    def detrended_noise(self) -> Array:
        """Each series' standard deviation from second differences, which a slope cannot inflate."""
        second_differences = np.abs(np.diff(self.values, 2, prepend=[0, 0]))
        second_differences[self.offsets < 2] = 1e300
        # For normal noise, their median is 0.6745 × √6 standard deviations.
        return self.compute_series_quantiles(second_differences, 0.5) / 1.652

    def _compute_differences(self, values: Array) -> Array:
        """The absolute difference of each point from its predecessor; 0 at a series' start."""
        return np.where(self.offsets > 0, np.abs(np.diff(values, prepend=0)), 0)

    def compute_series_means(self, values: Array, series_ids: Array) -> Array:
        """The mean of `values` for each series; 0 for a series that is not in `series_ids`."""
        count = len(self.lengths)
        sizes = np.bincount(series_ids, None, count)
        return np.bincount(series_ids, values, count) / np.maximum(sizes, 1)

    def compute_medians(self, starts: Array, sizes: Array) -> Array:
        """The median of each slice of `values`. The result has the shape of `starts`."""
        flat_sizes = np.broadcast_to(sizes, starts.shape).ravel()
        medians = compute_slice_quantiles(self.values, starts.ravel(), flat_sizes, 0.5)
        return medians.reshape(starts.shape)

    def compute_series_quantiles(self, values: Array, quantile: float) -> Array:
        """A quantile for each series of `values`, which has one entry per point."""
        return compute_slice_quantiles(values, self.starts, self.lengths, quantile)

    def compute_shifts(
        self, splits: Array, left_sizes: Array, right_sizes: Array, max_size: Array | int
    ) -> Array:
        """The median after each split minus that before it, each of at most `max_size` points."""
        left_sizes = np.minimum(left_sizes, max_size)
        after = self.compute_medians(splits, np.minimum(right_sizes, max_size))
        return np.asarray(after - self.compute_medians(splits - left_sizes, left_sizes))

    def compute_local_shifts(self, size: int) -> Array:
        """At each point, the mean of `size` points from it on minus that of those before it."""
        shifts = np.zeros(len(self.values))
        points = np.arange(len(self.values))
        for distance in range(size):
            shifts += self.values[points + np.minimum(distance, self.remaining - 1)]
            shifts -= self.values[points - np.minimum(distance + 1, self.offsets)]
        return shifts / size

    def _standardize(self, values: Array) -> Array:
        """Logarithms for a positive series, divided by the noise that its differences imply."""
        is_positive = np.minimum.reduceat(values, self.starts) > 0
        values = np.log(values, out=values.copy(), where=is_positive[self.series_ids])
        differences = self._compute_differences(values)
        # The median absolute difference of normal noise is 1/1.05 standard deviations.
        scale = 1.05 * self.compute_series_quantiles(differences, 0.5)
        # In a constant or rounded series, most differences are zero or floating-point error.
        epsilon = 1e-9 * np.maximum.reduceat(np.abs(values), self.starts) + 1e-300
        mean_difference = self.compute_series_means(differences, self.series_ids)
        scale = np.where(scale > epsilon, scale, mean_difference + epsilon)
        return np.asarray((values - values[self.starts][self.series_ids]) / scale[self.series_ids])


def compute_slice_quantiles(values: Array, starts: Array, sizes: Array, quantile: float) -> Array:
    """A linearly interpolated quantile of each non-empty slice of `values`."""
    quantiles = np.zeros(len(starts))
    # Slices of similar size are padded to the rows of one matrix, which numpy sorts with SIMD.
    size_classes = np.frexp(sizes - 1)[1]
    for size_class in np.flatnonzero(np.bincount(size_classes)):
        rows = np.flatnonzero(size_classes == size_class)
        row_sizes = sizes[rows]
        columns = np.arange(row_sizes.max())
        matrix = values.take(starts[rows, None] + columns, mode="clip")
        matrix[columns >= row_sizes[:, None]] = np.inf
        matrix.sort()
        ranks = quantile * (row_sizes - 1)
        low = matrix[np.arange(len(rows)), np.floor(ranks).astype(int)]
        high = matrix[np.arange(len(rows)), np.ceil(ranks).astype(int)]
        quantiles[rows] = low + (high - low) * (ranks % 1)
    return quantiles
