import random
from pathlib import Path

import pytest

from guardian.config.policy import Policy
from guardian.workflows.comparison.gate import gate
from guardian.workflows.history import history
from tests.workflows.history.conftest import add_noise, create_commit_id


def test_steps_are_grouped_by_commit_worst_first_with_a_bisect_command(lake, store_results):
    store_results(
        {
            "a_ms": [100] * 20 + [106] * 40,
            "b ms; x": [100] * 40 + [150] * 20,
            "throughput": [100] * 40 + [80] * 20,
            "d_ms": [100] * 30 + [10] * 30,
            "e_ms": [100] * 60,
        }
    )
    result = history(lake, policy=Policy(metrics={"b ms; x": {"direction": "higher_is_worse"}}))
    groups = result.group_change_points()
    assert [(g["good"], g["bad"]) for g in groups] == [
        (create_commit_id(n - 1), create_commit_id(n)) for n in (40, 20, 30)
    ]
    assert [(m["name"], m["change_percent"]) for m in groups[0]["metrics"]] == [
        ("b ms; x", 50),
        ("throughput", -20),
    ]
    short_ids = [create_commit_id(number)[:12] for number in range(60)]
    assert [group["bisect"] for group in result.to_dict()["change_points"]] == [
        f"guardian bisect {short_ids[39]} {short_ids[40]} --metric 'b ms; x'",
        f"guardian bisect {short_ids[19]} {short_ids[20]} --metric a_ms --threshold 3",
        None,
    ]
    assert result.series["name"].to_list() == ["b ms; x", "throughput", "a_ms", "d_ms", "e_ms"]


def test_series_are_split_by_machine_and_branch(lake, store_results):
    store_results({"a_ms": [1] * 15}, machine="old")
    store_results({"a_ms": [2] * 15}, first=15, machine="new")
    store_results({"a_ms": [3] * 10}, first=30, machine="new", branch="topic")
    assert history(lake).steps.is_empty()
    assert history(lake).series["machine", "branch", "commits"].rows() == [
        ("old", "main", 15),
        ("new", "main", 15),
        ("new", "topic", 10),
    ]
    assert history(lake, machine="new", branch="main", last=4).points["value"].to_list() == [2] * 4


def test_commit_has_one_value_and_a_failure_has_none(lake, store_results):
    for values in ([1, 5, None], [2, None, None], [9, None, 7]):
        store_results({"a_ms": values})
    store_results({"a_ms": [1000] * 4}, kind="compare")
    store_results({"a_ms": [1000] * 4}, kind="gate", branch=None)
    points = history(lake).points
    assert points["commit", "value"].rows() == [
        (create_commit_id(0), 2),
        (create_commit_id(1), 5),
        (create_commit_id(2), 7),
    ]


def test_slow_drift_is_reported_and_is_no_step(lake, store_results):
    ramp = [100 * 1.002**n for n in range(120)]  # 27% in all
    store_results(
        {"noisy_ms": add_noise(ramp, 0.02), "size": ramp, "flat_ms": add_noise([1] * 120, 0.05)}
    )
    result = history(lake)
    drifts = dict(result.series["name", "drift_percent"].rows())
    expected = pytest.approx(27, abs=3)
    assert drifts == {"noisy_ms": expected, "size": expected, "flat_ms": None}
    assert result.series["drift_worse"].to_list() == [True, True, None]
    assert result.steps.is_empty()


def test_drift_may_start_late_but_two_modes_are_none(lake, store_results):
    rng = random.Random(0)
    late = add_noise([100] * 60 + [100 + n / 2 for n in range(60)], 0.02)
    modes = add_noise([rng.choices([100, 200], [n + 60, 180 - n])[0] for n in range(120)])
    store_results({"late_ms": late, "modes_ms": modes})
    drifts = dict(history(lake).series["name", "drift_percent"].rows())
    assert 15 < drifts["late_ms"] < 35
    assert drifts["modes_ms"] is None


def test_noise_band_holds_most_points(lake, store_results):
    store_results({"a_ms": add_noise([100] * 100 + [300] * 100, 0.03)})
    result = history(lake)
    value, low, high = result.points["value", "low", "high"]
    assert 0.9 < ((low < value) & (value < high)).mean() < 1
    assert result.series["noise_percent"][0] == pytest.approx(3, abs=0.6)


def test_two_commits_say_nothing_about_noise(lake, store_results):
    store_results({"a_ms": [100, 100]})
    assert history(lake).series["noise_percent"].to_list() == [None]


