"""A JSON array of objects, read as a table with one row for each object."""

from array import array
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from guardian.formats import limits
from guardian.formats.input_file import InputFile
from guardian.formats.json_model import iterate_leaves
from guardian.formats.parsers.generic_table import parse_table
from guardian.formats.table import Table
from guardian.model.measurement import ResultSet
from guardian.model.text import iterate_lines
from guardian.model.units import infer_direction


def parse_array(input_file: InputFile, records: list[Any]) -> list[ResultSet] | None:
    """Parse a whole document. Without any known direction it is taken for ordinary data."""
    result_sets = parse_records(input_file, "", records)
    measurements = (m for result_set in result_sets for m in result_set.measurements)
    is_result = any(m.direction or infer_direction(m.name, m.unit) for m in measurements)
    return result_sets if is_result else None


def parse_lines(input_file: InputFile) -> list[ResultSet] | None:
    """Parse JSON Lines. The file must be named as such, since logs have the same form."""
    if not input_file.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson")):
        return None
    lines = filter(str.strip, iterate_lines(input_file.text))
    return parse_array(input_file, input_file.parse_json("[" + ",\n".join(lines) + "]"))


def parse_records(input_file: InputFile, path: str, records: list[Any]) -> list[ResultSet]:
    """Parse the array at the dotted `path`, which prefixes its metrics' names.

    A list of numbers within a record gives samples, and a nested array gives further rows.
    """
    columns: dict[str, list[str]] = {}
    indexes = array("L")
    for index, record in enumerate(records):
        for row in _expand_record(record) if isinstance(record, dict) else ():
            for key in row:
                if key not in columns:
                    limits.check_value_count(input_file.name, len(indexes) * len(columns))
                    columns[key] = [""] * len(indexes)
            for key, cells in columns.items():
                cells.append(row.get(key, ""))
            indexes.append(index)
            limits.check_value_count(input_file.name, len(indexes) * len(columns))
    table = Table(input_file, list(columns), list(columns.values()), indexes, json_path=path)
    result_sets = parse_table(table) if columns else None
    if not result_sets:
        input_file.record_role(path, "metadata", "its records have no measurement")
        return []
    prefix = f"{path}." if path else ""
    return [
        run._replace(measurements=[m._replace(name=prefix + m.name) for m in run.measurements])
        for run in result_sets
    ]


def _expand_record(record: dict[str, Any]) -> Iterator[dict[str, str]]:
    scalars: dict[str, str] = {}
    sample_lists: dict[str, list[Any]] = {}
    children: list[dict[str, str]] = []
    for key, value in iterate_leaves(record):
        if not isinstance(value, list):
            scalars[key] = _format_cell(value)
        elif any(type(item) in (int, float) for item in value):
            sample_lists[key] = value
        elif value and all(isinstance(item, dict) for item in value):
            for item in value:
                children += ({f"{key}.{k}": v for k, v in r.items()} for r in _expand_record(item))
        else:
            scalars[key] = " ".join(map(_format_cell, value))
    for child in children or ([] if sample_lists else [{}]):
        yield scalars | child
    for samples in zip_longest(*sample_lists.values()):
        yield scalars | dict(zip(sample_lists, map(_format_cell, samples), strict=True))


def _format_cell(value: Any) -> str:
    return "" if value is None or value == {} else str(value).strip()
