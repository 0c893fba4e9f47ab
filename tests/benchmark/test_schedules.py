"""The choice of a schedule, and what a shared core must never hide."""

import polars as pl
import pytest

from guardian.benchmark.evaluator import ImprovementTarget, Question
from guardian.config.benchmark import SamplingLimits
from guardian.config.policy import Policy
from guardian.model.errors import BenchmarkError
from guardian.workflows.samples import replay
from tests.benchmark.conftest import Program

QUIET = {"machine_noise": 0.002, "process_noise": 0.001}


@pytest.mark.parametrize("keeps_processes", [False, True])
@pytest.mark.parametrize(
    ("factor", "verdict"), [(1, "ok"), (1.03, "regressed"), (0.97, "improved")]
)
def test_a_shared_core_resolves_one_percent_at_its_true_size(
    compare, keeps_processes, factor, verdict
):
    result = compare(Program(), Program(0.3 * factor), 1, keeps_processes=keeps_processes)
    (metric,) = result.comparison.metrics
    assert (metric.verdict, result.comparison.schedule.name) == (verdict, "shared-core")
    assert metric.change_percent == pytest.approx(100 * (factor - 1), abs=0.6)
    assert metric.pairs <= 16
    assert metric.baseline == pytest.approx(0.3, rel=0.15)  # not the doubled wall time


@pytest.mark.parametrize(
    ("baseline", "current", "change", "reason"),
    [
        (Program(thread_count=2), Program(), 100, "keeps 2.0 cores busy"),
        (Program(), Program(sleep=0.15), 50, "waits for 33%"),
        (Program(), Program(sleep=0.009), 3, "differ in the time that they spend waiting"),
        (Program(), Program(spin=0.045), 15, "takes a fixed time"),
        (Program(), Program(0.255, spin=0.09), 15, "takes a fixed time"),
        (Program(0.001, spin=0.3), Program(0.001, spin=0.33), 10, "depends on its share"),
        (Program(shared_core_factor=2), Program(0.33, shared_core_factor=1.8), 10, "2.0 times"),
    ],
    ids=[
        "lost-parallelism",
        "long-sleep",
        "short-sleep",
        "spin",
        "spin-for-work",
        "time-boxed",
        "cache",
    ],
)
def test_what_a_shared_core_would_hide_is_measured_sequentially(
    compare, baseline, current, change, reason
):
    comparison = compare(baseline, current, 2, **QUIET).comparison
    (metric,) = comparison.metrics
    assert (metric.verdict, comparison.schedule.name) == ("regressed", "sequential")
    assert metric.change_percent == pytest.approx(change, rel=0.15)
    assert reason in comparison.schedule.reason


@pytest.mark.parametrize(
    ("program", "options", "reason"),
    [
        (Program(shared_resource="/data/out"), {"is_isolated": False}, "writes to /data/out"),
        (Program(), {"is_isolated": False, "keeps_processes": True}, "no sandbox"),
        (Program(max_rss_bytes=10**13), {}, "memory"),
        (Program(), {"limits": SamplingLimits(schedule="sequential")}, "requested"),
        (Program(), {"question": Question(Policy(metrics={"work": {"max": 0.5}}))}, "limit"),
    ],
)
def test_sides_that_could_collide_never_run_at_once(simulate, program, options, reason):
    sampler, source = simulate(program, program, **options)
    assert all(request.cpu is None for _, request in source.requests)
    assert reason in sampler.states[0].reason


@pytest.mark.parametrize(
    ("baseline", "current", "schedule"),
    [
        (Program(15), Program(15), "shared-core"),
        (Program(15), Program(20), "shared-core"),
        (Program(1, sleep=14), Program(1, sleep=19), "parallel"),
    ],
)
def test_a_clear_result_of_long_launches_costs_twelve(simulate, baseline, current, schedule):
    sampler, source = simulate(baseline, current, machine_noise=0.01)
    assert not sampler.states[0].evaluator.undecided_names
    assert (len(source.requests), sampler.states[0].evaluator.schedule) == (12, schedule)


def test_the_first_call_does_not_set_the_length_of_a_sample(compare):
    sides = (Program(0.7e-6, first_call=0.125), Program(5.5e-6, first_call=0.118))
    (metric,) = compare(*sides, keeps_processes=True).comparison.metrics
    assert metric.verdict == "regressed"
    assert metric.change_percent == pytest.approx(100 * (5.5 / 0.7 - 1), rel=0.05)


def test_a_pass_that_is_surely_slower_says_so(compare):
    (metric,) = compare(Program(), Program(0.315)).comparison.metrics
    low, high = metric.interval_percent
    assert metric.note == f"{low:.1f}% to {high:.1f}% slower, under the threshold."


def test_stored_rows_are_raw_and_replay_the_verdict(compare):
    result = compare(Program(), Program(0.33), 2, keeps_processes=True)
    (metric,) = result.comparison.metrics
    shared = result.measurements.filter(name="work", schedule="shared-core", side="baseline")
    assert shared["value"].median() == pytest.approx(0.6, rel=0.1)
    assert shared["is_auxiliary"].all()
    assert shared["process_pair"].n_unique() == shared.height
    level = result.measurements.filter(~pl.col("is_auxiliary"), pl.col("pair") > 0, side="baseline")
    assert level["value"].median() == metric.baseline
    last_step = replay(result.measurements, metric).row(-1)
    assert last_step == pytest.approx(
        (metric.pairs, metric.change_percent, *metric.interval_percent)
    )


def test_a_seed_reproduces_orders_and_variables(simulate):
    def list_launches(seed):
        _, source = simulate(Program(), Program(), seed=seed)
        return [(side, request.variables["GUARDIAN_SEED"]) for side, request in source.requests]

    launches = list_launches(1)
    assert launches == list_launches(1) != list_launches(2)
    seeds = [seed for _, seed in launches]
    assert seeds[::2] == seeds[1::2] and len(set(seeds)) == len(seeds) / 2


@pytest.mark.parametrize("current", [Program(0.28, sleep=0.02), Program(0.24, spin=0.09)])
def test_moving_work_into_a_sleep_or_a_spin_is_no_improvement(compare, current):
    question = Question(Policy(), improvement_target=ImprovementTarget("work", 2))
    result = compare(Program(), current, question=question, **QUIET)
    assert result.comparison.metrics[0].verdict in ("ok", "regressed")


def test_a_rule_on_peak_memory_guards_each_benchmark_of_a_suite(compare):
    question = Question(Policy(metrics={"max_rss_bytes": {"threshold": 50}}))
    result = compare(
        Program(), Program(max_rss_bytes=90_000_000), question=question, keeps_processes=True
    )
    worst = result.comparison.metrics[0]
    assert (worst.name, worst.verdict, worst.threshold_percent) == (
        "work [max_rss_bytes]",
        "regressed",
        50,
    )


def test_a_crash_on_a_shared_core_is_excused_only_if_the_sides_could_collide(compare):
    crashing = Program(fails_on_shared_core=True)
    comparison = compare(Program(), crashing, is_isolated=False).comparison
    assert (comparison.exit_code, comparison.schedule.name) == (0, "sequential")
    assert "it crashed" in comparison.warnings[0]
    with pytest.raises(BenchmarkError, match="it crashed"):
        compare(Program(), crashing)
