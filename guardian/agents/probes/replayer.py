"""Runs the jobs that stdin lists, each in a forked process, and reports a line for each.

An `observe` job reports what each case does. A `measure` job reports what each case costs.
"""

from __future__ import annotations

import collections
import faulthandler
import gc
import io
import itertools
import json
import os
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from opcode import opname
from resource import RUSAGE_SELF, getrusage
from time import perf_counter, process_time
from typing import Any

from .arguments import import_global
from .invocation import CallAborted, PreparedCall, block_side_effects, limit_time, prepare_call
from .observation import describe_value
from .project import SETTINGS, append_report, get_project_path

_MAX_CONSUMED_ELEMENTS = 1_000_000
_MAX_OBSERVED_ELEMENTS = 100_000
_MAX_BUDGET_SECONDS = 2  # even if a job has not run its `min_cases`
_KILL_DELAY_SECONDS = 5
_WAIT_THRESHOLD_SECONDS = 0.001


class _Stopwatch:
    """Measures CPU time, which other processes disturb less, or wall time for code that waits."""

    seconds = 0.0

    def __enter__(self) -> _Stopwatch:
        self._wait_count = getrusage(RUSAGE_SELF).ru_nvcsw
        self._wall_started = perf_counter()
        self._cpu_started = process_time()
        return self

    def __exit__(self, *_: object) -> None:
        cpu_seconds = process_time() - self._cpu_started
        wall_seconds = perf_counter() - self._wall_started
        has_waited = getrusage(RUSAGE_SELF).ru_nvcsw > self._wait_count
        is_long_wait = wall_seconds > 2 * cpu_seconds + _WAIT_THRESHOLD_SECONDS
        self.seconds = wall_seconds if has_waited and is_long_wait else cpu_seconds


def start_probe() -> None:
    """The replay starts explicitly, and not in the processes that a replayed call starts."""


def run_jobs() -> None:
    request = json.load(sys.stdin)
    sys.path[:] = [*request["search_path"], *filter(None, sys.path)]
    sys.argv[1:] = []
    for locations in request["imports"]:
        with suppress(Exception):
            import_global(locations)
    gc.freeze()  # keeps the collector from copying the request's pages in each child
    for job in request["jobs"]:
        process_id = os.fork()
        if process_id:
            os.waitpid(process_id, 0)
            continue
        try:
            if request["block_side_effects"]:
                block_side_effects(SETTINGS["report_path"])
            (_observe_cases if job["kind"] == "observe" else _measure_cases)(job)
        finally:
            os._exit(0)


def _observe_cases(job: dict[str, Any]) -> None:
    """Stops once it has run `min_cases` and has used `budget_seconds` of CPU time."""
    started = process_time()
    for index, case in enumerate(job["cases"]):
        spent_seconds = process_time() - started
        if index >= job["min_cases"] and spent_seconds > job["budget_seconds"]:
            return
        if job["budget_seconds"] and spent_seconds > _MAX_BUDGET_SECONDS:
            return
        append_report({"job": job["id"], "case": index, "outcome": {"aborted": "crash"}})
        # A signal handler cannot interrupt native code.
        faulthandler.dump_traceback_later(case["timeout"] + _KILL_DELAY_SECONDS, exit=True)
        case_started = perf_counter()
        stopwatch = _Stopwatch()
        try:
            with limit_time(case["timeout"]), redirect_stdout(io.StringIO()):
                outcome = _observe_call(prepare_call(case["steps"]), stopwatch)
        except CallAborted as abort:
            outcome = {"aborted": str(abort)}
        except Exception:
            outcome = {"aborted": "setup"}
        seconds = [perf_counter() - case_started, stopwatch.seconds]
        append_report({"job": job["id"], "case": index, "outcome": outcome, "seconds": seconds})
        if index < job["unbudgeted_cases"]:
            started = process_time()


def _observe_call(call: PreparedCall, stopwatch: _Stopwatch) -> dict[str, Any]:
    outcome: dict[str, Any] = {}
    with redirect_stdout(io.StringIO()) as stdout:
        try:
            with stopwatch:
                result = call.invoke()
                if isinstance(result, Iterator):
                    result = iter(list(itertools.islice(result, _MAX_OBSERVED_ELEMENTS)))
            outcome["result"] = describe_value(result)
        except (Exception, SystemExit) as error:
            outcome["error"] = _describe_error(error)
    receiver = getattr(call.function, "__self__", None)
    arguments = [*enumerate(call.args, 1), ("self", receiver), *call.kwargs.items()]
    outcome["arguments"] = {
        str(name): describe_value(value, consume=False)
        for name, value in arguments
        if not isinstance(value, (str, bytes, int, float, type, type(None)))
    }
    outcome["stdout"] = describe_value(stdout.getvalue())
    outcome["settings"] = {
        "the garbage collector": [gc.isenabled(), *gc.get_threshold()],
        "the recursion limit": sys.getrecursionlimit(),
        "the thread switch interval": sys.getswitchinterval(),
    }
    return outcome


def _describe_error(error: BaseException) -> dict[str, Any]:
    """An error is deliberate if a `raise` or `assert` statement of the project raised it."""
    traceback = error.__traceback__
    while traceback and traceback.tb_next:
        traceback = traceback.tb_next
    assert traceback
    code = traceback.tb_frame.f_code
    is_raise_statement = opname[code.co_code[traceback.tb_lasti]] == "RAISE_VARARGS"
    return {
        "types": [cls.__name__ for cls in type(error).__mro__],
        "message": describe_value(str(error)[:500]),
        "is_deliberate": is_raise_statement and bool(get_project_path(code.co_filename)),
    }


def _measure_cases(job: dict[str, Any]) -> None:
    """Reports for each case the cost of its first call, then that of each of its `repeats`."""
    measure_call = _measure_memory if job["resource"] == "memory" else _measure_time
    faulthandler.dump_traceback_later(job["timeout"], exit=True)
    costs = []
    with redirect_stdout(io.StringIO()):
        for case in job["cases"]:
            call = prepare_call(case["steps"])
            case_costs = [measure_call(call)]
            for _ in range(case["repeats"]):
                call = call if case["reuses_arguments"] else prepare_call(case["steps"])
                case_costs.append(measure_call(call))
            costs.append(case_costs)
    append_report({"job": job["id"], "costs": costs})


def _measure_time(call: PreparedCall) -> float:
    gc.collect()
    with _Stopwatch() as stopwatch:
        _run_to_completion(call)
    return stopwatch.seconds


def _measure_memory(call: PreparedCall) -> float:
    import tracemalloc

    tracemalloc.start()
    _run_to_completion(call)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes


def _run_to_completion(call: PreparedCall) -> None:
    with suppress(Exception):  # the benchmark may measure an error path
        result = call.invoke()
        if isinstance(result, Iterator):
            collections.deque(itertools.islice(result, _MAX_CONSUMED_ELEMENTS), maxlen=0)
