"""Checking every pair of an experiment against thresholds."""

from collections.abc import Iterator, Sequence

import polars as pl

from guardian.model.experiment import SCORES, ExperimentDesign
from guardian.model.record import Record
from guardian.model.run import Attempt, Run
from guardian.workflows.experiment.analysis import describe_evidence_origin, group_trial_pairs
from guardian.workflows.experiment.contrasts import ScoredTrial
from guardian.workflows.experiment.schema import GatePolicy, Thresholds


class ThresholdCheckResult(Record):
    """`violations` are thresholds that a pair broke. `missing` is evidence that is not there."""

    run_id: str
    label: str
    policy_id: str
    pairs: int
    passed: bool
    violations: tuple[str, ...]
    missing: tuple[str, ...]

    @property
    def exit_code(self) -> int:
        return 1 if self.violations else 3 if self.missing else 0


def check_thresholds(
    run: Run, attempts: Sequence[Attempt], measurements: pl.DataFrame, policy: GatePolicy | None
) -> ThresholdCheckResult:
    """Without a policy, each condition must pass wherever the control does."""
    default_thresholds = Thresholds(require_sigmap_correct_if_raw_correct=True)
    thresholds = policy.thresholds if policy else default_thresholds
    design = ExperimentDesign.from_run(run)
    control, *other_conditions = design.conditions
    pairs, missing = group_trial_pairs(design, attempts, measurements)
    violations: list[str] = []
    for pair_id, pair in pairs.items():
        for condition in other_conditions:
            for is_violation, message in _check_pair(pair[control], pair[condition], thresholds):
                messages = violations if is_violation else missing
                messages.append(f"{pair_id}, {condition}: {message}")
    if not any(trial.result.passed for pair in pairs.values() for trial in pair.values()):
        missing.append("No attempt in a complete pair passed, so nothing shows correctness")
    return ThresholdCheckResult(
        run_id=run.run_id,
        label=describe_evidence_origin(run),
        policy_id=policy.policy_id if policy else "correctness",
        pairs=len(pairs),
        passed=not violations and not missing,
        violations=tuple(violations),
        missing=tuple(missing),
    )


def _check_pair(
    control: ScoredTrial, trial: ScoredTrial, thresholds: Thresholds
) -> Iterator[tuple[bool, str]]:
    """(True, message) for a violated threshold, and (False, message) for missing evidence."""
    has_regressed = control.result.passed and not trial.result.passed
    if thresholds.require_sigmap_correct_if_raw_correct and has_regressed:
        yield True, f"it failed where {control.result.condition} passed"
    max_ratios = {
        "runtime_seconds": thresholds.max_runtime_ratio,
        "input_tokens": thresholds.max_input_tokens_ratio,
        "uncached_input_tokens": thresholds.max_uncached_input_tokens_ratio,
        "output_tokens": thresholds.max_output_tokens_ratio,
    }
    for name, max_ratio in max_ratios.items():
        if max_ratio is None:
            continue
        label = SCORES[name].label.lower()
        if not control.scores.get(name) or name not in trial.scores:
            yield False, f"the ratio of {label} is unknown"
        elif (ratio := trial.scores[name] / control.scores[name]) > max_ratio:
            yield True, f"the ratio of {label} is {ratio:.4g}, above {max_ratio:g}"
    unexpected_files = trial.result.unexpected_files
    max_files = thresholds.max_unexpected_files
    if max_files is not None and len(unexpected_files) > max_files:
        yield True, f"more than {max_files} unexpected: {', '.join(unexpected_files[:10])}"
    for result in (control.result, trial.result) if thresholds.require_worktree_cleanup else ():
        if not result.cleaned:
            is_known = result.cleaned is not None
            yield is_known, f"nothing shows that the checkout of {result.condition} was removed"
