import math
import random
from itertools import accumulate
from operator import mul

import pytest

from guardian import GuardianError
from guardian.stats.confidence_sequence import compute_median_interval
from guardian.stats.log_ratio import LogRatio
from guardian.workflows.comparison.gate import gate
from guardian.workflows.history import history
from guardian.workflows.history.backfill import backfill
from guardian.workflows.history.backfill_search import BackfillSearch
from guardian.workflows.history.paired_series import PAIRED_MACHINE
from guardian.workflows.history.stored_comparison import compare_stored
from tests.workflows.history.conftest import import_commits

pytestmark = pytest.mark.usefixtures("no_sandbox")

CONFIG = """[benchmark]
command = ["sh", "bench.sh"]
harness = ["bench.sh"]
[policy.metrics."*"]
exact = true
"""
BENCH = 'test "$(cat cost)" != broken && echo "METRIC latency_ms=$(cat cost)"\n'


def simulate_search(factors, noise, rng, broken=(), max_commits=None):
    """Returns the (previous, commit) of each named step, and the search."""
    levels = list(accumulate((factors.get(index, 1) for index in range(200)), mul))
    search = BackfillSearch(200, 199, {"a": 2}, max_commits)
    direct = {}
    while request := search.select_next_comparison():
        base, head, pair_count, metrics = request
        true_ratio = math.log(levels[head] / levels[199 if base is None else base])
        differences = sorted(rng.gauss(true_ratio, noise) for _ in range(pair_count))
        low, high = compute_median_interval(differences)
        ratio = LogRatio(sum(differences[pair_count // 2 - 1 :][:2]) / 2, (high - low) / 2)
        search.add_result(base, head, metrics, {} if head in broken else {"a": ratio})
        if base is not None:
            direct.setdefault((base, head), []).append(ratio)
    return sorted(key for key in direct if LogRatio.pool(direct[key]).is_step(2)), search


def test_search_names_steps_of_three_percent_and_no_others():
    rng = random.Random(1)
    exact_count = 0
    for _ in range(100):
        commits = sorted(rng.sample(range(1, 200), 3))
        steps, search = simulate_search(
            dict(zip(commits, (1.03, 1.05, 1.1), strict=True)), 0.008, rng
        )
        exact_count += steps == [(commit - 1, commit) for commit in commits]
        assert search.is_complete and len(search.visited) <= 35
    assert exact_count >= 97


@pytest.mark.parametrize("noise", [0.008, 0.05])
def test_search_names_no_step_in_unchanged_code(noise):
    rng = random.Random(2)
    assert sum(bool(simulate_search({}, noise, rng)[0]) for _ in range(100)) <= 1


def test_search_does_not_measure_each_commit_of_a_slow_ramp():
    steps, search = simulate_search(dict.fromkeys(range(200), 1.0005), 0.005, random.Random(6))
    assert (steps, len(search.visited) <= 25) == ([], True)


def test_search_reports_a_metric_that_is_too_noisy():
    assert simulate_search({}, 0.05, random.Random(3))[1].list_imprecise_metrics() == ["a"]


def test_search_brackets_broken_commits_without_trying_each():
    broken = {*range(30), *range(70, 130)}
    steps, search = simulate_search({40: 0.9, 100: 1.1}, 0.001, random.Random(4), broken)
    assert steps == [(39, 40), (69, 130)]
    assert len(search.visited) <= 35


def test_budget_goes_to_the_largest_step():
    steps, search = simulate_search({30: 1.03, 150: 1.2}, 0.001, random.Random(5), max_commits=11)
    assert (steps, len(search.visited), search.is_complete) == ([(149, 150)], 11, False)


@pytest.fixture
def create_commits(project):
    """Commits on main with these costs. Only the working tree has the configuration and harness."""

    def create(costs):
        names = [f"c{index}" for index in range(len(costs))]
        commits = [
            (name, "main", names[:index][-1:], index, {"cost": str(cost)})
            for index, (name, cost) in enumerate(zip(names, costs, strict=True))
        ]
        ids = import_commits(project, commits)
        project.write({"guardian.toml": CONFIG, "bench.sh": BENCH})
        return [ids[name] for name in names]

    return create


def test_command_names_steps_and_skips_broken_commits(project, create_commits, cli):
    commits = create_commits([100, 105, "broken", 126, "broken"])
    initial_state = project.state()
    result = cli("history", "backfill", f"{commits[0]}..main", "--json")
    assert (result.returncode, project.state()) == (0, initial_state)
    assert (result.json["anchor"], result.json["complete"]) == (commits[3], True)
    assert result.json["skipped"].keys() == {commits[2], commits[4]}
    assert [
        (group["good"], group["bad"], group["commits"], group["metrics"][0]["change_percent"])
        for group in result.json["change_points"]
    ] == [(commits[1], commits[3], 2, 20), (commits[0], commits[1], 1, 5)]
    assert result.json["series"][0]["trend_percent"] == pytest.approx(26)
    assert "Comparison 1, commit 1 of 5" in result.stderr


def test_backfill_resumes_and_repeats_no_comparison(create_commits, lake):
    commits = create_commits([100, 100, 110, 110])

    def interrupt(event):
        if event.message.startswith("Comparison 3"):
            raise KeyboardInterrupt

    assert not backfill("main", lake, max_commits=2).complete
    assert history(lake).steps["good", "bad"].rows() == [(commits[0], commits[3])]
    with pytest.raises(KeyboardInterrupt):
        backfill("main", lake, progress=interrupt)
    assert lake.run("latest").status == "incomplete"
    assert backfill("main", lake).new_comparisons == 1
    assert history(lake).steps["good", "bad"].rows() == [(commits[1], commits[2])]
    (metric,) = compare_stored(lake, commits[1][:8], "main").metrics
    assert (metric.verdict, metric.evidence, metric.change_percent) == ("regressed", "paired", 10)


def test_gates_and_later_backfills_continue_the_series(project, create_commits, lake):
    create_commits([100])
    anchor = project.commit({})
    backfill("main", lake)
    project.commit({"cost": "104"}, branch="topic")
    gate(lake=lake)
    project.git("checkout", "-q", "main")
    project.git("merge", "-q", "--squash", "topic")
    squashed = project.commit({})
    result = history(lake)
    assert result.series["machine", "commits"].rows() == [(PAIRED_MACHINE, 3)]
    assert result.steps["bad", "change_percent"].rows() == [(squashed, 4)]

    project.commit({"cost": "130"})
    assert backfill("main~..main", lake).anchor == anchor
    assert history(lake).points["value"].to_list() == pytest.approx([100, 100, 104, 130])


def test_unusable_range_or_benchmark_is_rejected(create_commits, lake):
    create_commits(["broken"] * 2)
    for revision_range, message in [
        ("main..main~", "no two commits"),
        ("main~...main", "three dots"),
        ("v9..main", "'v9' is unknown"),
        ("main", "runs on none of the newest 2 commits"),
    ]:
        with pytest.raises(GuardianError, match=message):
            backfill(revision_range, lake)
