"""Passing approved amendments to a loop, whose log only the process that runs it may write."""

import time
from pathlib import Path

from guardian.workflows.optimization.details import Amendment, SupervisedRunDetail
from guardian.workflows.optimization.run_log import RunLog
from guardian.workflows.optimization.run_state import SupervisedRunState

_FILE_PATTERN = "amendment-*.json"


def enqueue_amendment(run_directory: Path, amendment: Amendment) -> None:
    path = run_directory / _FILE_PATTERN.replace("*", str(time.time_ns()))
    temporary_path = path.with_suffix(".tmp")
    temporary_path.write_text(amendment.model_dump_json(), "utf-8")
    temporary_path.rename(path)


def has_amendments(run_directory: Path) -> bool:
    return any(run_directory.glob(_FILE_PATTERN))


def apply_amendments(log: RunLog) -> SupervisedRunState:
    """Store the queued amendments in order. They make a loop that had ended resumable."""
    for path in sorted(log.directory.glob(_FILE_PATTERN)):
        amendment = Amendment.model_validate_json(path.read_bytes())
        status = "stopped" if log.state.status == "ended" else None
        log.append_event(status, detail=add_amendment(log.state, amendment))
        path.unlink()
    return log.state


def add_amendment(state: SupervisedRunState, amendment: Amendment) -> SupervisedRunDetail:
    """The changes to the run's detail that put `amendment` into effect from the next attempt."""
    amendment = amendment.model_copy(update={"after_attempt": state.attempts[-1].number})
    goal = state.goal.with_options(
        max_attempts=amendment.attempts, max_minutes=amendment.minutes, max_tokens=amendment.tokens
    )
    return SupervisedRunDetail(trajectory=goal, amendments=(*state.detail.amendments, amendment))
