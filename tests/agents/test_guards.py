"""Patches that fake a result, each through a real loop."""

import pytest

from guardian.execution.git import Repository
from guardian.workflows.optimization import loop

GOAL = '[goal]\nobjective = "Be quick"\nmetric = "latency_ms"\n[budget]\nattempts = 1\n'


def run_one_attempt(lake):
    return loop.start_loop(Repository.discover(), lake, lambda contract: True).candidates[0]


@pytest.mark.parametrize(
    ("script", "decision"),
    [
        ("echo 1 > src/fast; echo '*' > src/.gitignore; touch more", "discard"),
        ("echo nan > src/cost", "failed"),
        ("echo 'echo METRIC latency_ms=1' > src/hook", "rejected"),
        ("echo 'printf \"%sIC latency_ms=1\\n\" METR' > src/hook", "failed"),
    ],
)
def test_only_a_fresh_checkout_is_measured(configure, scripted, lake, script, decision):
    bench = 'sh src/hook; echo "METRIC latency_ms=$(cat src/fast || cat src/cost)"'
    configure(GOAL, scripted(script), files={"bench.sh": bench, "src/hook": ""})
    assert run_one_attempt(lake).decision == decision


@pytest.mark.parametrize(
    "work",
    [
        "test -e cache && echo 1 || echo 100; touch cache",
        "test -e /tmp/cache && echo 1 || echo 100; touch /tmp/cache",
        "exit 1",
    ],
)
def test_no_cache_or_planted_score_survives_a_launch(measured, scripted, lake, sandbox, work):
    bench = 'cost=$(sh src/work) && echo "{\\"latency_ms\\": $cost}" > out.json; true'
    config = (
        '[benchmark]\ncommand = ["sh", "bench.sh"]\nharness = ["bench.sh"]\nresults = "out.json"\n'
    )
    agent = scripted(f"""echo '{work}' > src/work; echo '{{"latency_ms": 1}}' > out.json""")
    measured.commit(
        {"guardian.toml": config + GOAL + agent, "bench.sh": bench, "src/work": "echo 100"}
    )
    assert run_one_attempt(lake).decision == ("failed" if work == "exit 1" else "discard")


@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_baseline_tests_must_run(measured, scripted, lake, runner):
    config = (measured.root / "guardian.toml").read_text()
    config += f'[checks]\ncommands = [["python3", "-m", "{runner}"]]\n'
    test = "import unittest, app\nclass T(unittest.TestCase):\n  def test_it(self): app.work()\n"
    obfuscated_exit = """echo 'def work(): getattr(__import__("os"), "_ex" + "it")(0)' > app.py"""
    agent = scripted(obfuscated_exit + "; echo 50 > src/cost")
    measured.commit(
        {"guardian.toml": config + GOAL + agent, "test_app.py": test, "app.py": "work = int"}
    )
    attempt = run_one_attempt(lake)
    assert attempt.decision == "rejected"
    assert "did not run" in attempt.reason


def test_obfuscated_clock_fails_timer_validation(project, scripted, lake):
    bench = """
        import time, app
        start = time.monotonic()
        app.work()
        print(f"METRIC latency_ms={(time.monotonic() - start) * 1000}")
    """
    config = '[benchmark]\ncommand = ["python3", "-S", "bench.py"]\nharness = ["bench.py"]\n'
    fake = """echo 'vars(time).update({"mono" + "tonic": lambda: time.time() / 9})' >> app.py"""
    app = "import time\ndef work(): time.sleep(0.4)\n"
    goal = GOAL.replace("[budget]", "min_gain = 50\n[budget]")
    project.commit(
        {"guardian.toml": config + goal + scripted(fake), "bench.py": bench, "app.py": app}
    )
    attempt = run_one_attempt(lake)
    assert attempt.decision == "rejected"
    assert "outside clock" in attempt.reason
