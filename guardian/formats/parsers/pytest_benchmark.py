"""pytest-benchmark: its JSON, its CSV and the console's table."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from guardian.formats.input_file import InputFile
from guardian.formats.json_model import JsonModel, Timestamp, any_has_keys, has_keys
from guardian.formats.measurement_builder import create_single_run, deduplicate_names
from guardian.formats.naming import format_metric_name
from guardian.formats.numbers import parse_number
from guardian.model.machine import format_machine_name
from guardian.model.measurement import Measurement, ResultSet, create_measurement
from guardian.model.text import iterate_lines
lazy from guardian.formats.table import find_tool_table

_HEADER = re.compile(r"Name \(time in (\w+)\) +(.*)")
_RATIO = re.compile(r"(?<=\d) +\((?:[\d.,]+|>1000\.0|inf|nan)\)(?= |$)")
_FAILED_TEST = re.compile(r"FAILED [^\s:]+::(.+?)(?: - .*)?")
# Placeholders for an unknown commit or branch.
_UNKNOWN = {"unversioned", "unknown", "(unknown)", "(detached head)", ""}


class _Stats(JsonModel):
    median: float | None
    rounds: int | None = None
    data: list[float | str | None] = []


class _Benchmark(JsonModel):
    fullname: str | None = None
    name: str
    stats: _Stats | None
    params: dict[str, Any] | None = None
    extra_info: dict[str, Any] = {}
    has_error: bool = False


class _Cpu(JsonModel):
    brand_raw: str | None = None
    brand: str | None = None
    count: int | None = None


class _Machine(JsonModel):
    cpu: _Cpu | None = None
    machine: str | None = None
    system: str | None = None


class _Commit(JsonModel):
    id: str | None = None
    branch: str | None = None
    time: Timestamp = None


class _File(JsonModel):
    benchmarks: list[_Benchmark]
    machine_info: _Machine | None = None
    commit_info: _Commit | None = None
    datetime: Timestamp = None


def parse_json(input_file: InputFile) -> list[ResultSet] | None:
    """A metric is named by its test's node id."""
    document = input_file.json
    if not has_keys(document, "benchmarks") or not (
        "machine_info" in document or _has_pytest_stats(document["benchmarks"])
    ):
        return None
    file = _File.validate_document(input_file, document)
    commit, machine = file.commit_info or _Commit(), file.machine_info or _Machine()
    cpu = machine.cpu or _Cpu()
    return [
        ResultSet(
            deduplicate_names(
                input_file.name,
                (
                    measurement
                    for benchmark in file.benchmarks
                    for measurement in _create_measurements(benchmark)
                ),
            ),
            None if commit.id in _UNKNOWN else commit.id,
            None if commit.branch in _UNKNOWN else commit.branch,
            commit.time or file.datetime,
            format_machine_name(
                cpu.brand_raw or cpu.brand, cpu.count, machine.machine, machine.system
            ),
        )
    ]


def parse_csv(input_file: InputFile) -> list[ResultSet] | None:
    """Parse the output of `pytest-benchmark compare --csv`, whose times are in seconds."""
    if not (table := find_tool_table(input_file, "name", "median", "iqr", "rounds")):
        return None
    measurements = (
        create_measurement(cells["name"], [table.parse_number(row, cells["median"])], "s")
        for row, cells in table.iterate_records()
    )
    return create_single_run(input_file, measurements)


def parse_text(input_file: InputFile) -> list[ResultSet] | None:
    """Rows of saved runs, which `--benchmark-compare` adds, are left out."""
    measurements = list(_parse_tables(input_file.text))
    if current := [m for m in measurements if m.name.endswith(" (NOW)")]:
        measurements = [m._replace(name=m.name.removesuffix(" (NOW)")) for m in current]
    if measurements:
        failures = filter(None, map(_FAILED_TEST.fullmatch, iterate_lines(input_file.text)))
        failed = {match[1]: create_measurement(match[1], [], "s") for match in failures}
        measurements = [m for m in measurements if m.name not in failed] + [*failed.values()]
    return create_single_run(input_file, measurements)


def _parse_tables(text: str) -> Iterator[Measurement]:
    headers: list[str] = []
    unit = statistic = None
    for line in map(str.strip, iterate_lines(text)):
        if header := _HEADER.fullmatch(line):
            unit = header[1]
            headers = re.sub(r" \(\S+\)", "", header[2]).split()
            statistic = next((name for name in ("Median", "Mean", "Min") if name in headers), None)
        elif not line:
            statistic = None
        elif statistic and line.strip("-"):
            name, *cells = _RATIO.sub("", line[:5000]).rsplit(maxsplit=len(headers))
            value = dict(zip(headers, cells, strict=False)).get(statistic, "")
            yield create_measurement(name, [parse_number(value.replace(",", ""))], unit)


def _has_pytest_stats(benchmarks: Any) -> bool:
    return any_has_keys(benchmarks, "stats") and any(
        has_keys(entry, "stats") and has_keys(entry["stats"], "median", "rounds")
        for entry in benchmarks
    )


def create_extra_measurements(node_id: str, extra_info: Mapping[str, Any]) -> list[Measurement]:
    """Convert the numbers that a test put in `benchmark.extra_info`."""
    return [
        create_measurement(format_metric_name(node_id, key), [value])
        for key, value in extra_info.items()
        if type(value) in (int, float)
    ]


def _create_measurements(benchmark: _Benchmark) -> Iterator[Measurement]:
    name = benchmark.fullname or benchmark.name
    stats = benchmark.stats
    params = {key: str(value) for key, value in (benchmark.params or {}).items()}
    samples: list[float | None] = []
    if stats and not benchmark.has_error:
        samples = [sample for sample in stats.data if isinstance(sample, float)]
        if not samples or len(samples) < (stats.rounds or 0):
            samples = [stats.median]
    yield create_measurement(name, samples, "s", params=params)
    yield from create_extra_measurements(name, benchmark.extra_info)
