"""Preparing and making the calls of a case, within a time limit."""

from __future__ import annotations

import importlib
import os
import signal
import sys
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from types import CoroutineType
from typing import Any, NamedTuple

from .arguments import decode_value

_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_SIDE_EFFECT_EVENTS = (
    *("os.chmod", "os.chown", "os.exec", "os.fork", "os.kill", "os.link", "os.mkdir", "os.rename"),
    *("os.posix_spawn", "os.remove", "os.rmdir", "os.spawn", "os.symlink", "os.system", "os.utime"),
    *("os.truncate", "shutil.", "socket.bind", "socket.connect", "socket.get", "socket.send"),
    *("subprocess.", "sqlite3.connect", "webbrowser."),
)


class CallAborted(BaseException):
    """A timeout or a blocked side effect. The project's `except Exception` does not catch it."""


class PreparedCall(NamedTuple):
    function: Any
    args: list[Any]
    kwargs: dict[str, Any]

    def invoke(self) -> Any:
        result = self.function(*self.args, **self.kwargs)
        if isinstance(result, CoroutineType):
            return importlib.import_module("asyncio").run(result)
        return result


def prepare_call(steps: Sequence[dict[str, Any]]) -> PreparedCall:
    """Run all steps but the last. One that raises has no result, as when a test expects that."""
    results: list[Any] = []
    for step in steps[:-1]:
        try:
            results.append(_decode_step(step, results).invoke())
        except Exception:
            results.append(_Missing())
    call = _decode_step(steps[-1], results)
    if any(isinstance(argument, _Missing) for argument in (*call.args, *call.kwargs.values())):
        raise CallAborted("setup")
    return call


@contextmanager
def limit_time(timeout_seconds: float) -> Generator[None, None, None]:
    """The timer repeats, in case the project's code swallows the first CallAborted."""
    signal.signal(signal.SIGALRM, _raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, timeout_seconds, 0.1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def block_side_effects(report_path: str) -> None:
    """Abort a call before it writes a file, starts a process or uses the network.

    A generated input such as another path must do no harm where no sandbox contains it.
    """
    sys.dont_write_bytecode = True

    def audit_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if arguments[2] & _WRITE_FLAGS and arguments[0] != report_path:
                raise CallAborted("side_effect")
        elif event.startswith(_SIDE_EFFECT_EVENTS):
            raise CallAborted("side_effect")

    sys.addaudithook(audit_event)


class _Missing:
    """The result of a step that raised."""


def _decode_step(step: dict[str, Any], results: Sequence[Any]) -> PreparedCall:
    return PreparedCall(
        decode_value(step["function"], results),
        decode_value(step["args"], results),
        {name: decode_value(value, results) for name, value in step["kwargs"].items()},
    )


def _raise_timeout(*_: object) -> None:
    raise CallAborted("timeout")
