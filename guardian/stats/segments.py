"""The level of a segmented series, and the noise around that level."""

import numpy as np
import polars as pl

from guardian.stats.packed_series import Array

MIN_DRIFT_LENGTH = 18  # points that the rank test for a drift requires

_MAD_TO_DEVIATION = 1.4826  # for normal noise
_BLOCK_COUNT = 6  # equal parts of a piece, whose medians trace a drift
_MAX_BLOCK_FRACTION = 0.6  # of a drift that may fall between two adjacent blocks
# Where a piece's level is evaluated: at both ends, and at the center of each block.
_GRID = np.r_[0, (np.arange(_BLOCK_COUNT) + 0.5) / _BLOCK_COUNT, 1]


def fit_levels(values: pl.Series, piece_starts: Array, is_linear: Array) -> Array:
    """The level at each point, fitted separately for each piece.

    It follows the block medians of a piece that drifts. Otherwise it is Tukey's resistant line
    where `is_linear` is set, and the median elsewhere.
    """
    lengths = np.diff(piece_starts, append=len(values))
    piece_ids = pl.Series(np.repeat(np.arange(len(lengths)), lengths)).set_sorted()
    value = pl.col("value")
    length = pl.len().cast(pl.Int64)
    third = ((length + 1) // 3).clip(1)
    block_medians = {
        f"block_{index}": value.slice(
            length * index // _BLOCK_COUNT, length // _BLOCK_COUNT
        ).median()
        for index in range(_BLOCK_COUNT)
    }
    pieces = (
        pl.DataFrame({"piece": piece_ids, "value": values})
        .group_by("piece", maintain_order=True)
        .agg(
            **block_medians,
            median=value.median(),
            min=value.min(),
            max=value.max(),
            early=value.head(third).median(),
            late=value.tail(third).median(),
            is_shifted=_are_thirds_separated(),
        )
    )
    blocks = pieces.select(*block_medians).to_numpy()
    largest_increment = np.abs(np.diff(blocks)).max(1)
    is_gradual = largest_increment < _MAX_BLOCK_FRACTION * np.abs(blocks[:, -1] - blocks[:, 0])
    is_drifting = pieces["is_shifted"].to_numpy() & is_gradual & (lengths >= MIN_DRIFT_LENGTH)
    extrapolated = 1.5 * blocks[:, [0, -1]] - 0.5 * blocks[:, [1, -2]]
    drift = np.hstack([extrapolated[:, :1], blocks, extrapolated[:, 1:]])
    line = _evaluate_lines(pieces["early"].to_numpy(), pieces["late"].to_numpy(), lengths)
    median, minimum, maximum = pieces.select("median", "min", "max").to_numpy().T[:, :, None]
    levels = np.where(is_drifting[:, None], drift, np.where(is_linear[:, None], line, median))
    positions = piece_starts[:, None] + (lengths[:, None] - 1) * _GRID
    levels = np.clip(levels, minimum, maximum)
    return np.asarray(np.interp(np.arange(len(values)), positions.ravel(), levels.ravel()))


def _evaluate_lines(early: Array, late: Array, lengths: Array) -> Array:
    """The line through the medians of the outer thirds, on `_GRID`. Exponential if positive."""
    third = np.maximum((lengths[:, None] + 1) // 3, 1)
    distances = (lengths[:, None] - 1) * _GRID - (third - 1) / 2
    fractions = distances / np.maximum(lengths[:, None] - third, 1)
    medians = np.stack([early, late])[:, :, None]
    is_positive = medians.min(0) > 0
    start, end = np.log(medians, out=medians.copy(), where=is_positive)
    line = start + (end - start) * fractions
    return np.asarray(np.exp(np.minimum(line, 709), out=line, where=is_positive))


def _are_thirds_separated() -> pl.Expr:
    """A distribution-free test of whether the medians of the first and last thirds differ.

    Each median is bounded by the order statistics 2.8 standard errors of rank away. The bounds
    span at least 30% of the values, because autocorrelation makes standard errors too small.
    """
    size = (pl.len().cast(pl.Int64) + 2) // 3
    rank = (size * (0.5 - 1.4 / size.sqrt()).clip(0, 0.35)).cast(pl.Int64)
    early = pl.col("value").head(size).sort()
    late = pl.col("value").tail(size).sort()
    return (late.get(rank) > early.get(-1 - rank)) | (early.get(rank) > late.get(-1 - rank))


def estimate_noise() -> pl.Expr:
    """The standard deviation around `level`, proportional to it where a series is positive."""
    level = pl.col("level")
    scale = pl.when((level.min() > 0).over("series")).then(level).otherwise(1.0)
    residuals = (pl.col("value") - level).abs() / scale
    return _MAD_TO_DEVIATION * scale * residuals.median().over("series")


def extract_change_points(fitted: pl.DataFrame) -> pl.DataFrame:
    """The first point after each step, with the levels `before` and `after` it."""
    series = pl.col("series")
    segment = pl.col("segment")
    return (
        fitted.with_columns(before=pl.col("level").shift(), after="level")
        .filter(series == series.shift(), segment != segment.shift())
        .with_columns(change_percent=compute_change_percent(pl.col("before"), pl.col("after")))
    )


def compute_change_percent(before: pl.Expr, after: pl.Expr) -> pl.Expr:
    """The change in percent, as a polars expression. Null if `before` is zero."""
    return pl.when(before != 0).then((after - before) / before.abs() * 100)
