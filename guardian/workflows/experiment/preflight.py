"""Whether an experiment can run, determined before any tokens are spent."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from guardian.agents.turn import require_agent
from guardian.config.loader import CONFIG_FILE_NAME
from guardian.execution.checkout_manager import CheckoutManager
from guardian.execution.git import Repository
from guardian.execution.sandbox import get_sandbox_error
from guardian.lake import Lake
from guardian.model.errors import BenchmarkError, GuardianError
from guardian.model.progress import ProgressCallback, ProgressEvent, ignore_progress
from guardian.workflows.experiment.context import SIGMAP_VERSION, find_sigmap_executable
from guardian.workflows.experiment.plan import ExperimentPlan, ResolvedTask


def check_prerequisites(
    plan: ExperimentPlan, lake: Lake, progress: ProgressCallback = ignore_progress
) -> list[str]:
    """Raise GuardianError for whatever would waste tokens. Returns warnings."""
    warnings = []
    if reason := get_sandbox_error():
        warnings.append(f"Tests run the agent's code without a sandbox: {reason}.")
    if any(condition.sigmap for condition in plan.conditions.values()):
        result = subprocess.run([find_sigmap_executable(), "--version"], capture_output=True)
        version = result.stdout.decode(errors="replace").strip()
        if version != SIGMAP_VERSION:
            warnings.append(f"sigmap is {version!r:.40}. Guardian supports {SIGMAP_VERSION}.")
    for resolved_task in plan.tasks:
        _require_clean_tree(resolved_task.repository, list(plan.files.values()))
    for root in {resolved_task.repository.root for resolved_task in plan.tasks}:
        for agent in {plan.get_agent(name) for name in plan.conditions}:
            require_agent(agent, root)
    for resolved_task in plan.tasks:
        progress(ProgressEvent("check", f"Checking {resolved_task.name}"))
        with plan.create_checkout_manager(resolved_task, lake) as checkouts:
            warnings += _check_baseline(plan, resolved_task, checkouts)
    return warnings


def _require_clean_tree(repository: Repository, plan_paths: Sequence[Path]) -> None:
    entries = repository.list_entries("status", "--porcelain", "-z", "--no-renames", "-uall")
    exempt_paths = {path.resolve() for path in plan_paths} | {repository.root / CONFIG_FILE_NAME}
    changed_paths = [entry[3:] for entry in entries]
    if dirty_paths := [
        path for path in changed_paths if repository.root / path not in exempt_paths
    ]:
        raise GuardianError(
            f"{repository.root} has uncommitted changes ({', '.join(dirty_paths[:5])}), which no "
            "attempt would see. Commit or stash them."
        )


def _check_baseline(
    plan: ExperimentPlan, resolved_task: ResolvedTask, checkouts: CheckoutManager
) -> list[str]:
    task = resolved_task.task
    label = f"{resolved_task.name} at {resolved_task.commit[:10]}"
    try:
        checkout = checkouts.get_checkout(resolved_task.commit)
    except BenchmarkError as error:
        raise GuardianError(f"Set-up fails for {label}. Repair it first.\n{error}") from None
    for program in (item.context[0] for item in plan.conditions.values() if item.context):
        if not shutil.which(checkout.root / program if "/" in program else program):
            raise GuardianError(f"The context program `{program}` was not found. Install it.")
    result = checkout.run(task.test_command, "check")
    if not result.succeeded:
        raise GuardianError(
            f"The tests fail for {label}. Repair them first.\n{result.describe_exit()}"
        )
    warnings = []
    for command in filter(None, (*task.static_check_commands, task.acceptance_command)):
        result = checkout.run(command, "check")
        if result.spawn_error:
            raise GuardianError(f"For {label}, {result.describe_exit()}")
        if command is task.acceptance_command and result.succeeded:
            warnings.append(f"The acceptance command of {label} passes before any work is done.")
        elif command is not task.acceptance_command and not result.succeeded:
            warnings.append(f"A static check of {label} fails before any work is done.")
    return warnings
