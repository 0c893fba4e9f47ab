"""The state of a repair, loop or cycle: what it kept, what it spent, and how it ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from guardian.config.loader import Config
from guardian.config.run_configuration import RunConfiguration
from guardian.config.supervision import BudgetConfig
from guardian.model.comparison import Comparison, MetricComparison
from guardian.model.optimization import OptimizationGoal
from guardian.model.run import Attempt, Run
from guardian.workflows.optimization.candidate_decision import (
    evaluate_improvement,
    find_metric,
    list_confirmation_blockers,
    meets_target,
)
from guardian.workflows.optimization.details import (
    RunProgress,
    StartRevision,
    SupervisedAttemptDetail,
    SupervisedRunDetail,
)
lazy from guardian.workflows.optimization.json_report import build_run_document

_FAILURE_STATUSES = ("not_repaired", "failed", "vetoed", "rejected")


@dataclass(frozen=True, repr=False)
class SupervisedRunState:
    """A run's latest event, with its attempts in order. The first attempt is the baseline."""

    run: Run
    attempts: Sequence[Attempt]

    def __repr__(self) -> str:
        return (
            f"<{self.run.kind} {self.run.run_id[:8]}: {self.status}, "
            f"{len(self.kept)} of {len(self.candidates)} kept>"
        )

    @property
    def status(self) -> str:
        return self.run.status

    @cached_property
    def detail(self) -> SupervisedRunDetail:
        return SupervisedRunDetail.from_run(self.run)

    @cached_property
    def config(self) -> Config:
        """The configuration as it was approved, with secrets redacted."""
        return RunConfiguration.from_run(self.run).config

    @property
    def is_supervised(self) -> bool:
        """False for an imported ledger, and for a repair whose first gate did not finish."""
        return self.detail.origin is not None

    @property
    def origin(self) -> StartRevision:
        assert self.detail.origin, "the run is supervised"
        return self.detail.origin

    @property
    def progress(self) -> RunProgress:
        return self.detail.standing

    @property
    def goal(self) -> OptimizationGoal:
        return self.detail.trajectory

    @property
    def branch(self) -> str | None:
        return self.progress.branch

    @property
    def budget(self) -> BudgetConfig:
        """The approved budget with all amendments."""
        budget = self.config.budget
        for amendment in self.detail.amendments:
            budget = budget.model_copy(update=amendment.budget_changes)
        return budget

    @property
    def notes(self) -> list[str]:
        """The user's instructions from amendments, oldest first."""
        return [amendment.note for amendment in self.detail.amendments if amendment.note]

    @property
    def candidates(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.role == "candidate"]

    @property
    def proposals(self) -> list[Attempt]:
        """The candidates that count against the budget: those from an agent or the user."""
        return [attempt for attempt in self.candidates if self.get_detail(attempt).turn]

    @property
    def kept(self) -> list[Attempt]:
        return [attempt for attempt in self.candidates if attempt.decision == "keep"]

    @property
    def incumbent(self) -> Attempt:
        return self.kept[-1] if self.kept else self.attempts[0]

    @property
    def tokens(self) -> int | None:
        """The total over the turns that reported their usage. None if none did."""
        attempts = filter(None, (*self.attempts, self.detail.pending))
        counts = [self.get_detail(attempt).trial.tokens for attempt in attempts]
        known_counts = [count for count in counts if count is not None]
        return sum(known_counts) if known_counts else None

    @property
    def is_resumable(self) -> bool:
        """Whether the run can continue under its current contract."""
        is_stopped_loop = self.status == "stopped" and self.run.kind == "loop"
        return is_stopped_loop or self.status in ("running", "waiting", "interrupted")

    @property
    def is_amendable(self) -> bool:
        return self.run.kind == "loop" and (self.is_resumable or self.status == "ended")

    @property
    def verdict(self) -> Comparison | None:
        """The comparison that may be shown as the run's readiness.

        A loop's confirmation tests for a gain, and a cycle's gate can be vetoed, so neither is one
        unless the run's status agrees.
        """
        if self.run.kind == "cycle" and self.status != "completed":
            return None
        if self.run.kind == "loop" and self.confirmation_blockers:
            return None
        return self.confirmation if self.run.kind == "loop" else self.run.comparison

    @property
    def confirmation(self) -> Comparison | None:
        """A loop's fresh comparison of its incumbent with the original, if it was measured."""
        comparison = self.run.comparison
        if self.run.kind != "loop" or not comparison or not comparison.change or not self.kept:
            return None
        return comparison if comparison.change.head == self.incumbent.commit else None

    @property
    def confirmation_blockers(self) -> list[str]:
        confirmation = self.confirmation
        return list_confirmation_blockers(confirmation, self.goal.metric) if confirmation else []

    @property
    def total_gain(self) -> MetricComparison | None:
        return find_metric(self.confirmation, self.goal.metric)

    @property
    def is_confirmation_inconclusive(self) -> bool:
        """Whether more pairs could remove the confirmation's blockers."""
        if not self.confirmation:
            return False
        decision = evaluate_improvement(self.confirmation, str(self.goal.metric)).decision
        return decision == "inconclusive" and not self.confirmation.unmeasured

    @property
    def may_meet_target(self) -> bool:
        """Whether the incumbent does, by its value relative to the start or as last measured."""
        metric = self.find_goal_metric(self.incumbent)
        values = (self.get_detail(self.incumbent).trial.value, metric.current if metric else None)
        return any(meets_target(self.goal, value) for value in values)

    @property
    def is_target_confirmed(self) -> bool:
        """A kept value was selected for being good, so a metric's target needs the confirmation."""
        incumbent = self.get_detail(self.incumbent)
        if self.config.goal and self.config.goal.commands:
            return not incumbent.unmet
        if not self.kept:
            return meets_target(self.goal, incumbent.trial.value)
        if self.total_gain is None or self.confirmation_blockers:
            return False
        return meets_target(self.goal, self.total_gain.current)

    @property
    def warnings(self) -> list[str]:
        """The run's warnings, then the warnings and findings of its kept attempts."""
        warnings = list(self.progress.warnings)
        for detail in map(self.get_detail, self.kept):
            warnings += detail.warnings
            warnings += [finding.message for finding in detail.findings]
        return list(dict.fromkeys(warnings))

    @property
    def exit_code(self) -> int:
        if self.status == "nothing_to_repair" and self.run.comparison:
            return self.run.comparison.exit_code
        if self.status == "proposed":
            return 2
        if self.run.kind == "loop" and self.status in ("ended", "stopped"):
            has_only_failures = {attempt.decision for attempt in self.candidates} == {"failed"}
            has_target = self.goal.target is not None
            return int(has_target or has_only_failures or bool(self.confirmation_blockers))
        return int(self.status in _FAILURE_STATUSES)

    def get_detail(self, attempt: Attempt) -> SupervisedAttemptDetail:
        return SupervisedAttemptDetail.from_attempt(attempt)

    def find_parent(self, commit: str) -> Attempt:
        """The incumbent if it has `commit`, else the baseline. No patch builds on any other."""
        return self.incumbent if self.incumbent.commit == commit else self.attempts[0]

    def find_goal_metric(self, attempt: Attempt) -> MetricComparison | None:
        """The attempt's result for the goal's metric. A cycle has none, so it gets the worst."""
        if self.run.kind == "cycle" and attempt.comparison:
            return next(iter(attempt.comparison.metrics), None)
        return find_metric(attempt.comparison, self.goal.metric)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return build_run_document(self)
