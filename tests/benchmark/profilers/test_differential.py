"""Real profilers on planted regressions. The verdict is supplied, not measured."""

import json

import pytest

from guardian.benchmark.profilers import callgrind, differential
from guardian.benchmark.profilers.differential import add_profiles
from guardian.benchmark.profilers.summary import describe_revision
from guardian.execution.git import Repository
from guardian.formats.parsers.go import format_benchmark_name
from guardian.model.comparison import Comparison, MetricComparison, Readiness
from guardian.model.comparison_result import ComparisonResult
from guardian.model.measurement_table import build_measurement_frame
from guardian.workflows.comparison.gate import plan_gate

PYTHON_LIBRARY = """\
    import subprocess, time
    def steady():
        time.sleep(0.05)
    class Parser:
        def parse(self):
            BODY
    def main():
        steady()
        Parser().parse()
"""
PYTHON_FILES = {
    "library.py": PYTHON_LIBRARY,
    "bench.py": "import library; library.main()",
    "test_it.py": "import library\ndef test_main(benchmark): benchmark(library.main)\n",
}
WAIT = '[subprocess.run(["sleep", "0.3"]) for _ in "1"]'


@pytest.fixture
def profile_change(project):
    """Commit `files` with BODY as `fast`, and profile that against BODY as `slow`."""

    def run(files, fast, slow, command, name="wall_s", unit="s", settings=""):
        config = f"[benchmark]\ncommand = {json.dumps(command.split())}\nharness = []\n{settings}"
        project.commit(
            {p: t.replace("BODY", fast) for p, t in files.items()} | {"guardian.toml": config}
        )
        project.write({path: text.replace("BODY", slow) for path, text in files.items()})
        plan = plan_gate(Repository(project.root))
        values = {"baseline": 0.05, "current": 0.35, "threshold_percent": 10, "pairs": 6}
        metric = MetricComparison(
            name=name, unit=unit, verdict="regressed", evidence="paired", **values
        )
        comparison = Comparison(
            readiness=Readiness(label="Needs Review", score=70),
            repair_required=True,
            metrics=[metric],
            change=plan.change,
        )
        with plan.create_session(None) as session:
            result = add_profiles(
                session, ComparisonResult(comparison, build_measurement_frame([]), {})
            )
        assert result.comparison.model_copy(update={"change": plan.change}) == comparison
        return result

    return run


def list_hotspots(result):
    change = result.comparison.change
    return [
        (item.function, item.line, item.changed) for item in change.hotspots
    ] or change.profile_notes


@pytest.mark.parametrize("command", ["python3 bench.py", "env python3 -m bench"])
def test_python_command(profile_change, command):
    result = profile_change(PYTHON_FILES, "pass", WAIT, command)
    assert list_hotspots(result) == [("Parser.parse (library.py)", 5, True)]
    stacks = result.profiles.filter(side="current", function="Parser.parse")["stack"]
    assert "main (library.py:7);Parser.parse (library.py:5);" in stacks[0]


def test_pytest_benchmark_is_scaled_to_the_measured_time(profile_change):
    runner = 'runner = "pytest-benchmark"'
    name = "test_it.py::test_main"
    result = profile_change(PYTHON_FILES, "pass", WAIT, "python3 -m pytest", name, settings=runner)
    assert list_hotspots(result) == [("Parser.parse (library.py)", 5, True)]
    totals = [result.profiles.filter(side=side)["value"].sum() for side in ("baseline", "current")]
    assert totals == pytest.approx([0.05, 0.35])


def test_python_memory_regression_names_the_allocating_line(profile_change):
    slow = "data = bytearray(30_000_000); time.sleep(0.2)"
    result = profile_change(
        PYTHON_FILES, "pass", slow, "python3 bench.py", "max_rss_bytes", "bytes"
    )
    assert list_hotspots(result) == [("parse (library.py)", 6, True)]
    assert result.comparison.change.hotspots[0].current_bytes == pytest.approx(30e6, rel=0.01)


def test_node_function_slowed_by_a_constant_is_not_marked_as_changed(profile_change, need):
    need("node")
    source = """\
        const COUNT = BODY;
        function steady() { for (let i = 0, x = 1; i < 3e6; i++) globalThis.x = x = x * 31 % 1009; }
        function parse() {
          for (let i = 0, x = 1; i < COUNT; i++) globalThis.x = x = x * 31 % 1009;
        }
        steady(); parse();
    """
    result = profile_change({"bench.js": source}, "0", "4e7", "node bench.js")
    assert list_hotspots(result)[0] == ("parse (bench.js)", 3, False)


