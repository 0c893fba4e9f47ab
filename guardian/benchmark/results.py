"""From a sampler that has stopped to the comparison and its stored evidence."""

from collections import Counter
from collections.abc import Mapping, Sequence

import polars as pl

from guardian.benchmark.benchmark_state import BenchmarkState
from guardian.benchmark.launch_parser import OUTSIDE_METRICS
from guardian.benchmark.sampler import PairedSampler
from guardian.benchmark.timer_validation import find_unreported_time
from guardian.decision.verdicts import MetricEstimate, decide_comparison, decide_readiness
from guardian.model.comparison import SIDES, CheckResult, ScheduleChoice
from guardian.model.comparison_result import ComparisonResult
from guardian.model.text import format_count

_MAX_VALIDATED_COUNT = 50  # improvements whose timers are validated, largest first


def collect_result(
    sampler: PairedSampler,
    *,
    checks: Sequence[CheckResult] = (),
    failures: Sequence[str] = (),
    warnings: Sequence[str] = (),
    unmeasured: Sequence[str] = (),
    extra_estimates: Sequence[MetricEstimate] = (),
    files: Mapping[str, bytes] = {},
    needs_metrics: bool = True,
) -> ComparisonResult:
    """After a failure no metric is reported. Beside a failed check, none counts as improved.

    Without `needs_metrics`, the policy asks for no measurement of this change.
    """
    measurements = sampler.log.build_frame()
    warnings = [*warnings, *sampler.warnings]
    estimates = {estimate.name: estimate for estimate in extra_estimates}
    for source, states in sampler.suites if not failures else ():
        own = {estimate.name: estimate for state in states for estimate in state.list_estimates()}
        for name, message in _validate_timers(own, measurements).items():
            # A launch also holds set-up, to which honest work can move. A live sample does not.
            if source.keeps_processes:
                own[name] = own[name]._replace(verdict="inconclusive", note=message)
            else:
                warnings.append(f"{message} Check that the work has not just moved.")
        estimates |= own
        skipped = {name for state in states for name in state.evaluator.skipped_names}
        warnings += [
            f"{name} was skipped, and has no baseline." for name in sorted(skipped - {*own})
        ]
    if not all(check.passed for check in checks):
        note = "It looks better, but broken code is often faster. Repair the failure first."
        for name, estimate in estimates.items():
            if estimate.verdict == "improved":
                estimates[name] = estimate._replace(verdict="inconclusive", note=note)
    comparison = decide_comparison(
        estimates.values(), checks, failures, list(dict.fromkeys(warnings)), unmeasured
    )
    if not needs_metrics:
        comparison = decide_readiness(
            [], checks=checks, failures=failures, unmeasured=unmeasured, needs_metrics=False
        )
    schedule = None if failures else _summarize_schedules(sampler.states)
    goals = (m for s in sampler.states for m in s.evaluator.metrics.values() if m.plan.is_goal)
    return ComparisonResult(
        comparison.model_copy(update={"schedule": schedule}),
        measurements,
        dict(files),
        improvement_e_value=next((goal.get_e_value() for goal in goals), None),
    )


def list_unreported_rules(
    sampler: PairedSampler, skipped_suites: Sequence[str] = ()
) -> list[MetricEstimate]:
    """A rule under an exact name expects that metric. A real estimate of the name replaces it."""
    if any(state.is_cut_short for state in sampler.states):
        return []
    policy = sampler.question.policy
    note = "The policy has a rule for it, but neither side reported it. Correct or remove the rule."
    return [
        MetricEstimate(name, None, policy.get_rule(name), "missing", "paired", note=note)
        for name in policy.metrics
        if not {"*", "?"} & set(name)
        and name.rpartition("/")[2] not in OUTSIDE_METRICS
        and name.partition("/")[0] not in skipped_suites
        and "" not in skipped_suites
    ]


def _validate_timers(
    estimates: Mapping[str, MetricEstimate], measurements: pl.DataFrame
) -> dict[str, str]:
    improved = [e for e in estimates.values() if e.verdict == "improved" and e.evidence == "paired"]
    improved.sort(key=lambda estimate: -abs(estimate.change or 0))
    messages = {}
    for estimate in improved[:_MAX_VALIDATED_COUNT]:
        baseline, current = (measurements.filter(side=side) for side in SIDES)
        if message := find_unreported_time(current, [baseline], [estimate.name]):
            messages[estimate.name] = message
    return messages


def _summarize_schedules(states: Sequence[BenchmarkState]) -> ScheduleChoice | None:
    """The most common schedules with their reasons. None if no metric was compared in pairs."""
    choices = Counter(
        (state.evaluator.schedule, state.reason)
        for state in states
        if any(metric.pair_count for metric in state.evaluator.metrics.values())
    )
    if not choices:
        return None
    names = {name for name, _ in choices}
    if len(choices) == 1:
        ((name, reason),) = choices
        return ScheduleChoice(name=name, reason=reason)
    reason = "; ".join(
        f"{format_count(count, 'benchmark')} {name}, as {reason}"
        for (name, reason), count in choices.most_common(3)
    )
    return ScheduleChoice(name=names.pop() if len(names) == 1 else "mixed", reason=reason)
