"""bisect: find the commit that introduced a regression."""

from os import PathLike

from guardian.config.loader import load_local_config
from guardian.config.run_configuration import RunConfiguration
from guardian.execution.git import Repository
from guardian.lake.run_writer import LakeLocation, RunWriter
from guardian.model.errors import GuardianError
from guardian.model.machine import get_local_machine_name
from guardian.model.progress import ProgressCallback, ignore_progress
from guardian.model.run import Run
from guardian.workflows.comparison.bisection_records import Bisection
from guardian.workflows.comparison.bisector import Bisector
from guardian.workflows.history.commit_session import create_commit_session


def bisect(
    good: str,
    bad: str,
    *,
    metric: str | None = None,
    threshold: float | None = None,
    repository: str | PathLike[str] | None = None,
    lake: LakeLocation = None,
    progress: ProgressCallback = ignore_progress,
) -> Bisection:
    """Find the first commit after `good` on which `metric`, by default the worst, has regressed."""
    source = Repository.discover(repository)
    good_commit = source.resolve_commit(good)
    bad_commit = source.resolve_commit(bad)
    merge_base = source.find_merge_base(good_commit, bad_commit)
    if merge_base == bad_commit:
        raise GuardianError(f"{bad} does not come after {good}. Give the good revision first.")
    config = load_local_config(source.root)
    config = config.model_copy(update={"policy": config.policy.apply_overrides(threshold)})
    writer = RunWriter(lake)
    run = Run(
        kind="bisect",
        title=f"{good} to {bad}",
        commit=bad_commit,
        base_commit=merge_base,
        machine=get_local_machine_name(),
        detail=RunConfiguration(config=config).to_detail(),
    )
    with (
        writer.store_failure(run),
        create_commit_session(source, config, writer.lake, progress) as session,
    ):
        bisector = Bisector(session, writer, run, metric, threshold)
        if merge_base != good_commit:
            bisector.warnings.append(f"{good} is no ancestor of {bad}; their merge base is used.")
        bisection = bisector.bisect_range(merge_base, bad_commit)
    finished_run = run.create_next_event(
        status=bisection.status,
        comparison=bisection.comparison,
        detail=run.detail | bisection.to_detail(),
    )
    redacted = Bisection.from_run(writer.store_run(finished_run))
    assert redacted
    return redacted
