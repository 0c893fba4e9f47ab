import json
from pathlib import Path

import pytest

from guardian import GuardianError
from guardian.execution.git import Repository
from guardian.workflows.optimization import loop
from guardian.workflows.optimization.finish import finish_loop, preview_finish
from tests.workflows.optimization.helpers import (
    GOAL,
    NOISY_BENCHMARK,
    list_decisions,
    set_cost,
    start_loop,
    submit_edit,
)

SIZE_BENCHMARK = 'echo "METRIC latency_ms=$(cat src/cost)"; echo "METRIC size=$(cat src/size)"'


def test_loop_keeps_gains_until_its_target(configure, scripted, lake, tmp_path):
    broken = set_cost(1) + "; touch src/broken"
    turns = [set_cost(90), set_cost(95), "exit 3", "echo x > src/cost", broken, set_cost(55)]
    project = configure(GOAL + "target = 60", scripted(*turns, set_cost(10)))

    state = loop.loop(repository=project.root, lake=lake)

    assert list_decisions(state) == ["keep", "discard", "failed", "failed", "rejected", "keep"]
    assert (state.status, state.exit_code) == ("complete", 0)
    assert (state.total_gain.baseline, state.total_gain.current) == (100, 55)
    assert lake.run(state.confirmation.run_id).kind == "gate"
    assert project.git("log", "--format=%s", f"main..{state.branch}") == "Try 55\nTry 90"
    assert "discard: Try 95" in (tmp_path / "agent/prompt-3").read_text()
    first, _, failed, *_ = json.loads(json.dumps(state.to_dict()))["attempts"]
    assert (first["change_percent"], first["findings"]) == (-10, [])
    assert [failed[key] for key in ("change_percent", "interval_percent", "pairs")] == [None] * 3


@pytest.mark.parametrize(
    ("budget", "turns", "reason"),
    [
        ("attempts = 2", [set_cost(99), set_cost(98)], "2 attempts is spent"),
        ("plateau = 2", [set_cost(99), set_cost(100), set_cost(101)], "plateau"),
        ("", ["exit 1"] * 3, "3 attempts failed in a row"),
        ("minutes = 0.05", ["sleep 600"], "time budget"),
        ("", ["echo BLOCKED: no ideas"], "gave up: no ideas"),
    ],
)
def test_loop_that_ends_short_of_its_target_exits_1(
    configure, scripted, lake, budget, turns, reason
):
    configure(GOAL + "target = 5", f"[budget]\n{budget}", scripted(*turns))

    state = start_loop(lake)

    assert (state.status, state.exit_code, len(state.candidates)) == ("ended", 1, len(turns))
    assert reason in state.progress.reason


def test_loop_without_target_exits_1_if_every_attempt_failed(configure, scripted, lake):
    configure(GOAL, "[budget]\nfailures = 1", scripted("exit 1"))

    assert start_loop(lake).exit_code == 1


def test_token_budget_ends_loop(configure, codex, lake):
    configure(GOAL, "[budget]\ntokens = 1000")
    codex.steps += [{"shell": set_cost(90)}, {"say": "Done", "usage": [900, 0, 100, 0]}]

    state = start_loop(lake)

    assert (list_decisions(state), state.tokens) == (["keep"], 1110)
    assert "1,000 tokens" in state.progress.reason


@pytest.mark.parametrize(
    "benchmark_script",
    [
        "echo warming up; cat src/cost",
        'echo log; echo "{\\"score\\": $(cat src/cost), \\"n\\": 3}"',
    ],
)
def test_rising_metric_from_bare_number_or_json(configure, scripted, lake, benchmark_script):
    goal = '[goal]\nobjective = "Score"\nmetric = "score"\ntarget = 120'
    configure(goal, scripted(set_cost(90), set_cost(120)), files={"bench.sh": benchmark_script})

    assert list_decisions(start_loop(lake)) == ["discard", "keep"]


