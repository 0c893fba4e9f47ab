"""The output of `cargo bench`: libtest's lines and Criterion's, which one run may mix."""

import re
from collections.abc import Iterable, Iterator

from guardian.formats.input_file import InputFile
from guardian.formats.measurement_builder import deduplicate_names
from guardian.formats.naming import format_metric_name
from guardian.formats.numbers import parse_number
from guardian.model.measurement import Measurement, ResultSet, create_measurement
from guardian.model.text import iterate_lines

_TEST = re.compile(r"test (.*?\S) ++\.\.\. ?(FAILED)?")
_BENCH = re.compile(r"bench: ++(\d[\d,.]*+) (\S++) \(\+/- [\d,. ]++\)(?: = (\d+) MB/s)?")
# Criterion gives a lower bound, an estimate and an upper bound. Changes have a `%` and no space.
_ESTIMATE = re.compile(
    r"(time|thrpt): ++\[ *+[\d.]++ ++\S++ ++(\d++(?:\.\d+)?) ++(\S++) ++[\d.]++ ++[^\s\]]++\]"
)
_WARMING = re.compile(r"Benchmarking (.*): Warming up for ")


def parse_text(input_file: InputFile) -> list[ResultSet] | None:
    """A time has the benchmark's name, and a throughput the suffix ` [throughput]`."""
    parsed = (
        measurement
        for parse in (_parse_libtest, _parse_criterion)
        for measurement in parse(map(str.strip, iterate_lines(input_file.text)))
    )
    measurements = deduplicate_names(input_file.name, parsed)
    statuses = {measurement.status for measurement in measurements}
    if statuses == {"ok"} and "\nerror: bench failed" in input_file.text:
        measurements.append(create_measurement("cargo bench", [], "s"))  # the rest never ran
    return [ResultSet(measurements)] if "ok" in statuses else None


def _parse_libtest(lines: Iterable[str]) -> Iterator[Measurement]:
    """Ignored tests are left out, since `cargo bench` lists every unit test as ignored."""
    name = None
    for line in lines:
        if test := _TEST.match(line):
            name = test[1]
            if test[2]:
                yield create_measurement(name, [], "s")
        if name and (bench := _BENCH.search(line)):
            yield create_measurement(name, [parse_number(bench[1])], bench[2])
            if bench[3]:
                yield create_measurement(
                    format_metric_name(name, "throughput"), [float(bench[3])], "MB/s"
                )
            name = None


def _parse_criterion(lines: Iterable[str]) -> Iterator[Measurement]:
    """Progress goes to another stream than results, so a log may have them in any order."""
    name = previous_line = ""
    started_benchmarks = {}
    finished_names = set()
    for line in lines:
        if estimate := _ESTIMATE.search(line):
            kind, value, unit = estimate.groups()
            if kind == "time":  # a long name has a line of its own
                name = line[: estimate.start()].strip() or previous_line
                finished_names.add(name)
            measure = "throughput" if kind == "thrpt" else None
            yield create_measurement(format_metric_name(name, measure), [float(value)], unit)
        elif warm_up := _WARMING.match(line):
            started_benchmarks[warm_up[1]] = create_measurement(warm_up[1], [], "s")
        elif line and not line.startswith("Benchmarking "):
            previous_line = line
    yield from (failed for name, failed in started_benchmarks.items() if name not in finished_names)
