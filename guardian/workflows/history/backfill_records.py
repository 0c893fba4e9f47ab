"""What a backfill stores: its plan, each of its comparisons, and its result."""

from typing import Any, Self

from guardian.model.record import Record
from guardian.model.run import Run


class BackfillPlan(Record):
    """Stored as `detail["backfill"]`.

    `harness_digest` covers everything that decides what is measured. Backfills that share it and
    `anchor` share their measurements. `resolutions` has the smallest step to find in each metric,
    in percent.
    """

    anchor: str
    branch: str | None
    harness_digest: str
    resolutions: dict[str, float]

    @classmethod
    def from_detail(cls, detail: dict[str, Any]) -> Self:
        return cls(**detail["backfill"])

    def to_detail(self) -> dict[str, Any]:
        return {"backfill": self.to_dict()}


class BackfillComparison(Record):
    """The `detail` of a backfill's attempt, which compares its commit with the commit `against`.

    `distance` counts first parents from `against` to the commit, and is negative for an older
    commit. A `direct` comparison confirms a step, and any other is against the anchor. `metrics`
    are the names that were requested. `against_time` is in seconds since 1970.
    """

    against: str
    against_time: float
    distance: int
    direct: bool
    metrics: tuple[str, ...]


class BackfillResult(Record):
    """Stored as `detail["result"]`. The counts cover the range, earlier backfills included.

    `complete` is false if `max_commits` ended the search. `skipped` maps each commit that could
    not be measured to the reason.
    """

    run_id: str
    anchor: str
    branch: str | None
    commits: int
    measured_commits: int
    new_comparisons: int
    complete: bool
    skipped: dict[str, str]
    warnings: tuple[str, ...]

    @classmethod
    def from_run(cls, run: Run) -> Self | None:
        """None for a backfill that is running or was interrupted."""
        return cls(**run.detail["result"]) if "result" in run.detail else None

    def to_detail(self) -> dict[str, Any]:
        return {"result": self.to_dict()}
