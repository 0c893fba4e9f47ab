import shlex

import pytest

from guardian import GuardianError
from guardian.benchmark.detection.project_files import ProjectFiles
from guardian.workflows.project.discovery import propose_command, select_suites

PYTEST_SUITE = "def test_parse(\n    data, benchmark\n): ..."
GO_SUITE = "func BenchmarkA("
PACKAGE = '{"scripts": {"test": "x", "bench": "%s"}}'
CMAKE = "add_executable(lib lib.cc)\nadd_executable(timing\n  src/timing.cc)"
CARGO = '[package]\nname = "tool"\n'
CRITERION = '[dev-dependencies]\ncriterion = "0.5"'
TINYBENCH = "import { Bench } from 'tinybench'\n"


def select(project, files):
    project.write(files)
    return select_suites(ProjectFiles(project.root))


def propose(project, files, command_line, harness=None):
    project.write(files)
    return propose_command(ProjectFiles(project.root), shlex.split(command_line), harness)


@pytest.mark.parametrize(
    ("files", "runner", "command", "harness"),
    [
        (
            {"tests/benchmarks/test_a.py": PYTEST_SUITE, "tests/test_b.py": PYTEST_SUITE},
            "pytest-benchmark",
            "python3 -m pytest tests/test_b.py tests/benchmarks",
            ["tests/test_b.py", "tests/benchmarks"],
        ),
        (
            {"bench/a.py": PYTEST_SUITE},
            "pytest-benchmark",
            "python3 -m pytest bench/a.py",
            ["bench"],
        ),
        (
            {"bench/test_a.py": "pytestmark = pytest.mark.benchmark()", "tox.ini": "--codspeed"},
            "pytest-benchmark",
            "python3 -m pytest bench",
            ["bench"],
        ),
        (
            {"go.mod": "", "a/a_test.go": GO_SUITE, "b_test.go": "func TestB("},
            "go",
            "go test -bench . -benchmem ./...",
            ["a/a_test.go"],
        ),
        ({"Cargo.toml": CRITERION, "benches/a.rs": ""}, "criterion", "cargo bench", ["benches"]),
        (
            {"Cargo.toml": CARGO, "benches/a.rs": "divan::main()"},
            "command",
            "cargo bench -q --bench a",
            ["benches"],
        ),
        ({"Cargo.toml": CARGO, "src/main.rs": ""}, "command", "target/release/tool", ()),
        (
            {"CMakeLists.txt": CMAKE, "src/timing.cc": "#include <benchmark/benchmark.h>"},
            "google-benchmark",
            "build/timing",
            ["src/timing.cc"],
        ),
        (
            {
                "package.json": PACKAGE % "node bench/run.js",
                "bench/run.js": "",
                "bench/data.js": "",
            },
            "command",
            "node bench/run.js",
            ["bench"],
        ),
        (
            {"bench.mjs": TINYBENCH + "console.table(bench.table())"},
            "command",
            "node bench.mjs",
            ["bench.mjs"],
        ),
        (
            {"bench/data.py": "", "bench/x.py": "from bench import data", "workbench.py": ""},
            "command",
            "python3 bench/x.py",
            ["bench"],
        ),
        (
            {
                "package.json": PACKAGE % "vitest bench --run",
                "a.bench.ts": "import { bench } from 'vitest'",
                "src/a.ts": "import.meta.vitest.test('a', ({ bench }) => {})",
            },
            "vitest",
            "npx vitest bench --run",
            ["a.bench.ts"],
        ),
        (
            {"pom.xml": "<finalName>jmh</finalName>", "A.java": "org.openjdk.jmh.annotations"},
            "command",
            "java -jar target/jmh.jar -f 1 -foe true -rf json -rff jmh-results.json",
            ["A.java"],
        ),
    ],
)
def test_each_type_of_project_gets_its_runner(project, files, runner, command, harness):
    (suite,), excluded = select(project, files)
    assert (suite.runner, " ".join(suite.command), suite.harness) == (runner, command, harness)
    assert excluded == []


def test_nested_go_modules_and_cargo_workspaces_are_all_proposed(project):
    files = {"go.mod": "", "a_test.go": GO_SUITE, "api/go.mod": "", "api/a_test.go": GO_SUITE}
    files["Cargo.toml"] = CARGO + '[workspace]\nmembers = ["crates/*"]\nexclude = ["crates/own"]'
    for crate in ("crates/member", "crates/own"):
        files |= {f"{crate}/Cargo.toml": CRITERION, f"{crate}/benches/a.rs": ""}
    suites = select(project, files).selected
    assert [(s.name, str(s.directory), s.command[-1], s.harness) for s in suites] == [
        ("go", ".", "./...", ["a_test.go"]),
        ("api", "api", "./...", ["api/a_test.go"]),
        ("criterion", ".", "--workspace", ["crates/member/benches"]),
        ("crates-own", "crates/own", "bench", ["crates/own/benches"]),
    ]


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"bench/suite.py": "DATA = list(range(9))\nclass A:\n def run(self): f()"}, "calls none"),
        ({"bench.mjs": TINYBENCH + "await bench.run()"}, "console.table"),
        ({"load.js": "import http from 'k6/http'"}, "needs a service"),
        ({"src/a.cc": "#include <benchmark/benchmark.h>"}, "No CMake target"),
    ],
)
def test_a_command_that_times_the_wrong_thing_is_excluded(project, files, reason):
    selected, (excluded,) = select(project, files)
    assert selected == []
    assert reason in excluded.exclusion_reason