def test_go_benchmark(profile_change, need, monkeypatch):
    need("go")
    files = {
        "go.mod": "module example.test/shop\n\ngo 1.21\n",
        "shop.go": """\
            package shop
            func steady(x int) int { for i := 0; i < 1000; i++ { x = x * 31 % 1009 }; return x }
            func parse(x int) int {
                for i := 0; i < BODY; i++ { x = x * 31 % 1009 }
                return x
            }
        """,
        "shop_test.go": """\
            package shop
            import "testing"
            var sink = 1
            func BenchmarkAll(b *testing.B) {
                for i := 0; i < b.N; i++ { sink = parse(steady(sink)) }
            }
        """,
    }
    monkeypatch.setattr("guardian.benchmark.profilers.pprof.GoProfiler.round_seconds", 0.4)
    monkeypatch.setattr(differential, "_MIN_BUDGET_SECONDS", 30)
    monkeypatch.setattr(differential, "_MIN_SAMPLE_COUNT", 1)
    name = format_benchmark_name("example.test/shop", "BenchmarkAll")
    result = profile_change(
        files, "0", "6000", "go test -cpu 1 -bench .", name, settings='runner = "go"'
    )
    assert list_hotspots(result) == [("shop.parse (shop.go)", 3, True)]


C_FILES = {
    "main.c": """\
        volatile int sink;
        void steady(void) { for (int i = 0; i < 100000; i++) sink = i; }
        void parse(void)
        {
            for (int i = 0; i < BODY; i++) sink = i;
        }
        int main(void) { steady(); parse(); }
    """
}


@pytest.mark.parametrize("flag", ["-g", "-g0"])
def test_native_program_with_and_without_debug_information(profile_change, need, flag):
    need("valgrind")
    setup = f"setup = {json.dumps([need('cc'), flag, '-o', 'bench', 'main.c'])}"
    result = profile_change(C_FILES, "1000", "20000", "./bench", settings=setup)
    assert list_hotspots(result) == [("parse (main.c)", 3, True)]


def test_missing_profiler_is_a_note(profile_change, monkeypatch):
    which = callgrind.shutil.which
    monkeypatch.setattr(
        callgrind.shutil,
        "which",
        lambda name, **kw: None if name == "valgrind" else which(name, **kw),
    )
    assert list_hotspots(profile_change(C_FILES, "1", "2", "true")) == (
        "No profile of wall_s: install valgrind to profile C, C++ and Rust.",
    )


@pytest.mark.parametrize(
    ("slow", "reason"),
    [
        ("raise SystemExit(1)", "exited with code 1"),
        ("time.sleep(600)", "the time limit was reached"),
        (
            "import sitecustomize as s; open(s.OUTPUT_PREFIX + 'x.samples', 'w').write('{\\n')",
            "it is unreadable",
        ),
    ],
)
def test_failed_profile_is_a_note(profile_change, monkeypatch, slow, reason):
    if "sleep" in slow:
        monkeypatch.setattr(differential, "TIME_LIMIT_SECONDS", 1)
    (note,) = list_hotspots(profile_change(PYTHON_FILES, "pass", slow, "python3 bench.py"))
    assert reason in note


def test_revision_is_described_for_a_prompt_and_by_the_command(project, cli):
    files = {path: text.replace("BODY", WAIT) for path, text in PYTHON_FILES.items()}
    config = '[benchmark]\ncommand = ["python3", "bench.py"]\nharness = []'
    commit = project.commit(files | {"guardian.toml": config})
    with plan_gate(Repository(project.root)).create_session(None) as session:
        assert describe_revision(session, commit, "wall_s")[0].startswith(
            "Parser.parse (library.py:5)"
        )

    report = cli("profile", "HEAD", "--json").json

    functions = report["benchmarks"][0]["functions"]
    assert [item["function"] for item in functions[:2]] == ["Parser.parse", "steady"]
    query = "SELECT DISTINCT run_id FROM profiles WHERE function = 'steady'"
    assert cli("lake", "sql", query, "--json").json == [{"run_id": report["run_id"]}]
