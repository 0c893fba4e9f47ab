"""Change point detection on many noisy series at once."""

import numpy as np
import polars as pl

from guardian.model.errors import GuardianError
from guardian.stats.breakpoints import BreakpointSearch
from guardian.stats.packed_series import PackedSeries
from guardian.stats.ramps import classify_breakpoints, find_linear_pieces, split_outlying_ends
from guardian.stats.segments import extract_change_points, fit_levels

_CHUNK_SIZE = 50_000  # points processed together: it bounds memory, and suits the CPU cache


def change_points(frame: pl.DataFrame) -> pl.DataFrame:
    """The lasting steps in each metric of a frame with `name` and `value`, in commit order.

    One row per step: `name`, `index` (the position, within its metric, of the first point after
    the change), the levels `before` and `after`, and `change_percent`. Null and NaN values are
    ignored, and keep their positions.
    """
    try:
        points = pl.DataFrame(frame).select("name", pl.col("value").cast(pl.Float64))
    except (pl.exceptions.PolarsError, TypeError) as error:
        raise GuardianError(
            f"Give a frame with a column `name` and a numeric column `value` ({error})."
        ) from None
    points = (
        points.group_by("name", maintain_order=True)
        .agg("value", index=pl.int_range(pl.len()))
        .with_row_index("series")
        .explode("value", "index")
        .filter(pl.col("value").is_finite())
    )
    steps = extract_change_points(segment_series(points))
    return steps.select("name", "index", "before", "after", "change_percent")


def segment_series(points: pl.DataFrame) -> pl.DataFrame:
    """Add `segment`, which increases at each step and each series, and the fitted `level`.

    `points` has finite values in commit order, with the rows of each `series` contiguous.
    """
    lengths = points["series"].rle().struct.field("len").to_numpy().astype(np.int64)
    ends = np.cumsum(lengths)
    values = points["value"].to_numpy()
    starts_segment = np.zeros(len(values), np.uint32)
    piece_starts = []
    is_linear = []
    for chunk in np.split(np.arange(len(ends)), np.flatnonzero(np.diff(ends // _CHUNK_SIZE)) + 1):
        if not len(chunk):
            return points.with_columns(segment=pl.Series(starts_segment), level="value")
        offset = ends[chunk[0]] - lengths[chunk[0]]
        series = PackedSeries(values[offset : ends[chunk[-1]]], lengths[chunk])
        search = BreakpointSearch(series)
        breakpoints = split_outlying_ends(series, search.find_breakpoints())
        steps, knots = classify_breakpoints(series, breakpoints, search.is_fixed)
        breakpoints = np.union1d(steps, knots)
        starts_segment[offset + steps] = 1
        piece_starts.append(offset + breakpoints)
        is_linear.append(find_linear_pieces(series, breakpoints, knots))
    levels = fit_levels(points["value"], np.concatenate(piece_starts), np.concatenate(is_linear))
    return points.with_columns(segment=pl.Series(starts_segment).cum_sum(), level=levels)
