"""Go: the output of `go test -bench`, as text or with `-json`.

The format is at https://go.dev/design/14313-benchmark-format.
"""

import re
from collections.abc import Iterator

from guardian.formats.input_file import InputFile
from guardian.formats.json_model import JsonModel
from guardian.formats.measurement_builder import MeasurementBuilder
from guardian.formats.naming import format_metric_name
from guardian.model.machine import format_machine_name
from guardian.model.measurement import Measurement, ResultSet
from guardian.model.text import iterate_lines
from guardian.model.units import Direction

_NAME = r"Benchmark(?![a-z])\S*+"
_VALUE = r"[-+]?(?:\d++(?:\.\d*+)?(?:[eE][-+]?\d+)?|NaN|Inf)"
_VALUES = rf"(\d++)((?:[ \t]++{_VALUE}[ \t]++\S++)++)[ \t]*+$"
_RESULT = re.compile(rf"({_NAME})[ \t]++{_VALUES}")
# The name and a tab are printed first and the results last, so a benchmark's own output can come
# between them. With -v a name also stands alone, without the tab.
_STARTED = re.compile(rf"({_NAME}) *+\t")
_DETACHED_VALUES = re.compile(rf"(?<!\d)(?=\d++\t){_VALUES}")
_OUTCOME = re.compile(rf"--- (FAIL|SKIP): ({_NAME})")
_PACKAGE_END = re.compile(r"(ok  |FAIL)\t(\S+)")
_SETTING = re.compile(r"^(goos|goarch|cpu|commit|branch): +(.*\S)", re.M)
_BETTER = re.compile(r"^Unit +(\S+) .*\bbetter=(higher|lower)", re.M)
_EVENT = re.compile(r'^\{(?=.*"Action": ?").*', re.M)
# Prose such as `Benchmark 3 100 items` also fits the format.
_GO_SIGNATURE = re.compile(rf"^[ \t]*+(?:goos: |{_NAME}[ \t]++\d.*/op\b|--- FAIL: {_NAME})", re.M)
_COST_DIRECTIONS: dict[str, Direction] = {"B/op": "higher_is_worse"}


class _Event(JsonModel):
    Package: str = ""
    Output: str = ""


def parse_text(input_file: InputFile) -> list[ResultSet] | None:
    text = _join_event_output(input_file) or input_file.text
    if not _GO_SIGNATURE.search(text):
        return None
    settings = dict(_SETTING.findall(text))
    measurements = parse_measurements(text, source_name=input_file.name)
    machine = format_machine_name(
        settings.get("cpu"), None, settings.get("goarch"), settings.get("goos")
    )
    return [
        ResultSet(measurements, settings.get("commit"), settings.get("branch"), machine=machine)
    ]


def format_benchmark_name(package: str | None, benchmark: str, unit: str = "ns/op") -> str:
    """Return a name such as `example.com/m.BenchmarkParse-8 [B/op]`. `-8` is the `-cpu` value."""
    qualified = f"{package}.{benchmark}" if package else benchmark
    return format_metric_name(qualified, None if unit in ("ns/op", "sec/op") else unit)


def parse_measurements(
    text: str, package: str | None = None, source_name: str = "The output"
) -> list[Measurement]:
    """Parse Go's output. `package` applies until the text names one."""
    builder = MeasurementBuilder(source_name)
    directions = dict(_COST_DIRECTIONS)
    for unit, better in _BETTER.findall(text):
        directions[unit] = "lower_is_worse" if better == "higher" else "higher_is_worse"
    for package_name, benchmark, outcome in _parse_outcomes(text, package):
        if isinstance(outcome, str):
            builder.set_status(format_benchmark_name(package_name, benchmark), outcome, "s")
            continue
        for value, unit in zip(outcome[::2], outcome[1::2], strict=True):
            builder.add_samples(
                format_benchmark_name(package_name, benchmark, unit),
                [float(value)],
                unit,
                directions.get(unit),
            )
    return builder.build_measurements()


def _parse_outcomes(
    text: str, package: str | None
) -> Iterator[tuple[str | None, str, list[str] | str]]:
    """Yield each package and benchmark, with its values and units or else its status."""
    pending_name = None
    is_failure_reported = False
    for line in map(str.lstrip, iterate_lines(text)):
        result = _RESULT.match(line)
        start = None if result else _STARTED.match(line)
        end = None if result else _PACKAGE_END.match(line)
        outcome = None if result else _OUTCOME.search(line)
        if pending_name and (result or start or end):
            yield package, pending_name, "failed"
            pending_name = None
            is_failure_reported = True
        if start:
            pending_name = start[1]
        if result:
            is_failure_reported = is_failure_reported or result[2] == "0"
            yield package, result[1], _parse_values(result[2], result[3])
        elif outcome:
            yield package, outcome[2], "failed" if outcome[1] == "FAIL" else "skipped"
            pending_name = None
            is_failure_reported = is_failure_reported or outcome[1] == "FAIL"
        elif pending_name and (values := _DETACHED_VALUES.search(line[-2000:])):
            yield package, pending_name, _parse_values(values[1], values[2])
            pending_name = None
        elif end:
            if end[1] == "FAIL" and not is_failure_reported:  # it panicked, or did not build
                yield None, end[2], "failed"
            package = None
            is_failure_reported = False
        elif line.startswith("pkg: "):
            package = line.removeprefix("pkg: ").strip()
    if pending_name:
        yield package, pending_name, "failed"


def _parse_values(iterations: str, pairs: str) -> list[str] | str:
    """A benchmark that panics prints no iterations, and zeros that would read as an improvement."""
    return pairs.split() if iterations.strip("0") else "failed"


def _join_event_output(input_file: InputFile) -> str:
    """Return the text within `-json` events, which split lines and interleave packages."""
    outputs: dict[str, list[str]] = {}
    for match in _EVENT.finditer(input_file.text):
        try:
            event = _Event.model_validate_json(match[0])
        except ValueError:
            problem = "expected a whole `go test -json` event. Check that the run finished."
            raise input_file.create_error(match.start(), problem) from None
        outputs.setdefault(event.Package, []).append(event.Output)
    return "".join(f"\npkg: {package}\n{''.join(parts)}" for package, parts in outputs.items())
