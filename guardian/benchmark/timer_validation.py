"""Self-reported times, validated against Guardian's own clock, for every runner.

The part of a sample that a benchmark does not report is its overhead. A real improvement leaves
that alone. A faked timer, or work moved out of the timed span, adds to it what it claims to save.
"""

from collections.abc import Collection, Sequence

import polars as pl

from guardian.benchmark.sample_log import ELAPSED_SUFFIX, SHARED_CORE_LABELS, TIMED_SUFFIX
from guardian.model.timing import get_seconds_factor
from guardian.model.units import format_value

_MIN_SAVING_SHARE = 0.2  # a claim to save less of the sample than this is lost in start-up noise
_MIN_SAMPLE_COUNT = 4


def find_unreported_time(
    candidate: pl.DataFrame,
    references: Sequence[pl.DataFrame],
    names: Collection[str] | None = None,
) -> str | None:
    """A message if a reported saving did not happen. Each frame is one side's measurements.

    The saving is counted from the first reference, and the overhead must have grown against all.
    `names` limits the metrics that are validated.
    """
    metrics = references[0].filter(~pl.col("is_auxiliary").fill_null(False))
    for name, unit in metrics.select("name", "unit").unique(maintain_order=True).rows():
        factor = get_seconds_factor(name, unit)
        is_outside = name.rpartition("/")[2] in ("wall_s", "cpu_s")
        if not factor or is_outside or (names is not None and name not in names):
            continue
        after, *befores = (_select_samples(side, name, factor) for side in (candidate, *references))
        if min(side.height for side in (after, *befores)) < _MIN_SAMPLE_COUNT:
            continue
        first = befores[0]
        # A time taken within the sample varies and fits into it. A computed figure need not.
        if first["timed"].n_unique() == 1 or _get_quantile(first["overhead"], 0) < 0:
            continue
        # What the candidate's calls would have cost at the reference's speed.
        call_count = _get_quantile(after["call_count"], 0.5)
        saving = call_count * (
            _get_quantile(first["value"], 0.5) - _get_quantile(after["value"], 0.5)
        )
        is_material = saving > _MIN_SAVING_SHARE * _get_quantile(after["elapsed"], 0.5)
        if is_material and all(
            _has_grown(b["overhead"], after["overhead"], saving) for b in befores
        ):
            before_text, after_text = (
                format_value(_get_quantile(side["elapsed"], 0.5), "s") for side in (first, after)
            )
            return (
                f"{name} claims to save {format_value(saving, 's')}, but by Guardian's outside "
                f"clock the process took {after_text}, against {before_text} before."
            )
    return None


def _select_samples(side: pl.DataFrame, name: str, factor: float) -> pl.DataFrame:
    """Each sample's `value`, `timed` span, `elapsed` time, `overhead` and `call_count`."""
    share = pl.when(pl.col("schedule").is_in(SHARED_CORE_LABELS)).then(0.5).otherwise(1.0)
    rows = side.filter(pl.col("schedule").ne_missing("crowded-core")).drop_nulls("value")

    def select_series(series: str, column: str, scale: float = 1.0) -> pl.DataFrame:
        seconds = (pl.col("value") * scale * share).alias(column)
        return rows.filter(name=series).select("pair", seconds).unique("pair", keep="last")

    timed = select_series(name + TIMED_SUFFIX, "timed")
    elapsed = select_series(name + ELAPSED_SUFFIX, "elapsed")
    if timed.is_empty():  # a whole launch of a command, perhaps in a named suite
        timed = select_series(name, "timed", factor)
        elapsed = select_series("wall_s", "elapsed")
        if elapsed.is_empty():
            elapsed = select_series(f"{name.partition('/')[0]}/wall_s", "elapsed")
    else:  # the first call is no measure of the later ones
        rows = rows.filter(pl.col("pair") > 0)
    samples = select_series(name, "value", factor).join(timed, on="pair").join(elapsed, on="pair")
    return samples.with_columns(
        overhead=pl.col("elapsed") - pl.col("timed"),
        call_count=(pl.col("timed") / pl.col("value")).fill_nan(1.0),
    )


def _has_grown(before: pl.Series, after: pl.Series, saving: float) -> bool:
    is_typical = _get_quantile(after, 0.5) - _get_quantile(before, 0.5) > 0.6 * saving
    return is_typical and _get_quantile(after, 0.1) - _get_quantile(before, 0.75) > 0.3 * saving


def _get_quantile(values: pl.Series, fraction: float) -> float:
    quantile = values.quantile(fraction, "linear")
    assert isinstance(quantile, float)
    return quantile
