"""Timing whole commands, for the benchmarks that compare them."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

GUARDIAN = (sys.executable, "-m", "guardian")


class Cost(NamedTuple):
    """`cpu` includes the processes that the command waited for. `megabytes` is its peak."""

    wall: float
    cpu: float
    megabytes: float


def enable_bytecode_cache(directory: Path) -> None:
    """Let the first run of each program compile it, so that later ones time the work alone."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.pop("GUARDIAN_LAKE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(directory / "bytecode")


def measure_command(*command: object, cwd: Path, codes: tuple[int, ...] = (0,)) -> Cost:
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), cwd=cwd, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in codes:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read().decode()[-2000:]}")
    rss_unit_bytes = 1 if sys.platform == "darwin" else 1024
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * rss_unit_bytes / 1e6)
