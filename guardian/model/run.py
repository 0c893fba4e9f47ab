"""Runs and attempts, the records that the lake stores."""

import hashlib
import secrets
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import Field

from guardian import __version__
from guardian.model.comparison import Comparison
from guardian.model.record import Record

RunOrigin = Literal["measured", "self-reported", "scripted"]


def get_current_time() -> datetime:
    return datetime.now(UTC)


def compute_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Run(Record):
    """One event of a run. The event with the highest `sequence` is its state.

    `status` is `running`, `done`, `failed`, `interrupted` or a workflow-specific
    outcome. `detail` is the workflow's own record, as JSON. `files` maps names to blob digests.
    """

    run_id: str = Field(default_factory=lambda: secrets.token_hex(8))
    sequence: int = 0
    kind: str
    status: str = "done"
    title: str
    origin: RunOrigin = "measured"
    started_at: datetime = Field(default_factory=get_current_time)
    commit: str | None = None
    base_commit: str | None = None
    branch: str | None = None
    machine: str | None = None
    version: str = __version__
    comparison: Comparison | None = None
    detail: dict[str, Any] = {}
    files: dict[str, str] = {}

    def create_next_event(self, **changes: Any) -> Self:
        """The next event of this run."""
        return self.model_validate({**dict(self), "sequence": self.sequence + 1, **changes})


class Attempt(Record):
    """A side of a comparison, a candidate patch or an agent's trial.

    `number` counts from 0 within the run. `role` is `baseline`, `current`, `result` (an imported
    result), `candidate`, or a workflow-specific value. `started_at` orders history: it is the
    commit's time where that is known.
    """

    run_id: str
    number: int
    role: str
    started_at: datetime = Field(default_factory=get_current_time)
    commit: str | None = None
    branch: str | None = None
    machine: str | None = None
    decision: str | None = None
    reason: str | None = None
    comparison: Comparison | None = None
    detail: dict[str, Any] = {}
    files: dict[str, str] = {}

    @property
    def attempt_id(self) -> str:
        return f"{self.run_id}/{self.number}"
