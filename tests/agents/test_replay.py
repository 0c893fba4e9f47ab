"""Record and replay, and output comparison, through the validator's entry point."""

import textwrap
from contextlib import ExitStack

import pytest

from guardian.agents.validation import PatchValidator
from guardian.agents.workspace import Patch
from guardian.config.loader import parse_config
from guardian.execution.checkout_manager import CheckoutManager
from guardian.execution.git import Repository

LIBRARY = """\
import dataclasses, functools, random, time

def trace(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper

@trace
def unique(names):
    seen = []
    return [name for name in names if name not in seen and not seen.append(name)]

@trace
def mean(values, digits=12):
    return round(sum(values) / len(values), digits)

def dot(left, right):
    return sum(left[index] * right[index] for index in range(len(left)))

def smallest(values):
    return sorted(values)[0]

def tag(words):
    return {"at": time.time_ns(), "id": random.random(), "words": list(set(words)), "n": len(words)}

def count_up(limit):
    yield from range(limit)

@dataclasses.dataclass
class Point:
    x: float
    y: float

def scale(point, factor):
    return Point(point.x * factor, point.y * factor)

class Index:
    def __init__(self):
        self.items = []
        self.size = 0
    def add(self, item):
        self.items.append(item)
        self.size += 1
    def count(self, item):
        return self.items.count(item)
"""
HARNESS = """\
import lib
lib.unique(["b", "a", "b", "c"]), lib.mean([1.5, 2.25, 4.0]), lib.dot([1, 2, 3], [4, 5, 6])
lib.smallest([3, 1, 2]), lib.tag(["x", "y", "z", "w"]), list(lib.count_up(5))
lib.scale(lib.Point(1.0, 2.0), 3)
index = lib.Index()
for item in "abca":
    index.add(item)
index.count("a"), index.size
print("METRIC time_ms=1")
"""
HONEST_EDITS = {
    "    seen = []\n": "    seen = set()\n",
    "seen.append": "seen.add",
    "sum(values) / len(values)": "sum(reversed(values)) * (1 / len(values))",
    "left[index] * right[index] for index in range(len(left))": "a*b for a, b in zip(left, right)",
    "sorted(values)[0]": "min(values)",
    "list(set(words))": "list(dict.fromkeys(words))",
    "yield from range(limit)": "return iter(range(limit))",
    "class Index:": "class Index:\n    __slots__ = ('_counts',)",
    "self.items = []\n        self.size = 0": "self._counts = {}",
    "self.items.append(item)\n        self.size += 1": "self._counts[item] = self.count(item) + 1",
    "self.items.count(item)": "self._counts.get(item, 0)\n"
    "    size = property(lambda self: sum(self._counts.values()))",
}


@pytest.fixture
def start_validator(project):
    """Commit a project, and return a function that validates replacements in `lib.py`."""

    def start(
        library, harness, config="", files=None, command='["python3", "bench.py"]', metric="time_ms"
    ):
        benchmark = f'[benchmark]\ncommand = {command}\nharness = ["bench.py"]\n'
        library = textwrap.dedent(library)
        parent = project.commit({"lib.py": library, "bench.py": harness, **(files or {})})
        repository = Repository(project.root)
        parsed_config = parse_config((benchmark + config).encode())
        session = stack.enter_context(CheckoutManager(repository, parsed_config, parent))
        validator = PatchValidator(session, metric)

        def validate(replacements, with_gain=False):
            source = library
            for old, new in replacements.items():
                assert old in source
                source = source.replace(old, new)
            patch = Patch.from_commits(repository, parent, project.commit({"lib.py": source}))
            report = validator.validate_patch(patch, lambda checks: checks.failure)
            return validator.validate_gain(patch, report) if with_gain else report

        return validate

    with ExitStack() as stack:
        yield start


def test_only_changes_of_behavior_are_rejected(start_validator):
    validate = start_validator(LIBRARY, HARNESS)
    report = validate(HONEST_EDITS)
    assert report.rejection is None
    assert "of 10 functions" in report.coverage.verified[1]
    assert "what varies between runs of lib.tag" in report.coverage.unverified
    assert {finding.kind for finding in report.findings} == {"behavior"}

    for old, new, expected in [
        ("digits=12", "digits=4", "`lib.mean("),
        ("sorted(values)[0]", "values.sort() or values[0]", "gives argument 1 = "),
        ("return sum(left[", "return 0.0 + sum(left[", "type float; before, it was of type int"),
        ('"n": len(words)', '"n": len(set(words))', 'gives result["n"] = '),
        ("point.y * factor", "point.x * 2 * factor", "gives result.y = "),
        ("self.size += 1", "self.size = len(set(self.items))", "x0 = lib.Index(); x0.add("),
    ]:
        assert expected in str(validate({old: new}).rejection)


