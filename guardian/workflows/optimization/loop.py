"""loop: propose a patch, validate it, measure it against the incumbent, and keep or discard it."""

from guardian.agents.turn import require_agent
from guardian.execution.git import Repository
from guardian.lake import Lake
from guardian.lake.run_writer import LakeLocation
from guardian.model.errors import GuardianError
from guardian.model.optimization import AgentTurn
from guardian.model.progress import ProgressCallback, ignore_progress
from guardian.workflows.optimization import amendment_queue
from guardian.workflows.optimization.approval import (
    CONTRACT_FILE,
    ApprovalCallback,
    render_contract,
)
from guardian.workflows.optimization.budget import find_exhausted_budget
from guardian.workflows.optimization.loop_session import (
    CONTRACT_CHANGED_MESSAGE,
    LoopSession,
    load_approved_config,
    open_loop_session,
    reopen_loop,
)
from guardian.workflows.optimization.preflight import RepositoryLocation, open_project
from guardian.workflows.optimization.proposal import create_loop_run, propose_loop
from guardian.workflows.optimization.retries import get_requested_retry
from guardian.workflows.optimization.run_lock import get_lock_owner_pid, get_run_directory
from guardian.workflows.optimization.run_log import list_local_run_ids, load_run_state
from guardian.workflows.optimization.run_state import SupervisedRunState
from guardian.workflows.optimization.supervisor import create_turn_detail


def loop(
    *,
    repository: RepositoryLocation = None,
    lake: LakeLocation = None,
    approve: ApprovalCallback = None,
    progress: ProgressCallback = ignore_progress,
) -> SupervisedRunState:
    """Let the agent work towards [goal] in guardian.toml until the loop ends.

    `approve` receives the contract. If it returns False, the result's status is `proposed`.
    """
    return start_loop(*open_project(repository, lake), approve, progress=progress)


def start_loop(
    repository: Repository,
    lake: Lake,
    approve: ApprovalCallback,
    *,
    manual: bool = False,
    run_attempts: bool = True,
    progress: ProgressCallback = ignore_progress,
) -> SupervisedRunState:
    """Measure the baseline, request approval and, with `run_attempts`, run the loop to its end.

    A `manual` loop has no agent, and waits for `evaluate_manual_edit`. A declined loop stays
    `proposed`, and the next start on the same files reuses its baseline.
    """
    root = repository.root
    run, config = create_loop_run(repository)
    lake.prepare()
    for run_id in list_local_run_ids(lake, root, "loop"):
        if get_lock_owner_pid(get_run_directory(root, run_id)) is not None:
            raise GuardianError(f"Loop {run_id[:8]} is running. Wait, or run `guardian loop stop`.")
    if not manual:
        require_agent(config.agent, root)
    with open_loop_session(repository, lake, config, str(run.commit), progress) as loop_session:
        state = propose_loop(loop_session, run, manual)
        contract = render_contract(state, config, root)
        if approve and not approve(contract):
            return state
        with loop_session.supervise(state.run.run_id) as supervisor:
            supervisor.create_attempt_ref(state.attempts[0])
            state = supervisor.log.append_event("running", files={CONTRACT_FILE: contract.encode()})
            return _run_attempts(loop_session) if run_attempts or manual else state


def resume_loop(
    state: SupervisedRunState,
    repository: Repository,
    lake: Lake,
    progress: ProgressCallback = ignore_progress,
) -> SupervisedRunState:
    """Continue with the rest of the budget. A loop that is not resumable is returned unchanged."""
    if not state.is_resumable:
        return state
    with reopen_loop(state, repository, lake, progress) as loop_session:
        supervisor = loop_session.supervisor
        if not supervisor.state.is_resumable:  # another process ended it meanwhile
            return supervisor.state
        if not state.origin.working_copy:
            require_agent(supervisor.config.agent, repository.root)
        supervisor.log.append_event("running", reason=None)
        return _run_attempts(loop_session)


def evaluate_manual_edit(
    state: SupervisedRunState,
    repository: Repository,
    lake: Lake,
    summary: str = "",
    progress: ProgressCallback = ignore_progress,
) -> SupervisedRunState:
    """Evaluate the edit in a manual loop's working copy, then reset the copy to the incumbent."""
    working_copy = state.origin.working_copy
    if not working_copy or not state.is_resumable:
        advice = "Start one for your own edits with `guardian loop start --manual`."
        if working_copy and state.is_amendable:
            advice = "Extend it with `guardian loop resume --attempts N`."
        condition = state.status if working_copy else "not manual"
        raise GuardianError(f"Loop {state.run.run_id[:8]} is {condition}. {advice}")
    with reopen_loop(state, repository, lake, progress) as loop_session:
        supervisor = loop_session.supervisor
        patch = loop_session.snapshot_working_copy(summary or "A manual attempt")
        if not patch.edits:
            raise GuardianError(f"Nothing has changed in {working_copy}. Edit it, then try again.")
        supervisor.log.append_event("running", reason=None)
        detail = create_turn_detail(AgentTurn(agent="manual", message=summary))
        loop_session.decide_candidate(supervisor.create_candidate(patch, detail))
        return _run_attempts(loop_session)


def find_loop(
    repository: Repository, lake: Lake, reference: str | None = None
) -> SupervisedRunState:
    """The loop `reference`, or else this repository's latest. An open loop precedes a proposal."""
    root = repository.root
    if reference is None:
        states = (load_run_state(lake, root, id_) for id_ in list_local_run_ids(lake, root, "loop"))
        if (latest := next(states, None)) is None:
            raise GuardianError(
                f"{lake.location} has no loop of this repository. Run `guardian loop start`."
            )
        if latest.status != "proposed":
            return latest
        return next((state for state in states if state.status != "proposed"), latest)
    state = load_run_state(lake, root, reference)
    if state.run.kind != "loop" or not state.is_supervised:
        raise GuardianError(
            f"Run {state.run.run_id[:8]} is a {state.run.kind}. Give a loop's id, or none."
        )
    return state


def _run_attempts(loop_session: LoopSession) -> SupervisedRunState:
    """Run until the loop ends, or until a manual loop needs the user's next edit."""
    supervisor = loop_session.supervisor
    log = supervisor.log
    while True:
        state = amendment_queue.apply_amendments(log)
        if state.may_meet_target:
            state = loop_session.confirm_incumbent()
            if state.is_target_confirmed:
                return log.append_event("complete", reason="The target is met.", target_met=True)
        if load_approved_config(state, supervisor.repository) is None:
            loop_session.confirm_incumbent()
            return log.append_event("stopped", reason=CONTRACT_CHANGED_MESSAGE)
        if not state.detail.pending:
            if sources := get_requested_retry(state):
                loop_session.retry_attempts(sources)
                continue
            if exhaustion := find_exhausted_budget(state, log.elapsed_seconds):
                if loop_session.combine_unproven_gains():
                    continue
                state = loop_session.confirm_incumbent()
                if amendment_queue.has_amendments(log.directory):
                    continue
                reason = " ".join([exhaustion.message, *state.confirmation_blockers])
                return log.append_event("ended", reason=reason)
        if state.origin.working_copy:
            loop_session.open_working_copy()
            return log.append_event("waiting", reason=" ".join(state.confirmation_blockers) or None)
        candidate = supervisor.propose_candidate(loop_session.build_prompt)
        loop_session.decide_candidate(candidate)
