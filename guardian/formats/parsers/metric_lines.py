"""`METRIC name=value` lines, anywhere in a program's output."""

import re

from guardian.formats.input_file import InputFile
from guardian.formats.measurement_builder import MeasurementBuilder
from guardian.formats.numbers import AmbiguousNumberError, infer_decimal_separator
from guardian.model.measurement import ResultSet

_LINE = re.compile(r"^[ \t]*+METRIC[ \t]++([^\s=]++[ \t]*+=.*)", re.M | re.I)
_NAME = re.compile(r"(?<!\S)([^\s=]++)[ \t]*+=")


def parse_text(input_file: InputFile) -> list[ResultSet] | None:
    """A line may hold several pairs, and a name that repeats gives several values."""
    builder = MeasurementBuilder(input_file.name)
    texts = (text for line in _LINE.finditer(input_file.text) for _, text in _split_pairs(line[1]))
    separator: str | None = input_file.options.decimal_separator
    if not separator:
        separator = infer_decimal_separator(texts) if "," in input_file.text else "."
    for line in _LINE.finditer(input_file.text):
        for name, text in _split_pairs(line[1]):
            try:
                builder.add_text_sample(name, text, separator)
            except AmbiguousNumberError as error:
                raise input_file.create_error(line.start(), str(error)) from None
    measurements = builder.build_measurements()
    return [ResultSet(measurements)] if measurements else None


def _split_pairs(line: str) -> list[tuple[str, str]]:
    _, *parts = _NAME.split(line.partition(" #")[0])
    return list(zip(parts[::2], parts[1::2], strict=True))
