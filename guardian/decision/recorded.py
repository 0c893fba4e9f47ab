"""Verdicts on recorded results, whose samples were not interleaved."""

from collections.abc import Iterator, Mapping, Sequence

from guardian.config.policy import Policy, Rule
from guardian.decision.recorded_uncertainty import apply_uncertainty, require_bounds
from guardian.decision.verdicts import MetricEstimate, decide_comparison, judge_values
from guardian.model.change import compute_percent_change
from guardian.model.comparison import Comparison
from guardian.model.machine import are_different_machines
from guardian.model.measurement import Measurement, ResultSet
from guardian.model.text import format_count, format_names
from guardian.model.units import infer_direction
from guardian.stats.prediction_interval import MIN_BASELINE_COMMITS, RollingBaseline
from guardian.stats.sample_statistic import get_min_sample_count
from guardian.stats.two_sample import SortedSamples

_UNPAIRED_WARNING = (
    "The samples were not interleaved, so drift between the two runs can look like a change. "
    "`guardian gate` and `guardian ab` measure in pairs."
)
_DIFFERENT_MACHINES_NOTE = "The machines differ. Measure both on one, or pass --across-machines."
_DIFFERENT_VERSIONS_NOTE = "The benchmark's definition changed. Measure the baseline again."
_INHERITED_REGRESSION_NOTE = (
    "The commit before it was already about as bad. See `guardian history`."
)
_ABSENT = Measurement("", (), status="absent")
_UNMEASURED_STATUSES = ("absent", "skipped")


def evaluate_recorded_results(
    baseline: ResultSet,
    current: ResultSet,
    policy: Policy,
    history: Mapping[str, RollingBaseline] | None = None,
    warnings: Sequence[str] = (),
) -> Comparison:
    """Judge `current` against `baseline`. `history` gives each metric's noise between runs."""
    estimates, own_warnings = _estimate_metrics(baseline, current, policy, history or {})
    return decide_comparison(estimates, warnings=[*warnings, *own_warnings])


def evaluate_against_history(
    levels: ResultSet,
    current: ResultSet,
    policy: Policy,
    history: Mapping[str, RollingBaseline],
    warnings: Sequence[str] = (),
) -> Comparison:
    """Judge `current` against `levels`, which holds the level of each metric in `history`."""
    estimates, own_warnings = _estimate_metrics(levels, current, policy, history)
    estimates = [_apply_history_rules(e, history.get(e.name)) for e in estimates]
    return decide_comparison(estimates, warnings=[*warnings, *own_warnings])


def _estimate_metrics(
    baseline: ResultSet, current: ResultSet, policy: Policy, history: Mapping[str, RollingBaseline]
) -> tuple[list[MetricEstimate], list[str]]:
    """Return the estimates and the warnings."""
    pairs = []
    skipped_names = []
    for name, before, after in _join_by_name(baseline, current):
        if before.status in _UNMEASURED_STATUSES and after.status in _UNMEASURED_STATUSES:
            skipped_names.append(name)
        else:
            pairs.append((name, before, after))
    warnings = []
    if skipped_names:
        names = format_names(sorted(skipped_names))
        warnings.append(f"Skipped, with no baseline, and so not judged: {names}.")
    if machines_differ := are_different_machines(baseline.machine, current.machine):
        warnings.append(f"The machines differ: {baseline.machine}, then {current.machine}.")
    withholds_verdicts = machines_differ and not policy.across_machines
    estimates = []
    for name, before, after in pairs:
        unit = before.unit or after.unit
        rule = policy.get_rule(name, unit, before.direction or after.direction)
        estimate = _estimate_metric(name, before, after, rule, history.get(name), len(pairs))
        is_comparable = estimate.baseline is not None and estimate.current is not None
        if withholds_verdicts and is_comparable and not rule.exact:
            estimate = estimate._replace(verdict="inconclusive", note=_DIFFERENT_MACHINES_NOTE)
        estimates.append(estimate)
    if any(estimate.evidence == "samples" for estimate in estimates):
        warnings.append(_UNPAIRED_WARNING)
    return estimates, warnings + _warn_of_overridden_directions(estimates, policy)


def _join_by_name(
    baseline: ResultSet, current: ResultSet
) -> Iterator[tuple[str, Measurement, Measurement]]:
    unmatched = {measurement.name: measurement for measurement in current.measurements}
    for measurement in baseline.measurements:
        yield measurement.name, measurement, unmatched.pop(measurement.name, _ABSENT)
    for name, measurement in unmatched.items():
        yield name, _ABSENT, measurement


