"""Paired tests between the control and one condition: correctness first, then cost."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import Literal, NamedTuple

from guardian.model.experiment import SCORES, Contrast, PairedEffect, PassTransitions, TrialResult
from guardian.stats.confidence_sequence import compute_median_interval

# Repetitions of one task are correlated, so a few concordant pairs are weaker than they look.
MIN_CLAIM_PAIRS = 10
_MAX_FORECAST_PAIRS = 300


class ScoredTrial(NamedTuple):
    result: TrialResult
    scores: dict[str, float]


def compute_contrast(condition: str, pairs: Sequence[tuple[ScoredTrial, ScoredTrial]]) -> Contrast:
    """Each pair is the control's trial and the condition's.

    An attempt that fails early is cheap, so costs are compared only where both passed.
    """
    counts = Counter((control.result.passed, other.result.passed) for control, other in pairs)
    transitions = PassTransitions(
        both_passed=counts[True, True],
        control_only=counts[True, False],
        condition_only=counts[False, True],
        both_failed=counts[False, False],
    )
    passed_pairs = [pair for pair in pairs if all(trial.result.passed for trial in pair)]
    effects = (_compute_effect(name, passed_pairs) for name in SCORES if SCORES[name].is_cost)
    return Contrast(
        condition=condition,
        pairs=len(pairs),
        transitions=transitions,
        correctness=_test_correctness(transitions, len(pairs)),
        effects=tuple(filter(None, effects)),
    )


def _test_correctness(
    transitions: PassTransitions, pair_count: int
) -> Literal["better", "worse", "undecided"]:
    """A sequential McNemar test: the sign test on the pairs in which exactly one attempt passed."""
    signs = [1] * transitions.condition_only + [-1] * transitions.control_only
    sign = _get_median_sign(signs) if pair_count >= MIN_CLAIM_PAIRS else 0
    return "better" if sign > 0 else "worse" if sign < 0 else "undecided"


def _compute_effect(
    name: str, pairs: Sequence[tuple[ScoredTrial, ScoredTrial]]
) -> PairedEffect | None:
    """None if no pair has the score on both sides."""
    values_by_task: dict[str, list[tuple[float, float]]] = {}
    for control, other in pairs:
        if name in control.scores and name in other.scores:
            task_values = values_by_task.setdefault(control.result.task, [])
            task_values.append((control.scores[name], other.scores[name]))
    values = [pair for task_values in values_by_task.values() for pair in task_values]
    if not values:
        return None
    differences = [after - before for before, after in values]
    change_percent = interval_percent = None
    if min(map(min, values)) > 0:
        log_ratios = [math.log(after / before) for before, after in values]
        change_percent = _convert_to_percent(median(log_ratios))
        if interval := compute_median_interval(log_ratios):
            interval_percent = _convert_to_percent(interval[0]), _convert_to_percent(interval[1])
    sign = _get_median_sign(differences) if len(values) >= MIN_CLAIM_PAIRS else 0
    return PairedEffect(
        score=name,
        pairs=len(values),
        lower_in=sum(difference < 0 for difference in differences),
        higher_in=sum(difference > 0 for difference in differences),
        median_delta=median(differences),
        interval=compute_median_interval(differences),
        change_percent=change_percent,
        interval_percent=interval_percent,
        verdict="lower" if sign < 0 else "higher" if sign > 0 else "undecided",
        pairs_needed=None if sign else _forecast_pair_count(differences),
        worse_tasks=tuple(
            task
            for task, task_values in values_by_task.items()
            if median(after for _, after in task_values)
            > median(before for before, _ in task_values)
        ),
    )


def _get_median_sign(values: Sequence[float]) -> int:
    """-1 or 1 if the median's confidence interval is entirely below or above zero, else 0."""
    interval = compute_median_interval(values)
    return (interval[0] > 0) - (interval[1] < 0) if interval else 0


def _forecast_pair_count(differences: list[float]) -> int | None:
    """The size at which copies of the whole sample would give a verdict."""
    for copy_count in range(1, _MAX_FORECAST_PAIRS // len(differences) + 1):
        sample = differences * copy_count
        if len(sample) >= MIN_CLAIM_PAIRS and _get_median_sign(sample):
            return len(sample)
    return None


def _convert_to_percent(log_ratio: float) -> float:
    return 100 * math.expm1(log_ratio)
