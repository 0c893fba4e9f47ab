"""Seeded simulations of repeated measurements, through the sampler and the decision rules."""

import math
import random

from guardian.benchmark.evaluator import ImprovementTarget, Question
from guardian.benchmark.observation import Observation
from guardian.benchmark.results import collect_result
from guardian.benchmark.sampler import PairedSampler
from guardian.benchmark.sources import CallableSource
from guardian.config.benchmark import SamplingLimits
from guardian.config.policy import Policy
from guardian.model.measurement import Measurement
from guardian.stats.sequential_test import ErrorRates
from guardian.workflows.optimization.candidate_decision import (
    evaluate_gate_result,
    evaluate_improvement,
    get_retry_error_rates,
)


def measure_candidate(generator, ratio, noise, max_pairs, **question_fields):
    """A comparison of two log-normal timings, whose true ratio is `ratio`."""

    def create_sampler(level):
        return lambda request: Observation(
            [Measurement("time_s", [level * math.exp(generator.gauss(0, noise))], "s")],
            sequential_reason="it is simulated",
        )

    source = CallableSource([create_sampler(1), create_sampler(ratio)])
    sampler = PairedSampler(Question(Policy(), **question_fields), seed=generator.random())
    sampler.sample_until_decided([(source, SamplingLimits(max_pairs=max_pairs))])
    return collect_result(sampler)


def is_repair_verified(generator, ratio, get_error_rates=get_retry_error_rates):
    """Whether any of ten attempts is kept, when each leaves the time at `ratio` of the base's."""
    results = (
        measure_candidate(generator, ratio, 0.05, 20, error_rates=get_error_rates(number))
        for number in range(1, 11)
    )
    return any(evaluate_gate_result(result.comparison).decision == "keep" for result in results)


def is_kept_after_retries(generator, ratio):
    """Whether one patch is kept in any of five measurements."""
    target = ImprovementTarget("time_s", 5)
    for _ in range(5):
        result = measure_candidate(generator, ratio, 0.05, 20, improvement_target=target)
        if evaluate_improvement(result.comparison, "time_s").decision == "keep":
            return True
        target = target._replace(prior_e_value=result.improvement_e_value)
    return False


def count_successes(trial_count, simulate, *arguments):
    generator = random.Random(1)
    return sum(simulate(generator, *arguments) for _ in range(trial_count))


def test_repair_retries_at_the_threshold_pass_no_more_often_than_one_gate():
    assert count_successes(100, is_repair_verified, 1.1) <= 0.05 * 100
    assert count_successes(20, is_repair_verified, 1) == 20
    # The simulation can tell: with a whole gate's rate for every attempt, far more pass.
    assert count_successes(20, is_repair_verified, 1.1, lambda number: ErrorRates()) > 0.1 * 20


def test_shares_of_all_retries_sum_to_the_rate_of_one_gate():
    assert sum(get_retry_error_rates(number).beta for number in range(1, 1001)) < 0.05


def test_retries_keep_a_change_that_does_nothing_at_most_1_percent_of_the_time():
    assert count_successes(100, is_kept_after_retries, 1) <= 0.01 * 100
    assert count_successes(20, is_kept_after_retries, 0.95) >= 18
