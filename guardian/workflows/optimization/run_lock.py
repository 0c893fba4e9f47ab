"""The lock that shows whether a process is still working on a supervised run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from filelock import FileLock, Timeout

from guardian.model.errors import GuardianError
from guardian.model.run import Run, get_current_time
from guardian.workflows.optimization.details import RunLease, SupervisedRunDetail

SUPERVISED_KINDS = ("repair", "loop", "cycle")
_LOCK_FILE = "lock"
_PID_FILE = "pid"
# A probe holds a free lock for an instant, so other probes and new owners must outlast it.
_PROBE_TIMEOUT_SECONDS = 0.1
_ACQUIRE_TIMEOUT_SECONDS = 1
_POLL_INTERVAL_SECONDS = 0.01
_LEASE_MARGIN = timedelta(hours=1)


def get_run_directory(root: Path, run_id: str) -> Path:
    """The directory for a run's local state in the repository at `root`."""
    return root / ".guardian/runs" / run_id


@contextmanager
def acquire_run_lock(run_directory: Path) -> Iterator[None]:
    """Become the run's only writer. The system releases the lock if the process is killed."""
    lock = FileLock(run_directory / _LOCK_FILE)
    try:
        lock.acquire(_ACQUIRE_TIMEOUT_SECONDS, _POLL_INTERVAL_SECONDS)
    except Timeout:
        raise GuardianError(
            f"Another process is working on run {run_directory.name[:8]}. Wait, or stop it."
        ) from None
    try:
        (run_directory / _PID_FILE).write_text(str(os.getpid()))
        yield
    finally:
        (run_directory / _PID_FILE).unlink(missing_ok=True)
        lock.release()


def get_lock_owner_pid(run_directory: Path) -> int | None:
    """The id of the process that holds the lock, 0 if it is not recorded yet, else None."""
    if not run_directory.is_dir():
        return None
    lock = FileLock(run_directory / _LOCK_FILE)
    with suppress(Timeout), lock.acquire(_PROBE_TIMEOUT_SECONDS, _POLL_INTERVAL_SECONDS):
        return None
    with suppress(FileNotFoundError, ValueError):
        return int((run_directory / _PID_FILE).read_text())
    return 0


def create_lease(run_directory: Path, budget_minutes: float) -> RunLease:
    return RunLease(
        directory=str(run_directory),
        expires_at=get_current_time() + _get_lease_duration(budget_minutes),
    )


def get_effective_status(run: Run, root: Path | None = None) -> str:
    """`run.status`, except that a repair, loop or cycle whose process died is `interrupted`.

    `root` is the run's repository. It is needed only if the repository was moved.
    """
    if run.status != "running" or run.kind not in SUPERVISED_KINDS:
        return run.status
    detail = SupervisedRunDetail.from_run(run)
    directories = [get_run_directory(root, run.run_id)] if root else []
    if detail.lease:
        directories.append(Path(detail.lease.directory))
        expires_at = detail.lease.expires_at
    else:
        expires_at = run.started_at + _get_lease_duration(detail.trajectory.max_minutes or 0)
    for directory in directories:
        with suppress(OSError):  # another user's lock cannot be probed
            if directory.is_dir():
                return "interrupted" if get_lock_owner_pid(directory) is None else "running"
    return "interrupted" if get_current_time() > expires_at else "running"


def _get_lease_duration(budget_minutes: float) -> timedelta:
    """Longer than any gap between two events, since a confirmation may overrun the budget."""
    return 2 * timedelta(minutes=min(budget_minutes, 1e6)) + _LEASE_MARGIN
