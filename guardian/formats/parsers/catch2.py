"""Catch2, versions 2 and 3: the console and XML reporters.

A metric is named `test case / section / benchmark`, and its value is the mean.
"""

import re
from collections.abc import Iterator
from io import StringIO
from xml.etree import ElementTree

from guardian.formats import limits
from guardian.formats.input_file import InputFile
from guardian.formats.measurement_builder import deduplicate_names
from guardian.formats.numbers import parse_number
from guardian.model.errors import GuardianError
from guardian.model.measurement import Measurement, ResultSet, create_measurement

_TIME = r"(-?[\d.,]++(?:e[-+]\d+)?|-?nan|inf) (ns|us|ms|s|m)"
_LINES = r"(?:(?!-{20}|\.{20}) *+.+\n){1,20}+"
_TITLE = re.compile(rf"^-{{20,}} *\n({_LINES})-{{20,}} *\n{_LINES}\.{{20,}} *$", re.M)
_HEADER = re.compile(r"^benchmark name +samples +iterations +(mean)?.*\n(?: .*\n){0,2}-+ *$", re.M)
_FIRST_ROW = re.compile(rf"(.*?)(?<!\S)\d++ ++\d++ ++{_TIME}(?!\S)")
_LATER_ROW = re.compile(rf"(.*?)(?<!\S){_TIME} ++{_TIME} ++{_TIME} *+$")
_FAILED = re.compile(r"(.*?)Benchmark failed \(")
_NAME_WIDTH = 35  # with the default console width of 80


def parse_text(input_file: InputFile) -> list[ResultSet] | None:
    if not _HEADER.search(input_file.text):
        return None
    return [ResultSet(deduplicate_names(input_file.name, _parse_console(input_file.text)))]


def parse_xml(input_file: InputFile) -> list[ResultSet] | None:
    if not input_file.text.lstrip().startswith("<"):
        return None
    return [ResultSet(deduplicate_names(input_file.name, _parse_xml(input_file)))]


def _parse_console(text: str) -> Iterator[Measurement]:
    parts = ["", *_TITLE.split(text)]
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        path = [line.strip() for line in title.splitlines()]
        tables = _HEADER.split(body)
        for is_unanalysed, table in zip(tables[1::2], tables[2::2], strict=True):
            for lines, mean in _parse_entries(table.split("\n"), is_analysed=not is_unanalysed):
                name = " / ".join([*path, _unwrap_name(lines)])
                unit = "min" if mean and mean[1] == "m" else mean[1] if mean else "s"
                yield create_measurement(name, [parse_number(mean[0])] if mean else [], unit)


def _parse_entries(
    lines: list[str], is_analysed: bool
) -> Iterator[tuple[list[str], tuple[str, ...]]]:
    """Yield each benchmark's name, line by line, with its mean and unit, or nothing if it failed.

    The numeric rows are the counts, the mean and the deviation. A long name wraps above them,
    or beside them in early versions.
    """
    is_padded = any(
        line.endswith("s ") for line in lines
    )  # which distinguishes a name from other output
    name: list[str] = []
    rows: list[tuple[str, ...]] = []
    for line in (line[:500] for line in lines):
        first, failed = _FIRST_ROW.match(line), _FAILED.match(line)
        if rows and (first or (failed and failed[1].strip())):
            yield name, rows[1] if rows[1:] else ()
            name = []
            rows = []
        if row := failed or first or (rows and _LATER_ROW.match(line)):
            name.append(row[1])
            rows.append(row.groups()[1:3])
        elif not rows:
            name = [*name, line] if line.strip() and (line.endswith(" ") or not is_padded) else []
        if failed or len(rows) == (3 if is_analysed else 1):
            yield name, () if failed else rows[is_analysed]
            name = []
            rows = []
    if rows:
        yield name, rows[1] if rows[1:] else ()


def _unwrap_name(lines: list[str]) -> str:
    """Catch2 wraps at a space or after punctuation, and else with a hyphen of its own."""
    name = ""
    for part in filter(None, map(str.strip, lines)):
        if len(part) == _NAME_WIDTH and part.endswith("-"):
            name += part[:-1]
        else:
            name += part if re.search(r"\w(?:[-/.=]|::)$", part) else f"{part} "
    return name.strip()


def _parse_xml(input_file: InputFile) -> Iterator[Measurement]:
    limits.check_value_count(input_file.name, input_file.text.count("<"))
    path: list[str] = []
    try:
        for event, element in ElementTree.iterparse(
            StringIO(input_file.text.lstrip()), ("start", "end")
        ):
            name = element.get("name", "")
            if element.tag in ("TestCase", "Section"):
                path = [*path, name] if event == "start" else path[:-1]
                limits.check_nesting_depth(input_file.name, len(path))
            elif element.tag == "BenchmarkResults" and event == "end":
                means = [parse_number(mean.get("value", "")) for mean in element.findall("mean")]
                yield create_measurement(" / ".join([*path, name]), means, "ns")
    except ElementTree.ParseError as error:
        raise GuardianError(
            f"{input_file.name} is malformed XML ({error}). Check that the run finished."
        ) from None
