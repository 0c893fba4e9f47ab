"""pyperf and pyperformance: `--output`, and the console's report."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import AliasChoices, Field

from guardian.formats.input_file import InputFile
from guardian.formats.json_model import JsonModel, Timestamp, any_has_keys, has_keys
from guardian.formats.measurement_builder import create_single_run, deduplicate_names
from guardian.formats.numbers import parse_number
from guardian.model.machine import format_machine_name
from guardian.model.measurement import Measurement, ResultSet, create_measurement
from guardian.model.text import iterate_lines

_MEAN = re.compile(r"(?:(.*): )?Mean \+- std dev: ([\d.]+) (\w+) \+- [\d.]+ \w+")
_SECTION = re.compile(r"### (.+) ###")  # printed by pyperformance
_BINARY_UNITS = {"kB": "KiB", "MB": "MiB", "GB": "GiB"}


class _Metadata(JsonModel):
    name: str = "benchmark"
    unit: str = "second"
    cpu_model_name: str | None = None
    cpu_count: int | None = None
    platform: str | None = None
    commit_id: str | None = None
    commit_branch: str | None = None
    commit_date: Timestamp = None
    date: Timestamp = None


class _Run(JsonModel):
    metadata: dict[str, Any] = {}
    values: list[float | None] = Field([], validation_alias=AliasChoices("values", "samples"))


class _Benchmark(JsonModel):
    metadata: dict[str, Any] = Field(
        {}, validation_alias=AliasChoices("metadata", "common_metadata")
    )
    runs: list[_Run]


class _File(JsonModel):
    metadata: dict[str, Any] = {}
    benchmarks: list[_Benchmark] = Field(min_length=1)


def parse_json(input_file: InputFile) -> list[ResultSet] | None:
    """Values are already per loop. Warm-ups are left out."""
    entries = input_file.json["benchmarks"] if has_keys(input_file.json, "benchmarks") else None
    if not isinstance(entries, list) or not any(map(_has_pyperf_runs, entries)):
        return None
    file = _File.validate_document(input_file, input_file.json)
    benchmarks = [
        (benchmark, _merge_metadata(input_file, file, benchmark)) for benchmark in file.benchmarks
    ]
    metadata = benchmarks[0][1]
    return [
        ResultSet(
            deduplicate_names(input_file.name, (_create_measurement(*pair) for pair in benchmarks)),
            metadata.commit_id,
            metadata.commit_branch,
            metadata.commit_date or metadata.date,
            format_machine_name(
                metadata.cpu_model_name, metadata.cpu_count, metadata.platform, metadata.platform
            ),
        )
    ]


def parse_text(input_file: InputFile) -> list[ResultSet] | None:
    """The report has only the mean, to three digits."""
    return create_single_run(input_file, _parse_report(input_file.text))


def _parse_report(text: str) -> Iterator[Measurement]:
    section = "benchmark"
    results = set()
    for line in map(str.strip, iterate_lines(text)):
        if heading := _SECTION.fullmatch(line):
            section = heading[1]
        elif mean := _MEAN.fullmatch(line[:2000]):
            name, value, unit = result = (mean[1] or section, mean[2], mean[3])
            if result not in results:  # pyperformance repeats each result in its summary
                results.add(result)
                yield create_measurement(name, [parse_number(value)], _BINARY_UNITS.get(unit, unit))


def _merge_metadata(input_file: InputFile, file: _File, benchmark: _Benchmark) -> _Metadata:
    """pyperf moves what runs share to their benchmark, and what those share to the file."""
    first_run = benchmark.runs[0].metadata if benchmark.runs else {}
    return _Metadata.validate_document(input_file, file.metadata | benchmark.metadata | first_run)


def _create_measurement(benchmark: _Benchmark, metadata: _Metadata) -> Measurement:
    values = [value for run in benchmark.runs for value in run.values]
    return create_measurement(
        metadata.name, values, None if metadata.unit == "integer" else metadata.unit
    )


def _has_pyperf_runs(entry: Any) -> bool:
    keys = ("values", "samples", "warmups")
    return has_keys(entry, "runs") and any(any_has_keys(entry["runs"], key) for key in keys)
