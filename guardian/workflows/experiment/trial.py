"""One attempt of an experiment: fetch the context, run the agent, and score its patch."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from guardian.agents.turn import AgentSession, TurnResult
from guardian.agents.workspace import Workspace
from guardian.execution.checkout import Checkout
from guardian.execution.checkout_manager import CheckoutManager
from guardian.execution.git import Repository
from guardian.execution.work_directory import create_work_directory
from guardian.lake.run_writer import RunWriter
from guardian.model.errors import BenchmarkError
from guardian.model.experiment import TrialDetail, TrialResult, create_score_measurements
from guardian.model.machine import get_local_machine_name
from guardian.model.measurement_table import build_measurement_frame
from guardian.model.redaction import is_secret_file
from guardian.model.run import Attempt, get_current_time
from guardian.workflows.experiment import context, scoring
from guardian.workflows.experiment.plan import ExperimentPlan, ResolvedTask, ScheduledTrial

_CONTEXT_HEADING = "\n\nContext from the repository, which may help:\n\n"


def run_trial(
    plan: ExperimentPlan, trial: ScheduledTrial, checkouts: CheckoutManager, writer: RunWriter
) -> Attempt:
    """Run and store the attempt. A failure is a result like any other."""
    started_at = get_current_time()
    resolved_task = trial.resolved_task
    task = resolved_task.task
    condition = plan.conditions[trial.condition]
    agent = plan.get_agent(trial.condition)
    base = checkouts.get_checkout(resolved_task.commit)
    result = TrialResult(
        task=resolved_task.name,
        repetition=trial.repetition,
        condition=trial.condition,
        position=trial.position,
        passed=False,
        cleaned=True,
        agent=agent.kind,
        model=agent.model,
    )
    prompt = condition.prompt.replace("{prompt}", task.prompt)
    files: dict[str, bytes] = {}
    scores: dict[str, float | None] = {}
    turn = None
    try:
        if condition.context or condition.sigmap:
            fetch_started = time.monotonic()
            context_text = context.fetch_context(condition, task.prompt, base)
            scores["context_seconds"] = time.monotonic() - fetch_started
            files["context.md"] = context_text.encode()
            prompt += _CONTEXT_HEADING + context_text
    except context.ContextUnavailableError as error:
        result = result.model_copy(update={"failures": (str(error),)})
    else:
        hidden_directories = [*base.context.hidden_directories, base.context.work_directory]
        with create_work_directory() as directory:
            workspace = _create_workspace(plan, base, directory)
            with AgentSession(agent, workspace, hidden_directories) as session:
                turn_result = session.run_attempt(prompt, task.timeout_seconds)
        result = result.model_copy(update={"cleaned": not directory.exists()})
        result = _evaluate_patch(result, resolved_task, turn_result, checkouts)
        turn = turn_result.turn
        files |= turn_result.files
        scores |= _compute_scores(resolved_task, turn_result)
    attempt = Attempt(
        run_id=plan.run_id,
        number=trial.number,
        role="trial",
        started_at=started_at,
        commit=resolved_task.commit,
        machine=get_local_machine_name(),
        decision="passed" if result.passed else "failed",
        reason=" ".join(result.failures) or None,
        detail=TrialDetail(outcome=result, turn=turn).to_dict(),
    )
    measurements = build_measurement_frame(create_score_measurements(**scores))
    attempt = writer.add_attempt(attempt, measurements, files)
    writer.commit()
    return attempt


def _create_workspace(plan: ExperimentPlan, base: Checkout, directory: Path) -> Workspace:
    """A new clone without history, with a copy of what set-up has built.

    The task files are hidden, because they state what is expected.
    """
    source = base.context.repository
    plan_paths = [path.resolve() for path in plan.files.values()]
    entries = Repository(base.root).list_entries("ls-files", "-z", "--others", "--directory")
    untracked_paths = [entry.removesuffix("/") for entry in entries]
    built_paths = [path for path in untracked_paths if path not in base.shared_paths]
    workspace = Workspace(
        source,
        directory,
        history=False,
        hidden_patterns=[
            str(path.relative_to(source.root)) for path in plan_paths if source.root in path.parents
        ],
        shared_paths=base.shared_paths,
        output_paths=built_paths,
    )
    workspace.reset(base.commit)
    for name in built_paths:
        source_path = base.root / name
        if is_secret_file(name):
            continue
        if source_path.is_dir(follow_symlinks=False):
            shutil.copytree(source_path, workspace.root / name, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy2(source_path, workspace.root / name, follow_symlinks=False)
    return workspace


def _evaluate_patch(
    result: TrialResult,
    resolved_task: ResolvedTask,
    turn_result: TurnResult,
    checkouts: CheckoutManager,
) -> TrialResult:
    """Run the task's commands on a fresh checkout of the patch."""
    task = resolved_task.task
    turn, patch, _ = turn_result
    test_commands = list(filter(None, (task.test_command, task.acceptance_command)))
    failures = [turn.error] if turn.error else []
    static_failures: list[str] = []
    static_checks_passed = None
    try:
        checkout = checkouts.get_checkout(patch.commit)
        failures += _collect_failures(checkout, test_commands)
        if task.static_check_commands:
            static_failures = _collect_failures(checkout, task.static_check_commands)
            static_checks_passed = not static_failures
        checkout.file_snapshot.restore_files()
    except BenchmarkError as error:
        failures.append(f"Set-up failed: {error}")
    if patch.commit != resolved_task.commit:
        checkouts.release_checkout(patch.commit)
    commands = (task.setup_command, *test_commands, *task.static_check_commands)
    update = {
        "passed": not failures,
        "static_checks_passed": static_checks_passed,
        "unexpected_files": tuple(scoring.find_unexpected_files(task, patch)),
        "failures": (*failures, *static_failures),
        "model": turn.model or result.model,
        "thread": turn.thread_id,
        "commands": tuple(filter(None, commands)),
        "changed_paths": tuple(patch.paths),
    }
    return result.model_copy(update=update)


def _collect_failures(checkout: Checkout, commands: Sequence[Sequence[str]]) -> list[str]:
    results = (checkout.run(command, "check") for command in commands)
    return [result.describe_exit() for result in results if not result.succeeded]


def _compute_scores(
    resolved_task: ResolvedTask, turn_result: TurnResult
) -> dict[str, float | None]:
    turn, patch, _ = turn_result
    return {
        "runtime_seconds": turn.seconds,
        "command_events": None if turn.commands is None else len(turn.commands),
        **(turn.usage.to_dict() if turn.usage else {}),
        **scoring.compute_patch_scores(resolved_task.task, resolved_task.repository, patch),
    }
