"""Google Benchmark: JSON, CSV and the console's table."""

import re
from typing import Any

from pydantic import ConfigDict

from guardian.formats.input_file import InputFile
from guardian.formats.json_model import JsonModel, Timestamp, any_has_keys, has_keys
from guardian.formats.measurement_builder import MeasurementBuilder
from guardian.formats.naming import format_metric_name
from guardian.model.machine import format_machine_name
from guardian.model.measurement import ResultSet
from guardian.model.text import iterate_lines
lazy from guardian.formats.table import find_tool_table

_AGGREGATE = re.compile(r"(.*)_(mean|median|stddev|cv|BigO|RMS)", re.S)
_HEADER = re.compile(r"^Benchmark +Time +CPU +Iterations", re.M)
_NUMBER = r"\d++(?:\.\d+)?(?:e[-+]\d+)?"
_CONSOLE_ROW = re.compile(
    rf"(?P<name>.*?\S) ++(?P<real_time>{_NUMBER}) (?P<time_unit>[num]?s)"
    rf" ++(?P<cpu_time>{_NUMBER}) [num]?s ++\d++(?P<counters>.*)"
)
_COUNTER = re.compile(rf" ([^\s=]++)=(-?{_NUMBER})([numkKMGT]?)(i?)")
_POWERS = {"n": -3, "u": -2, "m": -1, "": 0, "k": 1, "K": 1, "M": 2, "G": 3, "T": 4}
_STATUS_ROW = re.compile(r"(.*?\S) ++(?:ERROR OCCURRED|(SKIPPED)): '")
_METADATA_KEYS = {
    *("family_index", "per_family_instance_index", "repetitions", "repetition_index"),
    *("threads", "iterations"),
}
_UNITS = {
    "bytes_per_second": "bytes/s",
    "items_per_second": "items/s",
    "allocs_per_iter": "allocs/op",
    **dict.fromkeys(("max_bytes_used", "total_allocated_bytes", "net_heap_growth"), "bytes"),
}


class _Row(JsonModel):
    model_config = ConfigDict(extra="allow")  # the user's counters

    name: str
    run_name: str | None = None
    run_type: str | None = None
    aggregate_name: str | None = None
    real_time: float | None = None
    cpu_time: float | None = None
    time_unit: str = "ns"
    error_occurred: bool = False
    skipped: bool = False


class _Context(JsonModel):
    date: Timestamp = None
    num_cpus: int | None = None


class _File(JsonModel):
    context: _Context | None = None
    benchmarks: list[_Row]


def parse_json(input_file: InputFile) -> list[ResultSet] | None:
    document = input_file.json
    if not has_keys(document, "benchmarks") or not (
        has_keys(document.get("context"), "num_cpus")
        or any_has_keys(document["benchmarks"], "name", "real_time")
    ):
        return None
    return _create_result_sets(input_file, _File.validate_document(input_file, document))


def parse_text(input_file: InputFile) -> list[ResultSet] | None:
    if not (header := _HEADER.search(input_file.text)):
        return None
    lines = iterate_lines(input_file.text[header.end() :])
    rows = [row for line in lines if (row := _parse_console_row(line[:2000].strip()))]
    return _create_result_sets(
        input_file, _File.validate_document(input_file, {"benchmarks": rows})
    )


def parse_csv(input_file: InputFile) -> list[ResultSet] | None:
    table = find_tool_table(input_file, "name", "iterations", "real_time", "cpu_time", "time_unit")
    if not table:
        return None
    rows = []
    for index, cells in table.iterate_records():
        row: dict[str, Any] = {key: cells.pop(key) for key in ("name", "time_unit")}
        row["error_occurred"] = cells.pop("error_occurred", "").lower() == "true"
        for key in cells:
            if cells[key] and key not in ("label", "error_message"):
                row[key] = table.parse_number(index, cells[key])
        row["skipped"] = bool(cells.get("error_message")) and not row["error_occurred"]
        rows.append(row)
    return _create_result_sets(
        input_file, _File.validate_document(input_file, {"benchmarks": rows})
    )


def _parse_console_row(line: str) -> dict[str, Any] | None:
    """Convert a console line into the JSON format's row."""
    if status_match := _STATUS_ROW.match(line):
        return {"name": status_match[1], "skipped" if status_match[2] else "error_occurred": True}
    if not (row := _CONSOLE_ROW.match(line)):
        return None
    counters = {}
    for counter, value, prefix, binary in _COUNTER.findall(row["counters"]):
        base = 1024 if binary or counter == "bytes_per_second" else 1000
        counters[counter] = float(value) * float(base) ** _POWERS[prefix]
    return counters | row.groupdict()


def _create_result_sets(input_file: InputFile, file: _File) -> list[ResultSet]:
    """Each repetition is a sample. An aggregate is used only if repetitions are absent."""
    names = {row.name for row in file.benchmarks}
    rows: dict[str, dict[str | None, list[_Row]]] = {}
    for row in file.benchmarks:
        name, aggregate = _identify_row(row, names)
        rows.setdefault(name, {}).setdefault(aggregate, []).append(row)
    builder = MeasurementBuilder(input_file.name)
    for name, rows_by_aggregate in rows.items():
        for row in (
            rows_by_aggregate.get(None)
            or rows_by_aggregate.get("median")
            or rows_by_aggregate.get("mean")
            or ()
        ):
            _add_row(builder, name, row)
    context = file.context or _Context()
    machine = format_machine_name(None, context.num_cpus, None, None)
    return [ResultSet(builder.build_measurements(), time=context.date, machine=machine)]


def _identify_row(row: _Row, names: set[str]) -> tuple[str, str | None]:
    """Return the benchmark's name, and which aggregate the row is, if any."""
    suffixed = _AGGREGATE.fullmatch(row.name)
    if row.run_type == "aggregate":
        name, aggregate = suffixed.groups() if suffixed else (row.name, "other")
        return row.run_name or name, row.aggregate_name or aggregate
    # Before `run_type` only the suffix marks an aggregate, and a benchmark may be named `BM_mean`.
    if not row.run_type and suffixed:
        name, aggregate = suffixed.groups()
        if aggregate in ("BigO", "RMS") or {f"{name}_mean", f"{name}_stddev"} <= names:
            return name, aggregate
    return row.name, None


def _add_row(builder: MeasurementBuilder, name: str, row: _Row) -> None:
    if row.error_occurred or row.skipped:
        builder.set_status(name, "failed" if row.error_occurred else "skipped", "s")
        return
    builder.add_samples(name, [row.real_time], row.time_unit)
    if row.cpu_time is not None:
        builder.add_samples(format_metric_name(name, "cpu_time"), [row.cpu_time], row.time_unit)
    for counter, value in (row.model_extra or {}).items():
        if counter not in _METADATA_KEYS and type(value) in (int, float):
            builder.add_samples(format_metric_name(name, counter), [value], _UNITS.get(counter))
