"""The profiler that runs inside the measured Python. Guardian copies it out as `sitecustomize`.

It keeps to the standard library and to the syntax of 3.9. A live worker is killed rather than
ended, so output is written as it arises, beside this file:

- PID.samples has JSON lines. `[[function, path, line], ...]` defines the next stack, outermost
  frame first, and `[stack index, seconds]` is one sample.
- PID.allocations is `[[[[path, line], ...], bytes], ...]` at the highest memory use so far.
"""

# pathlib takes several milliseconds to import, in every profiled process.
# ruff: noqa: PTH100, PTH105, PTH118, PTH120, PTH123

from __future__ import annotations

import _thread
import atexit
import gc
import json
import os
import sys
from time import perf_counter, process_time, sleep, thread_time

TYPE_CHECKING = False  # importing `typing` takes longer than many a benchmark
if TYPE_CHECKING:
    from types import CodeType, FrameType

INTERVAL_SECONDS = 0.0005
MAX_STACK_DEPTH = 200
ALLOCATION_STACK_DEPTH = 16
MIN_SNAPSHOT_BYTES = 500_000
SNAPSHOT_GROWTH_FACTOR = 1.25  # a snapshot takes time in proportion to the number of allocations
OUTPUT_PREFIX = os.path.join(os.path.dirname(__file__), "")


class CollectionTimer:
    """The CPU time of garbage collections. They pause whichever function allocates next."""

    seconds = 0.0
    _start = 0.0

    def record_phase(self, phase: str, _: object) -> None:
        if phase == "start":
            self._start = process_time()
        else:
            self.seconds += process_time() - self._start


collection_timer = CollectionTimer()


def list_code_objects(frame: FrameType | None) -> tuple[CodeType, ...]:
    """The stack from its innermost frame."""
    # A thread yields the GIL on entering a function, so that time was spent in the caller.
    if frame and frame.f_back and frame.f_lasti <= 0:
        frame = frame.f_back
    codes = []
    while frame:
        if frame.f_code.co_filename != __file__:
            codes.append(frame.f_code)
        frame = frame.f_back
    if len(codes) > MAX_STACK_DEPTH:
        del codes[MAX_STACK_DEPTH // 2 : -MAX_STACK_DEPTH // 2]
    return tuple(codes)


def describe_code(code: CodeType) -> tuple[str, str, int]:
    """Comprehensions and lambdas are named after the function that contains them."""
    name = getattr(code, "co_qualname", code.co_name).partition(".<locals>.<")[0]
    path = code.co_filename
    return name, path if path.startswith("<") else os.path.abspath(path), code.co_firstlineno


class SampleClock:
    """Paces the sampling thread. On Linux, it leaves out the time spent waiting for a core."""

    def __init__(self) -> None:
        try:
            self._own_statistics = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
            self._main_status = os.open(f"/proc/self/task/{os.getpid()}/stat", os.O_RDONLY)
            self._has_proc = True
        except OSError:
            self._has_proc = False

    def wait_for_sample(self) -> float:
        """Sleep for an interval in which the program ran or was blocked, and return its weight.

        A long call into C holds the GIL and so delays this thread, which adds to the weight.
        """
        while True:
            excluded_start = self._read_excluded_seconds()
            wall_start = perf_counter()
            cpu_start = process_time() - thread_time()
            sleep(INTERVAL_SECONDS)
            excluded_seconds = self._read_excluded_seconds() - excluded_start
            cpu_seconds = process_time() - thread_time() - cpu_start
            if cpu_seconds > INTERVAL_SECONDS / 4 or not self._is_main_thread_runnable():
                seconds = min(perf_counter() - wall_start, cpu_seconds + 2 * INTERVAL_SECONDS)
                return max(INTERVAL_SECONDS, seconds - excluded_seconds)

    def _read_excluded_seconds(self) -> float:
        """The time so far in garbage collection, and of this thread on a run queue."""
        queued = os.pread(self._own_statistics, 100, 0).split()[1] if self._has_proc else 0
        return collection_timer.seconds + int(queued) / 1e9

    def _is_main_thread_runnable(self) -> bool:
        status = os.pread(self._main_status, 100, 0) if self._has_proc else b""
        return status.rpartition(b") ")[2].startswith(b"R")


def sample_stacks() -> None:
    output = os.open(f"{OUTPUT_PREFIX}{os.getpid()}.samples", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    # Keyed by identity, because hashing code objects is slow. The value keeps them alive.
    stacks: dict[tuple[int, ...], tuple[int, tuple[CodeType, ...]]] = {}
    own_thread = _thread.get_ident()
    clock = SampleClock()
    while True:
        seconds = clock.wait_for_sample()
        text = ""
        for thread, frame in sys._current_frames().items():
            if thread != own_thread and (codes := list_code_objects(frame)):
                key = tuple(map(id, codes))
                if key not in stacks:
                    stacks[key] = len(stacks), codes
                    text += json.dumps([describe_code(code) for code in reversed(codes)]) + "\n"
                text += f"[{stacks[key][0]},{seconds:.6f}]\n"
        frame = None  # type: ignore[assignment]  # a reference would keep its locals alive
        os.write(output, text.encode())


class PeakRecorder:
    def __init__(self) -> None:
        import tracemalloc

        self._tracemalloc = tracemalloc
        self._threshold_bytes: float = MIN_SNAPSHOT_BYTES
        self._lock = _thread.allocate_lock()
        tracemalloc.start(ALLOCATION_STACK_DEPTH)

    def record_new_peak(self) -> None:
        with self._lock:
            byte_count = self._tracemalloc.get_traced_memory()[0]
            if byte_count < self._threshold_bytes:
                return
            self._threshold_bytes = byte_count * SNAPSHOT_GROWTH_FACTOR
            # The program must not run on meanwhile: it could exit before the peak is written.
            sys.setswitchinterval(60)
            groups = [
                ([(frame.filename, frame.lineno) for frame in group.traceback], group.size)
                for group in self._tracemalloc.take_snapshot().statistics("traceback")
                if all(frame.filename != __file__ for frame in group.traceback)
            ]
            text = json.dumps(groups)
            sys.setswitchinterval(INTERVAL_SECONDS / 2)
            path = f"{OUTPUT_PREFIX}{os.getpid()}"
            with open(f"{path}.partial", "w") as file:
                file.write(text)
            os.replace(f"{path}.partial", f"{path}.allocations")

    def poll_memory(self) -> None:
        while True:
            sleep(INTERVAL_SECONDS)
            self.record_new_peak()


def start_sampling() -> None:
    _thread.start_new_thread(sample_stacks, ())


def import_shadowed_module() -> None:
    """Run the `sitecustomize` that this file hides, if there is one."""
    from importlib.machinery import PathFinder

    directories = [path for path in sys.path if os.path.join(path, "") != OUTPUT_PREFIX]
    spec = PathFinder.find_spec("sitecustomize", directories)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.setswitchinterval(INTERVAL_SECONDS / 2)
    if os.environ.get("GUARDIAN_PROFILE_UNIT") == "bytes":
        recorder = PeakRecorder()
        atexit.register(recorder.record_new_peak)
        _thread.start_new_thread(recorder.poll_memory, ())
    else:
        gc.callbacks.append(collection_timer.record_phase)
        start_sampling()
        os.register_at_fork(after_in_child=start_sampling)
    import_shadowed_module()
