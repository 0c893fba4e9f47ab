import pytest

from guardian import GuardianError, open_lake
from guardian.workflows.comparison.bisect import bisect
from guardian.workflows.history import commit_session

pytestmark = pytest.mark.usefixtures("no_sandbox")

CONFIG = """
    [benchmark]
    command = ["sh", "bench.sh"]
    harness = ["bench.sh"]
    setup = ["sh", "build.sh"]
    [policy.metrics."*"]
    exact = true
"""
BENCH = """
    . ./build.sh; [ -e hang ] && sleep 100
    echo "METRIC latency_ms=$(($(cat a) + $(cat b)))"; echo "METRIC size_bytes=$(cat size)"
"""


@pytest.fixture
def start(project):
    files = {"guardian.toml": CONFIG, "bench.sh": BENCH, "build.sh": "true"}
    return project.commit(files | {"a": "100", "b": "0", "size": "10"}, "Start")


def test_command_names_commit_and_stores_each_step(measured, cli):
    commits = [
        measured.commit({"src/cost": cost}, f"Cost {cost}") for cost in ("101", "150", "151")
    ]
    initial_state = measured.state()
    result = cli("bisect", "HEAD~3", "HEAD", "--json")
    assert (result.returncode, result.json["commit"]) == (0, commits[1])
    assert result.json["comparison"]["metrics"][0]["change_percent"] == pytest.approx(
        48.51, abs=0.01
    )
    assert f"First bad commit: {commits[1]} Cost 150" in result.stderr
    assert measured.state() == initial_state
    lake = open_lake(".guardian/lake")
    run = lake.run("latest")
    assert (run.kind, run.status, run.run_id) == ("bisect", "found", result.json["run_id"])
    votes = [(a.commit, a.decision) for a in lake.attempts(run.run_id)]
    assert votes.count((commits[0], "good")) == 1  # an exact metric needs no second vote
    assert lake.measurements(run.run_id)["attempt_id"].n_unique() == len(votes)


def test_commits_that_do_not_build_or_hang_are_skipped(project, start, monkeypatch):
    monkeypatch.setattr(commit_session, "_MIN_TIMEOUT_SECONDS", 2)
    hung = project.commit({"hang": ""})
    broken = project.commit({"hang": None, "build.sh": "exit 7"})
    project.commit({"build.sh": "true"})
    bad_commit = project.commit({"a": "150"})
    result = bisect(start, "HEAD")
    assert result.commit == bad_commit
    reasons = {step.commit: step.reason for step in result.steps if step.decision == "skipped"}
    assert "timed out" in reasons[hung]
    assert "exited with code 7" in reasons[broken]


def test_broken_commit_at_boundary_leaves_candidates(project, start):
    suspects = (project.commit({"build.sh": "false"}), project.commit({"build.sh": "", "a": "150"}))
    result = bisect(start, "HEAD")
    assert (result.status, result.commit, result.suspects) == ("ambiguous", None, suspects)


def test_merged_branch_is_searched_from_its_fork_point(project, start):
    project.commit({"note": "slow only because it lacks the speed-up"}, branch="side")
    bad_commit = project.commit({"b": "30"})
    project.commit({"note": "more"})
    project.git("checkout", "-q", "main")
    good = project.commit({"a": "50"})
    project.git("merge", "-q", "--no-ff", "side", "-m", "Merge")
    project.commit({})
    assert bisect(good, "HEAD").commit == bad_commit


def test_merge_commit_is_named_when_its_branch_is_good(project, start):
    project.commit({"note": ""}, branch="side")
    project.git("checkout", "-q", "main")
    project.git("merge", "-q", "--no-ff", "--no-commit", "side")
    merge = project.commit({"b": "30"})
    assert bisect(start, "HEAD").commit == merge


def test_metric_option_selects_metric_and_defaults_to_worst(project, start):
    larger = project.commit({"size": "12"})
    slower = project.commit({"a": "200"})
    result = bisect(start, "HEAD")
    assert result.commit == slower
    assert "size_bytes. Bisect one with --metric" in result.warnings[0]
    assert bisect(start, "HEAD", metric="size_bytes").commit == larger
    with pytest.raises(GuardianError, match="No metric matches 'speed'"):
        bisect(start, "HEAD", metric="speed")


def test_policy_and_harness_come_from_the_working_tree(project, start):
    project.commit({"a": "104", "bench.sh": "false", "guardian.toml": None})
    second = project.commit({"a": "108"})
    project.commit({"a": "130"})
    waiver = '    threshold = 5\n    waiver = {reason = "Meant", up_to = 50}'
    project.write({"bench.sh": BENCH, "guardian.toml": CONFIG + waiver})
    result = bisect(start, "HEAD")
    assert (result.commit, result.steps[-1].decision, result.has_unexplained_change) == (
        second,
        "good",
        True,
    )


def test_without_a_regression_no_commit_is_named(project, start):
    last = project.commit({"a": "104"})
    result = bisect(start, "HEAD")
    assert (result.status, result.commit) == ("no_regression", None)
    assert bisect(start, "HEAD", threshold=2).commit == last


def test_invalid_range_is_rejected_and_failure_is_stored(project, start):
    project.commit({"build.sh": "false"})
    with pytest.raises(GuardianError, match="Give the good revision first"):
        bisect("HEAD", start)
    with pytest.raises(GuardianError, match="cannot be measured"):
        bisect(start, "HEAD", lake="../lake")
    assert open_lake("../lake").run("latest").status == "failed"


def test_only_the_selected_suite_runs_and_its_paths_skip_nothing(project):
    suite = """
        [benchmarks.{0}]
        command = ["sh", "bench.sh"]
        directory = "{0}"
        harness = ["{0}/bench.sh"]
        paths = ["{0}/"]
    """
    files = {"guardian.toml": suite.format("api") + suite.format("web"), "cost": "100"}
    files["api/bench.sh"] = 'echo "METRIC latency_ms=$(cat ../cost)"'
    files["web/bench.sh"] = 'test ! -e broken && echo "METRIC latency_ms=1"'
    good = project.commit(files)
    project.commit({"web/broken": ""})
    bad_commit = project.commit({"cost": "150"})
    project.commit({"web/broken": None})
    result = bisect(good, "HEAD")
    assert (result.commit, result.overall.name) == (bad_commit, "api/latency_ms")
