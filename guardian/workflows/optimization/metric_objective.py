"""A loop's goal of improving a metric."""

import math
import time
from collections.abc import Sequence
from functools import partial

from guardian.agents.checks import CheckReport
from guardian.agents.workspace import Patch
from guardian.benchmark.sampler import ImprovementTarget
from guardian.benchmark.session import BenchmarkSession
from guardian.config.benchmark import SamplingLimits
from guardian.config.loader import CONFIG_FILE_NAME, Config
from guardian.config.policy import PEAK_MEMORY, Policy
from guardian.config.run_configuration import RunConfiguration
from guardian.config.supervision import GoalConfig
from guardian.decision.paired import KEEP_ERROR_RATES
from guardian.lake.run_writer import RunWriter
from guardian.model.change import compute_percent_change
from guardian.model.comparison import CheckResult, MetricComparison
from guardian.model.comparison_result import ComparisonResult
from guardian.model.errors import BenchmarkError, GuardianError
from guardian.model.machine import get_local_machine_name
from guardian.model.optimization import AttemptMetrics, OptimizationGoal
from guardian.model.progress import ProgressEvent
from guardian.model.run import Attempt, Run
from guardian.model.timing import is_timing
from guardian.model.units import Direction
from guardian.workflows.optimization.benchmark_tests import find_test_suites, run_benchmark_tests
from guardian.workflows.optimization.candidate_decision import (
    CandidateDecision,
    evaluate_improvement,
    find_metric,
    get_retry_error_rates,
    list_guard_metrics,
)
from guardian.workflows.optimization.candidate_measurement import CandidateMeasurement
from guardian.workflows.optimization.details import (
    PriorEvidence,
    SupervisedAttemptDetail,
    SupervisedRunDetail,
)
from guardian.workflows.optimization.forecast import create_forecast
from guardian.workflows.optimization.objectives import ObjectiveBaseline
from guardian.workflows.optimization.preflight import (
    list_memory_metrics,
    require_working_benchmark,
)
from guardian.workflows.optimization.retries import find_prior_evidence
from guardian.workflows.optimization.suite_runs import load_progress, serialize_progress
from guardian.workflows.optimization.supervisor import Supervisor

_DEFAULT_MIN_GAIN_PERCENT = 5
# For timings, whose estimate at the earliest possible stop is biased upwards. A score may be slow
# to obtain, and its shared seeds leave little noise to select from.
_MIN_CONFIRMATION_PAIRS = 12


