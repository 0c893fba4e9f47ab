"""From a candidate's comparison to its decision and the reason."""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from guardian.model.comparison import Comparison, MetricComparison
from guardian.model.optimization import OptimizationGoal
from guardian.model.units import format_percent, format_value
from guardian.stats.sequential_test import ErrorRates

Decision = Literal["keep", "discard", "inconclusive", "rejected", "failed"]
_MAX_LISTED_METRICS = 5


class CandidateDecision(NamedTuple):
    decision: Decision
    reason: str


def find_metric(comparison: Comparison | None, name: str | None) -> MetricComparison | None:
    metrics = comparison.metrics if comparison else ()
    return next((metric for metric in metrics if metric.name == name), None)


def get_retry_error_rates(measurement_number: int) -> ErrorRates:
    """The error rates for the n-th try at passing a threshold, where n counts from 1.

    Try n gets 1 / (n(n + 1)) of beta. These shares sum to 1, so by the union bound all tries
    together miss a regression no more often than one gate does.
    """
    return ErrorRates(beta=ErrorRates().beta / (measurement_number * (measurement_number + 1)))


def evaluate_gate_result(comparison: Comparison) -> CandidateDecision:
    """Keep a candidate if and only if `comparison` is Ready."""
    if comparison.exit_code == 0:
        reason = "Fresh measurements show no regression, and no check fails."
        return CandidateDecision("keep", reason)
    if decision := _evaluate_failures(comparison) or _evaluate_guards(comparison.metrics):
        return decision
    reason = _format_notes(comparison.get_metrics("inconclusive")) or "No metric was compared."
    return CandidateDecision("inconclusive", reason)


def evaluate_improvement(comparison: Comparison, goal_name: str) -> CandidateDecision:
    """Keep a significant gain in the metric `goal_name` if every guard metric passes."""
    if decision := _evaluate_failures(comparison):
        return decision
    goal = find_metric(comparison, goal_name)
    if goal is None:
        return CandidateDecision("failed", f"{goal_name} was not reported.")
    if goal.verdict == "missing":
        return CandidateDecision("failed", _format_notes([goal]))
    change = format_metric_change(goal)
    if goal.verdict in ("ok", "regressed", "waived"):
        expected = f"a gain of {goal.threshold_percent:g}%" if goal.threshold_percent else "a gain"
        return CandidateDecision("discard", f"{change}, short of {expected}.")
    guards = list_guard_metrics(comparison, goal_name)
    if decision := _evaluate_guards(guards):
        return decision._replace(reason=f"{change}, but {decision.reason}")
    undecided = [metric for metric in (goal, *guards) if metric.verdict == "inconclusive"]
    if undecided or goal.verdict != "improved":
        return CandidateDecision("inconclusive", f"{change}. {_format_notes(undecided)}".strip())
    return CandidateDecision("keep", f"{change}.")


def list_guard_metrics(comparison: Comparison, goal_name: str | None) -> list[MetricComparison]:
    """The metrics other than the goal's. One without a direction only has to be present."""
    return [
        metric
        for metric in comparison.metrics
        if metric.name != goal_name and (metric.direction or metric.verdict == "missing")
    ]


def list_confirmation_blockers(confirmation: Comparison, goal_name: str | None) -> list[str]:
    """Why the kept changes, measured together against the original, would not be kept."""
    decision, reason = evaluate_improvement(confirmation, str(goal_name))
    if decision == "keep":
        return []
    return [f"Fresh runs against the original do not confirm the kept work: {reason}"]


def meets_target(goal: OptimizationGoal, value: float | None) -> bool:
    if goal.target is None or value is None:
        return False
    return value <= goal.target if goal.direction == "higher_is_worse" else value >= goal.target


def format_metric_change(metric: MetricComparison) -> str:
    """Such as `latency went from 10 ms to 8 ms (-20.0%)`."""
    baseline = format_value(metric.baseline, metric.unit)
    current = format_value(metric.current, metric.unit)
    percent = format_percent(metric.change_percent)
    return f"{metric.name} went from {baseline} to {current} ({percent})"


def _evaluate_failures(comparison: Comparison) -> CandidateDecision | None:
    if comparison.failures:
        # A crash leaves no metrics, unlike an exceeded `min` or `max`.
        decision: Decision = "discard" if comparison.metrics else "failed"
        return CandidateDecision(decision, " ".join(comparison.failures))
    if comparison.unmeasured:
        return CandidateDecision("inconclusive", " ".join(comparison.unmeasured))
    return None


def _evaluate_guards(metrics: Collection[MetricComparison]) -> CandidateDecision | None:
    if missing := [metric for metric in metrics if metric.verdict == "missing"]:
        return CandidateDecision("rejected", _format_notes(missing))
    if regressed := [metric for metric in metrics if metric.verdict == "regressed"]:
        changes = "; ".join(map(format_metric_change, regressed[:_MAX_LISTED_METRICS]))
        return CandidateDecision("discard", f"{changes}, which is a regression.")
    return None


def _format_notes(metrics: Iterable[MetricComparison]) -> str:
    listed_metrics = list(metrics)[:_MAX_LISTED_METRICS]
    return " ".join(f"{metric.name}: {metric.note}" for metric in listed_metrics)
