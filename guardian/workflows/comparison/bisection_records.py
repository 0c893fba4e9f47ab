"""The result of a search for the first bad commit."""

from typing import Any, Literal, Self

from guardian.model.comparison import Comparison, MetricComparison
from guardian.model.record import Record
from guardian.model.run import Run

BisectionVote = Literal["good", "bad", "inconclusive", "skipped"]
BisectionStatus = Literal["found", "ambiguous", "no_regression", "inconclusive"]


class BisectionStep(Record):
    """One measurement of `commit` against the commit `against`."""

    commit: str
    against: str
    subject: str
    decision: BisectionVote
    change_percent: float | None = None
    reason: str | None = None


class Bisection(Record):
    """Stored as `detail["bisection"]`.

    `commit` is the first bad commit. If skipped commits hide it, it is one of `suspects`.
    `overall` compares the bad revision with the good one, and `comparison` compares `commit` with
    its predecessor.
    """

    run_id: str
    status: BisectionStatus
    commit: str | None = None
    suspects: tuple[str, ...] = ()
    overall: MetricComparison
    comparison: Comparison | None = None
    steps: tuple[BisectionStep, ...]
    warnings: tuple[str, ...] = ()

    @classmethod
    def from_run(cls, run: Run) -> Self | None:
        """None for a run that ended without a result."""
        return cls(**run.detail["bisection"]) if "bisection" in run.detail else None

    def to_detail(self) -> dict[str, Any]:
        return {"bisection": self.to_dict()}

    @property
    def has_unexplained_change(self) -> bool:
        """Whether the commits after the first bad one add more than the threshold."""
        step = next((step for step in self.steps[1:] if step.commit == self.commit), None)
        total = self.overall.change_percent
        explained = step.change_percent if step else None
        if total is None or explained is None:
            return False
        return abs(total) - abs(explained) > self.overall.threshold_percent * (1 + explained / 100)
