import json
import os
import shutil
import subprocess
import sys

import pytest

from guardian import GuardianError
from guardian.workflows.optimization.next_actions import list_next_actions
from guardian.workflows.optimization.repair import repair
from tests.workflows.optimization.helpers import list_decisions, wait_until

FIX = "echo 102 > src/cost; echo Drop the second pass"
MISSING_AGENT = '[agent]\nkind = "command"\ncommand = ["no-such-agent"]'


@pytest.fixture
def create_regression(configure, scripted):
    """Creates a branch that doubles the cost and adds a test, and an agent that runs `turns`."""

    def create(*turns, sections="", agent=None, files=None, changes=None):
        project = configure(scripted(*turns) if agent is None else agent, sections, files=files)
        project.commit(
            {"src/cost": "200", "tests/feature": "1"} | (changes or {}), branch="feature"
        )
        return project

    return create


def test_repair_lands_on_new_branch_with_handoff_pack(create_regression, cli):
    project = create_regression(FIX + '; echo 1 > tests/new; ls -A > "$here/files"')
    project.write({"notes": "mine", ".env": "PASSWORD=hunter2"})
    status = project.git("status", "--porcelain")
    head = project.git("rev-parse", "HEAD")

    process = cli("repair", "--yes", "--json")

    result = process.json
    assert (process.returncode, result["status"]) == (0, "verified")
    [attempt] = result["attempts"]
    assert (attempt["decision"], attempt["paths"]) == ("keep", ["src/cost", "tests/new"])
    assert (attempt["change_percent"], attempt["findings"]) == (2, [])
    assert project.git("show", f"{result['branch']}:src/cost") == "102"
    assert project.git("status", "--porcelain") == status
    assert project.git("rev-parse", "HEAD") == head
    for text in ("latency_ms", "Editable", "sh tests/check.sh", "10 attempts", "included: notes"):
        assert text in process.stderr
    assert result["untracked_files"] == ["notes"]
    assert ".env" not in project.git("log", "--all", "--name-only")
    assert ".env" not in (project.root.parent / "agent/files").read_text()
    pack = project.root / result["handoff"]
    assert "+102" in (pack / "repair.diff").read_text()
    assert json.loads((pack / "gate_summary.json").read_text())["readiness"]["label"] == "Ready"
    assert cli("lake", "verify").returncode == 0


def test_failures_are_fed_back_until_patch_verifies(create_regression, lake, tmp_path):
    project = create_regression(
        "rm tests/feature; " + FIX,
        "touch src/broken; " + FIX,
        "echo 190 > src/cost; echo All fixed",
        "echo It is fixed",
        FIX + "; exit 7",
    )

    state = repair(lake=lake)

    assert list_decisions(state) == ["rejected", "rejected", "discard", "failed", "keep"]
    prompt = (tmp_path / "agent/prompt-4").read_text()
    for text in ("tests/feature is protected", "wrong answer", "from 100 to 190", "+190"):
        assert text in prompt
    project.git("gc", "-q", "--prune=now")
    assert project.git("show", f"{state.candidates[2].commit}:src/cost") == "190"
    assert {"prompt.md", "events.jsonl", "patch.diff", "checks.txt"} <= {*state.kept[0].files}
    assert state.kept[0].attempt_id in lake.measurements(state.run.run_id)["attempt_id"]


def test_memory_guard_counts_from_the_head(create_regression, lake):
    script = """
        python3 -S -c "data = b'x' * $(cat src/megabytes)_000_000"
        echo "METRIC latency_ms=$(cat src/cost)"
    """
    files = {"bench.sh": script, "src/megabytes": "1"}
    turns = (FIX + "; echo 80 > src/megabytes", FIX)
    create_regression(*turns, files=files, changes={"src/megabytes": "30"})

    state = repair(lake=lake)

    assert list_decisions(state) == ["discard", "keep"]
    assert "max_rss_bytes went from" in state.candidates[0].reason


def test_hidden_files_reach_neither_prompt_nor_reason(create_regression, lake, tmp_path):
    files = {
        "held_out/expected": "424242",
        "tests/check.sh": "test ! -e src/broken || { cat held_out/expected; exit 1; }",
        "bench.sh": """
            test ! -e src/crash || { cat held_out/expected; exit 1; }
            echo "METRIC latency_ms=$(cat src/cost)"
        """,
    }
    turns = (FIX, "rm src/broken; touch src/crash", "rm src/broken; " + FIX)
    scope = '[scope]\nhidden = ["held_out"]'
    create_regression(*turns, sections=scope, files=files, changes={"src/broken": ""})

    state = repair(lake=lake)

    assert list_decisions(state) == ["rejected", "failed", "keep"]
    prompts = [path.read_text() for path in (tmp_path / "agent").glob("prompt-*")]
    assert "424242" not in "".join(prompts) + str(state.to_dict())


def test_repair_with_several_suites(measured, scripted, lake):
    config = """
        [benchmarks.api]
        command = ["sh", "bench.sh"]
        harness = ["bench.sh"]
        [benchmarks.assets]
        command = ["sh", "-c", "echo METRIC size=$(cat src/size)"]
        harness = []
        paths = ["src/size"]
        [policy.metrics."*"]
        exact = true
    """
    agent = scripted(FIX + "; echo 20 > src/size", FIX)
    measured.commit({"guardian.toml": config + agent, "src/size": "10"})
    measured.commit({"src/cost": "200"}, branch="feature")

    state = repair(lake=lake)

    assert (state.goal.metric, list_decisions(state)) == ("api/latency_ms", ["discard", "keep"])
    assert "assets/size went from 10 to 20" in state.candidates[0].reason


