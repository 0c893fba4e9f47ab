import itertools
import random

import pytest

import guardian
from guardian.config.policy import Policy


def compare_constants(baseline, current, **options):
    return guardian.compare_live(lambda: baseline, lambda: current, **{"seed": 1, **options})


@pytest.mark.parametrize(
    ("name", "baseline", "current", "verdict", "change"),
    [
        ("latency", 100, 107, "ok", 7),
        ("latency", 0.3, 0.33, "regressed", 10),
        ("latency", 100, 97, "improved", -3),
        ("throughput", 100, 90, "regressed", -10),
        ("throughput", 100, 150, "improved", 50),
        ("loss", -10, -8, "regressed", 20),
        ("errors", 0, 0, "ok", 0),
        ("errors", 0, 2, "regressed", None),
        ("errors", 4, 0, "improved", -100),
        ("score", 100, 104, "ok", 4),
        ("score", 100, 50, "inconclusive", -50),
        ("latency", 100, float("nan"), "missing", None),
        ("latency", float("nan"), 100, "inconclusive", None),
    ],
)
def test_steady_values(name, baseline, current, verdict, change):
    (metric,) = compare_constants({name: baseline}, {name: current}).metrics
    assert (metric.verdict, metric.change_percent) == (verdict, change)


def test_absent_metrics_never_pass():
    result = compare_constants({"a_ms": 1, "b_ms": 1}, {"a_ms": 1, "c_ms": 1})
    assert [(m.name, m.verdict) for m in result.metrics] == [
        ("b_ms", "missing"),
        ("c_ms", "new"),
        ("a_ms", "ok"),
    ]
    assert (result.exit_code, compare_constants({}, {}).exit_code) == (3, 3)


def test_a_metric_that_fails_after_it_was_decided_is_missing():
    calls = itertools.count()
    noise = itertools.cycle([4, 12, 1, 9, 6])
    result = guardian.compare_live(
        lambda: {"a_ms": 1, "b_ms": 1},
        lambda: {"a_ms": 1 if next(calls) < 10 else None, "b_ms": 1 + next(noise) / 100},
    )
    assert result.get_metrics("missing")[0].name == "a_ms"


def test_the_order_is_random_paired_and_set_by_the_seed():
    def list_orders(seed):
        calls = []
        sides = [lambda side=side: calls.append(side) or {"latency": 1} for side in "AB"]
        guardian.compare_live(*sides, seed=seed, min_pairs=30)
        return ["".join(calls[i : i + 2]) for i in range(0, len(calls), 2)]

    assert set(list_orders(1)) == {"AB", "BA"}
    assert len(list_orders(1)) == 31
    assert list_orders(1) == list_orders(1) != list_orders(2)


def test_an_exhausted_budget_says_what_would_settle_it():
    rng = random.Random(3)
    sides = [lambda: {"latency": rng.lognormvariate(0, 0.3)}] * 2
    (metric,) = guardian.compare_live(*sides, seed=1, max_pairs=10).metrics
    assert (metric.verdict, metric.pairs) == ("inconclusive", 10)
    assert metric.interval_percent[0] < 0 < metric.interval_percent[1]
    assert "more runs would settle it" in metric.note
    assert guardian.compare_live(*sides, max_seconds=1e-9).exit_code == 3


def test_a_change_to_some_runs_is_reported_by_its_total():
    values = itertools.cycle([1, 1, 1, 3])
    result = guardian.compare_live(
        lambda: {"latency": 1}, lambda: {"latency": next(values)}, seed=1
    )
    (metric,) = result.metrics
    assert metric.verdict == "regressed"
    assert 40 < metric.change_percent < 60
    assert "Only some runs" in metric.note


def test_floors_and_waivers_apply():
    rules = {"a_ms": {"floor": 5}, "b_ms": {"waiver": {"reason": "New feature", "up_to": 60}}}
    result = compare_constants(
        {"a_ms": 2, "b_ms": 2}, {"a_ms": 3, "b_ms": 3}, policy=Policy(metrics=rules)
    )
    assert {m.name: m.verdict for m in result.metrics} == {"a_ms": "ok", "b_ms": "waived"}


def test_an_exception_blocks_on_the_current_side_and_is_an_error_on_the_baseline():
    assert guardian.compare_live(lambda: {"a_ms": 1}, lambda: 1 / 0).readiness.label == "Block"
    with pytest.raises(guardian.GuardianError, match="ZeroDivisionError"):
        guardian.compare_live(lambda: 1 / 0, lambda: {"a_ms": 1})


def test_it_writes_only_when_given_a_lake(tmp_path):
    compare_constants({"a_ms": 1}, {"a_ms": 1})
    assert not list(tmp_path.iterdir())
    result = compare_constants({"a_ms": 1}, {"a_ms": 1}, lake="lake")
    assert guardian.open_lake("lake").run("latest").comparison == result


