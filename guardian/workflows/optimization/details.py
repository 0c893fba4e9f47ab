"""The typed `detail` of supervised runs and of their attempts."""

from datetime import datetime
from typing import Any, Self

from pydantic import ConfigDict, PositiveInt

from guardian.config.fields import Positive
from guardian.model.optimization import AgentTurn, AttemptMetrics, OptimizationGoal
from guardian.model.record import Record
from guardian.model.run import Attempt, Run
from guardian.model.validation import GuardCoverage, PatchFinding
from guardian.workflows.optimization.judgment import Judgment


class StartRevision(Record):
    """What a run started from, in addition to `run.commit`.

    `head` is the user's HEAD without uncommitted work, and the commit `rules` supplies the harness.
    Runs with the same `task` digest do the same job. Only a manual loop has a `working_copy`.
    """

    head: str
    rules: str
    task: str = ""
    working_copy: str | None = None
    untracked_files: tuple[str, ...] = ()


class RunProgress(Record):
    """`seconds` is the time spent over all resumes, and `reason` is why the run stopped.

    `split_branches` are the review branches that hold one independent change each.
    """

    seconds: float = 0
    reason: str | None = None
    target_met: bool = False
    branch: str | None = None
    warnings: tuple[str, ...] = ()
    split_branches: tuple[str, ...] = ()


class RunLease(Record):
    """Set while a run is `running`. `directory` holds the lock of the process that runs it.

    A machine that does not have `directory` presumes that process dead after `expires_at`.
    """

    directory: str
    expires_at: datetime


class Amendment(Record):
    """An approved change to a loop's contract.

    `attempts`, `minutes` and `tokens` are new totals. `retry` has the numbers of attempts to
    measure again as one patch. `after_attempt` is the last attempt before the change took effect.
    """

    attempts: PositiveInt | None = None
    minutes: Positive | None = None
    tokens: PositiveInt | None = None
    note: str | None = None
    retry: tuple[PositiveInt, ...] = ()
    after_attempt: int = 0

    @property
    def budget_changes(self) -> dict[str, float]:
        return self.model_dump(include={"attempts", "minutes", "tokens"}, exclude_none=True)


class Forecast(Record):
    """Estimates from a loop's baseline. The percentages are None where noise is unknown.

    `noise_percent` is the standard deviation of the change within a pair. `attempt_seconds` is
    the time to check and measure a candidate with a gain of `min_gain`, without the agent's turn.
    """

    attempt_seconds: float
    noise_percent: float | None = None
    detectable_gain_percent: float | None = None


class PriorEvidence(Record):
    """What earlier measurements of a patch or of its parts have shown.

    `sources` are the numbers of the attempts that first proposed them.
    """

    sources: tuple[int, ...] = ()
    e_value: float = 1
    measurement_count: int = 0


class _Detail(Record):
    """A view of a `detail` dictionary. Other modules' keys, such as `terms`, are left alone."""

    model_config = ConfigDict(extra="ignore")

    def to_detail(self) -> dict[str, Any]:
        """The fields that were set, to merge into the stored dictionary."""
        return self.model_dump(mode="json", include=self.model_fields_set)


class SupervisedRunDetail(_Detail):
    """`origin` is None for an imported ledger, and only a ledger has `segments` and `warnings`.

    `pending` is a candidate that is not evaluated yet. `guard_metrics` must not regress.
    """

    trajectory: OptimizationGoal = OptimizationGoal()
    standing: RunProgress = RunProgress()
    origin: StartRevision | None = None
    lease: RunLease | None = None
    pending: Attempt | None = None
    amendments: tuple[Amendment, ...] = ()
    forecast: Forecast | None = None
    confirmation_evidence: PriorEvidence = PriorEvidence()
    guard_metrics: tuple[str, ...] = ()
    coverage: GuardCoverage | None = None
    segments: tuple[OptimizationGoal, ...] = ()
    warnings: tuple[str, ...] = ()
    error: str | None = None

    @classmethod
    def from_run(cls, run: Run) -> Self:
        return cls.model_validate(run.detail)

    def apply_to(self, run: Run) -> Run:
        return run.model_copy(update={"detail": run.detail | self.to_detail()})


class SupervisedAttemptDetail(_Detail):
    """A candidate without a `turn` was assembled by Guardian, and is not charged to the budget.

    `sources` are the earlier attempts whose patches it repeats, and `e_value` is the evidence for a
    gain that they and it have accumulated. `met` and `unmet` are a goal's conditions, the latter
    with their output. `is_judge_failure` marks a STOP that no judge gave. `judge` is the
    unvalidated judgment of an imported Judge Loop phase.
    """

    trial: AttemptMetrics = AttemptMetrics()
    turn: AgentTurn | None = None
    paths: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    findings: tuple[PatchFinding, ...] = ()
    coverage: GuardCoverage | None = None
    gave_up: bool = False
    sources: tuple[int, ...] = ()
    e_value: float | None = None
    met: tuple[str, ...] = ()
    unmet: dict[str, str] = {}
    judgment: Judgment | None = None
    is_judge_failure: bool = False
    judge: dict[str, Any] = {}

    @property
    def risk_flags(self) -> list[str]:
        flags = self.judgment.risk_flags if self.judgment else self.judge.get("risk_flags")
        return list(map(str, flags)) if isinstance(flags, list | tuple) else []

    @classmethod
    def from_attempt(cls, attempt: Attempt) -> Self:
        return cls.model_validate(attempt.detail)
