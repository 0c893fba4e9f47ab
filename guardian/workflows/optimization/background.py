"""Starting a loop in a process of its own, and stopping a loop's process."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from guardian.execution.git import Repository
from guardian.lake import Lake
from guardian.model.errors import GuardianError
from guardian.workflows.optimization.run_lock import get_lock_owner_pid, get_run_directory
from guardian.workflows.optimization.run_log import RunLog, load_run_state
from guardian.workflows.optimization.run_state import SupervisedRunState

_STOP_TIMEOUT_SECONDS = 60  # for the process to store its state and clean up, before SIGKILL
_POLL_INTERVAL_SECONDS = 0.05


def resume_in_background(
    state: SupervisedRunState, repository: Repository, lake: Lake
) -> SupervisedRunState:
    """Resume a loop in a detached process. Returns once that process has stored an event."""
    run = state.run
    run_directory = get_run_directory(repository.root, run.run_id)
    if not state.is_resumable or get_lock_owner_pid(run_directory) is not None:
        return state
    run_directory.mkdir(parents=True, exist_ok=True)
    log_path = run_directory / "log.txt"
    argv = [sys.executable, "-P", "-m", "guardian", "loop", "resume", run.run_id]
    with log_path.open("wb") as log_file:
        process = subprocess.Popen(
            [*argv, "--lake", lake.location],
            cwd=repository.root,
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,
        )
    while process.poll() is None and lake.run(run.run_id).sequence == run.sequence:
        time.sleep(_POLL_INTERVAL_SECONDS)
    if (process.returncode or 0) > 1:
        raise GuardianError(log_path.read_text(errors="replace").strip().removeprefix("Error: "))
    return load_run_state(lake, repository.root, run.run_id)


def stop_loop(state: SupervisedRunState, repository: Repository, lake: Lake) -> SupervisedRunState:
    """Terminate the loop's process, if it has one. The loop stays resumable."""
    run_id = state.run.run_id
    run_directory = get_run_directory(repository.root, run_id)
    deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
    is_signalled = False
    while (pid := get_lock_owner_pid(run_directory)) is not None:
        if pid and (not is_signalled or time.monotonic() > deadline):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL if is_signalled else signal.SIGTERM)
            is_signalled = True
        time.sleep(_POLL_INTERVAL_SECONDS)
    with RunLog(lake, repository.root, run_id) as log:
        if log.state.is_resumable and log.state.status != "stopped":
            log.append_event("stopped", reason="It was stopped on request.")
        return log.state
