"""`node:bench`: the default reporter and `--bench-reporter=json`. Times are per operation."""

import re
from collections.abc import Iterator
from typing import Any

from guardian.formats.input_file import InputFile
from guardian.formats.json_model import JsonModel
from guardian.formats.measurement_builder import create_single_run
from guardian.formats.naming import append_parameters
from guardian.formats.numbers import parse_number
from guardian.model.measurement import Measurement, ResultSet, create_measurement
from guardian.model.text import iterate_lines

_EVENT = re.compile(r'^\{"type": ?"bench:(plan|complete)".*', re.M)
_HEADER = "benchmark | samples | mean rate"
_ROW = re.compile(
    r"(.+?) \| \d++ \| [^|]++\| [^|]++\| (?:-|([\d.]++(?:e[-+]\d+)?)([kMG]?) ops/s) \|(.*)"
)
_PREFIX_FACTORS = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9}


class _Sample(JsonModel):
    rate: float | None


class _Benchmark(JsonModel):
    benchId: str
    namePath: list[str]
    params: dict[str, Any] = {}
    samples: list[_Sample] | int = []  # a plan has the count
    skip: Any = None
    error: Any = None


class _Event(JsonModel):
    data: _Benchmark


def parse_events(input_file: InputFile) -> list[ResultSet] | None:
    """A benchmark that is planned and never completes has failed."""
    benchmarks = {}
    for match in _EVENT.finditer(input_file.text):
        try:
            benchmark = _Event.model_validate_json(match[0]).data
        except ValueError:
            problem = "expected a complete `node:bench` event. Check that the run finished."
            raise input_file.create_error(match.start(), problem) from None
        benchmarks[benchmark.benchId] = benchmark
    return create_single_run(input_file, map(_create_measurement, benchmarks.values()))


def parse_text(input_file: InputFile) -> list[ResultSet] | None:
    return create_single_run(input_file, _parse_rows(input_file.text.partition(_HEADER)[2]))


def _create_measurement(benchmark: _Benchmark) -> Measurement:
    params = {key: str(value) for key, value in benchmark.params.items()}
    samples = benchmark.samples if isinstance(benchmark.samples, list) else []
    return create_measurement(
        append_parameters(" > ".join(benchmark.namePath), params),
        [1 / sample.rate if sample.rate else None for sample in samples],
        "s",
        status="skipped" if benchmark.skip else "failed" if benchmark.error else "ok",
        params=params or None,
    )


def _parse_rows(text: str) -> Iterator[Measurement]:
    for line in iterate_lines(text):
        if row := _ROW.fullmatch(line[:2000].strip()):
            name, number, prefix, warning = row.groups()
            rate = number and (parse_number(number) or 0) * _PREFIX_FACTORS[prefix]
            status = "skipped" if warning.strip().startswith("skipped") else "ok"
            samples = [1 / rate] if rate and "error:" not in warning else []
            yield create_measurement(name, samples, "s", status=status)
