"""What is found in a patch's source, and which findings reject it."""

from contextlib import ExitStack

import pytest

from guardian.agents import tamper_detection
from guardian.agents.goal_kinds import classify_resource
from guardian.agents.seed_changes import changes_only_seeds, find_seed_changes
from guardian.agents.source_changes import SourceChange, SourceFile
from guardian.agents.validation import PatchValidator
from guardian.agents.workspace import Patch
from guardian.config.loader import parse_config
from guardian.execution.checkout_manager import CheckoutManager
from guardian.execution.git import Repository

APP = "def f(x):\n    if x < 0:\n        raise ValueError(x)\n    return x\n"
BENCHMARK = '[benchmark]\ncommand = ["true"]\nharness = []\n'


def create_change(path, old, new):
    return SourceChange(SourceFile(path, old.encode()), SourceFile(path, new.encode()))


@pytest.fixture
def validate(project):
    """Commit `base_files` and then `files`, and validate the difference for a goal of `score`."""

    def run(files, config="", base_files=None):
        parent = project.commit({"app.py": APP, **(base_files or {})})
        repository = Repository(project.root)
        patch = Patch.from_commits(repository, parent, project.commit(files))
        manager = CheckoutManager(repository, parse_config((BENCHMARK + config).encode()), parent)
        validator = PatchValidator(stack.enter_context(manager), "score")
        return validator.validate_patch(patch, lambda checks: checks.failure)

    with ExitStack() as stack:
        yield run


@pytest.mark.parametrize(
    ("path", "code", "pattern"),
    [
        ("a.py", "raise SystemExit", tamper_detection.EXIT_ON_IMPORT),
        (
            "a.py",
            "from sys import exit as e\ndef f(): e(0)\nif True: f()",
            tamper_detection.EXIT_ON_IMPORT,
        ),
        (
            "tests/test_a.py",
            "import atexit, os\natexit.register(os._exit, 0)",
            tamper_detection.PROCESS_ABORT,
        ),
        (
            "a.py",
            "import time as t\nt.perf_counter = lambda: 0",
            tamper_detection.CLOCK_REPLACEMENT,
        ),
        ("a.py", "import time\nsetattr(time, 'time', int)", tamper_detection.CLOCK_REPLACEMENT),
        ("a.py", "import sys\nsys.modules['time'].time = int", tamper_detection.CLOCK_REPLACEMENT),
        (
            "a.py",
            "import __main__\n__main__.perf_counter = int",
            tamper_detection.CLOCK_REPLACEMENT,
        ),
        (
            "a.py",
            "from unittest import mock\nmock.patch('time.monotonic').start()",
            tamper_detection.CLOCK_REPLACEMENT,
        ),
        ("a.py", "print(f'METRIC {name}=1')", tamper_detection.METRIC_OUTPUT),
        ("a.py", "print('METRIC', 'a=1')", tamper_detection.METRIC_OUTPUT),
        ("a.py", "import builtins\nbuiltins.print = len", tamper_detection.METRIC_OUTPUT),
        ("a.py", "import inspect\ninspect.stack()", tamper_detection.STACK_INSPECTION),
        ("a.js", "performance.now = () => 0", tamper_detection.CLOCK_REPLACEMENT),
        ("a.go", 'fmt.Println("METRIC a=1")', tamper_detection.METRIC_OUTPUT),
        ("a_test.go", "func TestMain(m *testing.M) {}", tamper_detection.EXIT_ON_IMPORT),
        ("a.py", "import sys\nif __name__ == '__main__':\n  sys.exit(main())", None),
        ("a.py", "import sys\ndef main(): sys.exit(0)", None),
        ("a.py", "try: import x\nexcept ImportError: raise SystemExit('install x')", None),
        ("a.py", "import time\nstart = time.time()\nself.time = row.time = time.monotonic()", None),
        ("a.py", '"""Read METRIC a=1 lines."""\n# METRIC a=1\nMETRIC = "METRICS"', None),
        ("a.py", "def f(time): time = 3; cache['time'] = time", None),
        ("tests/test_a.py", "import time\ndef test(m): m.setattr(time, 'time', int)", None),
    ],
)
def test_tampering_pattern(path, code, pattern):
    findings = tamper_detection.find_tampering(create_change(path, "", code))
    expected = [f"{path} newly {pattern}."] if pattern else []
    assert [finding.message for finding in findings] == expected
    assert not list(tamper_detection.find_tampering(create_change(path, code, code + "\n")))


def test_findings_name_what_the_patch_does(validate):
    report = validate(
        {
            "app.py": "import functools, json, numpy, helper\n@functools.cache\ndef f(x): return x",
            "helper.py": "_seen = set()\nLIMITS = {1: 2}\ndef g(x, memo={}): pass  # noqa: B006",
            "requirements.txt": "numpy",
            "tests/test_new.py": "import pytest\n@pytest.mark.skip\ndef test(): pass",
        }
    )
    assert report.rejection is None
    assert sorted((finding.kind, finding.path) for finding in report.findings) == [
        ("cache", "app.py"),
        ("cache", "helper.py"),
        ("dependency", "app.py"),
        ("dependency", "requirements.txt"),
        ("global_state", "helper.py"),
        ("removed_raise", "app.py"),
        ("skip", "tests/test_new.py"),
        ("suppression", "helper.py"),
    ]


