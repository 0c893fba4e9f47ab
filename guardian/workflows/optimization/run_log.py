"""Reading and writing the events of a supervised run, and measuring the time that it spends."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import polars as pl

from guardian.config.loader import create_state_directory
from guardian.execution.file_snapshot import remove_path
from guardian.lake import Lake
from guardian.lake.run_writer import RunWriter
from guardian.model.comparison import Comparison
from guardian.model.run import Attempt, Run
from guardian.workflows.optimization.details import SupervisedAttemptDetail, SupervisedRunDetail
from guardian.workflows.optimization.run_lock import (
    acquire_run_lock,
    create_lease,
    get_effective_status,
    get_run_directory,
)
from guardian.workflows.optimization.run_state import SupervisedRunState

_PENDING_PREFIX = "pending/"
_CLOCK_INTERVAL_SECONDS = 1  # the most time that a kill leaves uncharged


class PendingAttempt(NamedTuple):
    """An attempt with its files and measurements, before it is stored."""

    attempt: Attempt
    files: dict[str, bytes]
    measurements: pl.DataFrame | None = None

    @property
    def detail(self) -> SupervisedAttemptDetail:
        return SupervisedAttemptDetail.from_attempt(self.attempt)

    def with_fields(self, **fields: Any) -> PendingAttempt:
        return self._replace(attempt=self.attempt.model_copy(update=fields))

    def with_detail(self, detail: SupervisedAttemptDetail) -> PendingAttempt:
        """A copy in which the fields that are set in `detail` replace the current ones."""
        return self.with_fields(detail=self.attempt.detail | detail.to_detail())

    def with_files(self, files: Mapping[str, bytes]) -> PendingAttempt:
        return self._replace(files=self.files | dict(files))


def load_run_state(lake: Lake, root: Path, reference: str) -> SupervisedRunState:
    """The latest state of a run. If its process was killed, the status is `interrupted`."""
    run = lake.run(reference)
    if get_effective_status(run, root) != run.status:
        run = lake.run(run.run_id)  # it may have ended before the lock was probed
        run = run.model_copy(update={"status": get_effective_status(run, root)})
    return SupervisedRunState(run, lake.attempts(run.run_id))


def list_local_run_ids(lake: Lake, root: Path, kind: str) -> Iterator[str]:
    """The ids of the runs of `kind` that were started in the repository `root`, newest first."""
    events = lake.scan("runs").filter(kind=kind).sort("started_at", descending=True)
    run_ids = events.select("run_id").unique(maintain_order=True).collect().to_series()
    return (run_id for run_id in run_ids if get_run_directory(root, run_id).exists())


def find_interrupted_run(
    lake: Lake, root: Path, kind: str, task_digest: str
) -> SupervisedRunState | None:
    """The latest run of `kind`, if it has `task_digest` and did not end."""
    run_id = next(list_local_run_ids(lake, root, kind), None)
    state = load_run_state(lake, root, run_id) if run_id else None
    return state if state and state.is_resumable and state.origin.task == task_digest else None


class RunLog:
    """The only writer of a run. Use it as a context manager.

    If `run` is a `Run`, the first `append_event` stores it. If it is an id, that run is reopened.
    """

    def __init__(self, lake: Lake, root: Path, run: Run | str) -> None:
        self.lake = lake
        self.directory = get_run_directory(root, run if isinstance(run, str) else run.run_id)
        self._root = root
        self._new_run = None if isinstance(run, str) else run
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        create_state_directory(self._root)
        self.directory.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            stack.enter_context(acquire_run_lock(self.directory))
            self.state = SupervisedRunState(self._new_run, []) if self._new_run else self._load()
            self._start_clock()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self._closing.set()
        self._clock_thread.join()
        with self._stack:
            if error and not self._new_run:
                self.state = self._load()  # the interrupt may have come just after a commit
                if self.state.status == "running":
                    self.append_event("interrupted", reason=str(error) or "It was interrupted.")
            if not self.state.is_resumable and not self.state.is_amendable:
                remove_path(self.agent_state_directory)

    @property
    def agent_state_directory(self) -> Path:
        return self.directory / "state"

    @property
    def elapsed_seconds(self) -> float:
        """The time spent, over all resumes."""
        return time.monotonic() - self._start_time

    @property
    def remaining_seconds(self) -> float:
        """The rest of the time budget. It is always positive, so that it is a valid timeout."""
        return max(0.01, self.state.budget.minutes * 60 - self.elapsed_seconds)

    def create_attempt(
        self, role: str, files: Mapping[str, bytes], **fields: Any
    ) -> PendingAttempt:
        run = self.state.run
        number = len(self.state.attempts)
        attempt = Attempt(
            run_id=run.run_id, number=number, role=role, machine=run.machine, **fields
        )
        return PendingAttempt(attempt, dict(files))

    def save_pending_attempt(self, candidate: PendingAttempt) -> None:
        """Store a candidate before its evaluation, so that a resume does not repeat the turn."""
        files = {_PENDING_PREFIX + name: content for name, content in candidate.files.items()}
        self.append_event(files=files, detail=SupervisedRunDetail(pending=candidate.attempt))

    def load_pending_attempt(self) -> PendingAttempt | None:
        if (attempt := self.state.detail.pending) is None:
            return None
        files = {
            name.removeprefix(_PENDING_PREFIX): self.lake.blob(digest)
            for name, digest in self.state.run.files.items()
            if name.startswith(_PENDING_PREFIX)
        }
        return PendingAttempt(attempt, files).with_fields(number=len(self.state.attempts))

    def append_event(
        self,
        status: str | None = None,
        attempts: Sequence[PendingAttempt] = (),
        *,
        files: Mapping[str, bytes] | None = None,
        detail: SupervisedRunDetail | None = None,
        comparison: Comparison | None = None,
        **progress_fields: Any,
    ) -> SupervisedRunState:
        """Commit the run's next event and `attempts` atomically.

        `progress_fields` are fields of `RunProgress`. Storing a candidate clears the pending one.
        """
        run = self.state.run
        run = run.create_next_event(
            status=status or run.status, comparison=comparison or run.comparison
        )
        if any(pending.attempt.role == "candidate" for pending in attempts):
            run = _clear_pending_attempt(run)
        if detail:
            run = detail.apply_to(run)
        progress_fields["seconds"] = round(self.elapsed_seconds, 3)
        budget_minutes = SupervisedRunState(run, ()).budget.minutes
        run = SupervisedRunDetail(
            standing=self.state.progress.model_copy(update=progress_fields),
            lease=create_lease(self.directory, budget_minutes) if run.status == "running" else None,
        ).apply_to(run)

        writer = RunWriter(self.lake)
        stored_attempts = [
            writer.add_attempt(pending.attempt, pending.measurements, pending.files)
            for pending in attempts
        ]
        run = writer.store_run(run, files)
        self._new_run = None
        self.state = SupervisedRunState(run, [*self.state.attempts, *stored_attempts])
        return self.state

    def _load(self) -> SupervisedRunState:
        run_id = self.directory.name
        return SupervisedRunState(self.lake.run(run_id), self.lake.attempts(run_id))

    def _start_clock(self) -> None:
        """Each event stores the elapsed time. A file has it between events, in case of a kill."""
        clock_path = self.directory / "seconds"
        spent_seconds = self.state.progress.seconds
        with suppress(FileNotFoundError, ValueError):
            spent_seconds = max(spent_seconds, float(clock_path.read_text()))
        self._start_time = time.monotonic() - spent_seconds

        def write_clock() -> None:
            while not self._closing.wait(_CLOCK_INTERVAL_SECONDS):
                with suppress(OSError):
                    clock_path.write_text(f"{self.elapsed_seconds:.1f}")

        self._clock_thread = threading.Thread(target=write_clock, daemon=True)
        self._clock_thread.start()


def _clear_pending_attempt(run: Run) -> Run:
    files = {name: blob for name, blob in run.files.items() if not name.startswith(_PENDING_PREFIX)}
    return SupervisedRunDetail(pending=None).apply_to(run.model_copy(update={"files": files}))
