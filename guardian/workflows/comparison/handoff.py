"""The handoff files of a stored run."""

from guardian.config.run_configuration import RunConfiguration
from guardian.lake import Lake
from guardian.model.errors import GuardianError
from guardian.workflows.comparison.handoff_files import build_handoff_files


def export_handoff_files(lake: Lake, reference: str) -> dict[str, bytes]:
    """File contents by name. `reference` is a run id, a unique prefix of one, or `latest`."""
    run = lake.run(reference)
    if run.comparison is None:
        raise GuardianError(
            f"Run {run.run_id} ({run.kind}, {run.status}) has no verdict to hand off. "
            "Give a run of compare, ab, gate or repair."
        )
    return build_handoff_files(
        run.comparison, RunConfiguration.from_run(run), lake.checkpoint(run.run_id)
    )