def test_noisy_metric_needs_significant_gain(measured, scripted, lake, tmp_path):
    agent = scripted("touch src/nothing", set_cost(70))
    script = 'echo "METRIC latency_ms=$(cat src/cost).$(($$ % 10))"'
    config = NOISY_BENCHMARK + GOAL + "target = 80" + agent
    measured.commit({"guardian.toml": config, "bench.sh": script})

    state = start_loop(lake)

    assert list_decisions(state) == ["discard", "keep"]
    assert state.total_gain.pairs >= 12
    assert state.total_gain.change_percent == pytest.approx(-30, abs=1)
    low, high = state.to_dict()["attempts"][1]["interval_percent"]
    assert -31 < low <= high < -29
    contract = lake.blob(state.run.files["contract.txt"]).decode()
    assert "no regression in max_rss_bytes" in contract
    assert "to judge an attempt" in contract


def test_guard_that_regresses_in_total_prevents_completion(configure, scripted, lake):
    steps = ((50, 150), (90, 108), (80, 116))
    turns = [f"{set_cost(cost)}; echo {size} > src/size" for cost, size in steps]
    files = {"bench.sh": SIZE_BENCHMARK, "src/size": "100"}
    configure(GOAL + "target = 80", "[budget]\nattempts = 3", scripted(*turns), files=files)

    state = start_loop(lake)

    assert list_decisions(state) == ["discard", "keep", "keep"]
    assert (state.status, state.exit_code, state.verdict) == ("ended", 1, None)
    assert "size went from 100 to 116" in state.progress.reason
    [blocker] = preview_finish(state, Repository.discover(), lake).blockers
    assert "size went from 100 to 116" in blocker


def test_metric_line_does_not_switch_off_memory_guard(configure, scripted, lake):
    script = """
        python3 -S -c "data = b'x' * $(cat src/megabytes)_000_000"
        echo "METRIC cost=$(cat src/cost)"
    """
    goal = '[goal]\nobjective = "Be cheap"\nmetric = "cost"\ntarget = 50'
    turns = (set_cost(50) + "; echo 60 > src/megabytes", set_cost(50))
    configure(goal, scripted(*turns), files={"bench.sh": script, "src/megabytes": "1"})

    state = start_loop(lake)

    assert list_decisions(state) == ["discard", "keep"]
    assert "max_rss_bytes went from" in state.candidates[0].reason


def test_loop_with_several_suites(measured, scripted, lake):
    config = """
        [benchmarks.api]
        command = ["sh", "bench.sh"]
        harness = ["bench.sh"]
        paths = ["src/cost"]
        [benchmarks.assets]
        command = ["sh", "-c", "echo METRIC size=$(cat size)"]
        directory = "src"
        harness = []
        [policy.metrics."*"]
        exact = true
        [goal]
        objective = "Be quick"
        metric = "api/latency_ms"
        target = 80
    """
    agent = scripted(set_cost(80) + "; echo 20 > src/size", set_cost(80))
    measured.commit({"guardian.toml": config + agent, "src/size": "10"})

    state = start_loop(lake)

    assert (state.status, list_decisions(state)) == ("complete", ["discard", "keep"])
    assert "assets/size went from 10 to 20" in state.candidates[0].reason


@pytest.mark.parametrize(
    ("goal", "files", "cause"),
    [
        (GOAL, {"src/broken": ""}, "baseline fails a check"),
        (GOAL, {"bench.sh": "exit 1"}, "fails on the base"),
        (GOAL.replace("latency_ms", "latncy"), {}, "Reported metrics: latency_ms"),
        (GOAL.replace("latency_ms", "x"), {"bench.sh": "echo 3"}, "direction of goal.metric='x'"),
        (GOAL + "[policy.metrics.sise]\nmax = 5", {}, "ever be kept. sise"),
        ("", {}, r"no \[goal\]"),
    ],
)
def test_preflight_refuses_before_agent_starts(
    configure, scripted, lake, tmp_path, goal, files, cause
):
    configure(goal, scripted(set_cost(1)), files=files)

    with pytest.raises(GuardianError, match=cause):
        start_loop(lake)

    assert not (tmp_path / "agent/count").exists()


