"""Amending the contract of a loop that is running, stopped or has ended."""

import shlex
import time

from guardian.execution.git import Repository
from guardian.lake import Lake
from guardian.model.errors import GuardianError
from guardian.workflows.optimization import amendment_queue
from guardian.workflows.optimization.approval import ApprovalCallback
from guardian.workflows.optimization.budget import build_extension_options, find_exhausted_budget
from guardian.workflows.optimization.details import Amendment
from guardian.workflows.optimization.retries import get_retry_sources
from guardian.workflows.optimization.run_lock import get_lock_owner_pid, get_run_directory
from guardian.workflows.optimization.run_log import RunLog, load_run_state
from guardian.workflows.optimization.run_state import SupervisedRunState

_POLL_INTERVAL_SECONDS = 0.05


def amend_loop(
    state: SupervisedRunState,
    repository: Repository,
    lake: Lake,
    amendment: Amendment,
    approve: ApprovalCallback,
) -> SupervisedRunState:
    """Change a loop's budget, give its agent a note, or request a retry. What was spent is kept.

    A running loop applies the amendment before its next attempt. Any other becomes resumable.
    """
    root = repository.root
    run_id = state.run.run_id
    _validate_amendment(state, amendment)
    if approve and not approve(_render_amendment(state, amendment)):
        raise GuardianError("The amendment was not accepted. Answer y, or pass --yes.")
    run_directory = get_run_directory(root, run_id)
    run_directory.mkdir(parents=True, exist_ok=True)
    amendment_queue.enqueue_amendment(run_directory, amendment)
    while get_lock_owner_pid(run_directory) is not None:
        state = load_run_state(lake, root, run_id)
        if state.status == "running":
            return state
        time.sleep(_POLL_INTERVAL_SECONDS)  # it has ended, and is cleaning up
    with RunLog(lake, root, run_id) as log:
        amendment_queue.apply_amendments(log)
    return load_run_state(lake, root, run_id)


def _validate_amendment(state: SupervisedRunState, amendment: Amendment) -> None:
    name = f"Loop {state.run.run_id[:8]}"
    if not state.is_amendable:
        raise GuardianError(
            f"{name} is {state.status}, so it cannot be amended. Run `guardian loop start`."
        )
    get_retry_sources(state, amendment.retry)
    amended_run = amendment_queue.add_amendment(state, amendment).apply_to(state.run)
    amended = SupervisedRunState(amended_run, state.attempts)
    has_time = state.progress.seconds < amended.budget.minutes * 60
    exhaustion = find_exhausted_budget(amended, state.progress.seconds)
    # A lower budget may end a running loop, and a retry needs no attempt and no token.
    if exhaustion and state.status != "running" and not (amendment.retry and has_time):
        raise GuardianError(
            f"{name} could not continue. {exhaustion.message} The options are totals that include "
            f"what was spent, such as {shlex.join(build_extension_options(amended))}."
        )


def _render_amendment(state: SupervisedRunState, amendment: Amendment) -> str:
    spent = {
        "attempts": len(state.proposals),
        "minutes": round(state.progress.seconds / 60, 1),
        "tokens": state.tokens or 0,
    }
    lines = [f"Amendment to the contract of loop {state.run.run_id[:8]}"]
    for name, total in amendment.budget_changes.items():
        old_total = getattr(state.budget, name)
        old_text = f"{old_total:,.10g}" if old_total else "no limit"
        lines.append(
            f"  {name.capitalize():<11}{total:,.10g} in place of {old_text}; {spent[name]:,} spent"
        )
    if amendment.note:
        lines.append(f"  {'Note':<11}{amendment.note}")
    if amendment.retry:
        numbers = ", ".join(map(str, amendment.retry))
        lines.append(f"  {'Retry':<11}attempt {numbers}, with more pairs and no agent turn")
    return "\n".join(lines) + "\n"