def test_gates_feed_history(measured, lake):
    base = measured.git("rev-parse", "HEAD")
    head = measured.commit({"src/cost": "150"}, branch="topic")
    gate(lake=lake)
    measured.write({"src/cost": "900"})
    gate(lake=lake)
    result = history(lake, "latency_ms")
    points = result.points.join(result.series, on="series")["branch", "commit", "value"]
    assert sorted(points.rows()) == [("main", base, 100), ("topic", head, 150)]


def test_commands(cli, lake, store_results):
    assert cli("history", "--json").json == {"series": [], "change_points": []}
    store_results({"[red]a\x1b_ms": [100] * 10 + [150] * 10, "b_ms": [7] * 20}, machine="ci")
    output = cli("history")
    assert (output.returncode, output.stdout.splitlines()) == (
        0,
        [
            "2 series of up to 20 commits: 1 step at 1 commit, 0 slow drifts",
            "",
            f"{create_commit_id(9)[:10]}..{create_commit_id(10)[:10]}, 2025-01-11 on main (ci)",
            r"  [red]a\x1b_ms  100 → 150  +50.0%  worse",
            f"  Find the commit: `guardian bisect {create_commit_id(9)[:12]} "
            f"{create_commit_id(10)[:12]} "
            r"--metric '[red]a\x1b_ms'`",
            "",
            "Trends on main (ci)",
            "Metric         Commits  Trend                 Level now  Overall  Noise  Note",
            r"[red]a\x1b_ms       20  ▁▁▁▁▁▁▁▁▁▁██████████        150   +50.0%  ±0.0%",
            "b_ms                20  ▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁          7    +0.0%  ±0.0%",
            f"Next: Accept the step: `guardian history accept {create_commit_id(10)[:12]} "
            r"--metric '[red]a\x1b_ms' --machine ci --branch main --reason intended`",
        ],
    )
    accepted = cli(
        "history",
        "--json",
        "--machine",
        "ci",
        "accept",
        create_commit_id(10)[:8],
        "--reason",
        "intended",
    )
    assert (accepted.json["run_id"], accepted.json["machine"]) == (lake.run("latest").run_id, "ci")
    Path("new.json").write_text('{"b_ms": 9}')
    check = cli("check", "new.json", "--machine", "ci", "--json")
    assert check.returncode == 1
    assert [metric["verdict"] for metric in check.json["metrics"]] == ["regressed", "missing"]


def test_overall_is_a_measurement_even_without_a_step(lake, store_results):
    store_results({"ramp_ms": [100 * 1.04**n for n in range(11)]})
    store_results({"noisy_ms": [100, 120, 90, 110, 100, 125, 95, 130, 120]}, first=2)
    store_results({"pair_ms": [100, 144]}, first=9)
    overall = dict(history(lake).series["name", "trend_percent"].rows())
    assert overall == pytest.approx({"ramp_ms": 48.02, "noisy_ms": 20, "pair_ms": 44}, abs=0.1)


def test_ramp_after_flat_commits_is_a_drift_of_its_true_size(lake, store_results):
    store_results({"a_ms": [100] * 20 + [100 * 1.04**n for n in range(1, 11)]})
    (series,) = history(lake).series.to_dicts()
    assert series["steps"] == 0
    assert [series[key] for key in ("trend_percent", "drift_percent", "harm")] == pytest.approx(
        [48.02] * 3, abs=0.1
    )


def test_ended_and_failing_series_say_so(lake, store_results):
    store_results({"removed_ms": [1] * 5})
    store_results({"broken_ms": [1] * 10 + [None] * 2, "fixed_ms": [None] * 11 + [1]})
    for first in (0, 4, 8):
        store_results({"weekly_ms": [1]}, first=first)
    assert history(lake).series["name", "status", "status_note"].rows() == [
        ("broken_ms", "failing", "its latest 2 results failed"),
        ("fixed_ms", None, None),
        ("removed_ms", "ended", "no result in the latest 7 commits"),
        ("weekly_ms", None, None),
    ]


def test_short_branches_are_listed_only_on_request(lake, store_results):
    store_results({"a_ms": [1] * 3})
    for number in range(4):
        store_results({"a_ms": [2]}, first=10 + number, kind="gate", branch=f"topic-{number}")
    result = history(lake)
    assert result.series["branch"].to_list() == ["main"]
    assert result.notes[0].startswith("Not listed: 4 merged or short branches (topic-0, ")
    assert history(lake, branch="topic-2").points["value"].to_list() == [2]
