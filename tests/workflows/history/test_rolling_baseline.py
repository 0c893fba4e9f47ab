import json
from datetime import timedelta
from pathlib import Path

import pytest

import guardian
from guardian import formats
from guardian.config.policy import Policy
from guardian.config.run_configuration import RunConfiguration
from guardian.model.measurement import ResultSet, parse_measurements
from guardian.workflows.history import history
from guardian.workflows.ingest import ResultLabels, ingest
from tests.workflows.history.conftest import (
    START,
    add_noise,
    check_against_history,
    create_commit_id,
    get_verdict,
)


def create_result_file(numbers, **fields):
    parsed = formats.parse_results(json.dumps(numbers).encode(), "new.json")
    return parsed._replace(result_sets=[ResultSet(parse_measurements(numbers), **fields)])


@pytest.mark.parametrize(
    ("noise", "after", "verdict"),
    [
        (0.01, 120, "regressed"),
        (0.01, 105, "ok"),
        (0.01, 80, "improved"),
        (0.15, 120, "inconclusive"),
        (0.15, 80, "ok"),
        (0.15, 300, "regressed"),
    ],
)
def test_compare_learns_noise_from_history(lake, store_results, noise, after, verdict):
    store_results({"a_ms": add_noise([100] * 30, noise)})
    assert get_verdict(guardian.compare({"a_ms": 100}, {"a_ms": after}, lake=lake)) == (
        verdict,
        "history",
    )
    assert RunConfiguration.from_run(lake.run("latest")).command[-2:] == (
        "--lake",
        ".guardian/lake",
    )


def test_history_overrules_samples_that_hide_how_much_runs_differ(lake, store_results):
    store_results({"a_ms": add_noise([100] * 30, 0.15)})
    before = {"a_ms": [99, 100, 101]}
    near, far = (
        guardian.compare(before, {"a_ms": [n - 1, n, n + 1]}, lake=lake) for n in (120, 300)
    )
    assert (get_verdict(near), get_verdict(far)) == (
        ("inconclusive", "history"),
        ("regressed", "samples"),
    )


def test_noise_around_zero_is_learned_in_the_metrics_own_unit(lake, store_results):
    store_results({"errors": [0, 2, 0, 1, 3] * 4})
    verdicts = [
        get_verdict(guardian.compare({"errors": 0}, {"errors": n}, lake=lake)) for n in (2, 20)
    ]
    assert verdicts == [("inconclusive", "history"), ("regressed", "history")]


@pytest.mark.parametrize(
    ("commits", "labels", "inputs", "evidence"),
    [
        (10, {}, {}, "history"),
        (9, {}, {}, "single"),
        (10, {"branch": None}, {}, "history"),
        (10, {"branch": "topic"}, {}, "single"),
        (10, {"machine": "ci"}, {"machine": "ci"}, "history"),
        (10, {"machine": "ci"}, {"machine": "laptop"}, "single"),
        (10, {}, {"machine": "laptop"}, "single"),
        (10, {}, {"commit": create_commit_id(9)[:8]}, "single"),
        (30, {}, {"commit": create_commit_id(9)}, "single"),
        (30, {}, {"time": START + timedelta(days=8)}, "single"),
        (30, {}, {"time": START + timedelta(days=9)}, "history"),
        (30, {}, {"commit": create_commit_id(10)}, "history"),
    ],
)
def test_history_is_ten_earlier_commits_of_the_base_on_one_machine(
    lake, store_results, commits, labels, inputs, evidence
):
    store_results({"a_ms": add_noise([100] * commits)}, **labels)
    sides = (create_result_file({"a_ms": value}, **inputs) for value in (100, 120))
    assert get_verdict(guardian.compare(*sides, lake=lake))[1] == evidence


def test_repeating_or_ingesting_the_inputs_changes_no_verdict(lake, store_results):
    store_results({"a_ms": add_noise([100] * 10)})
    Path("old.json").write_text('{"a_ms": 100}')
    Path("new.json").write_text('{"a_ms": 115}')
    first = guardian.compare("old.json", "new.json", lake=lake)
    for number, name in enumerate(["old.json", "new.json"] * 4, 10):
        ingest([name], lake, ResultLabels(commit=create_commit_id(number), branch="main"))
        assert guardian.compare("old.json", "new.json", lake=lake).metrics == first.metrics
    assert get_verdict(first) == ("regressed", "history")


@pytest.mark.parametrize(
    ("earlier_values", "value", "verdict", "baseline"),
    [
        ([100] * 20, 100, "ok", 100),
        ([100] * 20, 110, "regressed", 100),
        ([100] * 19 + [20], 100, "ok", 100),
        ([100] * 19 + [150], 150, "inconclusive", 100),
        ([100] * 17 + [150] * 3, 150, "ok", 150),
        ([80, 100, 120, 100] * 5, 125, "inconclusive", 100),
        ([100] * 9, 100, "inconclusive", 100),
        ([100] * 20, None, "missing", 100),
    ],
)
def test_check_judges_against_the_recent_level(
    lake, store_results, earlier_values, value, verdict, baseline
):
    store_results({"a_ms": earlier_values})
    metric = check_against_history({"a_ms": value}, lake).metrics[0]
    assert (metric.verdict, metric.baseline) == (verdict, baseline)
    assert history(lake).points.height == len(earlier_values)


def test_check_holds_an_exact_metric_to_its_last_value(lake, store_results):
    store_results({"size": [100, 100, 50]})
    policy = Policy(metrics={"size": {"exact": True}})
    assert (
        check_against_history({"size": 100}, lake, policy=policy).metrics[0].change_percent == 100
    )


def test_check_misses_a_metric_of_the_same_suite_only(lake, store_results):
    store_results({"a_ms": [1] * 10, "gone_ms": [1] * 10})
    store_results({"another_suite_ms": [1] * 12})
    metrics = check_against_history({"a_ms": 1, "added_ms": 1}, lake).metrics
    assert {m.name: m.verdict for m in metrics} == {
        "gone_ms": "missing",
        "added_ms": "new",
        "a_ms": "ok",
    }


def test_check_without_history_never_passes(lake, store_results):
    assert check_against_history({"a_ms": 1}, lake).exit_code == 3
    store_results({"a_ms": [1] * 10}, branch="develop")
    assert "guardian ingest" in check_against_history({"a_ms": 1}, lake).warnings[0]
    assert check_against_history({"a_ms": 1}, lake, base="develop").exit_code == 0
