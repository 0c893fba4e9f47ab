"""A loop's forecast from its baseline: noise, smallest detectable gain and time per attempt."""

import math
import statistics
from collections.abc import Mapping

import polars as pl

from guardian.benchmark.lanes import MAX_LANE_COUNT, list_cpus
from guardian.benchmark.sampler import ImprovementTarget
from guardian.benchmark.session import BenchmarkSession
from guardian.config.policy import Policy
from guardian.decision.paired import KEEP_ERROR_RATES
from guardian.model.change import compute_percent_change
from guardian.model.comparison_result import ComparisonResult
from guardian.model.errors import GuardianError
from guardian.model.text import format_count
from guardian.workflows.optimization.candidate_decision import find_metric
from guardian.workflows.optimization.details import Forecast
from guardian.workflows.samples import select_evidence

# A pair at most doubles the e-value, which must reach 1 / alpha.
MIN_PAIRS_TO_KEEP = math.ceil(math.log2(1 / KEEP_ERROR_RATES.alpha))
# A gain g under noise s takes about this many times (s / g)² further pairs. The optimal bet needs
# 2 ln(1 / alpha) = 9.2 of them, and the rest pays for estimating that bet.
_PAIRS_PER_VARIANCE = 14
_NOISE_PAIR_COUNT = 12
_NOISE_SECONDS = 5


def create_forecast(
    session: BenchmarkSession,
    commit: str,
    baseline: ComparisonResult,
    target: ImprovementTarget,
    policy: Policy,
    check_seconds: float,
    sampling_seconds: float,
) -> Forecast:
    """`baseline` compares `commit` with itself, and took `sampling_seconds`.

    Raises GuardianError if the budget or the sampling limits cannot fit the pairs for one keep.
    """
    if session.config.policy.get_rule(target.metric).exact:
        return Forecast(attempt_seconds=check_seconds + sampling_seconds, noise_percent=0)
    changes = _list_pair_changes(baseline, target.metric)
    pair_seconds = sampling_seconds / _count_pairs(baseline, target.metric)
    metric = find_metric(baseline.comparison, target.metric)
    is_sequential = metric is None or metric.schedule == "sequential"
    # Only what is impossible is refused, so assume that concurrent pairs get every core.
    lane_count = 1 if is_sequential else min(len(list_cpus()), MAX_LANE_COUNT)
    _require_pairs_to_keep(_list_pair_limits(session, check_seconds, pair_seconds / lane_count))
    if any(changes) and pair_seconds * MIN_PAIRS_TO_KEEP < _NOISE_SECONDS:
        limits = session.limits.with_options(
            min_pairs=_NOISE_PAIR_COUNT, max_pairs=_NOISE_PAIR_COUNT, max_seconds=_NOISE_SECONDS
        )
        result = session.compare(
            commit, commit, checks=(), improvement_target=target, limits=limits, policy=policy
        )
        changes += _list_pair_changes(result, target.metric)
    affordable_pairs = min(_list_pair_limits(session, check_seconds, pair_seconds).values())
    if not changes:
        return Forecast(attempt_seconds=check_seconds + (MIN_PAIRS_TO_KEEP + 1) * pair_seconds)
    # The true change is 0, and the test clips outliers, so the scaled median deviation is used.
    noise_percent = statistics.median(map(abs, changes)) / statistics.NormalDist().inv_cdf(0.75)
    detectable_gain = estimate_detectable_gain(noise_percent, affordable_pairs)
    expected_pairs = min(estimate_pair_count(noise_percent, target.percent), affordable_pairs)
    return Forecast(
        attempt_seconds=check_seconds + (expected_pairs + 1) * pair_seconds,
        noise_percent=noise_percent,
        detectable_gain_percent=detectable_gain,
    )


def estimate_pair_count(noise_percent: float, gain_percent: float) -> float:
    """The median number of pairs until a gain of `gain_percent` is kept."""
    if not noise_percent:
        return MIN_PAIRS_TO_KEEP
    if not gain_percent:
        return math.inf
    return MIN_PAIRS_TO_KEEP + _PAIRS_PER_VARIANCE * (noise_percent / gain_percent) ** 2


def estimate_detectable_gain(noise_percent: float, pair_count: float) -> float:
    """The inverse of `estimate_pair_count`: the gain that `pair_count` pairs keep half the time."""
    return noise_percent * math.sqrt(_PAIRS_PER_VARIANCE / max(1, pair_count - MIN_PAIRS_TO_KEEP))


def _list_pair_limits(
    session: BenchmarkSession, check_seconds: float, pair_seconds: float
) -> dict[str, float]:
    """The number of pairs that each setting allows one attempt."""
    limits = session.limits
    minutes = session.config.budget.minutes
    pair_limits = {
        f"benchmark.max_pairs={limits.max_pairs}": limits.max_pairs,
        f"budget.minutes={minutes:g}": (minutes * 60 - check_seconds) / pair_seconds,
    }
    if limits.max_seconds:
        setting = f"benchmark.max_seconds={limits.max_seconds:g}"
        pair_limits[setting] = limits.max_seconds / pair_seconds
    return pair_limits


def _require_pairs_to_keep(pair_limits: Mapping[str, float]) -> None:
    for setting, pair_count in pair_limits.items():
        if pair_count < MIN_PAIRS_TO_KEEP:
            raise GuardianError(
                f"No change could ever be kept: that takes at least {MIN_PAIRS_TO_KEEP} pairs, and "
                f"{setting} allows {format_count(max(0, int(pair_count)), 'pair')}. Raise it, or "
                "set `exact = true` in the metric's policy rule if it has no noise."
            )


def _count_pairs(result: ComparisonResult, metric_name: str) -> int:
    """All pairs that were run, including the warm-up and probes."""
    return max(1, result.measurements.filter(name=metric_name)["pair"].n_unique())


def _list_pair_changes(result: ComparisonResult, metric_name: str) -> list[float]:
    """The change in percent within each pair that counted as evidence."""
    if (metric := find_metric(result.comparison, metric_name)) is None:
        return []
    samples = select_evidence(result.measurements, metric).filter(pl.col("pair") > 0)
    samples = samples.drop_nulls("value")
    pairs = samples.filter(side="baseline").join(samples.filter(side="current"), on="pair")
    changes = (compute_percent_change(*pair) for pair in pairs["value", "value_right"].rows())
    return [change for change in changes if change is not None]
