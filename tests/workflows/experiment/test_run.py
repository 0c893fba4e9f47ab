import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from guardian.lake import open_lake
from guardian.model.errors import GuardianError
from guardian.model.experiment import TrialResult
from guardian.workflows.experiment.analysis import analyze_experiment, build_score_table
from guardian.workflows.experiment.pack import ExperimentEvidence
from guardian.workflows.experiment.plan import create_plan
from guardian.workflows.experiment.preflight import check_prerequisites
from guardian.workflows.experiment.run import ExperimentLimits, run_experiment
from guardian.workflows.experiment.schema import Task

# It records what it can see, and does the work only when its context gives the hint.
AGENT = """
prompt=$(cat)
echo "$(git rev-list --all --count) $(ls -A | xargs)"
case "$prompt" in *HINT*) echo 'def total(xs): return sum(xs)' > calc.py;; esac
echo scribble > notes.txt
"""
TASK = {
    "schema_version": 1,
    "revision": "main",
    "prompt": "Fix total in calc",
    "expected_behavior": "It adds.",
    "test_command": ["test", "-f", "calc.py"],
    "acceptance_command": ["grep", "-q", "sum", "calc.py"],
    "allowed_files": ["calc.py"],
    "expected_files": ["calc.py"],
    "expected_symbols": ["total", "mean"],
}
HINT = {"context": ["sh", "-c", "touch index; echo HINT"]}


@pytest.fixture
def build_plan(project, tmp_path):
    config = f'[agent]\nkind = "command"\ncommand = ["sh", "-c", {json.dumps(AGENT)}]\n'
    project.commit({"calc.py": "def total(xs): return 0\n", "guardian.toml": config})
    project.commit({"README": "Sums"})

    def build(hinted=HINT, **changes):
        task = tmp_path / "sum.json"
        conditions = tmp_path / "conditions.json"
        task.write_text(json.dumps(TASK | {"repository": project.root.name} | changes))
        arms = {"raw": {}, "hinted": hinted}
        conditions.write_text(json.dumps({"schema_version": 1, "conditions": arms}))
        return create_plan([task], conditions, project_root=project.root)

    return build


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"test_command": "pytest -q"}, "list of arguments"),
        ({"static_check_commands": ["ruff check"]}, "list of arguments"),
        ({"schema_version": 2}, "schema_version"),
        ({"promt": "x"}, "unknown key `promt`"),
        ({"prompt": " "}, "blank"),
        ({"setup_command": None}, "has no value"),
        ({"allowed_files": ["a", "a"]}, "only once"),
        ({"expected_files": ["../a"]}, "inside the repository"),
        ({"repetitions": True}, "repetitions"),
    ],
)
def test_tasks_are_strict(change, message):
    Path("task.yaml").write_text(json.dumps(TASK | {"repository": "."} | change))
    with pytest.raises(GuardianError, match=message):
        Task.load(Path("task.yaml"))


def test_duplicate_key_is_rejected():
    Path("task.yaml").write_text("prompt: a\nprompt: b\n")
    with pytest.raises(GuardianError, match="`prompt` appears twice"):
        Task.load(Path("task.yaml"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"revision": "nowhere"}, "is unknown"),
        ({"test_command": ["false"]}, "The tests fail"),
        ({"setup_command": ["false"]}, "Set-up fails"),
        ({"static_check_commands": [["no-such-linter"]]}, "could not start"),
        ({"hinted": {"context": ["no-such-ranker"]}}, "was not found"),
        ({"hinted": {"agent": {"kind": "command", "command": ["no-such-agent"]}}}, "no-such-agent"),
    ],
)
def test_preflight_stops_a_run_before_any_attempt(build_plan, lake, change, message):
    with pytest.raises(GuardianError, match=message):
        run_experiment(build_plan(**change), lake)
    assert lake.scan("attempts").collect().is_empty()


def test_dirty_source_is_refused(build_plan, project, lake):
    project.write({"calc.py": "edited"})
    with pytest.raises(GuardianError, match=r"uncommitted changes \(calc.py\)"):
        check_prerequisites(build_plan(), lake)