def _estimate_metric(
    name: str,
    before: Measurement,
    after: Measurement,
    rule: Rule,
    rolling_baseline: RollingBaseline | None,
    metric_count: int,
) -> MetricEstimate:
    statistic = rule.statistic or "median"
    if statistic != "median":
        rolling_baseline = None  # history holds medians
    has_repeats = len(before.samples) > 1 or len(after.samples) > 1
    if not (has_repeats or rolling_baseline or rule.statistic):
        baseline = before.samples[0] if before.samples else None
        current = after.samples[0] if after.samples else None
        return _compute_point_estimate(name, before, after, rule, baseline, current)
    samples = [SortedSamples.from_samples(side.samples, statistic) for side in (before, after)]
    baseline, current = (side.estimate if side.size else None for side in samples)
    estimate = _compute_point_estimate(name, before, after, rule, baseline, current)
    estimate = estimate._replace(statistic=None if statistic == "median" else statistic)
    if estimate.note or rule.exact:
        return estimate
    required_count = get_min_sample_count(statistic)
    if any(0 < side.size < required_count for side in samples):
        note = f"Its {statistic} needs {required_count:,} samples a side. Record more."
        return estimate._replace(verdict="inconclusive", note=note)
    if has_repeats and estimate.verdict != "new":
        estimate = estimate._replace(evidence="samples")
    estimate = apply_uncertainty(estimate, samples[0], samples[1], rolling_baseline, metric_count)
    return require_bounds(estimate, samples[0], samples[1], rolling_baseline)


def _compute_point_estimate(
    name: str,
    before: Measurement,
    after: Measurement,
    rule: Rule,
    baseline: float | None,
    current: float | None,
) -> MetricEstimate:
    """Estimate from the two values alone. Noise cannot change an estimate that has a note."""
    unit = before.unit or after.unit
    if baseline is None or current is None or before.unit != after.unit:
        estimate = MetricEstimate(name, unit, rule, "inconclusive", "single", baseline, current)
        return _explain_incomparable(estimate, before, after)
    verdict, note = judge_values(baseline, current, rule)
    if before.version and after.version and before.version != after.version:
        verdict, note = "inconclusive", _DIFFERENT_VERSIONS_NOTE
    change = compute_percent_change(baseline, current)
    return MetricEstimate(name, unit, rule, verdict, "single", baseline, current, change, note=note)


def _explain_incomparable(
    estimate: MetricEstimate, before: Measurement, after: Measurement
) -> MetricEstimate:
    if estimate.current is None:
        note = f"It is {after.status} in the current results."
        return estimate._replace(verdict="missing", note=note)
    if before.status in _UNMEASURED_STATUSES:
        return estimate._replace(verdict="new")
    if estimate.baseline is None:
        note = f"Its baseline is {before.status}. Measure the baseline again."
        return estimate._replace(note=note)
    units = f"{before.unit or 'none'} to {after.unit or 'none'}"
    note = f"Its unit changed from {units}. Measure both sides alike."
    return estimate._replace(current=None, note=note)


def _warn_of_overridden_directions(estimates: list[MetricEstimate], policy: Policy) -> list[str]:
    """Name the metrics for which the policy's default direction contradicts the name."""
    if not policy.direction:
        return []
    without_default = policy.model_copy(update={"direction": None})
    names = [
        estimate.name
        for estimate in estimates
        if estimate.rule.direction == policy.direction
        and infer_direction(estimate.name, estimate.unit) not in (None, policy.direction)
        and without_default.get_rule(estimate.name, estimate.unit).direction != policy.direction
    ]
    if not names:
        return []
    return [
        f"Judged as {policy.direction}, although the name suggests the opposite: "
        f"{format_names(names)}. Set one metric's direction with --direction NAME=DIRECTION."
    ]


def _apply_history_rules(
    estimate: MetricEstimate, rolling_baseline: RollingBaseline | None
) -> MetricEstimate:
    """Account for a baseline that is a level: it lags behind a step, and needs enough commits."""
    if rolling_baseline is None or estimate.current is None:
        return estimate
    previous = rolling_baseline.last
    verdict, note = judge_values(previous, estimate.current, estimate.rule)
    if estimate.rule.exact:
        change = compute_percent_change(previous, estimate.current)
        return estimate._replace(verdict=verdict, baseline=previous, change=change, note=note)
    if rolling_baseline.commits < MIN_BASELINE_COMMITS:
        commit_count = format_count(rolling_baseline.commits, "earlier commit")
        note = f"It has {commit_count} and needs {MIN_BASELINE_COMMITS}. Ingest more."
        return estimate._replace(verdict="inconclusive", note=note)
    if estimate.verdict == "regressed" and verdict != "regressed":
        return estimate._replace(verdict="inconclusive", note=_INHERITED_REGRESSION_NOTE)
    return estimate