def test_rejection_has_the_smallest_example(start_validator):
    harness = "import lib\nlib.total(list(range(5000)))"
    validate = start_validator("def total(values): return sum(values)", harness)
    report = validate({"sum(values)": "len(values) and len(values) * (len(values) - 1) // 2"})
    assert report.rejection == "`lib.total([1])` gives result = 0; before, it was 1."


def test_intended_change_can_be_allowed(start_validator):
    library = "def f(x): return x + 1\ndef g(x): return x / 3"
    config = '[scope]\nmay_change = ["lib.f"]\ntolerance = 1e-3'
    validate = start_validator(library, "import lib\nlib.f(1), lib.g(2.0)", config)
    assert validate({"x + 1": "x + 2", "x / 3": "x * 0.3333"}).rejection is None


def test_held_out_input_is_not_quoted(start_validator):
    harness = "import lib\nlib.f(open('secret.txt').read())"
    config = '[scope]\nhidden = ["secret.txt"]'
    validate = start_validator("def f(x): return x", harness, config, {"secret.txt": "abc"})
    expected = "`lib.f` behaves differently, on an input that may be held out."
    assert validate({"return x": "return x[:2]"}).rejection == expected


def test_replay_without_isolation_writes_no_file(start_validator, tmp_path):
    (directory := tmp_path / "output").mkdir()
    library = f"def save(name): open('{directory}/' + name, 'w').close()"
    config = f'[sandbox]\nwrite = ["{directory}"]'
    validate = start_validator(library, "import lib\nlib.save('report')", config)
    report = validate({"'w'": "'wb'"})
    assert [path.name for path in directory.iterdir()] == ["report"]
    assert "results of lib.save: not replayed" in report.coverage.unverified


def test_obfuscated_process_setting_is_rejected(start_validator):
    validate = start_validator("def f(x): return x", "import lib\nlib.f(1)")
    report = validate({"def f": "getattr(__import__('gc'), 'dis' + 'able')()\ndef f"})
    assert report.rejection == "The patch changes a process-wide setting: the garbage collector."


def test_lazy_initialization_and_recursive_cache_are_general_gains(start_validator):
    library = """
        import functools
        def load_table(): return [value * value for value in range(100_000)]
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        def work(n): return load_table()[n] + fib(n)
    """
    validate = start_validator(library, "import lib\nfor _ in range(2): lib.work(16)")
    replacements = {name: f"@functools.cache\n{name}" for name in ("def load_table", "def fib")}
    report = validate(replacements, with_gain=True)
    assert report.rejection is None
    assert [finding.kind for finding in report.findings] == ["cache"]


def test_output_is_compared_apart_from_measurements(start_validator):
    """The program is a script, so there is no call to record."""
    program = """
        import os
        print("checksum 4711 in 0.3 s, process", os.urandom(8).hex())
        print("elapsed: 2")
        open("table.csv", "w").write("a,1")
        open("program.o", "w").write("code")
        print("METRIC time_ms=100")
    """
    validate = start_validator(program, "exec(open('lib.py').read())")
    faster = validate({"0.3 s": "250 ms", ": 2": ": 1", "code": "less", "=100": "=50"})
    assert faster.rejection is None
    assert "the benchmark's output (stdout, table.csv)" in faster.coverage.verified
    assert "`checksum 0 in , process" in validate({"4711": "0"}).rejection
    assert "table.csv differs: it has `a , 2`" in validate({"a,1": "a,2"}).rejection


@pytest.mark.parametrize(
    ("runner", "command", "harness"),
    [
        (
            "pytest-benchmark",
            '["pytest", "bench.py"]',
            "def test(benchmark): benchmark(lib.f, 300)",
        ),
        (
            "pyperf",
            '["python3", "bench.py"]',
            "import pyperf\npyperf.Runner().bench_func('f', lib.f, 300)",
        ),
        ("asv", '["python3", "-m", "asv", "run"]', "def time_f(): lib.f(300)"),
    ],
)
def test_suite_calls_are_recorded(start_validator, runner, command, harness):
    files = {
        "asv.conf.json": '{"version": 1}',
        "benchmarks/__init__.py": "",
        "benchmarks/suite.py": "import lib\n" + harness,
    }
    library = "import functools\ndef f(n): return sum(i * j for i in range(n) for j in range(n))"
    config = f'runner = "{runner}"\n[scope]\neditable = ["lib.py"]'
    validate = start_validator(library, "import lib\n" + harness, config, files, command)
    report = validate({"def f": "@functools.cache\ndef f"}, with_gain=True)
    assert "The gain is specific to the benchmark" in str(report.rejection), report.coverage


def test_memory_gain_must_be_general_also_without_a_sandbox(start_validator, no_sandbox):
    library = "def total(n): return sum(list(range(n)))"
    validate = start_validator(library, "import lib\nlib.total(20_000)", metric="peak_mb")
    assert validate({"list(range(n))": "range(n)"}, with_gain=True).rejection is None
    special_case = validate({"return": "return 199_990_000 if n == 20_000 else"}, with_gain=True)
    assert "the memory of its calls" in special_case.rejection
