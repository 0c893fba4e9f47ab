"""Properties that hold for every sample file."""

from pathlib import Path

import pytest

import guardian
from guardian import formats
from guardian.model.units import infer_direction

DATA_DIRECTORY = Path(__file__).parent / "data"
SAMPLE_PATHS = sorted(path for path in DATA_DIRECTORY.iterdir() if path.name != "README.md")
# The samples include benchmarks that fail on purpose, under these names.
FAILING_NAMES = ("fail", "throws", "panics", "false", "exit(code=1)", "pay", "'set')", "m/b")

pytestmark = pytest.mark.parametrize("path", SAMPLE_PATHS, ids=lambda path: path.name)


def load_successful_benchmarks(path, cost_factor=1):
    parsed = formats.load_results(path)
    latest = parsed.result_sets[-1]
    measurements = []
    for measurement in latest.measurements:
        if not measurement.samples and any(n in measurement.name.lower() for n in FAILING_NAMES):
            continue
        direction = measurement.direction or infer_direction(measurement.name, measurement.unit)
        factor = {"higher_is_worse": cost_factor, "lower_is_worse": 1 / cost_factor, None: 1}
        samples = [sample * factor[direction] for sample in measurement.samples]
        measurements.append(measurement._replace(samples=samples))
    return parsed._replace(result_sets=[latest._replace(measurements=measurements)])


def test_a_file_compared_with_itself_is_ready(path):
    parsed = load_successful_benchmarks(path)
    assert guardian.compare(parsed, parsed).readiness.label == "Ready"


def test_a_failed_benchmark_is_never_ready(path):
    measurements = formats.load_results(path).result_sets[-1].measurements
    has_failure = any(m.status not in ("ok", "skipped") for m in measurements)
    assert guardian.compare(path, path).exit_code == (3 if has_failure else 0)


def test_doubling_every_cost_never_passes(path):
    baseline = load_successful_benchmarks(path)
    comparison = guardian.compare(baseline, load_successful_benchmarks(path, cost_factor=2))
    assert comparison.exit_code != 0
    assert not comparison.get_metrics("improved")


def test_times_are_costs_and_rates_are_gains(path):
    directions = {"s": "higher_is_worse", "ops/s": "lower_is_worse", "bytes/s": "lower_is_worse"}
    rows = guardian.read(path).select("unit", "direction").rows()
    assert any(direction for _, direction in rows)
    assert all(directions.get(unit, direction) == direction for unit, direction in rows)
