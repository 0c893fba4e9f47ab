"""The report of wrk and wrk2. A name is the URL's path, since a host or a port may vary."""

import re
from collections.abc import Iterator

from guardian.formats.input_file import InputFile
from guardian.formats.measurement_builder import create_single_run
from guardian.formats.naming import format_metric_name
from guardian.formats.numbers import parse_number
from guardian.model.measurement import Measurement, ResultSet, create_measurement

_START = re.compile(r"^ *Running \w+ test @ \w+://[^/\s]*(\S*) *$", re.M)
_TIME = r"([\d.]+)(us|ms|s|m|h)\b"
_MEAN_LATENCY = re.compile(rf"^ *Latency +{_TIME}", re.M)
_PERCENTILE = re.compile(rf"^ *(50|90|99)(?:\.0+)?% +{_TIME}", re.M)
_REQUEST_COUNT = re.compile(r"^ *(\d+) requests in ", re.M)
_REQUEST_RATE = re.compile(r"^ *Requests/sec: +([\d.]+)", re.M)
_ERROR_COUNTS = re.compile(r"^ *(?:Socket errors|Non-2xx or 3xx responses):(.*)", re.M)


def parse_text(input_file: InputFile) -> list[ResultSet] | None:
    _, *parts = _START.split(input_file.text)
    measurements = (
        measurement
        for path, report in zip(parts[::2], parts[1::2], strict=True)
        for measurement in _parse_report(path or "/", report)
    )
    return create_single_run(input_file, measurements)


def _parse_report(path: str, report: str) -> Iterator[Measurement]:
    """Errors return quickly, so their share is always a metric, and a run of only errors failed."""
    mean = _MEAN_LATENCY.search(report)
    rate = _REQUEST_RATE.search(report)
    requests = _REQUEST_COUNT.search(report)
    error_count = sum(map(float, re.findall(r"\d+", "".join(_ERROR_COUNTS.findall(report)))))
    if not mean or not rate or not requests or error_count >= float(requests[1]):
        yield create_measurement(path, [], "s")
        return
    yield _create_latency(path, mean[1], mean[2])
    # wrk2's `--u_latency` adds a second distribution, which is not corrected for stalls.
    for percentile, value, unit in _PERCENTILE.findall(report)[:3]:
        yield _create_latency(format_metric_name(path, f"p{percentile}"), value, unit)
    yield create_measurement(
        format_metric_name(path, "throughput"), [parse_number(rate[1])], "req/s"
    )
    error_rate = error_count / float(requests[1])
    yield create_measurement(format_metric_name(path, "error rate"), [error_rate])


def _create_latency(name: str, value: str, unit: str) -> Measurement:
    return create_measurement(name, [parse_number(value)], "min" if unit == "m" else unit)
