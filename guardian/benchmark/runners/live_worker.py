"""A worker that is one live process, for suites that are slow to start.

The process finds Guardian at descriptor 3. Each message is a line of JSON:

| Guardian sends | The process answers |
|---|---|
| `{"benchmarks": null}` | `{"listed": {name: locator}}`, and exits |
| `{"benchmarks": {name: locator}}` | nothing. It will run these, in this order |
| `{"prepare": name}` | `{"ready": name, "rounds": limit, "iterations": fixed}`, or `finished` |
| `{"rounds": n, "iterations": n}` | `{"values": [...], "cpu": [...], "usage": [...]}` |
| `null` | `{"finished": name, "failure": text, "skipped": bool, "extra": {key: number}}` |

`values` has each round's seconds a call, and `cpu` the same in CPU time, or null if the benchmark
has a clock of its own. `usage` is the start of a ResourceUsage. A value that is no timing comes
with a `unit` and without `usage`. A sample may have fewer rounds than requested, or be answered by
`finished`. `channel.py` and `channel.mjs` in `worker_scripts` are the process's end.
"""

import json
import os
import secrets
import shutil
import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from guardian.benchmark.observation import Observation, SampleRequest, Worker
from guardian.benchmark.runners.protocol import Invocation, Runner, RunnerContext, WorkerSlot
from guardian.execution.checkout import Checkout
from guardian.execution.process import MAX_OUTPUT_BYTES
from guardian.execution.python_imports import rebuild_bytecode
from guardian.execution.resource_usage import ResourceUsage
from guardian.formats.parsers.pytest_benchmark import create_extra_measurements
from guardian.model.errors import BenchmarkError
from guardian.model.measurement import Measurement, create_measurement
from guardian.model.text import escape_multiline_text

_ROUND_COUNT = 15  # their median sets aside the rounds that the system interrupted
_MAX_FIXED_ROUND_COUNT = 99
_CHEAP_SECONDS = 0.1


