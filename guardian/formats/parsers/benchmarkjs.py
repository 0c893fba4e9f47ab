"""benchmark.js: the lines that `String(event.target)` gives."""

import re
from collections.abc import Iterator

from guardian.formats.input_file import InputFile
from guardian.formats.measurement_builder import create_single_run
from guardian.formats.numbers import parse_number
from guardian.model.measurement import Measurement, ResultSet, create_measurement

# A console's code page may have garbled the ±.
_RESULT = re.compile(r"(.+) x ++([\d.,]++|NaN|Infinity) ops/sec \S+% \((\d+) runs? sampled\)")
# A benchmark that threw gives its name and the error, which is often empty.
_ERROR = re.compile(r"(.+?): ++(?:\w*Error\b.*)?")


def parse_text(input_file: InputFile) -> list[ResultSet] | None:
    return create_single_run(input_file, _parse_measurements(input_file.text.split("\n")))


def _parse_measurements(lines: list[str]) -> Iterator[Measurement]:
    results = [_RESULT.match(line[:2000]) for line in lines]
    for index, (line, result) in enumerate(zip(lines, results, strict=True)):
        if result:
            yield create_measurement(
                result[1].strip(), [parse_number(result[2])] * (result[3] != "0"), "ops/s"
            )
        elif any(results[max(index - 1, 0) : index + 2]) and (
            error := _ERROR.fullmatch(line[:2000])
        ):
            yield create_measurement(error[1].strip(), [], "ops/s")
