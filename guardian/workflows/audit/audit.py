"""audit: check the gains that a ledger claims, from its own values and by remeasuring."""

from os import PathLike
from pathlib import Path

import polars as pl

from guardian.config.loader import CONFIG_FILE_NAME, Config, find_project_root, load_local_config
from guardian.execution.git import Repository
from guardian.lake import Lake
from guardian.lake.run_writer import RunWriter
from guardian.model.errors import GuardianError
from guardian.model.machine import get_local_machine_name
from guardian.model.progress import ProgressCallback, ignore_progress
from guardian.model.run import Run
from guardian.model.units import Direction
from guardian.workflows.audit.ledger_analysis import analyze_ledger
from guardian.workflows.audit.records import Audit
lazy from guardian.workflows.audit.remeasurement import Remeasurer


def run_audit(
    lake: Lake,
    reference: str,
    *,
    measure: bool | None = None,
    repository: str | PathLike[str] | None = None,
    metric: str | None = None,
    direction: Direction | None = None,
    exact: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> Run:
    """Audit the run `reference` and store the result, which `Audit.from_run` reads.

    Unless `measure` is False, the keeps are remeasured if `repository` has their commits and a
    benchmark. `metric` is the benchmark's name for the ledger's metric.
    """
    source = lake.run(reference)
    if source.kind == "audit":
        source = lake.run(Audit.from_run(source).source)
    root = find_project_root(Repository.discover(repository).root if repository else None)
    config = load_local_config(root)
    audit = analyze_ledger(source, lake.attempts(source.run_id), config.policy, direction, exact)
    run = Run(kind="audit", title=f"Audit of {source.title}", origin=source.origin)
    writer = RunWriter(lake)
    if measure is not False:
        missing_requirement = _find_missing_requirement(root, config, audit)
        if missing_requirement is None:
            run = run.model_copy(update={"origin": "measured", "machine": get_local_machine_name()})
            remeasurer = Remeasurer(Repository(root), config, writer, run, progress)
            with writer.store_failure(run):
                audit = remeasurer.remeasure_keeps(audit, metric)
        elif measure or repository:
            raise GuardianError(f"The keeps cannot be remeasured: {missing_requirement}.")
    return writer.store_run(run.model_copy(update={"detail": audit.to_detail()}))


def find_latest_audit(lake: Lake, source_run_id: str) -> Audit | None:
    """The latest stored audit of a run. One that remeasured takes precedence over the others."""
    source = pl.col("detail").str.json_path_match("$.audit.source")
    audits = lake.scan("runs").filter(kind="audit").filter(source == source_run_id)
    ordered = audits.sort(pl.col("machine").is_not_null(), "started_at").select("run_id")
    run_ids = lake.collect(ordered)["run_id"]
    return Audit.from_run(lake.run(run_ids[-1])) if len(run_ids) else None


def _find_missing_requirement(root: Path, config: Config, audit: Audit) -> str | None:
    if not config.suites:
        return f"{root} has no {CONFIG_FILE_NAME} with a [benchmark]. Run `guardian init` there"
    repository = Repository(root)
    if not any(keep.commit and repository.find_commit(keep.commit) for keep in audit.keeps):
        return f"{root} has none of their commits. Fetch the branch that contains them"
    return None
