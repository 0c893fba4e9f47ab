"""The live worker for pyperf scripts. Arguments: the scripts, then the options that each gets.

A script registers its benchmarks by running, and may undo their set-up afterwards. So each one is
served inside its `bench_*` call.
"""

# mypy: disable-error-code="import-untyped"
from __future__ import annotations

import itertools
import runpy
import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyperf

from .channel import Stopwatch, receive_message, send_message, serve_samples, serve_values
from .forking import call_in_child

_SCRIPTS = list(itertools.takewhile(lambda word: word.endswith(".py"), sys.argv[1:]))
_OPTIONS = sys.argv[1 + len(_SCRIPTS) :]
_MIN_ROUND_SECONDS = 1e-4  # a thousand times the cost of reading a clock
_MAX_LOOP_COUNT = 10**6


def main() -> None:
    plan = receive_message()["benchmarks"]
    if plan is None:
        send_message(listed=_list_benchmarks())
        return
    # One run of a script serves the consecutive benchmarks of the plan that it reaches in order.
    runs: list[tuple[str, dict[int, str]]] = []
    for name, (script, index) in plan.items():
        if not runs or runs[-1][0] != script or index < max(runs[-1][1]):
            runs.append((script, {}))
        runs[-1][1][index] = name
    for script, names in runs:
        receive_message()
        serve_script = partial(_serve_script, script, names)
        # A profiler follows only the first process, and its plan has one benchmark.
        send_message(**(call_in_child(serve_script) if len(runs) > 1 else serve_script()))


def _list_benchmarks() -> dict[str, tuple[str, int]]:
    def list_names(script: str) -> list[str]:
        names: list[str] = []
        _run_script(script, lambda task: names.append(task.name))
        return names

    locators: dict[str, tuple[str, int]] = {}
    for script in _SCRIPTS:
        names = call_in_child(partial(list_names, script)) if _SCRIPTS[1:] else list_names(script)
        if not names:
            sys.exit(f"{script} registered no pyperf benchmark. Remove it from `command`.")
        for index, name in enumerate(names):
            locators[f"{name} ({script})" if name in locators else name] = (script, index)
    return locators


def _run_script(script: str, handle_task: Callable[[Any], None]) -> None:
    """Run it as pyperf runs a worker, with `handle_task` in place of each measurement."""
    process_arguments = pyperf.Runner._process_args

    def mark_as_worker(runner: Any) -> None:
        process_arguments(runner)
        runner.args.worker = True

    pyperf.Runner._process_args = mark_as_worker
    pyperf.Runner._main = lambda _, task: handle_task(task)
    sys.argv = [script, *_OPTIONS]
    path = Path(script).absolute()
    sys.path.insert(0, str(path.parent))
    try:
        runpy.run_path(str(path), run_name="__main__")
    except SystemExit as request:
        if request.code:
            raise


def _serve_script(script: str, names: dict[int, str]) -> dict[str, Any]:
    """`names` are by their index in the script. Returns the last one's `finished` message."""
    indices = itertools.count()
    pending = list(names.values())

    def handle_task(task: Any) -> None:
        if (name := names.get(next(indices))) is None:
            return
        _serve_task(name, task)
        pending.pop(0)
        if not pending:
            sys.exit()
        send_message(finished=name)
        receive_message()

    failure = f"{script} ended before it registered this benchmark."
    try:
        _run_script(script, handle_task)
    except Exception:
        failure = traceback.format_exc()[-2000:]
    if pending:
        return {"finished": pending[0], "failure": failure}
    return {"finished": names[max(names)]}


def _serve_task(name: str, task: Any) -> None:
    inner_loops = task.inner_loops or 1
    unit = task.metadata["unit"]
    if unit != "second":
        loops = task.loops or 1
        values = (task.task_func(task, loops) / loops / inner_loops for _ in itertools.count())
        serve_values(name, values, None if unit == "integer" else unit)
        return
    min_loop_count = 1

    def run_plain_round(stopwatch: Stopwatch, iterations: int) -> None:
        with stopwatch:
            seconds = task.task_func(task, iterations)
        stopwatch.refine_last_round(seconds)

    def run_self_timed_round(stopwatch: Stopwatch, iterations: int) -> None:
        """The function's own set-up can take a sample's whole time, and leave too few loops."""
        nonlocal min_loop_count
        with stopwatch:
            while True:
                loop_count = max(iterations, min_loop_count)
                seconds = task.task_func(task, loop_count)
                if task.loops or seconds >= _MIN_ROUND_SECONDS or loop_count >= _MAX_LOOP_COUNT:
                    break
                min_loop_count = loop_count * 8
        stopwatch.replace_last_round(seconds * iterations / loop_count)

    is_plain = ".bench_func." in getattr(task.task_func, "__qualname__", "")
    run_round = run_plain_round if is_plain else run_self_timed_round
    serve_samples(name, run_round, fixed_iterations=task.loops or None, inner_loops=inner_loops)
