"""Measurements as a table, with one row per sample."""

import json
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Any

import polars as pl

from guardian.model.measurement import Measurement

# lake/README.md describes the columns. A failed measurement is one row with a null `value`.
SCHEMA = pl.Schema(
    {
        "attempt_id": pl.String,
        "side": pl.String,
        "name": pl.String,
        "value": pl.Float64,
        "unit": pl.String,
        "direction": pl.String,
        "status": pl.String,
        "params": pl.String,
        "pair": pl.Int32,
        "order": pl.Int32,
        "schedule": pl.String,
        "process_pair": pl.Int32,
        "is_auxiliary": pl.Boolean,
    }
)
_LARGE_SAMPLE_COUNT = 10_000


class MeasurementArray(Sequence[Measurement]):
    """The measurements of one result set, without a Python object per metric or sample.

    `template` gives each metric's name, unit, direction, status, parameters and sample count; the
    values of its samples are ignored. `values` holds all samples, finite and in standard units, in
    the order of `template`. Result sets that share one `template` object are stored fastest.
    """

    def __init__(self, template: Sequence[Measurement], values: array[float]) -> None:
        self.template = template
        self.values = values

    @classmethod
    def from_measurements(cls, measurements: Sequence[Measurement]) -> MeasurementArray:
        if isinstance(measurements, MeasurementArray):
            return measurements
        samples = chain.from_iterable(item.samples for item in measurements)
        return cls(measurements, array("d", samples))

    def __len__(self) -> int:
        return len(self.template)

    def __getitem__(self, index: Any) -> Any:
        return self._measurements[index]

    def __iter__(self) -> Iterator[Measurement]:
        return iter(self._measurements)

    @cached_property
    def _measurements(self) -> list[Measurement]:
        offsets = pairwise(accumulate((len(item.samples) for item in self.template), initial=0))
        return [
            item._replace(samples=self.values[start:end].tolist() or ())
            for item, (start, end) in zip(self.template, offsets, strict=True)
        ]


def get_template(measurements: Sequence[Measurement]) -> Sequence[Measurement]:
    """The metrics of `measurements`, for callers that do not read the values of the samples."""
    return measurements.template if isinstance(measurements, MeasurementArray) else measurements


def build_measurement_frame(measurements: Sequence[Measurement], **columns: Any) -> pl.DataFrame:
    """The samples of `measurements`, as a frame of `SCHEMA`.

    Each of `columns` is a scalar, or a list with one item per measurement.
    """
    template, values = _split_measurements(measurements)
    lists = {name: value for name, value in columns.items() if isinstance(value, list)}
    return _expand_samples(_describe_metrics(template, **lists), values, columns)


def build_attempts_frame(measurements: Mapping[str, Sequence[Measurement]]) -> pl.DataFrame:
    """The samples of many attempts, given by attempt id, as a frame of `SCHEMA`."""
    metrics: list[Measurement] = []
    offsets: dict[int, int] = {}  # in `metrics`, by the identity of a template
    ranges = []
    values = array("d")
    for attempt_id, attempt_measurements in measurements.items():
        template, attempt_values = _split_measurements(attempt_measurements)
        values += attempt_values
        if id(template) not in offsets:
            offsets[id(template)] = len(metrics)
            metrics += template
        if template:
            ranges.append(
                (attempt_id, offsets[id(template)], offsets[id(template)] + len(template))
            )
    schema = {"attempt_id": pl.String, "start": pl.UInt32, "end": pl.UInt32}
    rows = (
        pl.DataFrame(ranges, schema, orient="row")
        .select("attempt_id", index=pl.int_ranges("start", "end", dtype=pl.UInt32))
        .explode("index")
    )
    described = _describe_metrics(metrics)[rows["index"]].with_columns(rows["attempt_id"])
    return _expand_samples(described, values, {})


def _split_measurements(
    measurements: Sequence[Measurement],
) -> tuple[Sequence[Measurement], array[float]]:
    converted = MeasurementArray.from_measurements(measurements)
    return converted.template, converted.values


def _describe_metrics(template: Sequence[Measurement], **columns: list[Any]) -> pl.DataFrame:
    """One row per metric, with its `sample_count`."""
    data = {
        "name": [item.name for item in template],
        "unit": [item.unit for item in template],
        "direction": [item.direction for item in template],
        "status": [item.status for item in template],
        "params": [json.dumps(dict(item.params)) if item.params else None for item in template],
    } | columns
    sample_counts = pl.Series([len(item.samples) for item in template], dtype=pl.UInt32)
    frame = pl.DataFrame(data, schema={name: SCHEMA[name] for name in data})
    return frame.with_columns(sample_count=sample_counts)


def _expand_samples(
    metrics: pl.DataFrame, values: array[float], scalars: Mapping[str, Any]
) -> pl.DataFrame:
    """Repeat each row of `metrics` for its samples, which `values` holds in the same order."""
    sample_count = pl.col("sample_count")
    # polars stores a literal column as one value.
    metrics = metrics.with_columns(
        pl.lit(column[0], column.dtype).alias(column.name)
        for column in metrics
        if len(values) > _LARGE_SAMPLE_COUNT and column.n_unique() == 1
    )
    if (metrics["sample_count"] > 1).any():
        indexes = pl.int_range(pl.len(), dtype=pl.UInt32).repeat_by(sample_count.clip(1)).explode()
        metrics = metrics[metrics.select(indexes).to_series()]
    value_indexes = pl.when(sample_count > 0).then((sample_count > 0).cum_sum() - 1)
    value_column = pl.Series("value", values, pl.Float64)
    if len(values) < metrics.height:
        value_column = value_column.gather(metrics.select(value_indexes).to_series())
    return (
        metrics.with_columns(value_column)
        .with_columns(
            pl.lit(scalars.get(name), dtype).alias(name)
            for name, dtype in SCHEMA.items()
            if name not in (*metrics.columns, "value")
        )
        .select(*SCHEMA)
    )


def summarize_measurements(measurements: pl.DataFrame, by: Iterable[str] = ()) -> pl.DataFrame:
    """One row per metric and group of `by`, without warm-ups and auxiliary samples.

    `value` is the median of `n` samples. A metric with any failed sample has that sample's status
    and a null `value`.
    """
    value = pl.col("value")
    status = pl.col("status")
    has_failed = (status != "ok").any()
    return (
        measurements.filter(pl.col("pair").ne_missing(0), pl.col("is_auxiliary").ne_missing(True))
        .group_by(*by, "name", maintain_order=True)
        .agg(
            pl.when(~has_failed).then(value.median()).alias("value"),
            pl.col("unit", "direction", "params").first(),
            status.filter(status != "ok").first().fill_null("ok"),
            n=value.count().cast(pl.Int64),
            min=value.min(),
            q1=value.quantile(0.25, "linear"),
            q3=value.quantile(0.75, "linear"),
            max=value.max(),
        )
    )