class MetricObjective:
    """Keeps a patch that is significantly better than its parent, measured afresh in pairs."""

    def __init__(self, config: Config, goal: GoalConfig, metric_name: str) -> None:
        self._config = config
        self._goal = goal
        self._is_exact = config.policy.get_rule(metric_name).exact
        default_gain = 0 if self._is_exact else _DEFAULT_MIN_GAIN_PERCENT
        min_gain = default_gain if goal.min_gain is None else goal.min_gain
        self._target = ImprovementTarget(metric_name, min_gain)

    def measure_baseline(
        self,
        session: BenchmarkSession,
        commit: str,
        check_report: CheckReport,
        check_seconds: float,
    ) -> ObjectiveBaseline:
        name = self._target.metric
        policy = self._build_policy(self._goal.direction, self._is_exact)
        start_time = time.monotonic()
        result = require_working_benchmark(session, commit, check_report, self._target, policy)
        sampling_seconds = time.monotonic() - start_time
        metric = find_metric(result.comparison, name)
        if metric and metric.baseline is None and metric.verdict == "inconclusive":
            raise BenchmarkError(f"The baseline has no value for {name}. {metric.note}")
        if metric is None or metric.baseline is None:
            reported = [other.name for other in result.comparison.metrics if other.name != name]
            raise BenchmarkError(
                f"goal.metric={name!r} was not reported. Reported metrics: "
                f"{', '.join(reported[:10])}. Print `METRIC {name}=VALUE`, or correct `metric` "
                f"under [goal] in {CONFIG_FILE_NAME}."
            )
        for missing in result.comparison.get_metrics("missing"):
            raise BenchmarkError(f"No change could ever be kept. {missing.name}: {missing.note}")
        goal = OptimizationGoal(
            metric=name,
            unit=metric.unit,
            direction=metric.direction or self._infer_direction(metric.baseline),
            target=self._goal.target,
            min_gain=self._target.percent,
        )
        forecast = create_forecast(
            session, commit, result, self._target, policy, check_seconds, sampling_seconds
        )
        guard_names = [guard.name for guard in list_guard_metrics(result.comparison, name)]
        if metric.direction is None:  # wall_s stood in for it, and will not once it has one
            guard_names = [n for n in guard_names if n != "wall_s" or n in policy.metrics]
        detail = SupervisedRunDetail(trajectory=goal, forecast=forecast, guard_metrics=guard_names)
        tests = run_benchmark_tests(session, commit, find_test_suites(session, goal))
        attempt_detail = SupervisedAttemptDetail(
            trial=AttemptMetrics(value=metric.baseline), unmet=tests.open_descriptions
        )
        files = serialize_progress(tests.suites)
        return ObjectiveBaseline(detail, attempt_detail, result.measurements, files)

    def measure_candidate(
        self, supervisor: Supervisor, attempt: Attempt, patch: Patch, checks: Sequence[CheckResult]
    ) -> CandidateMeasurement:
        prior = find_prior_evidence(supervisor, attempt, patch)
        limits = supervisor.get_sampling_limits()
        result = self._compare_commits(supervisor, patch, self._target, prior, checks, limits)
        detail = SupervisedAttemptDetail(sources=prior.sources, e_value=result.improvement_e_value)
        decision = evaluate_improvement(result.comparison, self._target.metric)
        parent = supervisor.state.find_parent(patch.parent)
        value = _chain_value(parent, find_metric(result.comparison, self._target.metric))
        if decision.decision != "keep":
            return CandidateMeasurement(decision, result, detail, value)
        progress = load_progress(supervisor.log.lake, parent)
        tests = run_benchmark_tests(supervisor.session, patch.commit, progress)
        if tests.violation:
            reason = f"{decision.reason.removesuffix('.')}, but {tests.violation}."
            decision = CandidateDecision("rejected", reason)
        detail = detail.model_copy(update={"unmet": tests.open_descriptions})
        return CandidateMeasurement(
            decision, result, detail, value, serialize_progress(tests.suites)
        )

    def confirm_incumbent(self, supervisor: Supervisor) -> None:
        """The result is also stored as a gate. It is measured even if the time budget is spent."""
        state = supervisor.state
        patch = Patch(str(state.run.commit), str(state.incumbent.commit))
        prior = state.detail.confirmation_evidence if state.confirmation else PriorEvidence()
        limits = supervisor.session.limits
        if is_timing(self._target.metric, state.goal.unit):
            min_pairs = min(max(limits.min_pairs, _MIN_CONFIRMATION_PAIRS), limits.max_pairs)
            limits = limits.with_options(min_pairs=min_pairs)
        # A gain below min_gain can be kept, so look for less than was claimed.
        start_value = AttemptMetrics.from_attempt(state.attempts[0]).value
        kept_value = AttemptMetrics.from_attempt(state.incumbent).value
        claimed_gain = abs(compute_percent_change(start_value or 0, kept_value or 0) or math.inf)
        target = self._target._replace(
            percent=min(self._target.percent, round(claimed_gain / 2, 2))
        )
        checks = state.incumbent.comparison.checks if state.incumbent.comparison else ()
        message = "Measuring the kept code against the original"
        supervisor.session.progress(ProgressEvent("sample", message))
        result = self._compare_commits(supervisor, patch, target, prior, checks, limits)
        gate_run = Run(
            kind="gate",
            title=f"What loop {state.run.run_id[:8]} kept, against the original",
            commit=patch.commit,
            base_commit=patch.parent,
            machine=get_local_machine_name(),
            detail=RunConfiguration.from_run(state.run).to_detail(),
        )
        sides = [{"commit": c, "machine": gate_run.machine} for c in (patch.parent, patch.commit)]
        writer = RunWriter(supervisor.log.lake)
        comparison = writer.store_comparison(gate_run, result._replace(files={}), sides)
        evidence = PriorEvidence(
            e_value=result.improvement_e_value or prior.e_value,
            measurement_count=prior.measurement_count + 1,
        )
        detail = SupervisedRunDetail(confirmation_evidence=evidence)
        supervisor.log.append_event(comparison=comparison, detail=detail)

    def _compare_commits(
        self,
        supervisor: Supervisor,
        patch: Patch,
        target: ImprovementTarget,
        prior: PriorEvidence,
        checks: Sequence[CheckResult],
        limits: SamplingLimits,
    ) -> ComparisonResult:
        # A false alarm on a guard metric discards a true gain, so it is as rare as a false keep.
        error_rates = get_retry_error_rates(prior.measurement_count + 1)
        limits = limits.with_options(max_pairs=limits.max_pairs * (prior.measurement_count + 1))
        compare = partial(
            supervisor.compare_commits,
            patch.parent,
            patch.commit,
            checks=checks,
            error_rates=error_rates._replace(alpha=KEEP_ERROR_RATES.alpha),
            improvement_target=target._replace(prior_e_value=prior.e_value),
            limits=limits,
        )
        direction = supervisor.state.goal.direction
        result = compare(policy=self._build_policy(direction, self._is_exact))
        # An exact goal needs one launch per side, so memory gets more only if it looks worse.
        regressed = result.comparison.get_metrics("regressed")
        if self._is_exact and any(PEAK_MEMORY in metric.name for metric in regressed):
            result = compare(policy=self._build_policy(direction, is_memory_exact=False))
        return result

    def _build_policy(self, direction: Direction | None, is_memory_exact: bool) -> Policy:
        """Naming peak memory has it judged beside the metrics that a benchmark reports."""
        rules = self._config.policy.model_dump(exclude_unset=True).get("metrics", {})
        memory_rule = {"exact": True} if is_memory_exact else {}
        memory_rules = dict.fromkeys(list_memory_metrics(self._config), memory_rule)
        policy = self._config.policy.with_options(
            metrics={name: rule for name, rule in memory_rules.items() if name not in rules} | rules
        )
        directions = {self._target.metric: direction} if direction else None
        return policy.apply_overrides(directions=directions)

    def _infer_direction(self, baseline: float) -> Direction:
        target = self._goal.target
        if target is None or target == baseline:
            raise GuardianError(
                f"The direction of goal.metric={self._target.metric!r} is unknown. Under [goal] in "
                f'{CONFIG_FILE_NAME}, set direction = "higher_is_worse" or "lower_is_worse".'
            )
        return "higher_is_worse" if target < baseline else "lower_is_worse"


def _chain_value(parent: Attempt, metric: MetricComparison | None) -> float | None:
    """The parent's value moved by the paired change, or None where the plain value will do.

    Absolute values drift with the machine's load, so that a gain could show as a rise.
    """
    parent_value = AttemptMetrics.from_attempt(parent).value
    if not (parent_value and metric and metric.evidence == "paired"):
        return None
    change = metric.change_percent
    return None if change is None else parent_value + abs(parent_value) * change / 100
