"""What an experiment's attempts show. The same attempts, in any order, give the same analysis."""

import re
from collections.abc import Iterator, Sequence
from statistics import median

import polars as pl

from guardian.model.experiment import (
    SCORES,
    Arm,
    Contrast,
    ExperimentAnalysis,
    ExperimentDesign,
    TrialResult,
    format_pair_id,
)
from guardian.model.run import Attempt, Run
from guardian.model.text import format_count
from guardian.workflows.experiment.contrasts import MIN_CLAIM_PAIRS, ScoredTrial, compute_contrast

type TrialPair = dict[str, ScoredTrial]  # by condition

# Durations and addresses differ between repetitions of one failure.
_VOLATILE_TEXT = re.compile(r"\d[\d.]* ?m?s\b|0x[\da-f]+")


def group_trial_pairs(
    design: ExperimentDesign, attempts: Sequence[Attempt], measurements: pl.DataFrame
) -> tuple[dict[str, TrialPair], list[str]]:
    """The complete pairs by id, and a sentence on each incomplete pair."""
    scores: dict[str, dict[str, float]] = {}
    for attempt_id, name, value in measurements["attempt_id", "name", "value"].drop_nulls().rows():
        scores.setdefault(attempt_id, {})[name] = value
    pairs: dict[str, TrialPair] = {
        format_pair_id(task, index + 1): {}
        for task, count in design.repetitions.items()
        for index in range(count)
    }
    for attempt in attempts:
        result = TrialResult.from_attempt(attempt)
        trial = ScoredTrial(result, scores.get(attempt.attempt_id, {}))
        pairs.setdefault(result.pair_id, {})[result.condition] = trial
    complete_pairs = {}
    incomplete_messages = []
    for pair_id, pair in sorted(pairs.items()):
        if missing := [condition for condition in design.conditions if condition not in pair]:
            incomplete_messages.append(f"{pair_id} lacks {', '.join(missing)}")
        else:
            complete_pairs[pair_id] = pair
    return complete_pairs, incomplete_messages


def build_score_table(attempts: Sequence[Attempt], measurements: pl.DataFrame) -> pl.DataFrame:
    """A row for each score of each attempt: task, repetition, condition, passed, name, value."""
    schema = {
        "attempt_id": pl.String,
        "task": pl.String,
        "repetition": pl.Int64,
        "condition": pl.String,
        "passed": pl.Boolean,
    }
    rows = [
        TrialResult.from_attempt(attempt).to_dict() | {"attempt_id": attempt.attempt_id}
        for attempt in attempts
    ]
    return (
        pl.DataFrame(rows, schema=schema)
        .join(measurements["attempt_id", "name", "value"], on="attempt_id")
        .sort("task", "repetition", "condition", "name")
    )


def analyze_experiment(
    run: Run, attempts: Sequence[Attempt], measurements: pl.DataFrame
) -> ExperimentAnalysis:
    design = ExperimentDesign.from_run(run)
    pairs_by_id, incomplete_messages = group_trial_pairs(design, attempts, measurements)
    pairs = list(pairs_by_id.values())
    control, *other_conditions = design.conditions
    pairs_by_task: dict[str, list[TrialPair]] = {}
    for pair in pairs:
        pairs_by_task.setdefault(pair[control].result.task, []).append(pair)
    results = sorted(
        map(TrialResult.from_attempt, attempts), key=lambda item: (item.pair_id, item.condition)
    )
    failed_results = [result for result in results if result.failures or not result.passed]
    contrasts = tuple(
        compute_contrast(condition, [(pair[control], pair[condition]) for pair in pairs])
        for condition in other_conditions
    )
    return ExperimentAnalysis(
        run_id=run.run_id,
        name=design.name,
        label=describe_evidence_origin(run),
        conditions=design.conditions,
        attempts=len(attempts),
        overall=_summarize_arms(design, pairs),
        tasks={task: _summarize_arms(design, group) for task, group in pairs_by_task.items()},
        contrasts=contrasts,
        failures=tuple(map(_describe_failure, failed_results)),
        distinct_failures=tuple(_group_failures(failed_results)),
        incomplete=tuple(incomplete_messages),
        notes=tuple(_build_notes(len(pairs), len(pairs_by_task), contrasts, results)),
    )


def describe_evidence_origin(run: Run) -> str:
    if replay := ExperimentDesign.from_run(run).replay:
        return f"A replay, in which no agent ran. {replay}"
    return {
        "measured": "Measured by Guardian.",
        "self-reported": "Self-reported: imported from another tool's files, and not run again.",
        "scripted": "A replay of a scripted run, in which no model took part.",
    }[run.origin]


def _summarize_arms(design: ExperimentDesign, pairs: Sequence[TrialPair]) -> dict[str, Arm]:
    arms = {}
    for condition in design.conditions:
        trials = [pair[condition] for pair in pairs]
        results = [trial.result for trial in trials]
        values = {
            name: [trial.scores[name] for trial in trials if name in trial.scores]
            for name in SCORES
        }
        arms[condition] = Arm(
            attempts=len(results),
            passed=sum(result.passed for result in results),
            static_checks_failed=sum(result.static_checks_passed is False for result in results),
            out_of_scope=sum(result.passed and bool(result.unexpected_files) for result in results),
            medians={name: median(values[name]) if values[name] else None for name in SCORES},
        )
    return arms


def _describe_failure(result: TrialResult, repeat_count: int = 0) -> str:
    repeats = f" and {repeat_count} more" if repeat_count else ""
    reason = " ".join(result.failures) or "It did not pass."
    return f"{result.pair_id}{repeats}, {result.condition}: {reason}"


def _group_failures(results: Sequence[TrialResult]) -> Iterator[str]:
    groups: dict[tuple[str, str], list[TrialResult]] = {}
    for result in results:
        reason = _VOLATILE_TEXT.sub("", " ".join(result.failures))
        groups.setdefault((result.condition, reason), []).append(result)
    return (_describe_failure(first, len(repeats)) for first, *repeats in groups.values())


def _build_notes(
    pair_count: int, task_count: int, contrasts: Sequence[Contrast], results: Sequence[TrialResult]
) -> Iterator[str]:
    verdicts: set[str] = {contrast.correctness for contrast in contrasts}
    verdicts.update(effect.verdict for contrast in contrasts for effect in contrast.effects)
    if pair_count < MIN_CLAIM_PAIRS:
        yield (
            f"{format_count(pair_count, 'complete pair')} cannot support a claim. That takes at "
            f"least {MIN_CLAIM_PAIRS}, and more when pairs disagree."
        )
    elif verdicts != {"undecided"}:
        yield f"The findings hold for {format_count(task_count, 'task')}, and may not for others."
    if unchanged_count := sum(result.passed and not result.changed_paths for result in results):
        yield (
            f"{format_count(unchanged_count, 'attempt')} passed without changing a file. An "
            "`acceptance_command` in the task would show whether the work was done."
        )