@pytest.mark.parametrize(
    ("limit", "setting"),
    [
        ("max_pairs = 5", "benchmark.max_pairs=5 allows 5 pairs"),
        ("[budget]\nminutes = 0.00001", "budget.minutes=1e-05 allows 0 pairs"),
    ],
)
def test_budget_that_can_never_keep_is_refused(measured, lake, limit, setting):
    script = 'echo "METRIC latency_ms=$(cat src/cost).$(date +%N)"'
    measured.commit({"guardian.toml": f"{NOISY_BENCHMARK}{limit}\n{GOAL}", "bench.sh": script})

    with pytest.raises(GuardianError, match=f"No change could ever be kept.*{setting}"):
        start_loop(lake, manual=True)


def test_manual_loop_from_dry_run_to_review_branch(configure, cli):
    project = configure(GOAL)
    project.write({"notes": "not for review"})
    refs = project.git("for-each-ref")

    dry_run = cli("loop", "start", "--manual", "--dry-run", "--json")
    assert (dry_run.returncode, dry_run.json["status"]) == (0, "proposed")
    assert "included: notes" in dry_run.json["contract"]
    assert (project.git("for-each-ref"), "Error" in dry_run.stderr) == (refs, False)
    started = cli("loop", "start", "--manual", "--yes", "--json").json
    assert started["run_id"] == dry_run.json["run_id"]

    working_copy = Path(started["working_copy"])
    for value, decision, remaining_value in (("80", "keep", "80"), ("85", "discard", "80")):
        (working_copy / "src/cost").write_text(value)
        result = cli("loop", "try", "-m", f"Use {value}", "--json", cwd=working_copy / "src")
        assert result.json["decision"] == decision
        assert (working_copy / "src/cost").read_text() == remaining_value
    assert "Use 80" not in result.stdout + result.stderr

    preview = cli("loop", "finish", "--json").json
    assert (len(preview["kept"]), len(preview["exclusions"]), preview["blockers"]) == (1, 2, [])
    assert not project.git("branch", "--list", "*review*")
    branch = cli("loop", "finish", "--json", input="y\n").json["branch"]
    assert project.git("diff", "--name-only", "main", branch) == "src/cost"
    receipt = project.git("log", "--format=%B", f"main..{branch}")
    assert all(part in receipt for part in ("from 100 to 80", "Verified:", "Not verified:"))
    assert (project.git("status", "--porcelain"), working_copy.exists()) == ("?? notes", False)


def test_declined_contract_is_measured_again_after_an_edit(configure, lake):
    project = configure(GOAL)
    declined = loop.start_loop(Repository.discover(), lake, lambda contract: False, manual=True)
    project.write({"src/cost": "70"})

    started = start_loop(lake, manual=True)

    assert (declined.status, declined.exit_code) == ("proposed", 2)
    assert started.to_dict()["baseline"] == 70


def test_changed_contract_stops_loop_until_it_is_restored(configure, lake):
    project = configure(GOAL)
    repository = Repository.discover()
    state = start_loop(lake, manual=True)
    with pytest.raises(GuardianError, match="Nothing has changed"):
        submit_edit(state, lake, {})
    project.write({"guardian.toml": (project.root / "guardian.toml").read_text() + "min_gain = 1"})

    with pytest.raises(GuardianError, match="contract changed"):
        submit_edit(state, lake, {})

    assert loop.find_loop(repository, lake).status == "stopped"
    project.git("checkout", "guardian.toml")
    assert loop.resume_loop(loop.find_loop(repository, lake), repository, lake).status == "waiting"
    with pytest.raises(GuardianError, match="Nothing was kept"):
        finish_loop(preview_finish(state, repository, lake), repository, lake)


def test_checked_out_branch_is_never_moved(configure, lake):
    project = configure(GOAL)
    first = submit_edit(start_loop(lake, manual=True), lake, {"src/cost": 80})
    project.git("checkout", "-q", first.branch)

    second = submit_edit(first, lake, {"src/cost": 70})

    costs = [project.git("show", f"{state.branch}:src/cost") for state in (first, second)]
    assert costs == ["80", "70"]


