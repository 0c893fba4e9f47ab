"""The live worker for an asv suite. asv-runner finds the benchmarks and runs their hooks.

Arguments: the absolute benchmark directory, and patterns that select benchmarks by name.
"""

# mypy: disable-error-code="import-untyped"
from __future__ import annotations

import gc
import itertools
import math
import os
import pickle
import re
import sys
import tempfile
import time
import traceback
from functools import cache, partial
from pathlib import Path
from typing import Any

from asv_runner._aux import update_sys_path
from asv_runner.benchmarks.mark import SkipNotImplemented
from asv_runner.benchmarks.time import TimeBenchmark
from asv_runner.benchmarks.timeraw import TimerawBenchmark
from asv_runner.discovery import disc_benchmarks

from .channel import (
    Stopwatch,
    private_time,
    receive_message,
    send_message,
    serve_samples,
    serve_values,
)
from .forking import call_in_child

_BENCHMARK_DIRECTORY = sys.argv[1]
_WORKING_DIRECTORY = str(Path.cwd())
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+>")
_PERF_COUNTER = time.perf_counter


def main() -> None:
    # asv installs the project. One that cannot be installed is imported from its directory.
    sys.path.append(_WORKING_DIRECTORY)
    update_sys_path(_BENCHMARK_DIRECTORY)
    plan = receive_message()["benchmarks"]
    if plan is None:
        send_message(listed=_list_cases(sys.argv[2:]))
        return
    if sys.platform == "linux":  # like asv, which does not fork after imports elsewhere
        _discover_benchmarks()
    # Guardian removes what a worker leaves in the checkout.
    scratch_directory = Path(tempfile.mkdtemp(prefix=".guardian-asv-", dir=_WORKING_DIRECTORY))
    for name, (benchmark_name, case_index) in plan.items():
        receive_message()
        run_case = partial(_run_case, name, benchmark_name, case_index, scratch_directory)
        # A profiler follows only the first process, and its plan has one benchmark.
        send_message(finished=name, **(call_in_child(run_case) if len(plan) > 1 else run_case()))


@cache
def _discover_benchmarks() -> dict[str, Any]:
    return {benchmark.name: benchmark for benchmark in disc_benchmarks(_BENCHMARK_DIRECTORY)}


def _list_cases(patterns: list[str]) -> dict[str, tuple[str, int]]:
    """Each combination of parameters, named as asv shows it."""
    cases = {}
    for benchmark in _discover_benchmarks().values():
        for index, parameters in enumerate(itertools.product(*benchmark.params)):
            label = _ADDRESS.sub(">", f"({', '.join(parameters)})") if parameters else ""
            name = benchmark.name + label
            if not patterns or any(re.search(pattern, name) for pattern in patterns):
                cases[name] = (benchmark.name, index)
    return cases


def _run_case(
    name: str, benchmark_name: str, case_index: int, scratch_directory: Path
) -> dict[str, Any]:
    """Serve the case's samples. Returns the fields of its `finished` message."""
    try:
        benchmark = _discover_benchmarks()[benchmark_name]
        _load_cache(benchmark, scratch_directory)
        benchmark.set_param_idx(case_index)
        if isinstance(benchmark, TimeBenchmark):
            _serve_timings(name, benchmark)
        else:
            _serve_results(name, benchmark)
    except SkipNotImplemented:
        return {"skipped": True}
    except Exception:
        return {"failure": traceback.format_exc()[-2000:]}
    return {}


def _load_cache(benchmark: Any, scratch_directory: Path) -> None:
    """Enter the directory where `setup_cache` ran. It runs once for each worker."""
    key = benchmark.setup_cache_key
    directory = scratch_directory / re.sub(r"\W", "_", key or "uncached")
    directory.mkdir(exist_ok=True)
    os.chdir(directory)
    if key is None:
        return
    cache_file = directory / "cache.pickle"

    def write_cache() -> None:
        cache_file.write_bytes(pickle.dumps(benchmark.do_setup_cache()))

    if not cache_file.exists():
        call_in_child(write_cache)
    benchmark.set_cache(pickle.loads(cache_file.read_bytes()))


def _serve_timings(name: str, benchmark: Any) -> None:
    if benchmark.do_setup():
        raise SkipNotImplemented
    parameters = benchmark._build_params()
    function = partial(benchmark.func, *parameters) if parameters else benchmark.func
    user_timer = getattr(benchmark, "timer", _PERF_COUNTER)
    timer = None if user_timer is _PERF_COUNTER else user_timer
    read_clock = timer or private_time.perf_counter

    def run_round(stopwatch: Stopwatch, iterations: int) -> None:
        benchmark.redo_setup()
        calls = itertools.repeat(None, iterations)
        was_collecting = gc.isenabled()
        gc.disable()  # as timeit does for asv
        with stopwatch:
            start = read_clock()
            for _ in calls:
                function()
            seconds = read_clock() - start
        if was_collecting:
            gc.enable()
        stopwatch.refine_last_round(seconds)

    def run_raw_round(stopwatch: Stopwatch, iterations: int) -> None:
        with stopwatch:
            seconds = benchmark._get_timer(*parameters).timeit(iterations)
        stopwatch.replace_last_round(seconds)

    try:
        if isinstance(benchmark, TimerawBenchmark):
            serve_samples(name, run_raw_round, fixed_iterations=benchmark.number or 1)
        else:
            # asv-runner runs `setup` before every timed call.
            iterations = 1 if benchmark._setups else benchmark.number or None
            serve_samples(name, run_round, fixed_iterations=iterations, timer=timer)
    finally:
        benchmark.do_teardown()


def _serve_results(name: str, benchmark: Any) -> None:
    """`mem_`, `peakmem_` and `track_`. Each value has a fresh process, since a peak never falls."""

    def compute_value() -> float:
        if benchmark.do_setup():
            return math.nan
        try:
            result = benchmark.do_run()
        except SkipNotImplemented:
            return math.nan
        finally:
            benchmark.do_teardown()
        return float(result["samples"][0] if isinstance(result, dict) else result)

    first_value = call_in_child(compute_value)
    if math.isnan(first_value):
        raise SkipNotImplemented
    later_values = iter(partial(call_in_child, compute_value), None)
    unit = None if benchmark.unit == "unit" else benchmark.unit
    serve_values(name, itertools.chain([first_value], later_values), unit)