def test_ab_shows_the_verdict_first_and_the_next_step_last(cli):
    done = cli("ab", "echo METRIC latency_ms=10", "echo METRIC latency_ms=9", "--min-pairs=9")
    assert done.returncode == 0
    assert [line for line in done.stdout.splitlines() if not line.startswith("Schedule: ")] == [
        "Ready (100/100): 1 improved",
        "",
        "Metric      Baseline  Current  Change  95% interval  Verdict",
        "latency_ms        10        9  -10.0%         exact  improved",
        "",
        "Evidence: values that never varied. Threshold: 10%.",
        "Next: Nothing to repair. A person can review and merge.",
    ]


@pytest.mark.parametrize(
    ("first", "second", "code"),
    [
        ("true", "true && sleep 0.1", 1),
        ("true", "exit 1", 1),
        ("false", "true", 2),
        ("true", "nope", 2),
    ],
)
def test_ab_exit_codes(cli, first, second, code):
    assert cli("ab", first, second, "--json").returncode == code


@pytest.mark.parametrize(
    ("warm_ups", "values", "rule", "verdict"),
    [
        ((1000, 0), (10, 50), {}, "regressed"),
        ((5, 5), (-100, -1), {}, "regressed"),
        ((1000, 1000), (2, 3), {"floor": 5}, "ok"),
        ((None, 10), (10, 50), {}, "regressed"),
    ],
)
def test_a_warm_up_does_not_set_the_scale(warm_ups, values, rule, verdict):
    sides = [
        itertools.chain(
            [{} if first is None else {"latency": first}], itertools.repeat({"latency": later})
        ).__next__
        for first, later in zip(warm_ups, values, strict=True)
    ]
    result = guardian.compare_live(*sides, policy=Policy(metrics={"latency": rule}))
    assert result.metrics[0].verdict == verdict


def test_a_metric_that_never_varies_is_exact():
    (metric,) = compare_constants({"latency": 100}, {"latency": 107}).metrics
    assert (metric.evidence, metric.interval_percent, metric.pairs) == ("exact", None, 6)


@pytest.mark.parametrize(
    ("samples", "statistic", "verdict", "reported_statistic"),
    [
        ([10] * 480 + [250] * 20, None, "regressed", "mean"),
        ([10] * 490 + [20] * 10, None, "regressed", "p99"),
        ([10] * 490 + [20] * 10, "median", "ok", None),
        ([10] * 490 + [20] * 10, "p99", "regressed", "p99"),
    ],
)
def test_the_tail_and_the_mean_within_a_launch_are_judged(
    samples, statistic, verdict, reported_statistic
):
    policy = Policy(metrics={"*": {"statistic": statistic}})
    result = compare_constants({"latency": [10] * 500}, {"latency": samples}, policy=policy)
    assert (result.metrics[0].verdict, result.metrics[0].statistic) == (verdict, reported_statistic)


def test_a_percentile_with_too_few_samples_is_refused():
    policy = Policy(metrics={"*": {"statistic": "p99"}})
    with pytest.raises(guardian.GuardianError, match=r"at least 100 samples.*latency has 20"):
        compare_constants({"latency": [1] * 20}, {"latency": [1] * 20}, policy=policy)


def test_a_limit_on_a_metric_that_nobody_reports_is_missing():
    policy = Policy(metrics={"size_bytes": {"max": 5}})
    result = compare_constants(
        {"a_ms": 1}, {"a_ms": 1}, policy=policy, directions={"b": "lower_is_worse"}
    )
    assert [metric.name for metric in result.get_metrics("missing")] == ["size_bytes"]


def test_a_huge_change_leads_the_result_when_the_budget_ends_first():
    result = compare_constants({"a_ms": 1, "z_ms": 1}, {"a_ms": 1, "z_ms": 1000}, max_pairs=2)
    assert (result.metrics[0].name, result.exit_code) == ("z_ms", 3)
    assert "max_pairs=2" in result.metrics[0].note


def test_the_time_budget_ends_a_launch_in_progress(cli):
    (metric,) = cli("ab", "sleep 600", "sleep 600", "--max-seconds=0.2", "--json").json["metrics"]
    assert "max_seconds=0.2 ran out" in metric["note"]


def test_plain_functions_are_timed_after_their_first_call(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: now[0])

    def create_function(seconds):
        costs = itertools.chain([5.0], itertools.repeat(seconds))
        return lambda: now.__setitem__(0, now[0] + next(costs))

    result = guardian.compare_functions(create_function(0.001), create_function(0.002))
    assert result.to_frame()["name", "verdict"].rows() == [("time_s", "regressed")]
    assert result.metrics[0].change_percent == pytest.approx(100)
    assert str(result).startswith("Needs Review (70/100): 1 regressed\n")


def test_periodic_cost_that_only_some_launches_pay_never_passes():
    calls = itertools.count(1)
    result = guardian.compare_live(
        lambda: {"latency": [1] * 15},
        lambda: {"latency": [1 if next(calls) % 50 else 101 for _ in range(15)]},
        seed=1,
    )
    assert (result.metrics[0].verdict, result.metrics[0].statistic) == ("regressed", "mean")
