"""The worker's end of the protocol that `live_worker.py` describes, and its clocks."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.machinery import BuiltinImporter
from importlib.util import module_from_spec, spec_from_loader
from os import pread
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage
from typing import Any

_SHORT_ROUND_SECONDS = 0.001
_MAX_UNTIMED_SECONDS = 0.1  # of set-up between the rounds of one sample


def _create_private_time_module() -> Any:
    """A fresh `time` module, whose clocks the project's code cannot have replaced."""
    spec = spec_from_loader("time", BuiltinImporter)  # type: ignore[arg-type]
    assert spec
    return module_from_spec(spec)


private_time = _create_private_time_module()
_read_wall_clock = private_time.perf_counter
_read_cpu_clock = private_time.process_time
_requests = os.fdopen(os.dup(3), "rb")
_replies = os.fdopen(os.dup(3), "wb")
os.close(3)


def send_message(**message: Any) -> None:
    _replies.write(json.dumps(message).encode() + b"\n")
    _replies.flush()


def receive_message() -> Any:
    line = _requests.readline()
    if not line:
        os._exit(1)
    return json.loads(line)


class Stopwatch:
    """Times the rounds of one sample. With the user's own `timer`, there is no CPU time."""

    def __init__(self, iterations: int, timer: Callable[[], float] | None = None) -> None:
        self._iterations = iterations
        self._timer = timer
        self._call_seconds: list[float] = []
        self._call_cpu_seconds: list[float] | None = None if timer else []
        self._totals = [0.0] * 4
        self._creation_time = _read_wall_clock()
        self._schedstat = None
        with suppress(OSError):
            self._schedstat = os.open("/proc/thread-self/schedstat", os.O_RDONLY)

    def __enter__(self) -> None:
        self._counters = self._read_counters()
        self._cpu_start = _read_cpu_clock()
        self._start = (self._timer or _read_wall_clock)()

    def __exit__(self, *_: object) -> None:
        seconds = (self._timer or _read_wall_clock)() - self._start
        cpu_seconds = _read_cpu_clock() - self._cpu_start
        for index, counter in enumerate(self._read_counters()):
            self._totals[index] += counter - self._counters[index]
        self._call_seconds.append(seconds / self._iterations)
        if self._call_cpu_seconds is not None:
            self._call_cpu_seconds.append(cpu_seconds / self._iterations)

    def replace_last_round(self, seconds: float) -> None:
        """For a benchmark that timed the round itself."""
        self._call_seconds[-1] = seconds / self._iterations
        self._call_cpu_seconds = None

    def refine_last_round(self, seconds: float) -> None:
        """Take a reading from inside the `with` block, which leaves out this class's overhead.

        It also bounds the CPU time of a short round, whose clock is the slower one to read.
        """
        self._call_seconds[-1] = seconds / self._iterations
        if self._call_cpu_seconds is not None and seconds < _SHORT_ROUND_SECONDS:
            self._call_cpu_seconds[-1] = min(self._call_cpu_seconds[-1], self._call_seconds[-1])

    @property
    def untimed_seconds(self) -> float:
        return float(_read_wall_clock() - self._creation_time - self._totals[0])

    def build_reply(self) -> dict[str, Any]:
        if self._schedstat is not None:
            os.close(self._schedstat)
        wall, cpu, thread_cpu, run_queue = self._totals
        max_rss = getrusage(RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        usage = [wall, cpu, max_rss, thread_cpu, run_queue]
        return {"values": self._call_seconds, "cpu": self._call_cpu_seconds, "usage": usage}

    def _read_counters(self) -> tuple[float, float, float, float]:
        """Wall time, the CPU time of all threads and children, this thread's, and its queueing."""
        children = getrusage(RUSAGE_CHILDREN)
        cpu = _read_cpu_clock() + children.ru_utime + children.ru_stime
        thread_cpu = private_time.thread_time()
        queued = pread(self._schedstat, 100, 0).split()[1] if self._schedstat else 0
        return _read_wall_clock(), cpu, thread_cpu, int(queued) / 1e9


def serve_samples(
    name: str,
    run_round: Callable[[Stopwatch, int], None],
    max_rounds: int | None = None,
    fixed_iterations: int | None = None,
    timer: Callable[[], float] | None = None,
    inner_loops: int = 1,
) -> list[float]:
    """Report the benchmark as ready, and take samples until Guardian has enough.

    `run_round` makes that many calls inside one `with stopwatch`. Returns all rounds' values.
    """
    send_message(ready=name, rounds=max_rounds, iterations=fixed_iterations)
    values: list[float] = []
    while request := receive_message():
        stopwatch = Stopwatch(request["iterations"] * inner_loops, timer)
        for _ in range(request["rounds"]):
            run_round(stopwatch, request["iterations"])
            if max_rounds is None and stopwatch.untimed_seconds > _MAX_UNTIMED_SECONDS:
                break
        reply = stopwatch.build_reply()
        values += reply["values"]
        send_message(**reply)
    return values


def serve_values(name: str, values: Iterator[float], unit: str | None) -> None:
    """Like `serve_samples`, for a benchmark that computes a value instead of being timed."""
    send_message(ready=name, rounds=None, iterations=1)
    while receive_message():
        send_message(values=[next(values)], unit=unit)
