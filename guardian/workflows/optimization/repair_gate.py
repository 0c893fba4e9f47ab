"""Gating a repair's patch against the base."""

from collections.abc import Sequence

import polars as pl

from guardian.agents.workspace import Patch
from guardian.config.policy import PEAK_MEMORY, Policy
from guardian.execution.git import Repository
from guardian.model.comparison import CheckResult
from guardian.model.comparison_result import ComparisonResult
from guardian.model.run import Attempt
from guardian.stats.sequential_test import ErrorRates
from guardian.workflows.comparison.drift import extend_comparison
from guardian.workflows.comparison.gate import GatePlan
from guardian.workflows.optimization.candidate_decision import (
    evaluate_gate_result,
    find_metric,
    get_retry_error_rates,
)
from guardian.workflows.optimization.candidate_measurement import CandidateMeasurement
from guardian.workflows.optimization.details import SupervisedAttemptDetail
from guardian.workflows.optimization.preflight import list_memory_metrics
from guardian.workflows.optimization.supervisor import Supervisor

_IGNORED_THRESHOLD_PERCENT = 1000  # other metrics pass at once, and their results are dropped
_REVERT_WARNING = (
    "The patch is a plain revert of what it touches. Check that the change's purpose survives."
)


def gate_repair_patch(
    supervisor: Supervisor,
    plan: GatePlan,
    _attempt: Attempt,
    patch: Patch,
    checks: Sequence[CheckResult],
) -> CandidateMeasurement:
    """Compare the patched head with the base afresh, under this retry's error rates."""
    state = supervisor.state
    error_rates = get_retry_error_rates(len(state.candidates) + 1)
    result = plan.compare_commit(
        supervisor.session,
        patch.commit,
        checks=checks,
        error_rates=error_rates,
        limits=supervisor.get_sampling_limits(),
    )
    judged_names = [
        metric.name for metric in result.comparison.metrics if PEAK_MEMORY in metric.name
    ]
    is_memory_judged = all(
        any(name.startswith(suite and f"{suite}/") for name in judged_names)
        for suite in supervisor.config.suites
    )
    if result.comparison.exit_code == 0 and not is_memory_judged:
        result = _add_memory_guard(supervisor, result, plan.change.base, patch, error_rates)
    result = supervisor.finalize_result(result, plan.change.base, patch.commit)
    is_revert = _is_plain_revert(supervisor.repository, plan.change.base, patch)
    samples = supervisor.log.lake.measurements(state.run.run_id)
    return CandidateMeasurement(
        evaluate_gate_result(result.comparison),
        result,
        SupervisedAttemptDetail(warnings=(_REVERT_WARNING,) if is_revert else ()),
        parent_samples=samples.filter(attempt_id=state.attempts[0].attempt_id, side="current"),
    )


def _is_plain_revert(repository: Repository, base: str, patch: Patch) -> bool:
    """Whether every file of the change that `patch` edits is now as it is in `base`."""
    edited_paths = {edit.path for edit in patch.edits}
    edited_paths &= set(repository.list_changed_paths(base, patch.parent))
    remaining_paths = repository.list_changed_paths(base, patch.commit)
    return bool(edited_paths) and edited_paths.isdisjoint(remaining_paths)


def _add_memory_guard(
    supervisor: Supervisor,
    result: ComparisonResult,
    base: str,
    patch: Patch,
    error_rates: ErrorRates,
) -> ComparisonResult:
    """`result` with the patch's peak memory, which must pass against the base or the head.

    The gate did not judge memory, so the change's own growth is not the repair's to undo.
    """
    config = supervisor.config
    rules = {name: config.policy.get_rule(name) for name in list_memory_metrics(config)}
    policy = Policy(threshold=_IGNORED_THRESHOLD_PERCENT, metrics=rules)
    first_gate = supervisor.state.attempts[0].comparison
    does_head_run = first_gate and first_gate.metrics
    for reference in (base, patch.parent) if does_head_run else (base,):
        guard = supervisor.session.compare(
            reference,
            patch.commit,
            checks=(),
            error_rates=error_rates._replace(beta=error_rates.beta / 2),
            policy=policy,
            limits=supervisor.get_sampling_limits(),
        )
        metrics = [
            metric
            for metric in guard.comparison.metrics
            if PEAK_MEMORY in metric.name and not find_metric(result.comparison, metric.name)
        ]
        if not metrics and not guard.comparison.failures:  # every suite is skipped by its `paths`
            return result
        comparison = extend_comparison(
            result.comparison, metrics=metrics, failures=guard.comparison.failures
        )
        if comparison.exit_code == 0:
            break
    is_memory = pl.col("name").is_in([metric.name for metric in metrics])
    frames = (result.measurements.filter(~is_memory), guard.measurements.filter(is_memory))
    return result._replace(comparison=comparison, measurements=pl.concat(frames))
