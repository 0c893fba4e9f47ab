import os
from pathlib import Path

import pytest

from guardian import open_lake
from guardian.workflows.project.doctor import run_diagnostics


@pytest.fixture(autouse=True)
def failing_codex(tmp_path_factory, monkeypatch):
    """Shadows any installed agent."""
    agent = tmp_path_factory.mktemp("bin") / "codex"
    agent.write_text("#!/bin/sh\nexit 1")
    agent.chmod(0o755)
    monkeypatch.setenv("PATH", f"{agent.parent}{os.pathsep}{os.environ['PATH']}")


def get_readiness(diagnosis):
    return {capability.name: capability.ready for capability in diagnosis.needs}


def test_replay_needs_no_project():
    diagnosis = run_diagnostics(Path())
    assert get_readiness(diagnosis) == {"replay": True, "measuring": False, "agents": False}
    assert (diagnosis.is_broken, list(Path().iterdir())) == (False, [])


def test_it_measures_noise_and_finds_the_agent(measured):
    config = Path("guardian.toml").read_text() + '[agent]\nkind = "command"\ncommand = ["true"]'
    measured.commit({"guardian.toml": config})
    diagnosis = run_diagnostics(Path())
    assert all(get_readiness(diagnosis).values())
    noise = diagnosis.noise
    assert (noise.percent, noise.readiness, noise.pairs) == ({"latency_ms": 0}, "Ready", 12)
    assert open_lake(".guardian/lake").sql("SELECT * FROM runs").is_empty()


def test_a_failing_benchmark_is_reported_with_the_other_checks(measured, cli):
    config = Path("guardian.toml").read_text() + '[agent]\nkind = "command"\ncommand = ["nobody"]'
    measured.write({"bench.sh": "echo no input data; exit 3", "guardian.toml": config})
    process = cli("doctor", "--json")
    assert (process.returncode, process.json["noise"]) == (2, None)
    assert [capability["ready"] for capability in process.json["needs"]] == [True, False, False]
    assert "no input data" in process.stderr
    assert "`nobody` was not found" in process.stderr


def test_each_side_is_built_separately_and_an_empty_harness_is_reported(measured):
    config = """
        [benchmark]
        command = ["sh", "bench.sh"]
        harness = []
        setup = ["sh", "-c", "git rev-list --count HEAD > src/cost"]
    """
    measured.commit({"guardian.toml": config})
    diagnosis = run_diagnostics(Path())
    assert diagnosis.noise.percent == {"latency_ms": 40}  # 2 commits against 3
    assert any("a change to bench.sh" in item.text for item in diagnosis.needs[1].items)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("class Suite:\n    def time_sum(self): sum(range(9))", "calls none"),
        ("if False:\n    pyperf.Runner().bench_func('a', int)", 'runner = "pyperf"'),
        ("print('parse: 120 ns/iter')", "cannot read"),
    ],
)
def test_a_command_that_times_the_wrong_thing_is_broken(project, script, message):
    config = '[benchmark]\ncommand = ["python3", "bench.py"]\nharness = ["bench.py"]'
    project.commit({"guardian.toml": config, "bench.py": script})
    broken = [item for item in run_diagnostics(Path()).needs[1].items if item.state == "broken"]
    assert message in broken[0].text
