"""The suites here time their work on a clock of their own, so that every figure is known."""

import sys
import textwrap

import pytest

from guardian import GuardianError, open_lake
from guardian.workflows.comparison.gate import gate
from guardian.workflows.samples import select_evidence

PYTEST = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest"]
WORK = """
now, COST = 0, {cost}
def clock(): return now
def work(times=1):
    global now
    now += COST * times
    return "done"
"""
HEADER = """
import pytest, app
pytestmark = pytest.mark.benchmark(timer=app.clock)
"""
PLAIN = "def test_work(benchmark):\n    assert benchmark(app.work) == 'done'\n"


@pytest.fixture
def commit_tests(suite):
    def commit(text, *arguments, files=None, **options):
        defaults = {"app.py": WORK.format(cost=100), "test_a.py": HEADER + textwrap.dedent(text)}
        return suite("pytest-benchmark", [*PYTEST, *arguments], defaults | (files or {}), **options)

    return commit


def test_a_slowdown_is_confirmed_on_fresh_processes(commit_tests, no_sandbox, get_verdicts):
    steady = "def test_steady(benchmark):\n    benchmark(lambda: app.work(100 / app.COST))\n"
    project = commit_tests(PLAIN + steady)
    project.write({"app.py": WORK.format(cost=125)})
    result = gate()
    assert get_verdicts(result) == {
        "test_a.py::test_work": "regressed",
        "test_a.py::test_steady": "ok",
    }
    slower = result.metrics[0]
    assert (slower.unit, slower.baseline, slower.change_percent) == ("s", 100, 25)


def test_each_pair_is_a_fresh_pair_of_isolated_processes(suite, sandbox, tmp_path):
    """A cost on every 50th call shows, although most rounds never pay it."""
    text = """
        import app, itertools, socket
        calls = itertools.count(1)
        def work(): sum(range(2000 if next(calls) % 50 else 2000 * app.PERIODIC_FACTOR))
        def test_work(benchmark):
            with open("lock", "x"), socket.create_server(("127.0.0.1", 8123)):
                benchmark(work)
    """
    project = suite(
        "pytest-benchmark", PYTEST, {"app.py": "PERIODIC_FACTOR = 1", "test_a.py": text}
    )
    project.write({"app.py": "PERIODIC_FACTOR = 500"})
    result = gate(lake=tmp_path / "lake")
    (metric,) = result.metrics
    assert metric.verdict == "regressed"
    rows = select_evidence(open_lake(tmp_path / "lake").measurements(result.run_id), metric)
    assert rows["process_pair"].n_unique() == rows.height / 2 >= 6


def test_parameters_pedantic_mode_skips_and_extra_info(commit_tests, no_sandbox, get_verdicts):
    text = """
        @pytest.mark.parametrize("n", [1, "a b/é"])
        def test_sizes(benchmark, n):
            benchmark(app.work, times=2)
            benchmark.extra_info.update(size_bytes=7, label="text")
            assert benchmark.stats["median"] == 200

        def test_pedantic(benchmark):
            log = []
            benchmark.pedantic(
                lambda items: app.work(items.pop()),
                setup=lambda: (app.work(50) and ([3],), {}),
                teardown=log.append,
                rounds=20,
                warmup_rounds=2,
            )
            assert log == [[]] * 22

        @pytest.mark.skipif(not hasattr(app, "OLD"), reason="gone")
        def test_dropped(benchmark): benchmark(app.work)

        @pytest.mark.skip
        def test_never(benchmark): pass
        def test_filtered(benchmark): assert False
        def test_no_benchmark(): assert False
    """
    files = {
        "pytest.ini": "[pytest]\naddopts = --benchmark-disable -n 2\nfilterwarnings = error\n",
        "app.py": WORK.format(cost=100) + "OLD = 1",
        "test_old.py": HEADER + PLAIN,
    }
    project = commit_tests(text, "-k", "not filtered", files=files)
    project.write(
        {"app.py": WORK.format(cost=100), "test_old.py": None, "test_new.py": HEADER + PLAIN}
    )
    result = gate()
    assert get_verdicts(result) == {
        "test_a.py::test_sizes[1]": "ok",
        "test_a.py::test_sizes[1] [size_bytes]": "ok",
        "test_a.py::test_sizes[a b/\\xe9]": "ok",
        "test_a.py::test_sizes[a b/\\xe9] [size_bytes]": "ok",
        "test_a.py::test_pedantic": "ok",
        "test_a.py::test_dropped": "missing",
        "test_old.py::test_work": "missing",
        "test_new.py::test_work": "new",
    }
    assert [m.current for m in result.metrics if "pedantic" in m.name] == [300]
    assert "test_a.py::test_never was skipped, and has no baseline." in result.warnings


