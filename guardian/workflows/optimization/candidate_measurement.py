"""A workflow's measurement of a patch that has passed validation."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from guardian.agents.workspace import Patch
from guardian.benchmark.timer_validation import find_unreported_time
from guardian.model.comparison import CheckResult
from guardian.model.comparison_result import ComparisonResult
from guardian.model.run import Attempt
from guardian.workflows.optimization.candidate_decision import CandidateDecision, find_metric
from guardian.workflows.optimization.details import SupervisedAttemptDetail
from guardian.workflows.optimization.run_log import PendingAttempt


class CandidateMeasurement(NamedTuple):
    """The decision, with the evidence to store.

    `value` is the goal's value, by default the current one in `result`. `parent_samples` are
    measurements of the patch's parent, where that is not the baseline of `result`.
    """

    decision: CandidateDecision
    result: ComparisonResult | None = None
    detail: SupervisedAttemptDetail = SupervisedAttemptDetail()
    value: float | None = None
    files: Mapping[str, bytes] = {}
    parent_samples: pl.DataFrame | None = None

    def find_timer_error(self) -> str | None:
        """A message if the patch reports a saving that Guardian's own clock contradicts."""
        if self.result is None:
            return None
        samples = self.result.measurements
        references = [samples.filter(side="baseline")]
        if self.parent_samples is not None:
            references.insert(0, self.parent_samples)
        return find_unreported_time(samples.filter(side="current"), references)

    def attach_to(self, candidate: PendingAttempt, goal_name: str | None) -> PendingAttempt:
        """`candidate` with this evidence. Its decision is not set yet."""
        warnings = candidate.detail.warnings + self.detail.warnings
        value = self.value
        if result := self.result:
            warnings += result.comparison.warnings
            if value is None and (goal_metric := find_metric(result.comparison, goal_name)):
                value = goal_metric.current
            candidate = candidate._replace(measurements=result.measurements)
            candidate = candidate.with_files(result.files).with_fields(comparison=result.comparison)
        trial = candidate.detail.trial.model_copy(update={"value": value})
        candidate = candidate.with_files(self.files).with_detail(self.detail)
        return candidate.with_detail(SupervisedAttemptDetail(trial=trial, warnings=warnings))


MeasureCandidate = Callable[[Attempt, Patch, Sequence[CheckResult]], CandidateMeasurement]
