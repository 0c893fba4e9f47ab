"""How noise, known from samples or from history, qualifies a verdict on recorded results."""

import math

from guardian.decision.verdicts import MetricEstimate
from guardian.model.change import get_regression_sign
from guardian.model.units import format_value
from guardian.stats.prediction_interval import MIN_BASELINE_COMMITS, RollingBaseline
from guardian.stats.two_sample import SortedSamples, are_samples_separated, compute_margin_of_error

_HISTORY_NOISE_NOTE = (
    "Its history shows that noise could explain it. `guardian gate` would settle it."
)
_MORE_SAMPLES_ADVICE = "Record more samples, or measure with `guardian gate`."


def apply_uncertainty(
    estimate: MetricEstimate,
    baseline: SortedSamples,
    current: SortedSamples,
    rolling_baseline: RollingBaseline | None,
    metric_count: int,
) -> MetricEstimate:
    """Add the interval, and withdraw a regression or an improvement that noise could explain."""
    before, after = estimate.baseline, estimate.current
    if before is None or after is None:
        return estimate
    difference = abs(after - before)
    noise_note = None
    if (margin := compute_margin_of_error(baseline, current)) is not None:
        change = estimate.change
        if change is not None and before and math.isfinite(half := margin / abs(before) * 100):
            estimate = estimate._replace(interval=(change - half, change + half))
        if 0 < difference <= margin and not are_samples_separated(baseline, current):
            count = 2 * min(baseline.size, current.size) * min(margin / difference, 1000) ** 2
            noise_note = (
                f"Noise could explain it. About {count:,.0f} samples a side would settle it."
            )
        elif difference > estimate.rule.floor and _is_improvement(estimate, after - before):
            estimate = estimate._replace(verdict="improved")
    # Samples from one run do not show how much runs differ, so history can overrule them.
    if rolling_baseline and rolling_baseline.commits >= MIN_BASELINE_COMMITS:
        is_noise = difference <= rolling_baseline.compute_prediction_margin(
            before, after, metric_count
        )
        if baseline.size == 1 or (is_noise and not noise_note and estimate.verdict == "regressed"):
            estimate = estimate._replace(evidence="history", interval=None)
        noise_note = noise_note or (_HISTORY_NOISE_NOTE if is_noise else None)
    if noise_note and estimate.verdict == "regressed":
        return estimate._replace(verdict="inconclusive", note=noise_note)
    return estimate._replace(verdict="ok") if noise_note else estimate


def require_bounds(
    estimate: MetricEstimate,
    baseline: SortedSamples,
    current: SortedSamples,
    rolling_baseline: RollingBaseline | None,
) -> MetricEstimate:
    """Make an estimate inconclusive if it meets a limit or a waiver, but its bound does not."""
    rule, value = estimate.rule, estimate.current
    if value is None or (rule.max is None and rule.min is None and not rule.waiver):
        return estimate
    notes = []
    for limit, sign in ((rule.max, 1), (rule.min, -1)):
        if limit is None or sign * (value - limit) > 0:
            continue
        margin = _compute_bound(current, baseline, sign, rolling_baseline)
        if sign * (value - limit) + margin > 0:
            shown_limit = format_value(limit, estimate.unit)
            notes.append(f"Noise leaves open whether it is within its limit of {shown_limit}.")
    if estimate.verdict == "regressed":
        waiver = rule.active_waiver
        if not waiver or estimate.change is None or abs(estimate.change) > waiver.up_to:
            return estimate
        if not _is_waiver_confirmed(estimate, waiver.up_to, baseline, current, rolling_baseline):
            notes.append(f"Noise leaves open whether it is within its waiver of {waiver.up_to:g}%.")
    if not notes:
        return estimate
    return estimate._replace(verdict="inconclusive", note=" ".join([*notes, _MORE_SAMPLES_ADVICE]))


def _is_improvement(estimate: MetricEstimate, difference: float) -> bool:
    direction = estimate.rule.direction
    return direction is not None and get_regression_sign(direction) * difference < 0


def _is_waiver_confirmed(
    estimate: MetricEstimate,
    limit_percent: float,
    baseline: SortedSamples,
    current: SortedSamples,
    rolling_baseline: RollingBaseline | None,
) -> bool:
    """The two sides' bounds are combined in quadrature (the MOVER interval of Zou and Donner)."""
    assert estimate.baseline is not None
    assert estimate.current is not None
    assert estimate.change is not None
    sign = 1 if estimate.current > estimate.baseline else -1
    margin = math.hypot(
        _compute_bound(current, baseline, sign, rolling_baseline),
        _compute_bound(baseline, current, -sign, rolling_baseline)
        * abs(estimate.current / estimate.baseline),
    )
    return abs(estimate.change) + margin / abs(estimate.baseline) * 100 <= limit_percent


def _compute_bound(
    samples: SortedSamples,
    other_side: SortedSamples,
    sign: int,
    rolling_baseline: RollingBaseline | None,
) -> float:
    """How far the true value may lie from the estimate of `samples`, upwards for `sign` 1.

    A single sample is assumed to have the other side's spread.
    """
    if samples.size == 1 and other_side.size > 1:
        bound = other_side.compute_bound(sign) * math.sqrt(other_side.size)
    else:
        bound = samples.compute_bound(sign)
    if rolling_baseline and rolling_baseline.commits >= MIN_BASELINE_COMMITS:
        # The prediction margin is for the difference of two runs, which has √2 times the noise.
        margin = rolling_baseline.compute_prediction_margin(samples.estimate, sign * math.inf, 1)
        return max(bound, margin / math.sqrt(2))
    return bound