def test_a_function_that_tolerates_one_call_gets_one_a_process(commit_tests):
    text = "def test_once(benchmark):\n    benchmark.pedantic(lambda i=[1]: app.work(i.pop()))"
    commit_tests(text, max_pairs=1)
    (metric,) = gate().metrics
    assert (metric.verdict, metric.pairs, metric.current) == ("inconclusive", 1, 100)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        ("def work(): return 'wrong'", "test_a.py::test_work failed."),
        ("def work(): raise KeyError('lost')", "KeyError: 'lost'"),
        ("def work(): import os; os._exit(0)", "pytest stopped early"),
        ("import nowhere", "No module named 'nowhere'"),
    ],
)
def test_a_failure_on_the_head_blocks(commit_tests, error, message):
    project = commit_tests(PLAIN)
    project.write({"app.py": WORK.format(cost=100) + error})
    result = gate()
    assert result.readiness.label == "Block"
    assert message in result.failures[0]


def test_a_hang_ends_at_the_timeout(commit_tests):
    commit_tests(
        "def test_hang(benchmark):\n    import time; benchmark(time.sleep, 999)", timeout_seconds=2
    )
    with pytest.raises(GuardianError, match="timed out after 2 s"):
        gate()


@pytest.mark.parametrize("text", ["def test_a(): pass", "def test_a(benchmark): pytest.skip()"])
def test_a_suite_without_benchmarks_is_an_error(commit_tests, text):
    commit_tests(text)
    with pytest.raises(GuardianError, match="yielded no benchmark"):
        gate()


def test_sides_that_share_a_file_are_reported_as_colliding(commit_tests, no_sandbox, tmp_path):
    commit_tests(f"""
        def test_lock(benchmark):
            import fcntl
            with open({str(tmp_path / "lock")!r}, "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                benchmark(app.work)
    """)
    with pytest.raises(GuardianError, match="passes alone"):
        gate()


def test_the_project_cannot_replace_the_clock(commit_tests):
    files = {
        "conftest.py": "import time\ntime.perf_counter = time.process_time",
        "test_a.py": "import time\ndef test_nap(benchmark): benchmark(time.sleep, 0.005)",
    }
    commit_tests("", files=files, max_pairs=1)
    assert gate().metrics[0].current >= 0.003


def test_an_exhausted_budget_names_what_it_left_out(commit_tests):
    commit_tests(PLAIN + PLAIN.replace("test_work", "test_later"), max_seconds=1e-6)
    result = gate()
    assert [metric.verdict for metric in result.metrics] == ["inconclusive"] * 2
    assert result.exit_code == 3


def test_codspeed_fixtures_markers_and_dynamic_requests(suite):
    text = """
        import gc, pytest
        def check(): assert not gc.isenabled()
        def test_fixture(codspeed_benchmark): codspeed_benchmark(check)
        def test_pedantic(codspeed_benchmark): codspeed_benchmark.pedantic(check, rounds=50)
        @pytest.mark.codspeed_benchmark
        def test_marker(tmp_path): check()
        @pytest.mark.benchmark
        class TestClass:
            def test_marker(self): check()
        def test_dynamic(request): request.getfixturevalue("benchmark")(sum, [1])
        def test_other(request): pass
        def test_plain(): assert False
    """
    suite("pytest-benchmark", [*PYTEST, "--codspeed"], {"test_a.py": text}, max_pairs=1)
    result = gate()
    names = (
        "test_fixture",
        "test_pedantic",
        "test_marker",
        "TestClass::test_marker",
        "test_dynamic",
    )
    assert result.failures == ()
    assert {m.name for m in result.metrics if m.baseline} == {f"test_a.py::{n}" for n in names}
    assert len(result.metrics) == len(names)
