"""The tables that `vitest bench` prints."""

import re
from collections.abc import Iterator

from guardian.formats.input_file import InputFile
from guardian.formats.measurement_builder import create_single_run
from guardian.formats.numbers import parse_number
from guardian.model.measurement import Measurement, ResultSet, create_measurement
from guardian.model.text import iterate_lines

_HEADER = re.compile(r" *name +hz +min +max +mean ")
_NODE = re.compile(r"( *+)([✓√❯×↓]) (?:\|[^|]+\| )?(.+?)(?: \(\d+[^()]*\))?(?: \d+m?s)?")
_ROW = re.compile(r" *+(?:· )?(.+?) {2,}+([\d,.]++) (?: *+[\d,.]++){7} ++\S*% ++\d++.*")
# Up to version 4, a benchmark that throws appears only in the summary.
_SUMMARY_GROUP = re.compile(r" *+.+? - (.+)")
_SUMMARY_FAILURE = re.compile(r" *+NaNx faster than (.+)")


def parse_text(input_file: InputFile) -> list[ResultSet] | None:
    if not _HEADER.search(input_file.text):
        return None
    return create_single_run(input_file, _parse_lines(input_file.text))


def _parse_lines(text: str) -> Iterator[Measurement]:
    """The time is 1 / hz, since the columns of times are rounded to 100 ns."""
    titles_by_indent: dict[int, str] = {}
    summary_group = ""
    printed_rows = set()  # a table may be printed twice
    for line in iterate_lines(text):
        line = line[:2000].rstrip()
        if node := _NODE.fullmatch(line):
            indent = len(node[1])
            titles_by_indent = {k: title for k, title in titles_by_indent.items() if k < indent}
            titles_by_indent[indent] = node[3]
            if node[2] == "×":
                yield create_measurement(" > ".join(titles_by_indent.values()), [], "s")
        elif row := _ROW.fullmatch(line):
            name = " > ".join((*titles_by_indent.values(), row[1]))
            if (name, line) not in printed_rows:
                printed_rows.add((name, line))
                rate = parse_number(row[2].replace(",", ""))
                yield create_measurement(name, [1 / rate] if rate else [], "s")
        elif failure := _SUMMARY_FAILURE.fullmatch(line):
            yield create_measurement(f"{summary_group} > {failure[1]}", [], "s")
        elif group := _SUMMARY_GROUP.fullmatch(line):
            summary_group = group[1]
