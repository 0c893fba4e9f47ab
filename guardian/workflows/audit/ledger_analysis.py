"""Which of a ledger's keeps its own values support."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from guardian.config.policy import Policy
from guardian.formats.ledgers.detail import LedgerDetail
from guardian.model.change import compute_percent_change, get_regression_sign
from guardian.model.errors import GuardianError
from guardian.model.optimization import AttemptMetrics, OptimizationGoal
from guardian.model.run import Attempt, Run
from guardian.model.text import format_count
from guardian.model.units import Direction
from guardian.stats.trial_noise import compute_noise_threshold
from guardian.workflows.audit.records import AcceptedTrial, Audit, AuditSegment, SupportVerdict

_MIN_NOISE_TRIALS = 5  # non-improving trials that the verdict `within noise` requires
_COUNT_METRIC = re.compile(
    r"\b(tests?|count|size|bytes|lines|loc|errors|warnings|failures|passed|passing|gaps?|issues"
    r"|violations|findings|allocs|allocations|instructions|gates|gas|queries)\b"
)
_NOISY_METRIC = re.compile(
    r"\b([nµμum]?s|secs?|seconds|minutes|time|latency|duration|runtime|elapsed|wall|cpu|per"
    r"|throughput|[qrtf]ps|ops|rss|memory|peak|heap)\b"
)


class _Challenge(NamedTuple):
    """A trial that has a value, with the incumbent at that time."""

    attempt: Attempt
    value: float
    incumbent: Attempt
    incumbent_value: float


class _GainScale(NamedTuple):
    """A scale on which a gain is a positive difference: logarithmic for positive values."""

    sign: int
    is_logarithmic: bool

    def transform_value(self, value: float) -> float:
        return self.sign * (math.log(max(value, 1e-300)) if self.is_logarithmic else value)

    def compute_gain(self, before: float, after: float) -> float:
        return self.transform_value(after) - self.transform_value(before)

    def convert_to_percent(self, gain: float, baseline: float) -> float | None:
        if self.is_logarithmic:
            return compute_percent_change(1, math.exp(min(self.sign * gain, 700)))
        return compute_percent_change(baseline, baseline + self.sign * gain)


def analyze_ledger(
    run: Run,
    attempts: Sequence[Attempt],
    policy: Policy | None = None,
    direction: Direction | None = None,
    exact: bool = False,
) -> Audit:
    """Judge each keep. `direction` replaces an inferred one; `policy` can mark metrics as exact."""
    detail = LedgerDetail.from_run(run)
    if not detail.trajectory or not detail.trajectory.metric:
        raise GuardianError(
            f"Run {run.run_id} ({run.kind}) claims no gains in a metric. Give a loop, or a ledger "
            "that `guardian ingest` has imported."
        )
    trials: dict[int, list[Attempt]] = {}
    for attempt in attempts:
        trials.setdefault(AttemptMetrics.from_attempt(attempt).segment, []).append(attempt)
    goals = {
        index: detail.segments[index] if detail.segments else detail.trajectory for index in trials
    }
    challenges = {index: _list_challenges(trials[index]) for index in trials}
    segments = []
    warnings = []
    for index, goal in goals.items():
        if direction and (goal.direction_guessed or not goal.direction):
            goal = goal.model_copy(update={"direction": direction})
        elif goal.direction_guessed:
            better = "lower" if goal.direction == "higher_is_worse" else "higher"
            warnings.append(f"Inferred that {better} {goal.metric} is better. Set --direction.")
        same_metric = [
            challenge
            for other_index, other_goal in goals.items()
            if other_goal.metric == goal.metric
            for challenge in challenges[other_index]
        ]
        is_declared_exact = exact or (policy or Policy()).get_rule(goal.metric or "").exact
        is_exact = is_declared_exact or _infer_exactness(goal, same_metric)
        segments.append(_analyze_segment(index, goal, is_exact, trials[index], challenges[index]))
    return Audit(
        source=run.run_id,
        title=run.title,
        segments=tuple(segments),
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _get_gain_sign(goal: OptimizationGoal) -> int:
    return -get_regression_sign(goal.direction) if goal.direction else 1


def _compute_gain_percent(
    goal: OptimizationGoal, before: float | None, after: float | None
) -> float | None:
    if not before or after is None or goal.direction is None:
        return None
    change = compute_percent_change(before, after)
    return None if change is None else _get_gain_sign(goal) * change + 0.0


def _get_value(attempt: Attempt) -> float | None:
    return AttemptMetrics.from_attempt(attempt).value


def _becomes_incumbent(attempt: Attempt) -> bool:
    return attempt.role == "baseline" or attempt.decision == "keep"


def _list_challenges(attempts: Sequence[Attempt]) -> list[_Challenge]:
    challenges = []
    incumbent: tuple[Attempt, float] | None = None
    for attempt in attempts:
        value = _get_value(attempt)
        if value is None or attempt.decision in ("failed", "rejected"):
            continue
        if incumbent:
            challenges.append(_Challenge(attempt, value, *incumbent))
        if _becomes_incumbent(attempt):
            incumbent = (attempt, value)
    return challenges


def _infer_exactness(goal: OptimizationGoal, challenges: Sequence[_Challenge]) -> bool:
    """True for a count, or for a value that most non-improving trials repeat exactly.

    A timing is never exact: repeated timings are only rounded.
    """
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", f"{goal.metric} {goal.unit or ''}").lower()
    if _NOISY_METRIC.search(name):
        return False
    value_pairs = [(challenge.incumbent_value, challenge.value) for challenge in challenges]
    is_integral = all(float(value).is_integer() for pair in value_pairs for value in pair)
    if is_integral and _COUNT_METRIC.search(name):
        return True
    gains = [_get_gain_sign(goal) * (after - before) for before, after in value_pairs]
    tie_count = gains.count(0)
    return tie_count >= 2 and 2 * tie_count > sum(gain <= 0 for gain in gains)


def _analyze_segment(
    index: int,
    goal: OptimizationGoal,
    is_exact: bool,
    attempts: Sequence[Attempt],
    challenges: Sequence[_Challenge],
) -> AuditSegment:
    incumbents = list(filter(_becomes_incumbent, attempts))
    values = [value for value in map(_get_value, incumbents) if value is not None]
    scale = _GainScale(_get_gain_sign(goal), all(value > 0 for value in values))
    by_number = {challenge.attempt.number: challenge for challenge in challenges}
    gains = {
        number: scale.compute_gain(challenge.incumbent_value, challenge.value)
        for number, challenge in by_number.items()
    }
    # A tie is a rounded value, whose true distance is taken as half of the resolution.
    tie_distance = _compute_resolution(scale, challenges) / 2
    distances = {number: -gain or tie_distance for number, gain in gains.items() if gain <= 0}
    # A gain no larger than an observed loss is consistent with noise, and adds a degree of freedom.
    max_distance = max(distances.values(), default=0)
    degrees_of_freedom = sum(gain <= max_distance for gain in gains.values())
    keeps = []
    for attempt in incumbents:
        if attempt.role == "baseline":
            continue
        number = attempt.number
        challenge = by_number.get(number)
        before = challenge.incumbent_value if challenge else None
        threshold = (
            0.0 if is_exact else compute_noise_threshold(distances, number, degrees_of_freedom)
        )
        noise_trial_count = len(distances) - (number in distances)
        verdict, reason = _judge_keep(goal, gains.get(number), threshold, noise_trial_count)
        keeps.append(
            AcceptedTrial(
                number=number,
                commit=attempt.commit,
                previous_commit=challenge.incumbent.commit if challenge else None,
                summary=AttemptMetrics.from_attempt(attempt).summary,
                before=before,
                value=_get_value(attempt),
                gain_percent=_compute_gain_percent(goal, before, _get_value(attempt)),
                needed_percent=_convert_to_percent(goal, scale, threshold, before),
                verdict=verdict,
                reason=reason,
            )
        )
    baseline = values[0] if values else None
    final = values[-1] if values else None
    claimed_percent = _compute_gain_percent(goal, baseline, final)
    supported_percent = None
    if claimed_percent is not None:
        supported_gain = sum(gains[keep.number] for keep in keeps if keep.verdict == "supported")
        supported_percent = _convert_to_percent(goal, scale, supported_gain, baseline) or 0.0
        supported_percent = min(supported_percent, max(claimed_percent, 0.0))
    median_loss = -median(distances.values()) if distances else None
    return AuditSegment(
        segment=index,
        metric=goal.metric,
        unit=goal.unit,
        direction=goal.direction,
        trials=len(attempts),
        baseline=baseline,
        final=final,
        exact=is_exact,
        noise_percent=0.0 if is_exact else _convert_to_percent(goal, scale, median_loss, baseline),
        claimed_percent=claimed_percent,
        supported_percent=supported_percent,
        keeps=tuple(keeps),
    )


def _compute_resolution(scale: _GainScale, challenges: Sequence[_Challenge]) -> float:
    """The smallest difference between two distinct values, on `scale`."""
    values = {value for item in challenges for value in (item.incumbent_value, item.value)}
    positions = sorted(map(scale.transform_value, values))
    return min((high - low for low, high in pairwise(positions)), default=0.0)


def _convert_to_percent(
    goal: OptimizationGoal, scale: _GainScale, difference: float | None, baseline: float | None
) -> float | None:
    """The magnitude of `difference` in percent of `baseline`."""
    if difference is None or baseline is None or goal.direction is None:
        return None
    percent = scale.convert_to_percent(difference, baseline)
    return percent and abs(percent)


def _judge_keep(
    goal: OptimizationGoal, gain: float | None, threshold: float | None, noise_trial_count: int
) -> tuple[SupportVerdict, str]:
    """`noise_trial_count` counts the other trials of the segment that gained nothing."""
    if gain is None:
        return "not decidable", "The trial or its incumbent has no value."
    if goal.direction is None:
        return "not decidable", "The metric's direction is unknown. Set --direction."
    if threshold is None:
        return "not decidable", "Every trial gained, so the noise cannot be estimated."
    if gain > threshold:
        return "supported", "The gain exceeds the noise." if threshold else "The metric is exact."
    if gain < -threshold or not threshold:
        return "not decidable", "It did not improve the metric, so it was kept for another reason."
    if noise_trial_count < _MIN_NOISE_TRIALS:
        return "not decidable", (
            f"Only {format_count(noise_trial_count, 'trial')} gained nothing, and estimating the "
            f"noise takes {_MIN_NOISE_TRIALS}."
        )
    if gain <= 0:
        return "within noise", "It is no better than its incumbent."
    return "within noise", "Trials that gained nothing varied about as much."
