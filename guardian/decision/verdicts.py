"""From each metric's estimate to its verdict, and from the verdicts to one readiness."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, get_args

from guardian.config.policy import Rule
from guardian.model.change import compute_percent_change, get_regression_sign
from guardian.model.comparison import (
    CheckResult,
    Comparison,
    EvidenceType,
    MetricComparison,
    Readiness,
    ScheduleName,
    Severity,
    Verdict,
)
from guardian.model.units import format_value

_SEVERITIES: tuple[tuple[float, Severity], ...] = ((10, "low"), (25, "medium"), (50, "high"))
_PENALTY_POINTS = {None: 0, "low": 10, "medium": 20, "high": 30, "critical": 30}
_MIN_UNBLOCKED_SCORE = 70
_VERDICT_RANKS = {verdict: rank for rank, verdict in enumerate(get_args(Verdict))}
_SHARED_METRIC_STATE = {
    "__pydantic_fields_set__": set(MetricComparison.model_fields),
    "__pydantic_extra__": None,
    "__pydantic_private__": None,
}
UNKNOWN_DIRECTION_NOTE = (
    "It moved past the threshold, but which way is worse is unknown. "
    "Set `direction` in the policy, or pass --direction."
)


class MetricEstimate(NamedTuple):
    """What the evidence says about one metric, before mutes, waivers and absolute limits.

    Where a sequential test has already held it against its waiver or its limits, the flags say so,
    and the point estimate is not compared again. `value_beyond_limit` is then the broken value.
    """

    name: str
    unit: str | None
    rule: Rule
    verdict: Verdict
    evidence: EvidenceType
    baseline: float | None = None
    current: float | None = None
    change: float | None = None
    interval: tuple[float, float] | None = None
    pairs: int | None = None
    note: str | None = None
    statistic: str | None = None
    schedule: ScheduleName | None = None
    decided_by: str | None = None
    is_waiver_tested: bool = False
    is_limit_tested: bool = False
    value_beyond_limit: float | None = None


def judge_values(baseline: float, current: float, rule: Rule) -> tuple[Verdict, str | None]:
    """The verdict and note for two numbers taken at face value."""
    change = compute_percent_change(baseline, current)
    is_below_threshold = change is not None and abs(change) < rule.threshold
    if is_below_threshold or abs(current - baseline) <= rule.floor:
        return "ok", None
    if rule.direction is None:
        return "inconclusive", UNKNOWN_DIRECTION_NOTE
    is_worse = (current - baseline) * get_regression_sign(rule.direction) > 0
    return ("regressed" if is_worse else "improved"), None


def decide_comparison(
    estimates: Iterable[MetricEstimate],
    checks: Sequence[CheckResult] = (),
    failures: Sequence[str] = (),
    warnings: Sequence[str] = (),
    unmeasured: Sequence[str] = (),
) -> Comparison:
    """Apply mutes, waivers and limits to each estimate, and decide the readiness."""
    metrics = []
    failures = list(failures)
    warnings = list(warnings)
    for estimate in estimates:
        rule = estimate.rule
        if (mute := rule.mute) and rule.is_muted:
            warnings.append(f"{estimate.name} is muted until {mute.until}: {mute.reason}")
            continue
        metrics.append(_build_metric_comparison(estimate))
        if rule.min is not None or rule.max is not None:
            failures += _list_broken_limits(estimate)
    return decide_readiness(
        metrics, checks=checks, failures=failures, warnings=warnings, unmeasured=unmeasured
    )


def decide_readiness(
    metrics: Iterable[MetricComparison],
    *,
    checks: Sequence[CheckResult] = (),
    failures: Sequence[str] = (),
    warnings: Sequence[str] = (),
    unmeasured: Sequence[str] = (),
    needs_metrics: bool = True,
) -> Comparison:
    """The one decision behind every label, goal and exit code.

    Without `needs_metrics`, the policy asks for no measurement of this change.
    """
    ranked = sorted(metrics, key=_get_sort_key)
    verdicts = {metric.verdict for metric in ranked}
    penalty = sum(_PENALTY_POINTS[m.severity] for m in ranked if m.verdict == "regressed")
    score = max(0, 100 - penalty)
    has_failed = bool(failures) or not all(check.passed for check in checks)
    is_blocked = has_failed or score < _MIN_UNBLOCKED_SCORE
    has_baseline = bool(verdicts - {"new"}) or not needs_metrics
    if not (has_baseline or is_blocked or unmeasured):
        warnings = [*warnings, "No metric has a baseline, so nothing was compared."]
    is_ready = has_baseline and not unmeasured and verdicts <= {"ok", "improved", "new", "waived"}
    return Comparison(
        readiness=Readiness(
            label="Block" if is_blocked else "Ready" if is_ready else "Needs Review", score=score
        ),
        repair_required=is_blocked or "regressed" in verdicts,
        metrics=tuple(ranked),
        checks=tuple(checks),
        failures=tuple(failures),
        warnings=tuple(warnings),
        unmeasured=tuple(unmeasured),
    )


def _build_metric_comparison(estimate: MetricEstimate) -> MetricComparison:
    verdict, note = _apply_waiver(estimate)
    fields: dict[str, Any] = {
        "name": estimate.name,
        "unit": estimate.unit,
        "direction": estimate.rule.direction,
        "baseline": estimate.baseline,
        "current": estimate.current,
        "change_percent": estimate.change,
        "interval_percent": estimate.interval,
        "threshold_percent": estimate.rule.threshold,
        "verdict": verdict,
        "severity": _get_severity(estimate.change) if verdict in ("regressed", "waived") else None,
        "evidence": estimate.evidence,
        "pairs": estimate.pairs,
        "note": note or (_describe_tolerated_regression(estimate) if verdict == "ok" else None),
        "schedule": estimate.schedule,
        "statistic": estimate.statistic,
        "decided_by": estimate.decided_by,
    }
    if estimate.evidence != "single" or not _has_finite_floats(estimate):
        return MetricComparison(**fields)
    # A result file may have 100,000 such metrics. Validation would change none of their fields, and
    # it, like `model_construct`, allocates a set of field names that is larger than the record.
    metric = MetricComparison.__new__(MetricComparison)
    metric.__setstate__({"__dict__": fields, **_SHARED_METRIC_STATE})
    return metric


def _has_finite_floats(estimate: MetricEstimate) -> bool:
    baseline, current, change = estimate.baseline, estimate.current, estimate.change
    return (
        type(baseline) is float
        and type(current) is float
        and type(change) is float
        and type(estimate.rule.threshold) is float
        and math.isfinite(baseline + current + change)
    )


def _get_severity(change: float | None) -> Severity:
    size = math.inf if change is None else abs(change)
    return next((name for limit, name in _SEVERITIES if size < limit), "critical")


def _apply_waiver(estimate: MetricEstimate) -> tuple[Verdict, str | None]:
    waiver = estimate.rule.waiver
    if not waiver or estimate.baseline is None or estimate.current is None:
        return estimate.verdict, estimate.note
    if estimate.is_waiver_tested:
        face_value, _ = judge_values(estimate.baseline, estimate.current, estimate.rule)
        is_waived = estimate.verdict == "ok" and face_value == "regressed"
    else:
        is_covered = estimate.change is not None and abs(estimate.change) <= waiver.up_to
        is_active = estimate.rule.active_waiver is not None
        is_waived = estimate.verdict == "regressed" and is_covered and is_active
    if is_waived:
        return "waived", f"Waived up to {waiver.up_to:g}%: {waiver.reason}"
    if estimate.verdict != "regressed":
        return estimate.verdict, estimate.note
    if estimate.rule.active_waiver:
        return "regressed", f"Its waiver covers only {waiver.up_to:g}%."
    return "regressed", f"Its waiver ended on {waiver.until}."


def _describe_tolerated_regression(estimate: MetricEstimate) -> str | None:
    """For a pass whose whole interval is on the harmful side, by a tenth of the threshold."""
    rule = estimate.rule
    if not (estimate.interval and rule.direction and estimate.evidence == "paired"):
        return None
    low, high = sorted(get_regression_sign(rule.direction) * end for end in estimate.interval)
    if low < max(0.05, rule.threshold / 10) or low >= rule.threshold:
        return None
    word = "slower" if estimate.unit == "s" else "worse"
    size = f"{low:.1f}% to {high:.1f}%" if high < rule.threshold else f"At least {low:.1f}%"
    return f"{size} {word}, under the threshold."


def _list_broken_limits(estimate: MetricEstimate) -> list[str]:
    rule = estimate.rule
    value = estimate.value_beyond_limit if estimate.is_limit_tested else estimate.current
    if value is not None and rule.max is not None and value > rule.max:
        relation, limit = "above", rule.max
    elif value is not None and rule.min is not None and value < rule.min:
        relation, limit = "below", rule.min
    else:
        return []
    value_text, limit_text = (format_value(number, estimate.unit) for number in (value, limit))
    return [f"{estimate.name} is {value_text}, {relation} its limit of {limit_text}."]


def _get_sort_key(metric: MetricComparison) -> tuple[int, float, str]:
    """The worst verdict first, then the largest change. A move away from zero is the largest."""
    if metric.verdict == "ok":
        size = 0.0
    elif metric.change_percent is not None:
        size = abs(metric.change_percent)
    else:
        size = math.inf if metric.baseline == 0 else 0.0
    return _VERDICT_RANKS[metric.verdict], -size, metric.name
