"""Shorthands for the tests of repairs, loops and cycles."""

import time
from pathlib import Path

from guardian.execution.git import Repository
from guardian.workflows.optimization import loop

GOAL = '[goal]\nobjective = "Be quick"\nmetric = "latency_ms"\n'
# Without the `exact` rule of the `configure` fixture.
NOISY_BENCHMARK = '[benchmark]\ncommand = ["sh", "bench.sh"]\nharness = ["bench.sh"]\n'


def set_cost(value):
    """An agent's turn that makes the benchmark report `value`."""
    return f"echo {value} > src/cost; echo Try {value}"


def start_loop(lake, **options):
    return loop.start_loop(Repository.discover(), lake, None, **options)


def submit_edit(state, lake, files):
    """Write `files` into a manual loop's working copy, and evaluate them."""
    for name, text in files.items():
        Path(state.origin.working_copy, name).write_text(str(text))
    return loop.evaluate_manual_edit(state, Repository.discover(), lake, ", ".join(files))


def list_decisions(state):
    return [attempt.decision for attempt in state.candidates]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
