"""What to do after a repair, loop or cycle. The terminal and the dashboard show the same list."""

from pathlib import Path

from guardian.config.run_configuration import RunConfiguration
from guardian.model.next_action import NextAction
from guardian.rendering import comparison_text
from guardian.workflows.optimization.budget import build_extension_options
from guardian.workflows.optimization.run_lock import get_run_directory
from guardian.workflows.optimization.run_state import SupervisedRunState


def list_next_actions(state: SupervisedRunState, root: Path | None = None) -> list[NextAction]:
    """The alternatives, with the recommended one first. The list is never empty.

    Commands work in the run's repository. With `root`, they are given only if that is the one.
    """
    run = state.run
    if run.kind == "ledger":
        command = ("guardian", "audit", run.run_id[:8])
        if any(state.get_detail(attempt).trial.value is not None for attempt in state.attempts):
            return [NextAction("These figures are self-reported. Check them", command)]
        return [NextAction("This record is self-reported, and has no figures to check.")]
    if run.origin == "scripted":
        return [NextAction("This is a recorded scenario, so there is nothing to resume or merge.")]
    if not state.is_supervised:
        return [NextAction("Correct the cause of the error, and start the run again.")]
    if root and not get_run_directory(root, run.run_id).is_dir():
        branch = f" Its work is on the branch {state.branch}." if state.branch else ""
        return [NextAction(f"This run belongs to a repository in another directory.{branch}")]
    if run.kind == "loop":
        return _list_loop_actions(state)
    if state.status == "running":
        return [NextAction(f"Wait for the {run.kind} to finish.")]
    return _list_repair_actions(state) if run.kind == "repair" else _list_cycle_actions(state)


def get_next_prompt(state: SupervisedRunState) -> str | None:
    """The task that a cycle's last judgment suggests for a further cycle."""
    judgment = state.get_detail(state.attempts[-1]).judgment
    return (judgment.next_prompt.strip() or None) if judgment else None


def _list_repair_actions(state: SupervisedRunState) -> list[NextAction]:
    repair_command = ("guardian", "repair", *RunConfiguration.from_run(state.run).command[2:])
    if state.is_resumable:
        return [NextAction("Resume the repair", repair_command)]
    if state.branch:
        return [_create_review_action(state.branch)]
    if state.status == "nothing_to_repair" and state.run.comparison:
        return comparison_text.list_next_actions(state.run.comparison)
    handoff_command = ("guardian", "handoff", state.run.run_id[:8], "--output-dir", "handoff")
    return [NextAction("Write out the repair task for a person", handoff_command)]


def _list_cycle_actions(state: SupervisedRunState) -> list[NextAction]:
    if state.is_resumable:
        return [NextAction("Resume the cycle", _build_cycle_command(state.goal.objective))]
    if state.status == "failed":
        command = _build_cycle_command(state.goal.objective)
        return [NextAction("Correct the cause, then run the cycle again", command)]
    actions = [_create_review_action(state.branch)] if state.branch else []
    if next_prompt := get_next_prompt(state):
        description = "After merging, run" if state.branch else "Run"
        command = _build_cycle_command(next_prompt)
        actions.append(NextAction(f"{description} the cycle that the judge suggests", command))
    return actions or [NextAction("Nothing was kept. Address the reason in a new task.")]


def _list_loop_actions(state: SupervisedRunState) -> list[NextAction]:
    def build_command(name: str, *options: str) -> tuple[str, ...]:
        return ("guardian", "loop", name, state.run.run_id[:8], *options)

    working_copy = state.origin.working_copy
    if state.status == "proposed":
        command = ("guardian", "loop", "start", *(["--manual"] if working_copy else []), "--yes")
        return [NextAction("Accept the contract and start the loop", command)]
    if state.status == "running":
        return [NextAction("Check on the loop later", build_command("status"))]
    if state.status == "finished":
        branches = state.progress.split_branches
        return [
            _create_review_action(str(state.branch)),
            *(_create_review_action(branch, "Merge one independent change") for branch in branches),
        ]

    actions = []
    if state.status == "waiting":
        description = f"Make one change in {working_copy}, then submit it"
        actions.append(NextAction(description, build_command("try")))
    elif state.is_resumable:
        actions.append(NextAction("Resume the loop", build_command("resume")))
    if state.is_confirmation_inconclusive:
        actions.append(NextAction("Give the confirmation more pairs", build_command("finish")))
    elif state.confirmation_blockers:
        command = ("git", "diff", f"HEAD...{state.branch}")
        actions.append(
            NextAction("Inspect the kept work, which fresh runs do not confirm", command)
        )
    elif state.kept:
        actions.append(NextAction("Preview the kept work", build_command("finish")))
    if state.status == "ended":
        command = build_command("resume", *build_extension_options(state))
        actions.append(NextAction("Continue the loop", command))
    last_attempt = state.attempts[-1]
    has_time = state.progress.seconds < state.budget.minutes * 60
    if state.is_amendable and has_time and last_attempt.decision == "inconclusive":
        command = build_command("resume", "--retry", str(last_attempt.number))
        actions.append(NextAction(f"Give attempt {last_attempt.number} more pairs", command))
    return actions or [NextAction("The target was met at the start, so there is nothing to merge.")]


def _create_review_action(branch: str, description: str = "Review and merge") -> NextAction:
    return NextAction(description, ("git", "diff", f"HEAD...{branch}"))


def _build_cycle_command(task: str) -> tuple[str, ...]:
    return ("guardian", "cycle", *(["--"] if task.startswith("-") else []), task)
