"""Python's hash seed is the same for the two sides of a pair, and another for each pair."""

import shlex
import sys
from collections import Counter

import pytest

from guardian.config.benchmark import SamplingLimits
from guardian.config.policy import Policy
from guardian.workflows.comparison.gate import gate
from guardian.workflows.comparison.live import compare_commands

RECORD = "with open({log!r}, 'a') as log: print(hash('guardian'), file=log)\n"
TEST = "def test_it(benchmark): benchmark(int)\n"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "hashes"


def count_launches_per_seed(log):
    return list(Counter(log.read_text().split()).values())


@pytest.mark.parametrize(
    ("runner", "arguments"), [("command", []), ("pytest-benchmark", ["-m", "pytest"])]
)
def test_a_gate_pairs_the_seeds(suite, no_sandbox, log, runner, arguments):
    files = {"test_a.py": RECORD.format(log=str(log)) + TEST}
    suite(runner, [sys.executable, *arguments, "test_a.py"], files, max_pairs=2)
    gate()
    counts = count_launches_per_seed(log)
    assert counts.count(2) >= 2 and counts.count(1) <= 1  # listing the benchmarks takes one


@pytest.mark.parametrize("own", [False, True])
def test_ab_pairs_the_seeds_unless_the_user_has_set_one(log, monkeypatch, own):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    if own:
        monkeypatch.setenv("PYTHONHASHSEED", "7")
    command = shlex.join([sys.executable, "-Sc", RECORD.format(log=str(log))])
    compare_commands(command, command, Policy(), SamplingLimits(max_pairs=2), log.parent)
    counts = count_launches_per_seed(log)
    assert len(counts) == 1 if own else set(counts) == {2}
