"""Running the attempts that the lake lacks, each stored as soon as it ends."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from guardian.execution.checkout_manager import CheckoutManager
from guardian.lake import Lake
from guardian.lake.run_writer import RunWriter
from guardian.model.experiment import ExperimentDesign, TrialDetail, format_pair_id
from guardian.model.machine import get_local_machine_name
from guardian.model.progress import ProgressCallback, ProgressEvent, ignore_progress
from guardian.model.record import Record
from guardian.model.run import Attempt, Run
from guardian.model.text import format_count
from guardian.workflows.experiment.plan import ExperimentPlan
from guardian.workflows.experiment.preflight import check_prerequisites
from guardian.workflows.experiment.trial import run_trial
from guardian.workflows.ingest.ledgers import find_stored_run


class ExperimentLimits(NamedTuple):
    """For one call. They stop the next attempt, as cutting one short would bias its condition."""

    attempts: int | None = None
    minutes: float | None = None
    tokens: int | None = None


class ExperimentProgress(Record):
    """`status` is `done` once the lake holds all `planned` attempts, else `incomplete`.

    `stopped` is why this call ended before its shard was complete.
    """

    run_id: str
    status: str
    planned: int
    finished: int
    new: int
    stopped: str | None
    warnings: tuple[str, ...]


def run_experiment(
    plan: ExperimentPlan,
    lake: Lake,
    limits: ExperimentLimits | None = None,
    shard: tuple[int, int] = (1, 1),
    progress: ProgressCallback = ignore_progress,
) -> ExperimentProgress:
    """Start or resume an experiment. `shard` is (index from 1, shard count)."""
    started = time.monotonic()
    limits = limits or ExperimentLimits()
    limits = limits._replace(tokens=limits.tokens or plan.config.budget.tokens)
    writer = RunWriter(lake)
    stored_numbers = {attempt.number for attempt in lake.attempts(plan.run_id)}
    pending = [
        trial for trial in plan.schedule_trials(*shard) if trial.number not in stored_numbers
    ]
    warnings = []
    if pending:
        warnings = check_prerequisites(plan, lake, progress)
        _save_run_status(plan, lake, "running")
    new_attempts: list[Attempt] = []
    stop_reason = None
    status = "interrupted"
    try:
        with ExitStack() as stack:
            managers: dict[str, CheckoutManager] = {}
            for index, trial in enumerate(pending, 1):
                stop_reason = _get_stop_reason(
                    plan, limits, new_attempts, time.monotonic() - started
                )
                if stop_reason:
                    break
                task_name = trial.resolved_task.name
                label = f"{format_pair_id(task_name, trial.repetition)}, {trial.condition}"
                progress(ProgressEvent("agent", f"{index}/{len(pending)} {label}"))
                if task_name not in managers:
                    manager = plan.create_checkout_manager(trial.resolved_task, lake)
                    managers[task_name] = stack.enter_context(manager)
                new_attempts.append(run_trial(plan, trial, managers[task_name], writer))
        stored_numbers.update(attempt.number for attempt in new_attempts)
        planned_numbers = {trial.number for trial in plan.schedule_trials()}
        status = "done" if planned_numbers <= stored_numbers else "incomplete"
    finally:
        _save_run_status(plan, lake, status)
    return ExperimentProgress(
        run_id=plan.run_id,
        status=status,
        planned=len(planned_numbers),
        finished=len(planned_numbers & stored_numbers),
        new=len(new_attempts),
        stopped=stop_reason,
        warnings=tuple(warnings),
    )


def _get_stop_reason(
    plan: ExperimentPlan, limits: ExperimentLimits, attempts: Sequence[Attempt], seconds: float
) -> str | None:
    turns = list(filter(None, (TrialDetail(**attempt.detail).turn for attempt in attempts)))
    max_failures = plan.config.budget.failures
    if len(attempts) >= (limits.attempts or math.inf):
        return f"It reached the limit of {format_count(len(attempts), 'attempt')}."
    if seconds >= 60 * (limits.minutes or math.inf):
        return f"It reached the limit of {limits.minutes:g} minutes."
    if limits.tokens and not all(turn.usage for turn in turns):
        return "The agent did not report its tokens, so the token limit cannot be enforced."
    if sum(turn.usage.total_tokens for turn in turns if turn.usage) >= (limits.tokens or math.inf):
        return f"It reached the limit of {format_count(limits.tokens or 0, 'token')}."
    if len(turns) >= max_failures and all(turn.error for turn in turns[-max_failures:]):
        return f"The agent failed {max_failures} times in a row. {turns[-1].error}"
    return None


def _save_run_status(plan: ExperimentPlan, lake: Lake, status: str) -> None:
    stored_run = find_stored_run(lake, plan.run_id)
    if stored_run is None:
        run = Run(
            run_id=plan.run_id,
            kind="experiment",
            status=status,
            title=plan.name,
            machine=get_local_machine_name(),
            detail=plan.design.to_detail(),
        )
        files = {name: path.read_bytes() for name, path in plan.files.items()}
        RunWriter(lake).store_run(run, files)
        return
    # A plan only grows, so that asking for fewer pairs hides no missing one.
    stored_repetitions = ExperimentDesign.from_run(stored_run).repetitions
    repetitions = {
        task: max(count, stored_repetitions[task])
        for task, count in plan.design.repetitions.items()
    }
    detail = plan.design.model_copy(update={"repetitions": repetitions}).to_detail()
    if (stored_run.status, stored_run.detail) != (status, detail):
        RunWriter(lake).store_run(stored_run.create_next_event(status=status, detail=detail))
