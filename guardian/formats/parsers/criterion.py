"""Criterion's directory, usually `target/criterion`, its saved baselines, and its `raw.csv`."""

from collections.abc import Callable, Iterator
from pathlib import Path

from guardian.formats.input_file import InputFile, read_input_file
from guardian.formats.json_model import JsonModel
from guardian.formats.measurement_builder import MeasurementBuilder, deduplicate_names
from guardian.formats.naming import format_metric_name
from guardian.model.errors import GuardianError
from guardian.model.measurement import Measurement, ResultSet, create_measurement
lazy from guardian.formats.table import find_tool_table

# The measure's name and unit for each kind of throughput, or each field of `ElementsAndBytes`.
_THROUGHPUT_MEASURES = {
    **dict.fromkeys(("Bytes", "BytesDecimal"), ("throughput", "bytes/s")),
    **dict.fromkeys(("Elements", "elements"), ("throughput", "elem/s")),
    "Bits": ("throughput", "bits/s"),
    "bytes": ("byte throughput", "bytes/s"),
}
_LATEST_BASELINE = "new"


class _Benchmark(JsonModel):
    full_id: str
    directory_name: str
    title: str | None = None
    throughput: dict[str, int | dict[str, int]] | None = None


class _Sample(JsonModel):
    iters: list[float]
    times: list[float | None]


def is_result_directory(directory: Path) -> bool:
    """Whether it is Criterion's root, a group, a benchmark, or one saved baseline of a benchmark.

    A benchmark records its path below the root, which distinguishes the root from its parents.
    """
    if _is_baseline_directory(directory):
        return True
    for depth in range(4):  # group, function and parameter
        for path in directory.glob(f"{'*/' * depth}*/benchmark.json"):
            if _is_baseline_directory(path.parent):
                description = read_input_file(path)
                name = _Benchmark.validate_document(description, description.json).directory_name
                return not depth or f"/{name}".endswith(
                    f"/{path.parents[1].relative_to(directory)}"
                )
    return False


def read_directory(
    directory: Path, read_file: Callable[[Path], InputFile], baseline: str = _LATEST_BASELINE
) -> list[ResultSet]:
    """Read the baseline of that name from every benchmark under `directory`."""
    runs = [directory]
    if not _is_baseline_directory(directory):
        saved = [path.parent for path in sorted(directory.rglob("benchmark.json"))]
        runs = [run for run in saved if run.name == baseline]
        if not runs:
            names = ", ".join(sorted({run.name for run in saved}))
            raise GuardianError(
                f"{directory} has no baseline `{baseline}`. "
                f"Pass {directory}@NAME with one of: {names}."
            )
    measurements = (
        measurement
        for run in runs
        for measurement in _create_measurements(
            read_file(run / "benchmark.json"), read_file(run / "sample.json")
        )
    )
    return [ResultSet(deduplicate_names(str(directory), measurements))]


def parse_csv(input_file: InputFile) -> list[ResultSet] | None:
    """In `raw.csv`, the column `value` is the benchmark's parameter."""
    name_headers = ("group", "function", "value")
    table = find_tool_table(input_file, *name_headers, "sample_measured_value", "iteration_count")
    if not table:
        return None
    builder = MeasurementBuilder(input_file.name)
    for row, cells in table.iterate_records():
        name = "/".join(filter(None, (cells[header] for header in name_headers)))
        total = table.parse_number(row, cells["sample_measured_value"])
        count = table.parse_number(row, cells["iteration_count"])
        builder.add_samples(name, [_divide(total, count)], cells.get("unit", "ns"))
    return [ResultSet(builder.build_measurements())]


def _is_baseline_directory(directory: Path) -> bool:
    return (directory / "benchmark.json").is_file() and (directory / "sample.json").is_file()


def _create_measurements(description: InputFile, samples: InputFile) -> Iterator[Measurement]:
    """Names are those of Criterion's text output."""
    benchmark = _Benchmark.validate_document(description, description.json)
    sample = _Sample.validate_document(samples, samples.json)
    name = benchmark.title or benchmark.full_id
    times = list(map(_divide, sample.times, sample.iters, strict=False))
    yield create_measurement(name, times, "ns")
    for kind, amounts in (benchmark.throughput or {}).items():
        for key, amount in amounts.items() if isinstance(amounts, dict) else [(kind, amounts)]:
            if key in _THROUGHPUT_MEASURES:
                measure, unit = _THROUGHPUT_MEASURES[key]
                rates = [_divide(amount * 1e9, time) for time in times]
                yield create_measurement(format_metric_name(name, measure), rates, unit)


def _divide(dividend: float | None, divisor: float | None) -> float | None:
    return dividend / divisor if divisor and dividend is not None else None
