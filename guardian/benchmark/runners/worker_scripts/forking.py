"""Child processes for workers whose tool gives each benchmark a process of its own."""

from __future__ import annotations

import json
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any


def call_in_child(function: Callable[[], Any]) -> Any:
    """The function's JSON-serializable result, from a fork. This process exits if that fails."""
    sys.stdout.flush()
    sys.stderr.flush()
    read_descriptor, write_descriptor = os.pipe()
    if (pid := os.fork()) == 0:
        exit_code = 1
        try:
            with os.fdopen(write_descriptor, "w") as pipe:
                pipe.write(json.dumps(function()) + "\n")
            exit_code = 0
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(exit_code)
    os.close(write_descriptor)
    with os.fdopen(read_descriptor) as pipe:
        line = pipe.readline()  # not to the end: a process that the child left may hold the pipe
    exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if exit_code or not line:
        sys.exit(f"The benchmark's process ended early, with exit code {exit_code}.")
    return json.loads(line)
