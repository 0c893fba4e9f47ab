import numpy as np
import polars as pl
import pytest

import guardian
from guardian.stats.change_points import segment_series


def add_noise(levels, noise=0.01, seed=0):
    levels = np.asarray(levels, float)
    return levels * np.random.default_rng(seed).lognormal(0, noise, len(levels))


def detect_steps(values):
    frame = pl.DataFrame({"value": pl.Series(values, dtype=pl.Float64)})
    return guardian.change_points(frame.with_columns(name=pl.lit("a")))["index"].to_list()


def test_step_has_its_index_and_size():
    frame = pl.DataFrame({"name": "a", "value": [10.0] * 30 + [12.5] * 30})
    assert guardian.change_points(frame).to_dicts() == [
        {"name": "a", "index": 30, "before": 10, "after": 12.5, "change_percent": 25}
    ]


@pytest.mark.parametrize("index", [5, 17, 55])
@pytest.mark.parametrize("size", [0.5, 1.08, 1.2, 100])
def test_steps_of_any_size_show_in_a_short_series(index, size):
    assert detect_steps(add_noise([1] * index + [size] * (60 - index))) == [index]


def test_step_under_the_noise_of_two_points_shows_in_a_long_series():
    (index,) = detect_steps(add_noise([1] * 400 + [1.013] * 400))
    assert abs(index - 400) <= 5


def test_many_large_steps_are_not_taken_for_autocorrelated_noise():
    levels = np.repeat([1, 1.2, 1.1, 1.5, 1.3, 1.1, 1.25, 2, 1.7, 1.9], 15)
    assert detect_steps(add_noise(levels)) == list(range(15, 150, 15))


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("index", [0, 41, 97])
def test_short_run_of_outliers_is_no_step(width, index):
    values = add_noise([1] * 100)
    values[index : index + width] *= 3
    assert detect_steps(values) == []


def test_slope_is_not_segmented_into_steps():
    assert detect_steps(add_noise(np.linspace(1, 1.3, 200))) == []


@pytest.mark.parametrize("noise", [0, 0.005])
@pytest.mark.parametrize(("flat_before", "flat_after"), [(1, 0), (20, 0), (200, 0), (20, 20)])
def test_short_ramp_has_its_true_size_and_is_no_step(flat_before, flat_after, noise):
    ramp = 1.04 ** np.arange(1, 11)  # +48.0% in all
    values = add_noise([1] * flat_before + [*ramp] + [ramp[-1]] * flat_after, noise)
    fitted = segment_series(pl.DataFrame({"series": 0, "value": values}))
    assert fitted["level"][-1] / fitted["level"][0] == pytest.approx(1.48, abs=0.02)
    assert fitted["segment"].n_unique() == 1


def test_recurring_slow_periods_are_noise_but_a_lasting_step_is_not():
    levels = np.repeat([1.0, 1.05], 500)
    for start in (100, 250, 700, 850):
        levels[start : start + 30] *= 1.035
    assert detect_steps(add_noise(levels)) == [500]


def test_reverted_regression_has_both_steps():
    assert detect_steps(add_noise(np.repeat([1, 1.2, 1], [400, 10, 400]))) == [400, 410]


def test_step_on_a_slope_is_measured_where_it_happens():
    values = add_noise(np.linspace(1, 1.4, 200) * np.repeat([1, 1.2], 100))
    steps = guardian.change_points(pl.DataFrame({"name": "a", "value": values}))
    assert steps["index"].to_list() == [100]
    assert steps["change_percent"][0] == pytest.approx(20, abs=2)


@pytest.mark.parametrize(
    "sample_noise",
    [
        lambda rng, n: rng.normal(100, 5, n),
        lambda rng, n: rng.standard_t(2, n),
        lambda rng, n: rng.choice([100, 200], n, p=[0.7, 0.3]) + rng.normal(0, 1, n),
        lambda rng, n: rng.normal(100.3, 0.4, n).round(),
    ],
    ids=["normal", "heavy tails", "two modes", "rounded"],
)
def test_false_positive_rate_is_at_most_five_percent(sample_noise):
    values = sample_noise(np.random.default_rng(1), 100 * 200)
    frame = pl.DataFrame({"name": np.repeat(np.arange(100), 200), "value": values})
    assert guardian.change_points(frame)["name"].n_unique() <= 5


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], []),
        ([1], []),
        ([1, 5, 9], []),
        ([0] * 40, []),
        ([0.3] * 20 + [0.1 + 0.2] * 20, []),
        ([0] * 20 + [3] * 20, [20]),
        ([-5] * 20 + [5] * 20, [20]),
        ([1e-300] * 20 + [1e300] * 20, [20]),
        ([1, None, np.nan, np.inf] * 10 + [2] * 10, [40]),
        ([None] * 10, []),
    ],
)
def test_degenerate_series(values, expected):
    assert detect_steps(values) == expected


def test_metrics_may_be_interleaved_and_do_not_affect_each_other():
    rng = np.random.default_rng(2)
    frames = [
        pl.DataFrame({"name": f"m{n}", "value": add_noise([1] * index + [1.1] * 900, seed=n)})
        for n, index in enumerate(rng.integers(10, 400, 60))
    ]
    mixed = pl.concat(frames).sort(pl.int_range(pl.len()).over("name"), maintain_order=True)
    together = guardian.change_points(mixed)
    assert together["name"].n_unique() == 60
    for frame in frames[::14]:
        alone = guardian.change_points(frame)
        assert together.filter(name=frame["name"][0])["index"].equals(alone["index"])


@pytest.mark.parametrize("frame", [{"name": ["a"]}, {"name": ["a"], "value": ["fast"]}, 3])
def test_frame_of_another_shape_is_refused(frame):
    with pytest.raises(guardian.GuardianError, match="numeric column `value`"):
        guardian.change_points(frame)