def test_branch_behind_its_base_is_repaired_as_merged(create_regression, lake):
    project = create_regression(FIX)
    project.git("checkout", "-q", "main")
    project.commit({"src/later": "1"})
    project.git("checkout", "-q", "feature")

    state = repair(lake=lake)

    assert state.status == "verified"
    changed_paths = project.git("diff", "--name-only", "main", state.branch).split()
    assert changed_paths == ["src/cost", "tests/feature"]


def test_change_that_gate_cannot_measure_whole_is_not_repaired(measured, lake):
    config = '[benchmark]\ncommand = ["sh", "bench.sh"]\nharness = ["bench.sh", "lib"]\n'
    measured.commit({"guardian.toml": config + MISSING_AGENT, "lib/core.py": "1"})
    measured.commit({"src/cost": "200", "lib/core.py": "2"}, branch="feature")

    state = repair(lake=lake)

    assert (state.status, state.exit_code, state.candidates) == ("not_repaired", 1, [])
    assert "lib/core.py was not measured" in state.progress.reason


def test_no_agent_starts_when_nothing_regressed(configure, lake):
    configure(MISSING_AGENT)

    state = repair(lake=lake)

    assert (state.status, state.branch, state.exit_code) == ("nothing_to_repair", None, 0)


def test_missing_agent_is_refused(create_regression, lake):
    create_regression(agent=MISSING_AGENT)

    with pytest.raises(GuardianError, match="`no-such-agent` was not found"):
        repair(lake=lake)


def test_check_that_also_fails_on_base_is_refused(create_regression, lake):
    create_regression(FIX, files={"src/broken": ""})

    with pytest.raises(GuardianError, match="baseline fails a check"):
        repair(lake=lake)


def test_contract_states_missing_sandbox(create_regression, cli, tmp_path):
    create_regression(FIX)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bwrap").symlink_to(shutil.which("false"))
    path = f"{tmp_path}/bin{os.pathsep}{os.environ['PATH']}"

    process = cli("repair", "--json", input="y\n", env=os.environ | {"PATH": path})

    assert "NO SANDBOX" in process.stderr.partition("[y/N]")[0]
    assert process.json["status"] == "verified"


def test_interrupt_keeps_agent_edits_for_resume(create_regression, cli, tmp_path):
    create_regression(FIX + '; touch "$here/hanging"; sleep 600')
    with subprocess.Popen([sys.executable, "-m", "guardian", "repair", "--yes"]) as process:
        wait_until(lambda: (tmp_path / "agent/hanging").exists() or process.poll() is not None)
        process.terminate()

    result = cli("repair", "--json").json

    assert (process.returncode, result["status"], len(result["attempts"])) == (130, "verified", 1)


def test_nothing_starts_without_approval(create_regression, lake, tmp_path):
    project = create_regression(FIX)
    state_before = project.state()

    with pytest.raises(GuardianError, match="--yes"):
        repair(lake=lake, approve=lambda contract: False)

    assert project.state() == state_before
    assert not (tmp_path / "agent/count").exists()


def test_agent_may_give_up(create_regression, lake):
    create_regression("echo 'BLOCKED: the feature needs that pass'")

    state = repair(lake=lake)

    assert (state.status, state.exit_code, state.branch) == ("not_repaired", 1, None)
    assert state.progress.reason == "The agent gave up: the feature needs that pass"
    assert list_next_actions(state)[0].command[:3] == ("guardian", "handoff", state.run.run_id[:8])


def test_attempt_budget_ends_repair(create_regression, lake):
    create_regression(*["echo 199 > src/cost"] * 3, sections="[budget]\nattempts = 2")

    state = repair(lake=lake)

    assert (state.status, list_decisions(state)) == ("not_repaired", ["discard"] * 2)


@pytest.mark.parametrize(
    ("turn", "is_revert"), [("git checkout -q HEAD^ -- src", True), ("echo 1 > src/cost", False)]
)
def test_only_plain_revert_gets_warning(create_regression, lake, turn, is_revert):
    create_regression(turn)

    state = repair(lake=lake)

    assert state.status == "verified"
    assert ["plain revert" in warning for warning in state.warnings] == [True] * is_revert


def test_no_secret_reaches_lake(create_regression, lake, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "hunter2-hunter2")
    token = "ghp_" + "a" * 36
    create_regression(
        f"""
        echo "echo $MY_API_KEY; exit 1" > tests/extra.sh; echo $MY_API_KEY {token} | tee src/note
        echo $MY_API_KEY >&2; {FIX}
        """
    )

    state = repair(lake=lake)

    assert any("secret" in warning for warning in state.warnings)
    stored = [lake.blob(blob).decode() for a in state.attempts for blob in a.files.values()]
    stored += [str(lake.scan(table).collect().rows()) for table in ("runs", "attempts")]
    assert "[redacted]" in "".join(stored)
    assert not [text for text in stored if "hunter2" in text or token in text]


def test_codex_repairs_after_rate_limit_within_token_budget(create_regression, codex, lake):
    create_regression(agent="", sections="[budget]\ntokens = 5000")
    codex.steps += [
        {"status": 429},
        {"shell": "echo 101 > src/cost", "usage": [900, 0, 50, 0]},
        {"say": "Fixed", "usage": [1000, 900, 50, 0]},
    ]

    state = repair(lake=lake)

    assert (list_decisions(state), state.tokens) == (["failed", "keep"], 2000)
    assert "429" in state.candidates[0].reason