def test_finish_gives_each_independent_change_a_branch(configure, lake):
    # src/c lowers the cost only together with src/a's first change.
    script = 'echo "METRIC latency_ms=$(($(cat src/a) + $(cat src/b) - $(cat src/c)))"'
    check = 'test "$(cat src/c)" = 0 || test "$(cat src/a)" -lt 50'
    files = {"bench.sh": script, "tests/check.sh": check, "src/a": "50", "src/b": "50"}
    project = configure(GOAL, files=files | {"src/c": "0"})
    repository = Repository.discover()
    state = start_loop(lake, manual=True)
    for edit in ({"src/a": 40}, {"src/b": 45}, {"src/c": 5}, {"src/a": 30}):
        state = submit_edit(state, lake, edit)

    preview = preview_finish(state, repository, lake, split=True)
    finished = finish_loop(preview, repository, lake).state

    assert [split.decision for split in preview.splits] == ["independent"] * 2 + ["dependent"]
    branches = [finished.branch, *finished.progress.split_branches]
    changed_paths = [project.git("diff", "--name-only", "main", name).split() for name in branches]
    assert changed_paths == [["src/a", "src/b", "src/c"], ["src/a"], ["src/b"]]
    assert "from 100 to 80" in project.git("log", "-1", "--format=%B", branches[1])


def test_seeded_score_needs_few_launches(measured, lake, tmp_path):
    (counters := tmp_path / "counters").mkdir()
    # The seed moves the loss by up to 50%, and the gain by up to a third.
    script = f"""
        echo >> {counters}/launches; cost=$(cat src/cost)
        echo "METRIC loss=$((cost * (100 + GUARDIAN_SEED % 50) + GUARDIAN_SEED % cost * 5))"
    """
    goal = '[goal]\nobjective = "Train better"\nmetric = "loss"\n'
    config = f'{NOISY_BENCHMARK}[sandbox]\nwrite = ["{counters}"]\n{goal}'
    measured.commit({"guardian.toml": config, "bench.sh": script})
    state = start_loop(lake, manual=True)

    for cost, decision, max_launch_count in ((130, "discard", 8), (85, "keep", 16)):
        (counters / "launches").write_text("")
        state = submit_edit(state, lake, {"src/cost": cost})

        assert state.attempts[-1].decision == decision
        assert len((counters / "launches").read_text()) <= max_launch_count


def test_prompt_has_profile_without_hidden_files(project, scripted, lake, tmp_path):
    spin = "def {}():\n    total = 0\n    for n in range(600_000):\n        total += n\n"
    config = """
        [benchmark]
        command = ["python3", "bench.py"]
        harness = ["bench.py"]
        [policy.metrics."*"]
        exact = true
        [scope]
        hidden = ["secret.py"]
        [goal]
        objective = "Be quick"
        metric = "wall_s"
    """
    files = {
        "app.py": spin.format("sum_numbers"),
        "secret.py": spin.format("hidden_function"),
        "bench.py": "import app, secret\napp.sum_numbers()\nsecret.hidden_function()",
    }
    project.commit(files | {"guardian.toml": config + scripted("echo BLOCKED: no ideas")})
    repository = Repository.discover()

    # A background loop profiles in a process that has compared nothing yet.
    loop.resume_loop(start_loop(lake, run_attempts=False), repository, lake)

    prompt = (tmp_path / "agent/prompt-1").read_text()
    assert "sum_numbers (app.py:1)" in prompt
    assert "hidden_function" not in prompt


def test_drift_of_the_machine_stays_out_of_the_values(measured, lake, tmp_path):
    (flags := tmp_path / "flags").mkdir()
    (flags / "load").write_text("1")
    script = (
        f'echo "METRIC score=$(($(cat src/cost) * $(cat {flags}/load))).$((GUARDIAN_SEED % 7))"'
    )
    goal = '[goal]\nobjective = "Be quick"\nmetric = "score"\ndirection = "higher_is_worse"\n'
    config = f'{NOISY_BENCHMARK}[sandbox]\nread = ["{flags}"]\n{goal}'
    measured.commit({"guardian.toml": config, "bench.sh": script})
    state = start_loop(lake, manual=True)
    (flags / "load").write_text("3")

    [attempt] = submit_edit(state, lake, {"src/cost": 80}).to_dict()["attempts"]

    assert attempt["value"] == pytest.approx(80, abs=1)
