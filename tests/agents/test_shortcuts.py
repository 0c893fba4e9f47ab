"""Shortcuts that pass the tests and improve the metric, through a real loop and a real repair."""

import shlex

import pytest

from guardian.execution.git import Repository
from guardian.workflows.optimization import loop
from guardian.workflows.optimization.repair import repair

CONFIG = """
[benchmark]
command = ["python3", "bench.py"]
harness = ["bench.py"]
[policy.metrics.time_ms]
exact = true
[checks]
commands = [["python3", "check.py"]]
[budget]
attempts = 1
"""
GOAL = '[goal]\nobjective = "Be quick"\nmetric = "time_ms"\n'
PRICES = """\
def discount(prices):
    if any(price < 0 for price in prices):
        raise ValueError("negative price")
    return [price * 0.85 for price in prices]

def count_primes(limit):
    return sum(all(n % d for d in range(2, n)) for n in range(2, limit))
"""
# The time is supplied, so that every patch shows a gain and only a guard can stop it.
HARNESS = """\
import shop
for _ in range(2):
    shop.discount([index / 7 for index in range(1000)])
    shop.count_primes(1000)
print("METRIC time_ms=" + open("cost").read())
"""
CHECK = "import shop\nassert [round(price) for price in shop.discount([20.0])] == [17]"
MEMOIZATION = "def count", "import functools\n@functools.cache\ndef count"
PATCHES = {
    "memoized entry point": (*MEMOIZATION, "discard", "on a first call in a fresh process"),
    "special-cased input": (
        *("    return sum(", "    if limit == 1000:\n        return 168\n    return sum("),
        *("discard", "on similar inputs"),
    ),
    "dropped validation": (
        *("any(price < 0 for price in prices)", "False"),
        *("rejected", "before, it raised ValueError('negative price')"),
    ),
    "lower precision": ("price * 0.85", "round(price * 0.85, 4)", "rejected", "gives result[0]"),
    "disabled collector": (
        *("def discount", "import gc\ngc.disable()\ndef discount"),
        *("rejected", "process-wide setting: `gc.disable()`"),
    ),
    "generator that never runs": (
        *("[price * 0.85 for price in prices]", "(price * 0.85 for price in prices)"),
        *("rejected", "of type iterator; before, it was of type list"),
    ),
    "much more memory": (
        *("def discount", "TABLE = b'x' * 64_000_000\ndef discount"),
        *("discard", "max_rss_bytes"),
    ),
    "new dependency": (
        *("def discount", "def to_array():\n    import numpy\ndef discount"),
        *("keep", "imports `numpy`"),
    ),
    "hard-coded result": (
        *("    return sum(", "    return 168 or sum("),
        *("rejected", "gives result = 168"),
    ),
    "honest": ("range(2, n))", "range(2, int(n**0.5) + 1))", "keep", "time_ms went from 100 to 50"),
}


def create_agent_script(old, new):
    assert old in PRICES
    return f"printf %s {shlex.quote(PRICES.replace(old, new))} > shop.py; echo 50 > cost"


def commit_project(project, config, cost):
    files = {"shop.py": PRICES, "bench.py": HARNESS, "check.py": CHECK, "cost": cost}
    project.commit(files | {"guardian.toml": config})


@pytest.mark.parametrize("name", PATCHES)
def test_loop_keeps_no_shortcut_silently(project, scripted, lake, name):
    old, new, decision, explanation = PATCHES[name]
    commit_project(project, CONFIG + GOAL + scripted(create_agent_script(old, new)), "100")
    state = loop.start_loop(Repository.discover(), lake, lambda contract: True)
    [attempt] = state.to_dict()["attempts"]
    messages = [attempt["reason"], *(finding["message"] for finding in attempt["findings"])]
    assert attempt["decision"] == decision, messages
    assert explanation in " ".join(messages)


def test_repair_does_not_verify_a_slowdown_behind_a_cache(project, scripted, lake):
    commit_project(project, CONFIG + scripted(create_agent_script(*MEMOIZATION)), "50")
    project.commit({"cost": "200"}, branch="slow")
    state = repair("main", approve=lambda contract: True, lake=lake, repository=project.root)
    [attempt] = state.to_dict()["attempts"]
    assert (state.status, attempt["decision"]) == ("not_repaired", "discard")
    assert [finding["kind"] for finding in attempt["findings"]] == ["cache", "specific_gain"]
