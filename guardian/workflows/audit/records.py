"""An audit of the gains that a ledger claims. A positive gain is an improvement."""

from typing import Any, Literal, Self

from guardian.model.record import Record
from guardian.model.run import Run
from guardian.model.units import Direction

SupportVerdict = Literal["supported", "within noise", "not decidable"]


class Remeasurement(Record):
    """A gain from a paired measurement.

    `nothing` is a gain below `least_percent`. A `broken` commit fails a check or the benchmark.
    """

    verdict: Literal["confirmed", "nothing", "broken", "inconclusive", "not measured"]
    gain_percent: float | None = None
    interval_percent: tuple[float, float] | None = None
    least_percent: float | None = None
    pairs: int | None = None
    note: str | None = None

    @property
    def is_refutation(self) -> bool:
        return self.verdict in ("nothing", "broken")


class AcceptedTrial(Record):
    """A kept trial, compared with the incumbent that it replaced. `number` is its attempt number.

    `needed_percent` is the noise threshold at that trial.
    """

    number: int
    commit: str | None
    previous_commit: str | None
    summary: str
    before: float | None
    value: float | None
    gain_percent: float | None
    needed_percent: float | None = None
    verdict: SupportVerdict
    reason: str
    confirmed: Remeasurement | None = None


class AuditSegment(Record):
    """Trials that can be compared with each other.

    `noise_percent` is the median distance from the incumbent of the non-improving trials.
    `claimed_percent` is the gain from the baseline to the last keep, and `supported_percent` is
    the part of it that the supported keeps account for.
    """

    segment: int
    metric: str | None
    unit: str | None
    direction: Direction | None
    trials: int
    baseline: float | None
    final: float | None
    exact: bool
    noise_percent: float | None
    claimed_percent: float | None
    supported_percent: float | None
    keeps: tuple[AcceptedTrial, ...]
    confirmed: Remeasurement | None = None


class Audit(Record):
    """Stored as `detail["audit"]`. `source` is the id of the audited run."""

    source: str
    title: str
    segments: tuple[AuditSegment, ...]
    warnings: tuple[str, ...] = ()

    @classmethod
    def from_run(cls, run: Run) -> Self:
        return cls(**run.detail["audit"])

    def to_detail(self) -> dict[str, Any]:
        return {"audit": self.to_dict()}

    @property
    def keeps(self) -> list[AcceptedTrial]:
        return [keep for segment in self.segments for keep in segment.keeps]

    @property
    def remeasurements(self) -> list[Remeasurement]:
        """One for each remeasured keep."""
        return [keep.confirmed for keep in self.keeps if keep.confirmed]
