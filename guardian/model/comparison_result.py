"""A comparison together with the evidence that the lake stores for it."""

from typing import NamedTuple

import polars as pl

from guardian.model.comparison import Comparison


class ComparisonResult(NamedTuple):
    """`measurements` have a `side` and no `attempt_id` yet. `files` are raw outputs, by name.

    `profiles` are stacks with a `side`. `improvement_e_value` is the evidence for a goal's
    improvement, from which a later measurement of the same commits can continue.
    """

    comparison: Comparison
    measurements: pl.DataFrame
    files: dict[str, bytes]
    profiles: pl.DataFrame | None = None
    improvement_e_value: float | None = None
