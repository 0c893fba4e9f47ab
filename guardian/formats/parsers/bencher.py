"""Bencher Metric Format.

Version 0 is `{benchmark: {measure: {"value": number}}}`. In version 1 each benchmark has a list of
`{"parameters": {...}, "measures": {measure: {statistic: number}}}`.
"""

from collections.abc import Iterator
from typing import Any

from guardian.formats.field_names import find_spreads
from guardian.formats.input_file import InputFile
from guardian.formats.json_model import JsonModel, any_has_keys, has_keys
from guardian.formats.measurement_builder import create_single_run
from guardian.formats.naming import append_parameters, format_metric_name
from guardian.model.measurement import Measurement, ResultSet, create_measurement

# The file states no units. These are the units of Bencher's built-in measures.
_UNITS = {"latency": "ns", "throughput": "ops/s", "file-size": "bytes", "build-time": "s"}
_VERSION_0_KEYS = {"value", "lower_value", "upper_value"}
_PRIMARY_STATISTICS = ("value", "median", "typical", "mean")


class _Variant(JsonModel):
    parameters: dict[str, Any] = {}
    measures: dict[str, dict[str, float | None]]


class _File(JsonModel):
    benchmarks: dict[str, list[_Variant]]


def parse_json(input_file: InputFile) -> list[ResultSet] | None:
    """Latency is a benchmark's primary measure."""
    document = input_file.json
    if not isinstance(document, dict) or not document:
        return None
    if all(map(_is_version_0_entry, document.values())):
        document = {name: [{"measures": measures}] for name, measures in document.items()}
    elif not all(any_has_keys(variants, "measures") for variants in document.values()):
        return None
    benchmarks = _File.validate_document(input_file, {"benchmarks": document}).benchmarks
    measurements = (
        measurement
        for name, variants in benchmarks.items()
        for variant in variants
        for measurement in _create_measurements(name, variant)
    )
    return create_single_run(input_file, measurements)


def _is_version_0_entry(measures: Any) -> bool:
    return isinstance(measures, dict) and all(
        has_keys(metric, "value") and metric.keys() <= _VERSION_0_KEYS
        for metric in measures.values()
    )


def _create_measurements(benchmark: str, variant: _Variant) -> Iterator[Measurement]:
    params = {key: str(value) for key, value in variant.parameters.items()}
    benchmark = append_parameters(benchmark, params)
    for measure, statistics in variant.measures.items():
        unit = _UNITS.get(measure.lower().replace(" ", "-"))
        label = "" if measure.lower() == "latency" else measure
        primary = next((key for key in _PRIMARY_STATISTICS if key in statistics), None)
        omitted = {*_PRIMARY_STATISTICS, *_VERSION_0_KEYS}
        omitted.update(spread.name for spread in find_spreads(statistics))
        for key, value in statistics.items():
            if key == primary or key not in omitted:
                suffix = label if key == primary else f"{label} {key}".strip()
                name = format_metric_name(benchmark, suffix)
                yield create_measurement(name, [value], unit, params=params or None)
