"""The error rates, on seeded noise. Each limit is the nominal rate, which the test stays under."""

import math
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guardian.stats.confidence_sequence import compute_median_interval
from guardian.stats.e_process import EProcess
from guardian.stats.sample_statistic import compute_statistic, get_min_sample_count
from guardian.stats.sequential_test import ErrorRates, Hypotheses, Margin, SequentialPairedTest

TEN_PERCENT = Hypotheses(1, Margin(10), Margin(10))


def generate_noise(rng):
    """A machine that drifts, has bursts, and makes the second run of a pair 8% slower."""
    level = 0.0
    while True:
        level = 0.9 * level + rng.gauss(0, 0.05)
        first, second = (level + rng.gauss(0, 0.05) + 0.5 * (rng.random() < 0.05) for _ in "12")
        yield math.exp(first), math.exp(second) * 1.08


def is_decided(test):
    return test.get_regression_state() not in ("undecided", "mean_regression_unconfirmed")


def run_test(seed, draw_factor, error_rates=None, should_stop=is_decided):
    rng = random.Random(seed)
    test = SequentialPairedTest(TEN_PERCENT, error_rates or ErrorRates())
    for _, values in zip(range(200), generate_noise(rng), strict=False):
        current_first = rng.random() < 0.5
        baseline, current = values[::-1] if current_first else values
        test.add_pair(baseline, current * draw_factor(rng), current_first)
        if should_stop(test):
            break
    return test


def count_states(draw_factor, trial_count=400):
    return Counter(run_test(s, draw_factor).get_regression_state() for s in range(trial_count))


def test_unchanged_code_is_rarely_blocked():
    assert count_states(lambda rng: 1)["ok"] >= 0.95 * 400


def test_a_slowdown_at_the_threshold_rarely_passes():
    assert count_states(lambda rng: 1.1)["ok"] <= 0.05 * 400


def test_a_change_that_triples_one_run_in_four_is_mostly_caught():
    states = count_states(lambda rng: 3 if rng.random() < 0.25 else 1, trial_count=100)
    assert states["mean_regressed"] + states["regressed"] >= 70


def test_the_interval_holds_wherever_sampling_stops():
    def excludes_truth(test):
        low, high = compute_median_interval(test.changes) or (-math.inf, math.inf)
        return not low <= 5 <= high

    # 5% of 300 is 15, and two standard errors of that count are 7.5.
    tests = (run_test(seed, lambda rng: 1.05, should_stop=excludes_truth) for seed in range(300))
    assert sum(map(excludes_truth, tests)) <= 22


@pytest.mark.parametrize(("factor", "minimum", "maximum"), [(1, 0, 0.01), (1.1, 0.9, 1)])
def test_keeping_holds_its_rates(factor, minimum, maximum):
    def has_state(test):
        return test.get_improvement_state() is not None

    tests = [run_test(s, lambda rng: factor, ErrorRates(0.01, 0.1), has_state) for s in range(500)]
    assert minimum <= sum(test.get_improvement_state() is True for test in tests) / 500 <= maximum


def test_six_values_are_the_fewest_with_an_interval():
    # Six bets won: 0.73 × 1.95⁶ + 0.1 × 1.65⁶ + 0.1 × 1.4⁶ + 0.07 × 1.2⁶ = 43.1, which passes 40.
    # Five give 22.5.
    assert compute_median_interval([3, 1, 2, 2, 2]) is None
    assert compute_median_interval([3, 1, 2, 2, 2, 2]) == (1, 3)


def test_an_e_process_rejects_at_the_inverse_of_its_level():
    process = EProcess(0.05)
    rejections = []
    for _ in range(5):  # 1.9⁴ = 13.0 and 1.9⁵ = 24.8, against 20
        process.add_score(1, 0.9)
        rejections.append(process.has_rejected)
    assert rejections == [False] * 4 + [True]


@pytest.mark.parametrize(
    ("sign", "floor", "baseline", "current", "slack"),
    [
        (1, 0, 2, 2, 1),
        (1, 0, 2, 2.2, 0),
        (-1, 0, 2, 1.8, 0),
        (1, 0, -20, -18, 0),
        (1, 0, 0, 0, 1),
        (1, 1, 2, 3, 1),  # a move of exactly the floor does not matter
    ],
)
def test_the_margin_comes_from_each_pair(sign, floor, baseline, current, slack):
    hypotheses = Hypotheses(sign, Margin(10, floor), Margin(10, floor))
    assert hypotheses.compute_slack(baseline, current) == pytest.approx(slack)


numbers = st.floats(-1e150, 1e150)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(numbers, numbers, st.booleans()), min_size=2, max_size=30))
def test_scores_are_antisymmetric_and_finite_for_any_values(pairs):
    test = SequentialPairedTest(TEN_PERCENT, ErrorRates())
    for baseline, current, current_first in pairs:
        forward = TEN_PERCENT.compute_difference(baseline, current)
        assert forward == -TEN_PERCENT.compute_difference(current, baseline)
        test.add_pair(baseline, current, current_first)
    assert math.isfinite(test.superiority.log_e_value + test.non_inferiority.log_e_value)


def test_percentiles_interpolate_and_need_a_sample_beyond_them():
    assert compute_statistic(range(101), "p99") == 99
    assert compute_statistic([0, 10], "p25") == 2.5
    assert [get_min_sample_count(s) for s in ("mean", "p50", "p99", "p99.9")] == [1, 2, 100, 1000]