class LiveWorker(Worker):
    """`tool` names the process in messages. Without `benchmarks`, it is only asked for a list."""

    def __init__(
        self,
        slot: WorkerSlot,
        tool: str,
        invocation: Invocation,
        benchmarks: Mapping[str, Any] | None,
        variables: Mapping[str, str] = {},
    ) -> None:
        self._slot = slot
        self._tool = tool
        self._name = ""
        self._state: dict[str, Any] = {}
        self._used_rounds = 0
        self._round_seconds = 0.0
        self._cpu: int | None = None
        self._socket, worker_end = socket.socketpair()
        self._socket.settimeout(slot.checkout.timeout_seconds)
        self._lines = self._socket.makefile("rb")
        with worker_end:
            slot.launcher.start(
                invocation.argv,
                slot.checkout.mount_path / invocation.directory,
                {**variables, **slot.checkout.build_environment(), **invocation.variables},
                fds=[worker_end.fileno()],
            )
        self._is_running = True
        self._first_message: object = {"benchmarks": benchmarks}
        self.written_paths: list[str] = []

    def receive_listing(self) -> dict[str, Any]:
        self._send_message(self._first_message)
        return dict(self._receive_message("listed")["listed"])

    def prepare(self, benchmark: str, request: SampleRequest) -> None:
        if (
            not self._name
        ):  # a long plan can fill the socket, so it is sent where waiting is allowed
            self._send_message(self._first_message)
        self._name = benchmark
        self._used_rounds = 0
        self.can_sample = True
        self._set_cpu(None)
        self._send_message({"prepare": benchmark})
        self._receive_state()
        if request.needs_warm_up and "ready" in self._state and (self._state["rounds"] or 3) >= 3:
            self.sample(SampleRequest(max(1, request.iterations // 4)))

    def sample(self, request: SampleRequest) -> Observation:
        if "ready" not in self._state:
            return Observation(self.finish() if self._state.get("skipped") else ())
        rounds, iterations = self._split_calls(request.iterations)
        self._set_cpu(request.cpu)
        self._socket.settimeout(self._slot.checkout.timeout_seconds * request.timeout_factor)
        started = time.perf_counter()
        reply = self._request_rounds(rounds, iterations)
        elapsed_seconds = time.perf_counter() - started
        if "values" not in reply:
            return self.sample(request)
        rounds = len(reply["values"])
        if not reply.get("usage"):
            measurement = create_measurement(self._name, reply["values"], reply.get("unit"))
            return Observation([measurement], sequential_reason="it reports no timing")
        usage = ResourceUsage(*reply["usage"])
        self._round_seconds = usage.wall_seconds / rounds
        cpu_time = create_measurement(f"{self._name} [cpu_time]", reply["cpu"] or [], "s")
        return Observation(
            [create_measurement(self._name, reply["values"], "s")],
            usage=usage,
            cpu_clock={self._name: cpu_time} if reply["cpu"] else {},
            iterations=rounds * iterations,
            timed_seconds=usage.wall_seconds,
            elapsed_seconds=elapsed_seconds,
            sequential_reason=None if reply["cpu"] else "it has a timer of its own",
        )

    def finish(self) -> list[Measurement]:
        self._set_cpu(None)
        if "ready" in self._state and self._state["rounds"] and self._used_rounds:
            remaining_rounds = self._state["rounds"] - self._used_rounds
            if (
                0 < remaining_rounds * self._round_seconds < _CHEAP_SECONDS
            ):  # it may count its calls
                self._request_rounds(remaining_rounds, self._state["iterations"] or 1)
        while "ready" in self._state:  # a test that a plugin runs again is not sampled again
            self._send_message(None)
            self._receive_state()
        if self._state.get("skipped"):
            return [create_measurement(self._name, [], "s", status="skipped")]
        return create_extra_measurements(self._name, self._state.get("extra") or {})

    def wait_for_exit(self, timeout_seconds: float) -> None:
        """Let the process end by itself after its last benchmark, as a profiler may need."""
        self._is_running = False
        self._slot.launcher.wait(timeout_seconds)

    def close(self) -> None:
        self._lines.close()
        self._socket.close()
        if self._is_running:
            self._is_running = False
            with suppress(BenchmarkError):
                self._slot.launcher.wait(0)
        self.written_paths = self._slot.checkout.file_snapshot.restore_files()

    def _split_calls(self, call_count: int) -> tuple[int, int]:
        """Rounds, and iterations in each. Limited rounds must last for several samples."""
        if fixed := self._state["iterations"]:
            rounds, iterations = min(max(1, call_count // fixed), _MAX_FIXED_ROUND_COUNT), fixed
        else:
            rounds = min(call_count, _ROUND_COUNT)
            iterations = round(call_count / rounds)
        if limit := self._state["rounds"]:
            rounds = min(rounds, max(1, limit // 4), limit - self._used_rounds)
        return rounds, iterations

    def _request_rounds(self, rounds: int, iterations: int) -> dict[str, Any]:
        self._send_message({"rounds": rounds, "iterations": iterations})
        reply = self._receive_message("values", "finished")
        if reply.get("skipped") and not reply.get("failure"):
            self._state = reply
            return reply
        if "finished" in reply:
            raise self._create_failure(reply.get("failure") or "The function did not return.")
        self._used_rounds += len(reply["values"])
        self.can_sample = self._used_rounds < (self._state["rounds"] or self._used_rounds + 1)
        return reply

    def _set_cpu(self, cpu: int | None) -> None:
        if cpu != self._cpu:
            self._slot.launcher.set_affinity(os.sched_getaffinity(0) if cpu is None else [cpu])
            self._cpu = cpu

    def _receive_state(self) -> None:
        self._state = self._receive_message("ready", "finished")
        if self._state.get("ready", self._state.get("finished")) != self._name:
            raise self._create_error(
                "ran another benchmark instead. Switch off what reorders them."
            )
        if self._state.get("failure"):
            raise self._create_failure(self._state["failure"])

    def _send_message(self, message: object) -> None:
        with suppress(OSError):  # the next read says why the process is gone
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def _receive_message(self, *kinds: str) -> dict[str, Any]:
        try:
            message = json.loads(self._lines.readline(MAX_OUTPUT_BYTES))
        except TimeoutError:
            raise self._create_error(
                f"timed out after {self._socket.gettimeout():.3g} s."
            ) from None
        except ValueError, OSError:
            self._is_running = False
            exit_text = self._slot.launcher.wait(5).describe_exit()
            raise self._create_error(f"stopped early: {exit_text}") from None
        if not isinstance(message, dict) or not any(kind in message for kind in kinds):
            raise self._create_error("sent something else on Guardian's channel.")
        return message

    def _create_error(self, problem: str) -> BenchmarkError:
        location = f"in {self._name}, " if self._name else ""
        return BenchmarkError(f"{location}{self._tool} {problem}", self._slot.side)

    def _create_failure(self, report: object) -> BenchmarkError:
        message = f"{self._name} failed.\n{escape_multiline_text(str(report))}"
        return BenchmarkError(message, self._slot.side)


class LiveRunner(Runner):
    """A runner whose one invocation both lists benchmarks and serves samples."""

    keeps_processes = True
    tool = ""

    def __init__(self, context: RunnerContext) -> None:
        self.context = context
        self.invocations: dict[str, Invocation] = {}  # by commit
        self.locators: dict[str, dict[str, Any]] = {}  # by commit, then by name

    def build_invocation(self, checkout: Checkout) -> Invocation:
        """Install the worker's scripts in the checkout, and say how to start it."""
        raise NotImplementedError

    def list_benchmarks(self, checkout: Checkout) -> list[str]:
        invocation = self.invocations[checkout.commit] = self.build_invocation(checkout)
        with checkout.create_launcher() as launcher:
            worker = LiveWorker(WorkerSlot(checkout, launcher, ""), self.tool, invocation, None)
            try:
                self.locators[checkout.commit] = worker.receive_listing()
            finally:
                worker.close()
        suite = self.context.suite
        rebuild_bytecode(checkout, suite.command, worker.written_paths, suite.directory)
        return list(self.locators[checkout.commit])

    def start_worker(
        self, slot: WorkerSlot, benchmarks: Sequence[str], variables: Mapping[str, str]
    ) -> Worker:
        commit = slot.checkout.commit
        plan = {name: self.locators[commit][name] for name in benchmarks}
        return LiveWorker(slot, self.tool, self.invocations[commit], plan, variables)

    def install_scripts(self, checkout: Checkout) -> tuple[Path, str]:
        """Copy `worker_scripts` as a package that no file of the project can shadow.

        Returns the directory that holds it, as commands see it, and the package's name.
        """
        directory, mounted_directory = self.context.create_read_only_directory(checkout)
        package = f"guardian_{secrets.token_hex(4)}"
        source = Path(__file__).with_name("worker_scripts")
        shutil.copytree(source, directory / package, ignore=shutil.ignore_patterns("__pycache__"))
        return mounted_directory, package


def build_python_worker_command(python: Sequence[str], directory: Path, module: str) -> list[str]:
    """Runs the `main` of an installed script. `directory` replaces the cwd in `sys.path`."""
    program = (
        f"import sys; sys.path[:] = [{str(directory)!r}, *filter(None, sys.path)]; "
        f"import {module}; {module}.main()"
    )
    return [*python, "-c", program]
