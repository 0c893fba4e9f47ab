"""Running a command, and measuring it from outside."""

import ctypes
import marshal
import os
import select
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, Self
from weakref import WeakSet

import psutil

from guardian.execution.resource_usage import ResourceUsage
from guardian.model.errors import BenchmarkError, GuardianError
from guardian.model.measurement import Measurement
from guardian.model.text import escape_multiline_text

MAX_OUTPUT_BYTES = 64_000_000
_LAUNCHER_SCRIPT = Path(__file__).with_name("launcher.py")
_LAUNCHERS: WeakSet[Launcher] = WeakSet()


class ProcessResult(NamedTuple):
    """A launch that has ended. `exit_code` is None after a timeout, and negative for a signal.

    `spawn_error` is why the program could not be run. With `is_output_truncated`, it printed more
    than MAX_OUTPUT_BYTES and only the end is here.
    """

    argv: Sequence[str]
    exit_code: int | None
    stdout: bytes
    stderr: bytes
    usage: ResourceUsage
    spawn_error: str | None = None
    is_output_truncated: bool = False

    @property
    def succeeded(self) -> bool:
        return self.exit_code == 0

    @property
    def wall_s(self) -> float:
        return self.usage.wall_seconds

    def get_resource_measurements(self) -> list[Measurement]:
        """The metrics that Guardian itself measures for each launch."""
        return [
            Measurement("wall_s", [self.usage.wall_seconds], "s"),
            Measurement("cpu_s", [self.usage.cpu_seconds], "s"),
            Measurement("max_rss_bytes", [float(self.usage.max_rss_bytes)], "bytes"),
        ]

    def describe_exit(self) -> str:
        """How it ended, with the last lines that it printed."""
        if self.spawn_error:
            ending = f"could not start: {self.spawn_error}. Install it, or correct the command."
        elif self.exit_code is None:
            ending = f"timed out after {self.wall_s:.3g} s."
        elif self.exit_code < 0:
            ending = f"was killed ({signal.strsignal(-self.exit_code)})."
        else:
            ending = f"exited with code {self.exit_code}."
        tails = (output[-2000:].decode(errors="replace") for output in (self.stdout, self.stderr))
        lines = [line for tail in tails for line in tail.rstrip().splitlines()[-15:]]
        return escape_multiline_text("\n".join([f"`{shlex.join(self.argv)}` {ending}", *lines]))

    def require_success(self) -> Self:
        if not self.succeeded:
            raise BenchmarkError(self.describe_exit())
        return self


