"""tinybench: `console.table(bench.table())`, or that table as JSON."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from guardian.formats.delimited_text import iterate_bar_rows
from guardian.formats.input_file import InputFile
from guardian.formats.measurement_builder import create_single_run
from guardian.formats.numbers import parse_number
from guardian.model.measurement import Measurement, ResultSet, create_measurement

# Lower-case headers of versions 2 to 6, in order of preference.
_LATENCY_HEADERS = (
    "latency med (ns)",
    "latency median (ns)",
    "latency avg (ns)",
    "latency average (ns)",
    "average time (ns)",
)
_NUMBER = re.compile(r"\d[\d.]*(?:e[-+]?\d+)?")


def parse_text(input_file: InputFile) -> list[ResultSet] | None:
    return _create_run(input_file, list(_iterate_records(input_file.text)))


def parse_json(input_file: InputFile) -> list[ResultSet] | None:
    document = input_file.json
    records = document if isinstance(document, list) else []
    return _create_run(input_file, [record for record in records if isinstance(record, dict)])


def _iterate_records(text: str) -> Iterator[dict[str, str]]:
    header: list[str] = []
    for cells in iterate_bar_rows(text):
        if "task name" in map(str.lower, cells):
            header = cells
        elif header and cells:
            yield dict(zip(header, (cell.strip("'\"") for cell in cells), strict=False))
        else:
            header = []


def _create_run(input_file: InputFile, records: list[dict[str, Any]]) -> list[ResultSet] | None:
    rows = [{key.lower(): str(value) for key, value in record.items()} for record in records]
    if not any("task name" in row and row.keys() & _LATENCY_HEADERS for row in rows):
        return None
    return create_single_run(input_file, map(_create_measurement, rows))


def _create_measurement(row: Mapping[str, str]) -> Measurement:
    """A task that threw has no latency."""
    latency = next((row[header] for header in _LATENCY_HEADERS if header in row), "")
    number = _NUMBER.match(latency)
    samples = [parse_number(number[0])] if number else []
    return create_measurement(row.get("task name", ""), samples, "ns")
