"""JMH and kotlinx-benchmark: `-rf json`, `-rf csv`, and the table that ends a run or `-rf text`."""

import re
from collections.abc import Iterator, Mapping

from guardian.formats.input_file import InputFile
from guardian.formats.json_model import JsonModel, any_has_keys
from guardian.formats.measurement_builder import create_single_run, deduplicate_names
from guardian.formats.naming import append_parameters, format_metric_name
from guardian.formats.numbers import parse_number
from guardian.model.measurement import Measurement, ResultSet, create_measurement
from guardian.model.text import iterate_lines
lazy from guardian.formats.table import find_tool_table

_HEADER = re.compile(
    r"^ *Benchmark((?: ++\([^()\s]++\))*+) ++Mode ++(?:Cnt|Samples) ++Score.*", re.M
)
# Name, parameters, mode, count, score, error and unit. A code page may have garbled the ±.
_ROW = re.compile(
    r"(\S++)(.*?) (thrpt|avgt|sample|ss) ++(?:\d++ ++)?"
    r"(?:(-?\d++[.,]\d++|NaN)|\S{1,3} (0|10\S++))(?: .*)? (\S++)"
)
# GC rates and counts rise when the same code runs faster; `gc.alloc.rate.norm` is per operation.
# The outermost percentiles are single observations.
_OMITTED_MEASURE = re.compile(r"gc\.(?!alloc\.rate\.norm).*|p0\.00|p1\.00|p0\.9999+")


class _Metric(JsonModel):
    score: float | None
    scoreUnit: str | None = None
    rawData: list[list[float | None]] = []


class _Benchmark(JsonModel):
    benchmark: str
    mode: str
    threads: int = 1
    params: dict[str, str] = {}
    primaryMetric: _Metric
    secondaryMetrics: dict[str, _Metric] = {}


class _File(JsonModel):
    benchmarks: list[_Benchmark]


def parse_json(input_file: InputFile) -> list[ResultSet] | None:
    if not any_has_keys(input_file.json, "benchmark", "primaryMetric"):
        return None
    file = _File.validate_document(input_file, {"benchmarks": input_file.json})
    measurements = (m for benchmark in file.benchmarks for m in _create_measurements(benchmark))
    return create_single_run(input_file, measurements)


def parse_text(input_file: InputFile) -> list[ResultSet] | None:
    if not _HEADER.search(input_file.text):
        return None
    return [ResultSet(deduplicate_names(input_file.name, _parse_rows(input_file.text)))]


def parse_csv(input_file: InputFile) -> list[ResultSet] | None:
    table = find_tool_table(input_file, "Benchmark", "Mode", "Threads", "Score", "Unit")
    if not table:
        return None
    measurements = []
    for row, cells in table.iterate_records():
        params = {
            key[len("Param: ") :]: value
            for key, value in cells.items()
            if value and key.lower().startswith("param: ")
        }
        threads = int(table.parse_number(row, cells["Threads"]) or 1)
        unit = cells["Unit"]
        if name := _format_row_name(cells["Benchmark"], params, cells["Mode"], unit, threads):
            score = table.parse_number(row, cells["Score"])
            measurements.append(create_measurement(name, [score], unit, params=params))
    return create_single_run(input_file, measurements)


def _format_name(benchmark: str, params: Mapping[str, str], mode: str, threads: int) -> str:
    """One method may be run in several modes, and with several thread counts."""
    name = f"{append_parameters(benchmark, params)} {mode}"
    return name if threads == 1 else f"{name} {threads} threads"


def _format_row_name(
    label: str, params: Mapping[str, str], mode: str, unit: str, threads: int = 1
) -> str | None:
    """Name a table's row, whose `label` is `benchmark[:secondary]`. None if it is omitted."""
    benchmark, _, secondary = label.partition(":")
    name = _format_name(benchmark, params, mode, threads)
    if not secondary:
        return name
    measure = _get_measure_name(secondary, unit)
    return measure and format_metric_name(name, measure)


def _get_measure_name(label: str, unit: str | None) -> str | None:
    """Return a secondary metric's name without JMH's former prefix, or None if it is omitted."""
    measure = label.rpartition("·")[2]
    return None if unit == "---" or _OMITTED_MEASURE.fullmatch(measure) else measure


def _create_measurements(benchmark: _Benchmark) -> Iterator[Measurement]:
    params = benchmark.params
    name = _format_name(benchmark.benchmark, params, benchmark.mode, benchmark.threads)
    primary = benchmark.primaryMetric
    samples = [value for fork in primary.rawData for value in fork] or [primary.score]
    yield create_measurement(name, samples, primary.scoreUnit, params=params)
    for label, metric in benchmark.secondaryMetrics.items():
        if measure := _get_measure_name(label, metric.scoreUnit):
            secondary_name = format_metric_name(name, measure)
            yield create_measurement(
                secondary_name, [metric.score], metric.scoreUnit, params=params
            )


def _parse_rows(text: str) -> Iterator[Measurement]:
    keys = None
    for line in iterate_lines(text):
        if header := _HEADER.match(line):
            keys = [key[1:-1] for key in header[1].split()]
            continue
        if keys is None or len(line) > 2000 or not (row := _ROW.fullmatch(line.strip())):
            continue
        label, values, mode, score, magnitude, unit = row.groups()
        pairs = zip(keys, re.split(r" {2,}", values.strip()), strict=False)
        params = {key: value for key, value in pairs if value != "N/A"}
        if not (name := _format_row_name(label, params, mode, unit)):
            continue
        # JMH prints a score below 0.0005 as `≈ 10⁻⁴`. For bytes, that means no allocation.
        is_zero = magnitude == "0" or unit == "B/op"
        status = "ok" if score or is_zero else "only an order of magnitude"
        value = parse_number(score.replace(",", ".")) if score else 0  # digits are never grouped
        yield create_measurement(name, [value], unit, status=status, params=params)
