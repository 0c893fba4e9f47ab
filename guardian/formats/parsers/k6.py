"""k6's end-of-test summary: the machine-readable JSON, both earlier ones, and the console."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from guardian.formats.input_file import InputFile
from guardian.formats.json_model import JsonModel, has_keys
from guardian.formats.measurement_builder import create_single_run
from guardian.formats.naming import format_metric_name
from guardian.formats.numbers import parse_number, parse_quantity
from guardian.model.errors import GuardianError
from guardian.model.measurement import Measurement, ResultSet, create_measurement
from guardian.model.text import iterate_lines
from guardian.model.units import Direction, infer_direction, normalize_unit

# Settings, volumes that rise with speed, and phases of a request that the client dominates.
_OMITTED_METRIC = re.compile(
    r"vus(_max)?|data_(sent|received)|checks_(total|failed)"
    r"|http_req_(blocked|connecting|tls_handshaking|sending|receiving)"
)
_BUILT_IN_TIME = re.compile(
    r"http_req_\w+|(iteration|group|grpc_req|ws_session|browser_http_req)_duration"
    r"|ws_(connecting|ping)|browser_web_vital_(?!cls)\w+"
)
_BUILT_IN_RATES = {"http_reqs": "req/s", "iterations": "iterations/s"}
_DIRECTIONS: dict[str, Direction] = {
    "checks": "lower_is_worse",
    "http_req_failed": "higher_is_worse",
    "dropped_iterations": "higher_is_worse",
}
_SIGNATURE_KEYS = ({"avg", "p(95)"}, {"med", "p(95)"}, {"avg", "med"}, {"passes", "fails"})
_PERCENTILE = re.compile(r"p\((\d\d?(?:\.\d)?)\)")
_CONSOLE_ROW = re.compile(r"[ ✓✗]*+(\{ .*? \}|\w++)\.{2,}+: (.*)")


class _Metric(JsonModel):
    name: str
    type: str
    contains: str
    values: dict[str, float | None]


class _Checks(JsonModel):
    metrics: list[_Metric] = []


class _Results(JsonModel):
    metrics: list[_Metric]
    checks: _Checks | None = None


class _RunConfig(JsonModel):
    duration: float


class _Summary(JsonModel):
    version: str
    config: _RunConfig
    results: _Results


def parse_json(input_file: InputFile) -> list[ResultSet] | None:
    document = input_file.json
    if has_keys(document, "metadata", "results") and has_keys(document["metadata"], "k6Version"):
        return _parse_machine_readable(input_file)
    metrics = document["metrics"] if has_keys(document, "metrics") else None
    if not isinstance(metrics, dict) or not all(isinstance(m, dict) for m in metrics.values()):
        return None
    values_by_name = {name: _get_numbers(metric) for name, metric in metrics.items()}
    if not any(keys <= v.keys() for v in values_by_name.values() for keys in _SIGNATURE_KEYS):
        return None
    is_built_in = any(_BUILT_IN_TIME.fullmatch(name) or name == "vus" for name in metrics)
    if not is_built_in and not any("values" in metric for metric in metrics.values()):
        return None
    measurements: list[Measurement] = []
    for name, values in sorted(values_by_name.items()):
        is_time = metrics[name].get("contains") == "time" or _BUILT_IN_TIME.match(name)
        measurements += _create_measurements(name, values, "ms" if is_time else None)
    return create_single_run(input_file, measurements)


def parse_text(input_file: InputFile) -> list[ResultSet] | None:
    measurements: list[Measurement] = []
    parent = ""
    for line in iterate_lines(input_file.text):
        if not (row := _CONSOLE_ROW.fullmatch(line[:2000])):
            continue
        name, text = row.groups()
        if name.startswith("{"):
            name = f"{parent}{{{name[2:-2]}}}"
        else:
            parent = name = "checks" if name == "checks_succeeded" else name
        is_time = re.match(r"\S+=\S+s\b", text)
        values = _parse_console_values(text)
        measurements += _create_measurements(name, values, "s" if is_time else None)
    return create_single_run(input_file, sorted(measurements, key=lambda m: m.name))


def _parse_machine_readable(input_file: InputFile) -> list[ResultSet] | None:
    """Read `--new-machine-readable-summary` into the same metrics as the other summaries.

    Its counters have no rate, so that is computed from the test's duration in seconds, as k6 does.
    """
    summary = _Summary.validate_document(input_file, input_file.json)
    if summary.version.partition(".")[0] != "1":
        raise GuardianError(
            f"{input_file.name} has version {summary.version} of k6's summary, and only version 1 "
            "is supported. Upgrade Guardian, or run k6 with --new-machine-readable-summary=false."
        )
    duration = summary.config.duration
    checks = summary.results.checks
    metrics = [*summary.results.metrics, *(checks.metrics if checks else ())]
    metrics_by_name = {"checks" if m.name == "checks_succeeded" else m.name: m for m in metrics}
    measurements: list[Measurement] = []
    for name, metric in sorted(metrics_by_name.items()):
        values = dict(metric.values)
        if metric.type == "rate":
            values["passes"] = values.get("matches")
        elif metric.type == "counter":
            count = values.setdefault("count", None)
            values["rate"] = count / duration if count is not None and duration else None
        time_unit = "ms" if metric.contains == "time" else None
        measurements += _create_measurements(name, values, time_unit)
    return create_single_run(input_file, measurements) or []


def _get_numbers(metric: dict[str, Any]) -> dict[str, float | None]:
    values = metric["values"] if isinstance(metric.get("values"), dict) else metric
    return {key: value for key, value in values.items() if type(value) in (int, float, type(None))}


def _parse_console_values(text: str) -> dict[str, float | None]:
    """Convert a console row into the keys of the JSON summary."""
    first, *others = text.split() or [""]
    if "=" in first:
        pairs = (word.partition("=") for word in text.split())
        return {key: _parse_duration(value) for key, _, value in pairs}
    if first.endswith("%"):
        percent = parse_number(first[:-1])
        return {"passes": None, "rate": percent and percent / 100}
    if others and others[-1].endswith("/s"):
        return {"count": parse_number(first), "rate": parse_number(others[-1][:-2])}
    return {"value": parse_number(first)}


def _parse_duration(text: str) -> float | None:
    """Parse a duration into seconds, or a plain number."""
    value, unit = parse_quantity(text) or (None, None)
    return value and value * normalize_unit(unit)[1]


def _create_measurements(
    name: str, values: Mapping[str, float | None], time_unit: str | None
) -> Iterator[Measurement]:
    base_name = name.partition("{")[0]
    if _OMITTED_METRIC.fullmatch(base_name):
        return
    direction = _DIRECTIONS.get(base_name) or infer_direction(base_name, None)
    if "passes" in values:  # a Rate: `passes` counts the true values, even for `errors`
        yield create_measurement(name, [values.get("rate", values.get("value"))], None, direction)
    elif "value" in values:
        yield create_measurement(name, [values["value"]], time_unit)
    elif "count" in values and "rate" in values:
        if direction == "higher_is_worse":
            yield create_measurement(name, [values["count"]], None, direction)
        else:
            yield create_measurement(name, [values["rate"]], _BUILT_IN_RATES.get(base_name))
    else:
        direction = None if time_unit else direction
        if central := next((key for key in ("med", "avg") if key in values), None):
            yield create_measurement(name, [values[central]], time_unit, direction)
        for key, value in sorted(values.items()):
            if percentile := _PERCENTILE.fullmatch(key):
                measure_name = format_metric_name(name, f"p{percentile[1]}")
                yield create_measurement(measure_name, [value], time_unit, direction)
