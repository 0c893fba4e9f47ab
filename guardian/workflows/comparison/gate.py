"""gate: measure a change against its base, under the base branch's policy."""

import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

from guardian.benchmark.profilers.differential import add_profiles
from guardian.benchmark.session import BenchmarkSession
from guardian.config.loader import CONFIG_FILE_NAME, Config
from guardian.config.policy import Policy
from guardian.config.run_configuration import RunConfiguration
from guardian.execution.git import Repository
from guardian.execution.sandbox import get_sandbox_error
from guardian.lake import Lake
from guardian.lake.run_writer import LakeLocation, RunWriter
from guardian.model.comparison import Comparison, RevisionRange
from guardian.model.comparison_result import ComparisonResult
from guardian.model.machine import get_local_machine_name
from guardian.model.progress import ProgressCallback, ignore_progress
from guardian.model.run import Run
from guardian.stats.sequential_test import ErrorRates
from guardian.workflows.comparison.drift import add_drift, extend_comparison, find_reference
from guardian.workflows.comparison.gate_policy import (
    PolicyOverride,
    check_merged_policy,
    load_policy,
)
from guardian.workflows.comparison.revisions import (
    find_overridden_paths,
    find_overridden_sources,
    format_paths,
    resolve_revisions,
)

_MAX_LISTED_ENTRIES = 200


class GatePlan(NamedTuple):
    """What a gate will measure, and under which configuration."""

    repository: Repository
    change: RevisionRange
    config: Config
    base_name: str
    base_branch: str | None
    head_branch: str | None
    override: PolicyOverride
    warnings: Sequence[str]
    unmeasured: Sequence[str]

    @property
    def measured_commit(self) -> str:
        """The head, or its merge onto the base if it is behind."""
        return self.change.merged or self.change.head

    @property
    def run_configuration(self) -> RunConfiguration:
        command = ("guardian", "gate", "--base", self.base_name, *self.override.arguments)
        return RunConfiguration(config=self.config, command=command)

    def create_session(
        self, lake: Lake | None, progress: ProgressCallback = ignore_progress
    ) -> BenchmarkSession:
        hidden = lake.list_local_directories() if lake else []
        return BenchmarkSession(self.repository, self.config, self.change.rules, hidden, progress)

    def create_run(self, kind: str = "gate") -> Run:
        head = self.head_branch or self.change.head[:10]
        suffix = " with uncommitted work" if self.change.uncommitted else ""
        return Run(
            kind=kind,
            title=f"{head}{suffix} against {self.base_name}",
            commit=self.change.head,
            base_commit=self.change.base,
            branch=self.head_branch,
            machine=get_local_machine_name(),
            detail=self.run_configuration.to_detail(),
        )

    def compare_commit(
        self, session: BenchmarkSession, commit: str, **options: Any
    ) -> ComparisonResult:
        """Compare `commit` with the base, and with the drift reference if the policy has one.

        `options` are those of `BenchmarkSession.compare`. The two comparisons share the false
        positive rate (Bonferroni) and the time budget.
        """
        options["metric_patterns"] = self.override.metric_patterns
        policy = options.get("policy") or self.config.policy
        if not policy.drift:
            return session.compare(self.change.base, commit, **options)
        error_rates = options.get("error_rates") or ErrorRates()
        options["error_rates"] = error_rates._replace(alpha=error_rates.alpha / 2)
        limits = options.get("limits") or session.limits
        half_seconds = limits.max_seconds / 2 if limits.max_seconds else None
        if half_seconds:
            options["limits"] = limits.with_options(max_seconds=half_seconds)
        result = session.compare(self.change.base, commit, **options)
        if not result.comparison.metrics:
            return result

        def compare_with(reference: str, drift_policy: Policy) -> ComparisonResult:
            overrides: dict[str, Any] = {
                "policy": drift_policy,
                "checks": (),
                "improvement_target": None,
            }
            if half_seconds:
                seconds = half_seconds + session.remaining_seconds
                overrides["limits"] = limits.with_options(max_seconds=seconds)
            return session.compare(reference, commit, **options | overrides)

        reference = find_reference(self.repository, policy.drift, self.change.base)
        runners = session.runners
        result = add_drift(result, reference, policy, compare_with)
        # Profiling uses the session's latest comparison, and must explain the one with the base.
        session.runners = runners
        session.compared_commits = (self.change.base, commit)
        return result

    def measure_change(
        self, session: BenchmarkSession, seed: int | None = None, profile: bool = True
    ) -> ComparisonResult:
        """Judge the change. With `profile`, also find the hotspots of a regression."""
        start_time = time.monotonic()
        result = self.compare_commit(session, self.measured_commit, seed=seed)
        comparison = extend_comparison(result.comparison, unmeasured=self.unmeasured)
        warnings = (*self.warnings, *comparison.warnings)
        comparison = comparison.model_copy(update={"change": self.change, "warnings": warnings})
        result = result._replace(comparison=comparison)
        return add_profiles(session, result, time.monotonic() - start_time) if profile else result

    def build_attempt_fields(self) -> list[dict[str, Any]]:
        """The `Attempt` fields of each side. Uncommitted work is not part of a branch's history."""
        head_branch = None if self.change.uncommitted else self.head_branch
        sides = ((self.change.base, self.base_branch), (self.change.head, head_branch))
        return [
            {
                "commit": commit,
                "branch": branch,
                "machine": get_local_machine_name(),
                "started_at": self.repository.get_commit_time(commit),
            }
            for commit, branch in sides
        ]