def test_a_tools_suite_is_preferred_to_a_script_name(project):
    selected, excluded = select(project, {"tests/test_a.py": PYTEST_SUITE, "bench.sh": "true"})
    assert [suite.name for suite in (*selected, *excluded)] == ["pytest", "bench"]
    assert "Only its name" in excluded[0].exclusion_reason


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"pyproject.toml": "[project.optional-dependencies]\ndocs = []\ntest = []"},
            "pip install -q -e '.[test]' pytest-benchmark",
        ),
        (
            {"pyproject.toml": "[dependency-groups]\nbench = []\nlint = []", "uv.lock": ""},
            " sync --no-default-groups --group bench && ",
        ),
        ({"poetry.lock": 'name = "pytest-benchmark"'}, " install; }"),
    ],
)
def test_python_setup_follows_the_lock_file(project, files, expected):
    (suite,) = select(project, files | {".venv/pyvenv.cfg": "", "test_a.py": PYTEST_SUITE}).selected
    assert suite.command[0] == ".venv/bin/python"
    assert suite.setup[2].startswith("[ -d .venv ] || ")
    assert expected in suite.setup[2]


def test_node_setup_installs_at_the_root_of_the_workspace(project):
    files = {"pnpm-lock.yaml": "", "a/package.json": PACKAGE % "node bench.js", "a/bench.js": ""}
    (suite,) = select(project, files).selected
    assert suite.setup[2] == "(cd .. && { [ -d node_modules ] || pnpm install --frozen-lockfile; })"
    assert (str(suite.directory), suite.harness) == ("a", ["a/bench.js"])


def test_compiled_extensions_are_built_for_each_revision(project):
    files = {"setup.py": "", "pkg/__init__.py": "", "pkg/_fast.so": "", "bench.py": ""}
    (suite,) = select(project, files | {".gitignore": "*.so"}).selected
    assert suite.command == [".venv/bin/python", "bench.py"]
    assert suite.setup[2].startswith("mkdir .venv && python3 -m venv")


def test_library_modules_and_ignored_or_vendored_files_are_no_benchmarks(project):
    files = {"pkg/__init__.py": "", "pkg/performance.py": "", "src/perf.js": ""}
    files |= {".gitignore": "out", "out/bench.py": "", "vendor/bench.py": ""}
    assert select(project, files) == ([], [])


def test_an_invalid_manifest_is_named(project):
    with pytest.raises(GuardianError, match=r"Cannot read package\.json"):
        select(project, {"package.json": "{"})


def test_the_harness_of_a_make_target_is_inferred(project):
    makefile = "bench: app\n\tsh run.sh\napp: app.c\n\tcc app.c\nother:\n\tsh other.sh\n"
    files = {"Makefile": makefile, "run.sh": "./app < bench/input", "bench/input": ""}
    suite = propose(project, files | {"app.c": "", "other.sh": ""}, "make -s bench")
    assert suite.harness == ["Makefile", "run.sh", "bench"]


def test_an_ambiguous_harness_must_be_given(project):
    files = {"main.py": "print(f'METRIC seconds={1}')", "app.py": "print(1)"}
    with pytest.raises(GuardianError, match=r"--harness main\.py"):
        propose(project, files, "python3 main.py")
    assert propose(project, files, "python3 main.py", ["main.py"]).harness == ["main.py"]
    assert propose(project, files, "python3 app.py").harness == []


def test_a_given_pytest_command_gets_its_runner_and_unreadable_output_is_refused(project):
    files = {"bench/test_a.py": PYTEST_SUITE, "Makefile": "bench:\n\tpytest --codspeed bench/"}
    suite = propose(project, files, "pytest bench/")
    assert (suite.runner, suite.harness) == ("pytest-benchmark", ["bench"])
    with pytest.raises(GuardianError, match='runner = "pytest-benchmark"'):
        propose(project, files, "make bench")


def test_a_package_that_imports_its_own_build_is_built_before_vitest_runs(project):
    manifest = '{"name": "a", "scripts": {"build": "x"}, "devDependencies": {"vitest": "*"}}'
    files = {"package.json": manifest, "a.bench.ts": "import { bench } from 'vitest'"}
    assert "build" not in select(project, files).selected[0].setup[2]
    (suite,) = select(project, {"src/a.ts": "import { b } from 'a/crypto'"}).selected
    assert suite.setup[2].endswith(" && npm run build")
