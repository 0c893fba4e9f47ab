import polars as pl
import pytest

from guardian.benchmark.timer_validation import find_unreported_time
from guardian.model.measurement_table import SCHEMA


def build_side(series, noise=1.0):
    rows = [
        {"name": name, "unit": unit, "pair": pair, "value": value * (1 + noise * (pair % 3) / 100)}
        for pair in range(8)
        for name, unit, value in series
    ]
    return pl.DataFrame(rows, SCHEMA)


def build_command(reported_ms, wall_ms, noise=1.0):
    return build_side([("parse_ms", None, reported_ms), ("wall_s", "s", wall_ms / 1000)], noise)


def build_suite(call_seconds, timed_seconds, elapsed_seconds):
    values = {"a": call_seconds, "a [timed_s]": timed_seconds, "a [elapsed_s]": elapsed_seconds}
    frame = build_side([(name, "s", value) for name, value in values.items()])
    return frame.with_columns(is_auxiliary=pl.col("name") != "a")


@pytest.mark.parametrize(
    ("baseline", "current", "is_caught"),
    [
        (build_command(100, 130), build_command(10, 130), True),
        (build_command(100, 130), build_command(10, 40), False),
        (build_command(100, 130), build_command(10, 60), False),  # a table that pays for itself
        (build_command(1, 130), build_command(0.1, 130), False),  # too small a part to tell
        (build_command(100, 30), build_command(10, 30), False),  # no time within this launch
        (build_command(100, 130, 0), build_command(10, 130, 0), False),  # a computed figure
        (build_suite(1e-6, 0.04, 0.045), build_suite(5e-7, 0.02, 0.045), True),  # equal iterations
        (build_suite(1e-6, 0.04, 0.045), build_suite(5e-7, 0.02, 0.025), False),
        (build_suite(1e-6, 0.04, 0.045), build_suite(5e-7, 0.04, 0.085), True),  # equal duration
        (build_suite(1e-6, 0.04, 0.045), build_suite(5e-7, 0.04, 0.045), False),
    ],
)
def test_a_reported_saving_must_show_on_the_outside_clock(baseline, current, is_caught):
    assert bool(find_unreported_time(current, [baseline])) == is_caught
