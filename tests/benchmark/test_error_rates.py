"""Error rates through the whole sampler, at exactly each boundary, on seeded noise.

Of 200 trials, 5% are 10. Each test is conservative, so the counts stay below that.
"""

import itertools
import random
from collections import Counter

import pytest

import guardian
from guardian.benchmark.evaluator import ImprovementTarget, Question
from guardian.benchmark.observation import Observation
from guardian.benchmark.sampler import PairedSampler
from guardian.benchmark.sources import CallableSource
from guardian.config.benchmark import SamplingLimits
from guardian.config.policy import Policy
from guardian.model.measurement import Measurement
from tests.benchmark.conftest import Program

TRIAL_COUNT = 200


def count_verdicts(simulate, factor, trial_count=TRIAL_COUNT, current=None, **options):
    options.setdefault("limits", SamplingLimits(max_pairs=24))
    estimates = []
    for seed in range(trial_count):
        sampler, _ = simulate(Program(), current or Program(0.3 * factor), seed=seed, **options)
        estimates += sampler.states[0].list_estimates()
    return Counter(estimate.verdict for estimate in estimates), estimates


@pytest.mark.parametrize("process_noise", [0.05, 0.08])
def test_processes_with_speeds_of_their_own(simulate, process_noise):
    options = {"threshold": 3, "keeps_processes": True, "process_noise": process_noise}
    assert count_verdicts(simulate, 1, **options)[0]["regressed"] <= 10
    verdicts, estimates = count_verdicts(simulate, 1.03, **options)
    assert verdicts["ok"] + verdicts["improved"] <= 10
    assert sum(not e.interval[0] <= 3 <= e.interval[1] for e in estimates if e.interval) <= 10


@pytest.mark.parametrize(
    "current",
    [Program(0.303), Program(sleep=0.003), Program(0.302, sleep=0.001)],
    ids=["compute", "sleep", "both"],
)
def test_one_percent_rarely_passes_on_a_shared_core(simulate, current):
    verdicts, _ = count_verdicts(simulate, 1, current=current, threshold=1)
    assert verdicts["ok"] + verdicts["improved"] <= 10


def test_a_change_at_the_limit_of_its_waiver_rarely_passes(simulate):
    policy = Policy(metrics={"work": {"waiver": {"reason": "A feature", "up_to": 25}}})
    limits = SamplingLimits(schedule="sequential", max_pairs=24)
    verdicts, _ = count_verdicts(simulate, 1.25, question=Question(policy), limits=limits)
    assert verdicts["ok"] <= 10 and verdicts["regressed"] <= 10


def test_a_value_at_its_absolute_limit_rarely_passes(simulate):
    question = Question(Policy(threshold=50, metrics={"work": {"max": 0.3}}))
    verdicts, estimates = count_verdicts(simulate, 1, question=question)
    broken_count = sum(estimate.value_beyond_limit is not None for estimate in estimates)
    assert broken_count <= 10
    assert verdicts["ok"] + verdicts["improved"] - broken_count <= 10


def test_a_goal_keeps_true_improvements_and_rarely_an_empty_change(simulate):
    question = Question(Policy(), improvement_target=ImprovementTarget("work", 2))
    assert count_verdicts(simulate, 1, 300, question=question)[0]["improved"] <= 3
    assert count_verdicts(simulate, 0.98, 100, question=question)[0]["improved"] >= 90


def test_an_exhausted_budget_never_passes_a_periodic_slowdown():
    for seed in range(40):
        noise = random.Random(seed)
        calls = itertools.count(seed)
        result = guardian.compare_live(
            lambda n=noise: {"latency": n.gauss(1, 0.01) * (1.4 if n.random() < 0.1 else 1)},
            lambda n=noise, c=calls: {"latency": n.gauss(1, 0.01) * (1 if next(c) % 5 else 10)},
            seed=seed,
            max_pairs=30,
        )
        assert result.exit_code in (1, 3)


def test_a_goal_is_not_improved_when_its_mean_pays_for_its_median():
    sides = ([10.0] * 10, [8.0] * 9 + [200.0])
    source = CallableSource([lambda _, s=s: Observation([Measurement("time_s", s)]) for s in sides])
    sampler = PairedSampler(Question(Policy(), improvement_target=ImprovementTarget("time_s", 5)))
    sampler.sample_until_decided([(source, SamplingLimits())])
    (estimate,) = sampler.states[0].list_estimates()
    assert (estimate.verdict, estimate.statistic) == ("regressed", "mean")
