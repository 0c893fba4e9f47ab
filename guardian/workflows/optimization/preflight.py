"""What happens before any tokens are spent: opening the run, and checking its baseline."""

import json
from os import PathLike
from pathlib import Path

from guardian.agents.checks import CheckReport, run_checks
from guardian.benchmark.sampler import ImprovementTarget
from guardian.benchmark.session import BenchmarkSession
from guardian.config.loader import Config, resolve_lake_location
from guardian.config.policy import PEAK_MEMORY, Policy
from guardian.config.run_configuration import RunConfiguration
from guardian.execution.git import Repository
from guardian.lake import Lake, open_lake
from guardian.lake.run_writer import LakeLocation
from guardian.model.comparison_result import ComparisonResult
from guardian.model.errors import BenchmarkError
from guardian.model.machine import get_local_machine_name
from guardian.model.optimization import OptimizationGoal
from guardian.model.run import Run, compute_sha256
from guardian.workflows.optimization.details import RunProgress, StartRevision, SupervisedRunDetail

RepositoryLocation = str | PathLike[str] | Repository | None
_BASELINE_PAIR_COUNT = 3  # enough to show a value, since every decision measures afresh


def open_project(repository: RepositoryLocation, lake: LakeLocation) -> tuple[Repository, Lake]:
    """The repository, by default the current one, and a writable lake, by default its own."""
    if not isinstance(repository, Repository):
        repository = Repository.discover(repository)
    lake = open_lake(lake or resolve_lake_location(None, repository.root))
    lake.prepare()
    return repository, lake


def compute_task_digest(config: Config, *identifiers: str) -> str:
    """A digest that is equal for runs with the same configuration and `identifiers`."""
    document = [config.model_dump(mode="json", exclude_unset=True), identifiers]
    return compute_sha256(json.dumps(document, sort_keys=True).encode())


def create_run(
    kind: str, title: str, repository: Repository, config: Config, commit: str, task_digest: str
) -> Run:
    """A run that starts at `commit`, a snapshot of the user's tree that supplies the harness."""
    head = repository.resolve_commit("HEAD")
    origin = StartRevision(
        head=head,
        rules=commit,
        task=task_digest,
        untracked_files=tuple(repository.list_untracked_files().included),
    )
    run = Run(
        kind=kind,
        status="running",
        title=title,
        commit=commit,
        branch=repository.get_branch_name(),
        machine=get_local_machine_name(),
        detail=RunConfiguration(config=config).to_detail(),
    )
    warnings = () if commit == head else ("It starts from your uncommitted work.",)
    return SupervisedRunDetail(origin=origin, standing=RunProgress(warnings=warnings)).apply_to(run)


def add_budget(goal: OptimizationGoal, config: Config) -> OptimizationGoal:
    budget = config.budget
    return goal.with_options(
        max_attempts=budget.attempts, max_minutes=budget.minutes, max_tokens=budget.tokens
    )


def list_memory_metrics(config: Config) -> list[str]:
    """The name of each suite's peak memory, as Guardian measures it."""
    return [str(Path(suite_name, PEAK_MEMORY)) for suite_name in config.suites]


def require_passing_checks(session: BenchmarkSession, commit: str) -> CheckReport:
    report = run_checks(session, commit)
    if report.failure:
        raise BenchmarkError(
            "The baseline fails a check, so no change could be kept. Fix that first: by hand, or "
            f"in a loop with the command as `tests` under [goal].\n{report.failure}"
        )
    return report


def require_working_benchmark(
    session: BenchmarkSession,
    commit: str,
    check_report: CheckReport,
    improvement_target: ImprovementTarget | None = None,
    policy: Policy | None = None,
) -> ComparisonResult:
    """A few pairs of `commit` against itself. Raises BenchmarkError if the benchmark fails."""
    result = session.compare(
        commit,
        commit,
        checks=check_report.checks,
        improvement_target=improvement_target,
        limits=session.limits.with_options(min_pairs=1, max_pairs=_BASELINE_PAIR_COUNT),
        policy=policy,
    )
    if problems := result.comparison.failures + result.comparison.unmeasured:
        raise BenchmarkError(f"The baseline fails: {problems[0]} Fix that first.")
    return result
