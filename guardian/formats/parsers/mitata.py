"""mitata: its default report, its Markdown and its JSON. A name is `group > benchmark`."""

import re
from collections.abc import Iterator
from typing import Any

from guardian.formats.input_file import InputFile
from guardian.formats.json_model import JsonModel, any_has_keys, has_keys
from guardian.formats.measurement_builder import create_single_run
from guardian.formats.numbers import parse_number
from guardian.model.measurement import Measurement, ResultSet, create_measurement
from guardian.model.text import iterate_lines

_HEADER = re.compile(r"^[ |]*+(?:benchmark|•).*? (?:avg[ |]+\(?min|time \(avg\))", re.M)
_GROUP = re.compile(r"[ |]*+• (.+?)(?: *+\|.*)?")
_UNNAMED_GROUP = re.compile(r" *+-{10,}+(?: -+)?|\|(?: benchmark)? ++\| ++avg .*")
_ROW = re.compile(r"[ |]*+(.*?\S)[ |`]++(?:([\d.,']++) (\w++)/iter|error: ).*")


class _Stats(JsonModel):
    p50: float | None


class _Run(JsonModel):
    name: str
    stats: _Stats | None = None


class _Benchmark(JsonModel):
    group: int = 0
    runs: list[_Run]


class _Group(JsonModel):
    name: str | None = None


class _File(JsonModel):
    layout: list[_Group] = []
    benchmarks: list[_Benchmark]


def parse_json(input_file: InputFile) -> list[ResultSet] | None:
    document: Any = input_file.json
    if not has_keys(document, "benchmarks", "context"):
        return None
    if not any_has_keys(document["benchmarks"], "alias", "runs"):
        return None
    file = _File.validate_document(input_file, document)
    groups = {index: group.name for index, group in enumerate(file.layout)}
    measurements = (
        create_measurement(
            _format_name(groups.get(benchmark.group), run.name),
            [run.stats.p50] if run.stats else [],
            "ns",
        )
        for benchmark in file.benchmarks
        for run in benchmark.runs
    )
    return create_single_run(input_file, measurements)


def parse_text(input_file: InputFile) -> list[ResultSet] | None:
    if not (header := _HEADER.search(input_file.text)):
        return None
    return create_single_run(input_file, _parse_rows(input_file.text[header.start() :]))


def _parse_rows(text: str) -> Iterator[Measurement]:
    """A horizontal rule starts a group, which has a name only if one precedes the rule."""
    group = None
    follows_group_name = False
    for line in iterate_lines(text):
        line = line[:2000].rstrip()
        group_name = _GROUP.fullmatch(line)
        if group_name:
            group = group_name[1]
        elif _UNNAMED_GROUP.fullmatch(line):
            group = group if follows_group_name else None
        elif row := _ROW.fullmatch(line):
            name, mean, unit = row.groups()
            samples = [parse_number(mean)] if mean else []
            unit = "min" if unit == "m" else unit or "s"
            yield create_measurement(_format_name(group, name), samples, unit)
        follows_group_name = bool(group_name)


def _format_name(group: str | None, name: str) -> str:
    return f"{group} > {name}" if group else name