class Launcher:
    """Runs one command at a time, behind a sandbox's `wrapper` if there is one.

    Nothing that a command starts outlives it. When it leaves something in one of the `scratch`
    directories, the next command gets a new sandbox.
    """

    def __init__(self, wrapper: Sequence[str] = (), scratch: Sequence[str] = ()) -> None:
        self._wrapper = wrapper
        self._scratch = scratch
        self._process: subprocess.Popen[bytes] | None = None
        self._is_clean = True
        _LAUNCHERS.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        timeout: float,
        stdin: bytes = b"",
    ) -> ProcessResult:
        self.start(argv, cwd, env, stdin)
        return self.wait(timeout)

    def open(self) -> None:
        """Start the launcher process, unless a usable one is running."""
        if self._process and (not self._is_clean or self._process.poll() is not None):
            self.close()
        if self._process:
            return
        self._channel, launcher_end = socket.socketpair()
        self._is_clean = True
        python = os.path.realpath(sys.executable)
        with launcher_end:
            self._process = subprocess.Popen(
                [*self._wrapper, python, "-ISBc", _LAUNCHER_SCRIPT.read_text(), *self._scratch],
                stdin=launcher_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env={k: v for k, v in os.environ.items() if k in ("PATH", "LD_LIBRARY_PATH")},
                start_new_session=True,
            )

    def start(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        stdin: bytes = b"",
        fds: Sequence[int] = (),
        *,
        cpu: int | None = None,
        is_probe: bool = False,
    ) -> None:
        """Begin a launch. The command finds `fds` as its descriptors 3, 4 and so on.

        With `cpu` it is pinned to that core, which the launcher then occupies until `release_cpu`.
        With `is_probe` its threads and open files are polled. Both need Linux.
        """
        self.open()
        self._argv = argv
        self._streams = [_create_stream() for _ in range(3)]
        self._streams[0].write(stdin)
        self._streams[0].seek(0)
        descriptors = [*(stream.fileno() for stream in self._streams), *fds]
        self._send_request((list(argv), str(cwd), dict(env), cpu, is_probe), descriptors)

    def wait(self, timeout: float) -> ProcessResult:
        """The end of the launch. After `timeout` seconds it is killed, with all its children."""
        deadline = time.monotonic() + timeout
        outputs = self._streams[1:]
        is_truncated = False
        try:
            while not select.select([self._channel], [], [], min(timeout, 0.2))[0]:
                for output in outputs:
                    is_truncated |= _truncate_oversized_output(output)
                if time.monotonic() >= deadline:
                    self.close()
                    stdout, stderr = map(_read_output_tail, outputs)
                    return ProcessResult(self._argv, None, stdout, stderr, ResourceUsage(timeout))
            self._is_clean, exit_code, errno, *usage = self._receive_report()
            stdout, stderr = map(_read_output_tail, outputs)
            return ProcessResult(
                self._argv,
                exit_code,
                stdout,
                stderr,
                ResourceUsage(*usage),
                spawn_error=os.strerror(errno) if errno else None,
                is_output_truncated=is_truncated or len(stdout) >= MAX_OUTPUT_BYTES,
            )
        except BaseException:
            self.close()
            raise
        finally:
            for stream in self._streams:
                stream.close()

    def occupy_cpu(self, cpu: int) -> None:
        """Compete for a core until `release_cpu` or the next launch. Returns once it does."""
        self.open()
        self._send_request(([], "", {}, cpu, False))
        with suppress(ConnectionError):
            self._channel.recv(1)

    def release_cpu(self) -> None:
        if self._process:
            self._send_request(([], "", {}, None, False))

    def set_affinity(self, cpus: Collection[int]) -> None:
        """Confine every thread of the running command to these cores."""
        pending = [self._process.pid] if self._process else []
        while pending:
            for task in Path(f"/proc/{pending.pop()}/task").glob("*"):
                with suppress(OSError):  # the thread has ended
                    pending += map(int, (task / "children").read_text().split())
                    os.sched_setaffinity(int(task.name), cpus)

    def kill(self) -> None:
        """End the launcher and its command. Another thread may be in `wait`, which then raises."""
        if not (process := self._process):
            return
        with suppress(psutil.Error):
            for descendant in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    descendant.kill()
        process.terminate()

    def close(self) -> None:
        if process := self._process:
            self.kill()
            self._process = None
            self._channel.close()
            process.communicate()

    def _send_request(self, request: tuple[Any, ...], descriptors: Sequence[int] = ()) -> None:
        payload = marshal.dumps(request)
        with suppress(ConnectionError):  # `wait` says why the launcher is gone
            socket.send_fds(self._channel, [b"%8d" % len(payload)], descriptors)
            self._channel.sendall(payload)

    def _receive_report(self) -> Any:
        with suppress(ConnectionError):
            if report := self._channel.recv(4096):
                return marshal.loads(report)
        assert self._process and self._process.stderr
        if cause := self._process.stderr.read().decode(errors="replace").strip():
            raise GuardianError(f"Commands cannot be launched: {cause}. Run: guardian doctor")
        raise BenchmarkError(f"`{shlex.join(self._argv)}` killed the process that was timing it.")


def kill_all_launchers() -> None:
    """End every command that any thread is waiting for. A launcher restarts on its next use."""
    for launcher in list(_LAUNCHERS):
        launcher.kill()


def _create_stream() -> IO[bytes]:
    """An append-only file. On Linux it is in memory, so that printing is no write to the disk."""
    if sys.platform != "linux":
        return tempfile.TemporaryFile("a+b", buffering=0)
    descriptor = ctypes.CDLL(None).memfd_create(b"guardian", 0)  # portable builds omit it from `os`
    try:
        return Path(f"/proc/self/fd/{descriptor}").open("a+b", buffering=0)
    finally:
        os.close(descriptor)


def _truncate_oversized_output(output: IO[bytes]) -> bool:
    """Empty an output past the limit, so that a runaway command cannot exhaust the machine."""
    is_oversized = os.fstat(output.fileno()).st_size > MAX_OUTPUT_BYTES
    if is_oversized:
        output.truncate(0)
    return is_oversized


def _read_output_tail(output: IO[bytes]) -> bytes:
    size = os.fstat(output.fileno()).st_size
    return os.pread(output.fileno(), min(size, MAX_OUTPUT_BYTES), max(0, size - MAX_OUTPUT_BYTES))
