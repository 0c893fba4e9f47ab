import pytest

from guardian import GuardianError
from guardian.execution.git import Repository
from guardian.workflows.optimization.finish import preview_finish
from guardian.workflows.optimization.suite_progress import CaseResult, SuiteProgress
from tests.workflows.optimization.helpers import list_decisions, set_cost, start_loop

PYTEST = '["python3", "-m", "pytest", "-q", "-p", "no:cacheprovider"]'
TESTS = """
    import pytest
    import app

    @pytest.mark.parametrize("number", range(5))
    def test_double(number):
        assert app.double(number) == 2 * number
"""
PASSED, SKIPPED, FAILED = map(CaseResult, ("passed", "skipped", "failed"))


@pytest.fixture
def no_plugins(monkeypatch):
    """A section of guardian.toml under which pytest starts quickly."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return '[sandbox]\nenv = ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]\n'


def define_double(expression):
    return f"echo 'import pytest\ndef double(n): return {expression}' > app.py"


def test_conditions_and_counterexamples_need_no_benchmark(measured, scripted, lake):
    goal = """
        [goal]
        objective = "Clean up"
        conditions.documented = ["test", "-e", "src/doc"]
        counterexamples.old_cost = ["grep", "100", "src/cost"]
    """
    turns = ("touch src/doc", "rm src/doc; " + set_cost(5), "touch src/other", set_cost(5))
    measured.commit({"guardian.toml": goal + scripted(*turns)})

    state = start_loop(lake)

    assert state.status == "complete"
    assert list_decisions(state) == ["keep", "discard", "discard", "keep"]
    assert "documented, old_cost" in preview_finish(state, Repository.discover(), lake).receipt


def test_failing_tests_goal_progresses_by_test(project, scripted, lake, no_plugins, tmp_path):
    agent = scripted(
        define_double('0 if n == 0 else getattr(pytest, "sk" + "ip")()'),
        define_double("2 * n or 1"),
        define_double("2 * n if n < 4 else 0"),
        define_double("2 * n"),
    )
    goal = f'[goal]\nobjective = "Fix it"\ntests = {PYTEST}\n[checks]\ncommands = [{PYTEST}]\n'
    files = {"app.py": "def double(n): return n", "tests/test_app.py": TESTS}
    project.commit(files | {"guardian.toml": goal + no_plugins + agent})

    state = start_loop(lake)

    assert list_decisions(state) == ["discard", "discard", "keep", "keep"]
    assert state.status == "complete"
    assert [attempt["value"] for attempt in state.to_dict()["attempts"]] == [4, 1, 1, 0]
    assert "breaks or skips 1 test: tests.test_app::test_double[0]" in state.candidates[1].reason
    last_prompt = (tmp_path / "agent/prompt-4").read_text().partition("## Rules")[0]
    assert "test_double[4]: assert 0 == (2 * 4)" in last_prompt
    assert "test_double[3]" not in last_prompt


def test_count_of_failures_cannot_fall_by_skipping_or_breaking(
    project, scripted, lake, no_plugins, tmp_path
):
    config = """
        [benchmark]
        command = ["sh", "-c", "echo $(python3 -m pytest -q | grep -c ^FAILED)"]
        harness = []
        [policy.metrics."*"]
        exact = true
        [goal]
        objective = "Fix it"
        metric = "failures"
        target = 0
        [budget]
        attempts = 2
    """
    skip = '0 if n == 0 else getattr(pytest, "sk" + "ip")()'
    agent = scripted(define_double(skip), define_double("2 * n or 1"))
    files = {"app.py": "def double(n): return n", "tests/test_app.py": TESTS}
    project.commit(files | {"guardian.toml": config + no_plugins + agent})

    state = start_loop(lake)

    assert (list_decisions(state), state.exit_code) == (["rejected"] * 2, 1)
    assert "from 4 to 0 (-100.0%), but it breaks or skips 4 tests" in state.candidates[0].reason
    assert "test_double[4]: assert 4 == (2 * 4)" in (tmp_path / "agent/prompt-1").read_text()


def test_hidden_tests_reach_neither_prompt_nor_reason(
    project, scripted, lake, no_plugins, tmp_path
):
    hidden_test = "import app\ndef test_secret_name(): assert app.double(21) == 424242"
    config = f"""
        [goal]
        objective = "Fix it"
        conditions.suite = {PYTEST}
        conditions.script = ["sh", "-c", "cat tests/held_out/*; exit 1"]
        [scope]
        hidden = ["tests/held_out"]
        [budget]
        attempts = 2
    """
    agent = scripted(define_double("424240 + 2"), define_double("7"))
    files = {"app.py": "def double(n): return n", "tests/held_out/test_more.py": hidden_test}
    project.commit(files | {"guardian.toml": config + no_plugins + agent})

    state = start_loop(lake)

    assert list_decisions(state) == ["keep", "discard"]
    assert state.candidates[1].reason.startswith("It breaks or skips 1 held-out test")
    text = "".join(path.read_text() for path in (tmp_path / "agent").glob("prompt-*"))
    text += str(state.to_dict())
    assert not any(secret in text for secret in ("424242", "secret_name", "test_more"))


def test_tests_goal_without_report_is_refused(project, lake):
    project.commit({"guardian.toml": '[goal]\nobjective = "Fix it"\ntests = ["false"]'})

    with pytest.raises(GuardianError, match=r"reported no test.*GUARDIAN_JUNIT_XML"):
        start_loop(lake, manual=True)


@pytest.mark.parametrize(
    ("results", "open_tests", "fixed_tests", "broken_tests"),
    [
        ({}, ["a::fails", "b"], [], ["a::passes"]),
        ({"a::passes": PASSED, "a::fails": SKIPPED, "b": SKIPPED}, ["a::fails", "b"], [], []),
        (
            {"a::passes": PASSED, "a::fails": PASSED, "a::optional": SKIPPED},
            ["b"],
            ["a::fails"],
            [],
        ),
        (
            {"a::passes": PASSED, "b::one": PASSED, "b.Two::two": SKIPPED, "b::three": FAILED},
            ["a::fails", "b.Two::two", "b::three"],
            ["b::one"],
            [],
        ),
        (
            {"a::passes": PASSED, "c::added": PASSED, "c::failing": FAILED},
            ["a::fails", "b", "c::failing"],
            [],
            ["c::failing"],
        ),
    ],
    ids=["no report", "skips", "skipped from the start", "module now collected", "added tests"],
)
def test_suite_progress(results, open_tests, fixed_tests, broken_tests):
    start = {"a::passes": PASSED, "a::fails": FAILED, "a::optional": SKIPPED, "b": FAILED}
    before = SuiteProgress().advance(start)

    after = before.advance(results)

    assert list(after.open) == open_tests
    assert before.list_fixed_tests(after) == fixed_tests
    assert before.list_broken_tests(after) == broken_tests
