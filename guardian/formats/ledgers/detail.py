"""The `detail` of a run that was imported from a ledger."""

from typing import Self

from guardian.model.experiment import ExperimentDesign
from guardian.model.optimization import OptimizationGoal
from guardian.model.record import Record, omit_default
from guardian.model.run import Run


class LedgerDetail(Record):
    """`segments` has one goal per segment, and `trajectory` is that of the longest segment."""

    trajectory: OptimizationGoal | None = omit_default(None)
    segments: tuple[OptimizationGoal, ...] = omit_default(())
    experiment: ExperimentDesign | None = omit_default(None)
    format: str = ""
    warnings: tuple[str, ...] = ()

    @classmethod
    def from_run(cls, run: Run) -> Self:
        """Other keys are ignored, so this also reads the goal of a loop."""
        return cls(**{key: value for key, value in run.detail.items() if key in cls.model_fields})