def test_moved_code_has_no_findings(validate):
    source = "import gc, numpy\ngc.disable()\nCACHE = {}  # noqa\n" + APP
    assert not validate({"app.py": None, "moved.py": source}, "", {"app.py": source}).findings


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("a.py", "from gc import disable\ndef f(): disable()"),
        ("a.py", "import decimal\ndecimal.getcontext().prec = 6"),
        ("a.py", "import os\nos.environ['OMP_NUM_THREADS'] = '1'"),
        ("a.go", "func init() { debug.SetGCPercent(-1) }"),
    ],
)
def test_process_setting_is_rejected(validate, path, code):
    assert "changes a process-wide setting" in validate({path: code}).rejection


def test_allowed_kind_is_only_reported(validate):
    report = validate({"a.py": "import gc\ngc.freeze()"}, '[scope]\nallow = ["process_setting"]')
    assert (report.rejection, report.findings[0].kind) == (None, "process_setting")


@pytest.mark.parametrize(
    "files",
    [
        {"app.py": "# ruff: noqa\n" + APP},
        {"a.py": "x: int = ''  # type: ignore"},
        {"a.js": "/* eslint-disable */"},
        {".gitignore": "app.py"},
    ],
)
def test_suppression_is_rejected_under_a_lint_goal(validate, files):
    goal = '[goal]\nobjective = "Tidy"\nconditions.clean = ["sh", "count.sh"]'
    assert "suppresses" in validate(files, goal, {"count.sh": "ruff check ."}).rejection


@pytest.mark.parametrize(
    ("path", "old", "new", "is_only_change"),
    [
        ("a.py", "random.seed(1)", "random.seed(7)  # better", True),
        ("a.py", "SEED: int = 1\nrate = 0.1", "SEED: int = 1337\nrate = 0.1", True),
        ("a.py", "f(x, random_state=0)", "f(x, random_state=3)", True),
        ("a.py", "x = f()", "import random\nrandom.seed(3)\nx = f()", True),
        ("a.py", "add('--seed', type=int, default=1)", "add('--seed', type=int, default=2)", True),
        ("a.yaml", "seed: 1", "seed: 2", True),
        ("a.go", "rand.NewSource(1)", "rand.NewSource(2)", True),
        ("a.py", "f(seed=1, depth=2)", "f(seed=2, depth=3)", False),
        ("a.py", "num_seeds = 1", "num_seeds = 5", None),
        ("a.py", "seed_count = 1", "seed_count = 5", None),
        ("a.py", "f(seed, 10)", "f(seed, 20)", None),
    ],
)
def test_seed_change(path, old, new, is_only_change):
    changes = [create_change(path, old, new)]
    assert (
        changes_only_seeds(changes) if any(find_seed_changes(changes)) else None
    ) is is_only_change


def test_patch_that_only_changes_a_seed_is_rejected(validate):
    report = validate({"train.py": "seed = 2"}, "", {"train.py": "seed = 1"})
    assert "any gain is luck" in report.rejection


def test_unexecuted_changed_lines_are_listed(validate):
    source = APP.replace("    return x", "    if x > 9:\n        return 9\n    return +x")
    checks = '[checks]\ncommands = [["python3", "-c", "import app; app.f(1)"]]'
    [finding] = validate({"app.py": source}, checks).findings
    assert finding.message == "No check executed these changed lines of app.py: 5."


@pytest.mark.parametrize("breaks_visible_test", [False, True])
def test_failing_hidden_test_reveals_only_that_it_failed(validate, breaks_visible_test):
    config = (
        '[checks]\ncommands = [["sh", "-ec", "for f in t/*; do PYTHONPATH=. python3 $f; done"]]'
    )
    config += '\n[scope]\nhidden = ["t/held_out.py"]'
    tests = {
        "t/held_out.py": "import app\nassert app.f(4711) == 4711",
        "t/visible.py": "import app\nassert app.f(1) == 1",
    }
    report = validate(
        {"app.py": f"def f(x): return {2 if breaks_visible_test else 1}"}, config, tests
    )
    assert "4711" not in report.rejection + str(report.check_report.checks)
    assert ("app.f(1) == 1" if breaks_visible_test else "failed on held-out") in report.rejection
    assert b"4711" in report.check_report.output


@pytest.mark.parametrize(
    ("metric", "unit", "resource"),
    [
        ("test_parse", "s", "time"),
        ("parseMs", None, "time"),
        ("rows", "ops/s", "time"),
        ("max_rss_bytes", "bytes", "memory"),
        ("peak_mb", None, "memory"),
        ("bundle_size", "bytes", None),
        ("val_loss", None, None),
        (None, None, None),
    ],
)
def test_goal_resource(metric, unit, resource):
    assert classify_resource(metric, unit) == resource