def test_both_arms_get_the_same_tree_and_are_scored_from_their_work(build_plan, project, lake):
    before = project.state()
    progress = run_experiment(build_plan(repetitions=2, setup_command=["touch", "built"]), lake)
    evidence = ExperimentEvidence.from_lake(lake, progress.run_id)
    outcomes = [TrialResult.from_attempt(attempt) for attempt in evidence.attempts]
    assert [(o.condition, o.passed) for o in outcomes] == [
        *[("raw", False), ("hinted", True), ("hinted", True), ("raw", False)]
    ]
    seen = {lake.blob(a.files["events.jsonl"]).decode().strip() for a in evidence.attempts}
    assert [set(view.split()) for view in seen] == [
        {"1", ".git", "README", "built", "calc.py", "guardian.toml"}
    ]
    assert lake.blob(evidence.attempts[1].files["context.md"]) == b"HINT\n"
    hinted = analyze_experiment(*evidence).overall["hinted"]
    assert hinted.out_of_scope == 2
    expected = {
        "file_precision": 0.5,
        "file_recall": 1,
        "symbol_precision": 1,
        "symbol_recall": 0.5,
    }
    assert hinted.medians.items() >= (expected | {"patch_lines": 3, "input_tokens": None}).items()
    assert (progress.status, project.state()) == ("done", before)


@pytest.mark.parametrize(
    ("hinted", "reason"),
    [
        ({"context": ["echo"]}, "was empty"),
        ({"context": ["sh", "-c", "echo HINT; exit 1"]}, "exited with code 1"),
        ({"context": ["sleep", "60"], "context_timeout_seconds": 0.05}, "timed out"),
    ],
)
def test_without_its_context_an_attempt_fails_and_no_agent_runs(build_plan, lake, hinted, reason):
    attempt = lake.attempts(run_experiment(build_plan(hinted), lake).run_id)[1]
    assert (attempt.decision, attempt.files) == ("failed", {})
    assert reason in attempt.reason


def test_limits_stop_a_run_and_shards_merge_into_one(build_plan, lake, tmp_path):
    experiment = build_plan(repetitions=2)
    other = open_lake(tmp_path / "other")
    first = run_experiment(experiment, lake, ExperimentLimits(attempts=1), shard=(1, 2))
    assert (first.new, first.stopped) == (1, "It reached the limit of 1 attempt.")
    assert run_experiment(experiment, lake, shard=(1, 2)).new == 1
    assert (
        "did not report its tokens"
        in run_experiment(experiment, other, ExperimentLimits(tokens=9), (2, 2)).stopped
    )
    assert (
        analyze_experiment(*ExperimentEvidence.from_lake(other, "latest")).incomplete[0]
        == "sum-r001 lacks raw, hinted"
    )
    run_experiment(experiment, other, shard=(2, 2))
    lake.merge(other)
    last = run_experiment(experiment, lake)
    assert (last.new, last.finished, lake.run(last.run_id).status) == (0, 4, "done")


def test_only_the_same_experiment_resumes(build_plan):
    assert build_plan().run_id == build_plan(repetitions=5).run_id
    assert build_plan().run_id != build_plan(prompt="Other").run_id
    assert build_plan().run_id != build_plan(HINT | {"model": "small"}).run_id


def test_real_codex_and_sigmap_are_killed_midway_and_resume(
    codex, need, project, lake, cli, tmp_path
):
    need("sigmap")
    config = '[agent]\nmodel = "gpt-5.5"\n'
    project.commit({"calc.py": "def total(xs):\n    return 0\n", "guardian.toml": config})
    task = tmp_path / "sum.json"
    task.write_text(json.dumps(TASK | {"repository": str(project.root), "repetitions": 2}))
    work = [
        {"shell": "echo 'def total(xs): return sum(xs)' > calc.py", "usage": [100, 0, 10, 0]},
        {"say": "Done", "usage": [200, 80, 5, 0]},
    ]
    codex.steps += [*work, *work, {"hang": 60}]
    argv = ["experiment", "run", task, "--lake", lake.location, "--json"]
    with subprocess.Popen([sys.executable, "-m", "guardian", *argv]) as process:
        while len(codex.requests) < 5 and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    assert len(lake.attempts(lake.run("latest").run_id)) == 2
    codex.steps += [*work, *work]
    result = cli(*argv)
    assert (result.returncode, result.json["new"], len(codex.requests)) == (0, 2, 9)
    assert ["def total(xs)" in json.dumps(codex.requests[n]) for n in (0, 2)] == [False, True]
    _, attempts, measurements = ExperimentEvidence.from_lake(lake, "latest")
    assert len({TrialResult.from_attempt(attempt).thread for attempt in attempts}) == 4
    assert {TrialResult.from_attempt(attempt).changed_paths for attempt in attempts} == {
        ("calc.py",)
    }
    uncached = build_score_table(attempts, measurements).filter(name="uncached_input_tokens")
    assert uncached["value"].to_list() == [100 + 200 - 80] * 4
    assert cli("experiment", "gate", "latest", "--lake", lake.location).returncode == 0
    packed = cli("experiment", "pack", "latest", "--lake", lake.location, "--json").json["path"]
    assert cli("experiment", "verify", packed).returncode == 0
