"""divan: the tree that `cargo bench` prints. A name is its path, as in `parse::json::1000`."""

import re
from collections.abc import Iterator

from guardian.formats.input_file import InputFile
from guardian.formats.measurement_builder import create_single_run
from guardian.formats.naming import format_metric_name
from guardian.formats.numbers import parse_number
from guardian.model.measurement import Measurement, ResultSet, create_measurement
from guardian.model.text import iterate_lines

_HEADER = re.compile(r" *+(\S++) ++fastest ++│ slowest ++│ median ")
_NODE = re.compile(r"([│ ]*+)[├╰]─ (.*)")
_FASTEST_CELL = re.compile(r" ++(?:[\d.]++ \w{1,2}|\(ignored\))$")
_COLUMN_COUNT = 6


def parse_text(input_file: InputFile) -> list[ResultSet] | None:
    return create_single_run(input_file, _parse_tree(input_file.text))


def _parse_tree(text: str) -> Iterator[Measurement]:
    """Below a benchmark's row come its throughputs, then sections of allocation statistics."""
    titles_by_indent: dict[int, str] = {}
    name = section = ""
    for line in iterate_lines(text):
        line = line[:2000]
        first, *cells = line.rsplit("│", _COLUMN_COUNT - 1)
        median = cells[1].strip() if len(cells) == _COLUMN_COUNT - 1 else None
        number, _, unit = (median or "").partition(" ")
        samples = [parse_number(number)] if number else []
        if header := _HEADER.match(line):
            titles_by_indent = {-1: header[1]}
        elif titles_by_indent and (node := _NODE.match(line if median is None else first)):
            indent = len(node[1])
            titles_by_indent = {k: title for k, title in titles_by_indent.items() if k < indent}
            titles_by_indent[indent] = _FASTEST_CELL.sub("", node[2].rstrip())
            name = "::".join(titles_by_indent.values())
            section = ""
            # A benchmark that panics ends its row after the name.
            if samples or (median is None and "(ignored)" not in line):
                yield create_measurement(name, samples, "min" if unit == "m" else unit or "s")
        elif not name or median is None:
            name = ""
        elif not samples:
            section = first.strip("│ :")
        elif not section:
            noun = unit.lstrip("KMGTP").removesuffix("/s")
            measure = "throughput" if "B/s" in unit else f"{noun} throughput"
            rate_unit = unit.replace("Hz", "ops/s")
            yield create_measurement(format_metric_name(name, measure), samples, rate_unit)
        elif section == "alloc":
            measure = "allocated" if unit else "allocations"
            yield create_measurement(format_metric_name(name, measure), samples, unit or None)
