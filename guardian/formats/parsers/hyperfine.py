"""hyperfine: its JSON, CSV and Markdown exports, and the console's report."""

import re
from collections.abc import Iterator

from guardian.formats.input_file import InputFile
from guardian.formats.json_model import JsonModel, any_has_keys, has_keys
from guardian.formats.measurement_builder import create_single_run
from guardian.formats.naming import append_parameters, format_metric_name
from guardian.formats.numbers import parse_number
from guardian.model.measurement import Measurement, ResultSet, create_measurement
lazy from guardian.formats.delimited_text import iterate_bar_rows
lazy from guardian.formats.table import find_tool_table

_REPORT = re.compile(
    r"^Benchmark #?\d+: (.*)\n(?:(?!Benchmark ).*\n)*? +Time \((?:mean|abs) .*?\): +([\d.]+) (\S+)"
    r"((?:.*\n(?!Benchmark ))*.*)",
    re.M,
)


class _Result(JsonModel):
    command: str
    mean: float | None
    median: float | None = None
    times: list[float | None] | None = None
    memory_usage_byte: list[float | None] | None = None
    exit_codes: list[int | None] = []
    parameters: dict[str, str] = {}


class _File(JsonModel):
    results: list[_Result]


def parse_json(input_file: InputFile) -> list[ResultSet] | None:
    if not has_keys(input_file.json, "results") or not any_has_keys(
        input_file.json["results"], "command", "mean"
    ):
        return None
    results = _File.validate_document(input_file, input_file.json).results
    return create_single_run(input_file, _create_measurements(results))


def parse_text(input_file: InputFile) -> list[ResultSet] | None:
    """The report has only the mean, rounded."""
    measurements = [
        create_measurement(
            command.strip(), [] if "non-zero exit code" in warnings else [parse_number(mean)], unit
        )
        for command, mean, unit, warnings in _REPORT.findall(input_file.text)
    ]
    return create_single_run(input_file, measurements)


def parse_csv(input_file: InputFile) -> list[ResultSet] | None:
    if not (table := find_tool_table(input_file, "command", "mean", "median", "user", "system")):
        return None
    results = [
        _Result(
            command=cells["command"],
            mean=None,
            median=table.parse_number(row, cells["median"]),
            parameters={
                key.lower().removeprefix("parameter_"): value
                for key, value in cells.items()
                if value and key.lower().startswith("parameter_")
            },
        )
        for row, cells in table.iterate_records()
    ]
    return create_single_run(input_file, _create_measurements(results))


def parse_markdown(input_file: InputFile) -> list[ResultSet] | None:
    measurements = []
    unit = None
    for cells in iterate_bar_rows(input_file.text):
        if len(cells) != 5:
            unit = None
        elif cells[0] == "Command" and cells[1].startswith("Mean [") and cells[4] == "Relative":
            unit = cells[1].removeprefix("Mean [").removesuffix("]")
        elif unit:
            mean = parse_number(cells[1].partition(" ")[0])
            measurements.append(create_measurement(cells[0], [mean], unit))
    return create_single_run(input_file, measurements)


def _create_measurements(results: list[_Result]) -> Iterator[Measurement]:
    """Parameters join the name where `--command-name` hides them."""
    for result in results:
        hidden_parameters = {
            key: value
            for key, value in result.parameters.items()
            if not re.search(rf"(?<!\d){re.escape(value)}(?!\d)", result.command)
        }
        name = append_parameters(result.command, hidden_parameters)
        times = result.times or [result.mean if result.median is None else result.median]
        status = "ok" if set(result.exit_codes) <= {0} else "failed"
        yield create_measurement(name, times, "s", status=status, params=result.parameters)
        if status == "ok" and (sizes := result.memory_usage_byte) and any(sizes):
            memory_name = format_metric_name(name, "memory")
            yield create_measurement(memory_name, sizes, "bytes", params=result.parameters)
