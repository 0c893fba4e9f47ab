"""Collects the next actions that each workflow defines, and keeps those that can run here."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from guardian.config.run_configuration import RunConfiguration
from guardian.dashboard.run_view import find_audit
from guardian.execution.git import Repository
from guardian.lake import Lake
from guardian.model.next_action import NextAction
from guardian.model.run import Attempt, Run
from guardian.rendering import comparison_text
from guardian.workflows.audit.report import list_audit_actions
from guardian.workflows.comparison.bisection_records import Bisection
from guardian.workflows.comparison.bisection_report import list_bisection_actions
from guardian.workflows.optimization.next_actions import list_next_actions
from guardian.workflows.optimization.run_state import SupervisedRunState


def list_run_actions(
    lake: Lake, run: Run, attempts: Sequence[Attempt], project_root: Path
) -> list[NextAction]:
    """What follows from a stored run. Sharing it is offered where no other command is."""
    state = SupervisedRunState(run, attempts)
    actions = select_runnable_actions(
        _list_workflow_actions(lake, state, project_root), project_root
    )
    if any(action.command for action in actions):
        return actions
    short_id = run.run_id[:8]
    export = ("guardian", "export", short_id, "--output", f"{short_id}.html")
    return [*actions, NextAction("Share this run as one file", export)]


def select_runnable_actions(actions: Iterable[NextAction], project_root: Path) -> list[NextAction]:
    """Omit commands that name a revision which the project lacks, as those of imported runs do."""
    repository = Repository(project_root)
    return [
        action
        for action in actions
        if all(map(repository.find_commit, _list_required_revisions(action.command)))
    ]


def _list_workflow_actions(
    lake: Lake, state: SupervisedRunState, project_root: Path
) -> list[NextAction]:
    run = state.run
    if state.is_supervised:
        return list_next_actions(state, project_root)
    if run.kind == "experiment":
        command = ("guardian", "experiment", "report", run.run_id[:8])
        return [NextAction("Print the report", command)]
    if audit := find_audit(lake, run, state.attempts):
        return list_audit_actions(audit)
    if bisection := Bisection.from_run(run):
        return list_bisection_actions(bisection)
    if not run.comparison:
        return []
    comparison = run.comparison.model_copy(update={"run_id": run.run_id})
    actions = comparison_text.list_next_actions(comparison)
    if comparison.exit_code == 3 and run.kind in ("gate", "ab"):
        actions.append(NextAction("Measure again", RunConfiguration.from_run(run).command))
    return actions


def _list_required_revisions(command: Sequence[str]) -> Sequence[str]:
    match command:
        case ["guardian", "bisect", good, bad, *_]:
            return good, bad
        case ["guardian", "gate" | "repair", *options]:
            pairs = pairwise(options)
            return ["HEAD", *(value for name, value in pairs if name in ("--base", "--head"))]
        case ["git", "show" | "diff", revisions]:
            return revisions.split("...")
    return ()