def gate(
    base: str | None = None,
    head: str | None = None,
    *,
    repository: str | PathLike[str] | None = None,
    lake: LakeLocation = None,
    config: str | PathLike[str] | None = None,
    threshold: float | None = None,
    metric_patterns: Sequence[str] = (),
    schedule: Literal["auto", "sequential"] | None = None,
    max_seconds: float | None = None,
    seed: int | None = None,
    progress: ProgressCallback = ignore_progress,
    on_result: Callable[[Comparison], None] | None = None,
) -> Comparison:
    """Judge `head`, by default the working tree, against `base`.

    `config`, `threshold` and `metric_patterns` override the base's policy, and the result says so.
    `on_result` gets the stored result before the checkouts are removed, which can take long. Once
    there is a verdict, KeyboardInterrupt only cuts profiling and clean-up short.
    """
    patterns = [metric_patterns] if isinstance(metric_patterns, str) else metric_patterns
    override = PolicyOverride(Path(config) if config else None, threshold, patterns)
    plan = plan_gate(Repository.discover(repository), base, head, override)
    plan = plan._replace(
        config=plan.config.override_suites(max_seconds=max_seconds, schedule=schedule)
    )
    writer = RunWriter(lake)
    run = plan.create_run()
    attempt_fields = plan.build_attempt_fields()
    start_time = time.monotonic()
    comparison = None
    try:
        with plan.create_session(writer.lake, progress) as session:
            with writer.store_failure(run):
                result = plan.measure_change(session, seed, profile=False)
            with suppress(KeyboardInterrupt):
                result = add_profiles(session, result, time.monotonic() - start_time)
            stored = writer.store_comparison(run, result, attempt_fields)
            if on_result:
                on_result(stored)
            comparison = stored
    except KeyboardInterrupt:
        if comparison is None:
            raise
    return comparison


def plan_gate(
    repository: Repository,
    base: str | None = None,
    head: str | None = None,
    override: PolicyOverride | None = None,
) -> GatePlan:
    override = override or PolicyOverride()
    base = base or repository.find_default_base()
    revisions = resolve_revisions(repository, base, head)
    config, harness_commit, warnings = load_policy(repository, base, revisions, override)
    config.require_suites()
    warnings += revisions.warnings
    unmeasured = list(revisions.unmeasured)
    measured_commit = revisions.merged or revisions.head
    paths = repository.list_changed_paths(revisions.baseline, measured_commit)
    if not paths:
        warnings.append(f"The head does not differ from {base}, so this measured only noise.")
    overridden_paths = find_overridden_paths(config, paths)
    if override.config_path:
        overridden_paths = [path for path in overridden_paths if path != CONFIG_FILE_NAME]
    elif overridden_paths:
        unmeasured += check_merged_policy(repository, measured_commit)
    if overridden_paths and harness_commit == revisions.base_tip:
        warnings.append(
            f"The change edits the policy or the harness ({format_paths(overridden_paths)}). "
            f"It was judged with the versions on {base}."
        )
    if sources := find_overridden_sources(config, overridden_paths):
        unmeasured.append(
            f"The change to {format_paths(sources)} was not measured, because `harness` gives "
            "both sides the same version. List only the benchmark's own files there."
        )
    log_range = f"{revisions.baseline}..{revisions.committed_head}"
    log = repository.run_git_bytes(
        "rev-list", f"-{_MAX_LISTED_ENTRIES}", "--oneline", "--abbrev=10", log_range
    )
    change = RevisionRange(
        base=revisions.baseline,
        head=revisions.head,
        merged=revisions.merged,
        rules=harness_commit,
        uncommitted=revisions.head != revisions.committed_head,
        commits=tuple(log.decode(errors="replace").splitlines()),
        files=_sanitize_paths(paths),
        untracked_files=_sanitize_paths(revisions.untracked_files),
        harness=config.harness,
        sandboxed=get_sandbox_error() is None,
        policy_override=shlex.join(override.arguments) or None,
    )
    base_branch = repository.get_branch_name(base)
    head_branch = repository.get_branch_name(head or "HEAD")
    return GatePlan(
        repository, change, config, base, base_branch, head_branch, override, warnings, unmeasured
    )


def _sanitize_paths(paths: Sequence[str]) -> tuple[str, ...]:
    return tuple(path.encode(errors="replace").decode() for path in paths[:_MAX_LISTED_ENTRIES])
