"""BenchmarkDotNet: the brief and the full JSON exporter."""

import re
from collections.abc import Iterator
from typing import Any

from guardian.formats.dates import parse_timestamp
from guardian.formats.input_file import InputFile
from guardian.formats.json_model import JsonModel, any_has_keys, has_keys
from guardian.formats.measurement_builder import deduplicate_names
from guardian.formats.naming import append_parameters, format_metric_name
from guardian.model.machine import format_machine_name
from guardian.model.measurement import Measurement, ResultSet, create_measurement

GENERATED_JOB_ID = re.compile(r"^(?:DefaultJob|Job-[A-Z]{6})")
_START_TIME = re.compile(r"-(\d{8})-(\d{6})$")


class _Statistics(JsonModel):
    N: int = 1
    Median: float | str | None  # NaN is written as a string
    OriginalValues: list[float | str | None] = []


class _Memory(JsonModel):
    BytesAllocatedPerOperation: float | None = None


class _Benchmark(JsonModel):
    DisplayInfo: str = ""
    Namespace: str | None = None
    Type: str
    Method: str
    MethodTitle: str = ""
    Parameters: str | None = None
    FullName: str | None = None
    Statistics: _Statistics | None = None
    Memory: _Memory | None = None


class _Host(JsonModel):
    ProcessorName: str | dict[str, Any] | None = None
    LogicalCoreCount: int | None = None
    Architecture: str | None = None
    OsVersion: str | None = None


class _File(JsonModel):
    Title: str = ""
    HostEnvironmentInfo: _Host | None = None
    Benchmarks: list[_Benchmark]


def parse_json(input_file: InputFile) -> list[ResultSet] | None:
    document = input_file.json
    if not has_keys(document, "Benchmarks") or not (
        "HostEnvironmentInfo" in document or any_has_keys(document["Benchmarks"], "Statistics")
    ):
        return None
    file = _File.validate_document(input_file, document)
    host, start_match = file.HostEnvironmentInfo or _Host(), _START_TIME.search(file.Title)
    cpu = host.ProcessorName
    cpu = str(cpu.get("Value", "")) if isinstance(cpu, dict) else cpu
    return [
        ResultSet(
            deduplicate_names(
                input_file.name,
                (
                    measurement
                    for benchmark in file.Benchmarks
                    for measurement in _create_measurements(benchmark)
                ),
            ),
            time=start_match and parse_timestamp("T".join(start_match.groups())),
            machine=format_machine_name(
                cpu, host.LogicalCoreCount, host.Architecture, host.OsVersion
            ),
        )
    ]


def _create_measurements(benchmark: _Benchmark) -> Iterator[Measurement]:
    pairs = (pair.partition("=") for pair in (benchmark.Parameters or "").split("&") if pair)
    params = {key: value for key, _, value in pairs}
    method = ".".join(filter(None, (benchmark.Namespace, benchmark.Type, benchmark.Method)))
    full_name = benchmark.FullName or append_parameters(method, params)
    name = f"{full_name} {_get_job_name(benchmark)}".strip()
    statistics = benchmark.Statistics
    if not statistics or not statistics.N:
        yield create_measurement(name, [], "ns", params=params)
        return
    is_complete = len(statistics.OriginalValues) == statistics.N
    samples = statistics.OriginalValues if is_complete else [statistics.Median]
    yield create_measurement(
        name,
        [sample if isinstance(sample, float) else None for sample in samples],
        "ns",
        params=params,
    )
    if benchmark.Memory and (allocated := benchmark.Memory.BytesAllocatedPerOperation) is not None:
        yield create_measurement(
            format_metric_name(name, "allocated"),
            [allocated],
            "B",
            "higher_is_worse",
            params=params,
        )


def _get_job_name(benchmark: _Benchmark) -> str:
    """Extract the job from `Type.Title: Job(Settings) [Parameters]`, without a generated id."""
    job = benchmark.DisplayInfo.partition(f"{benchmark.MethodTitle}: ")[2].partition(" [")[0]
    return GENERATED_JOB_ID.sub("", job)
