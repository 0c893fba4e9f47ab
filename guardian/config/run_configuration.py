"""The configuration under which a stored run was made."""

from typing import Any, Self

from guardian.config.loader import Config
from guardian.model.record import Record
from guardian.model.run import Run


class RunConfiguration(Record):
    """Stored as `detail["terms"]`. `command` produces fresh evidence of the same kind."""

    config: Config = Config()
    command: tuple[str, ...] = ("guardian", "gate")

    @classmethod
    def from_run(cls, run: Run) -> Self:
        return cls.model_validate(run.detail.get("terms", {}))

    def to_detail(self) -> dict[str, Any]:
        """The part of a run's `detail` that `from_run` reads. Unset keys are omitted."""
        return {"terms": self.model_dump(mode="json", exclude_unset=True)}
