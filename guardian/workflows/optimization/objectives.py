"""What a loop needs from each kind of goal."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import polars as pl

from guardian.agents.checks import CheckReport
from guardian.agents.workspace import Patch
from guardian.benchmark.session import BenchmarkSession
from guardian.model.comparison import CheckResult
from guardian.model.run import Attempt
from guardian.workflows.optimization.candidate_measurement import CandidateMeasurement
from guardian.workflows.optimization.details import SupervisedAttemptDetail, SupervisedRunDetail
from guardian.workflows.optimization.supervisor import Supervisor


class ObjectiveBaseline(NamedTuple):
    """The run's goal and forecast, and the evidence for the baseline attempt."""

    run_detail: SupervisedRunDetail
    attempt_detail: SupervisedAttemptDetail
    measurements: pl.DataFrame | None = None
    files: Mapping[str, bytes] = {}


class Objective(Protocol):
    def measure_baseline(
        self,
        session: BenchmarkSession,
        commit: str,
        check_report: CheckReport,
        check_seconds: float,
    ) -> ObjectiveBaseline:
        """Raises GuardianError if no patch to `commit` could ever be kept."""

    def measure_candidate(
        self, supervisor: Supervisor, attempt: Attempt, patch: Patch, checks: Sequence[CheckResult]
    ) -> CandidateMeasurement:
        """Compare `patch.commit` with `patch.parent`, which is the commit of a stored attempt."""

    def confirm_incumbent(self, supervisor: Supervisor) -> None:
        """Store the evidence for the incumbent against the original, or add to what is stored."""
