"""cycle: a read-only strategy turn, a judgment, one writing turn and a second judgment."""

from collections.abc import Sequence
from functools import partial

from guardian.agents.turn import require_agent
from guardian.agents.validation import PatchValidator
from guardian.agents.workspace import Patch
from guardian.benchmark.session import BenchmarkSession
from guardian.config.loader import load_local_config
from guardian.lake.run_writer import LakeLocation
from guardian.model.comparison import CheckResult
from guardian.model.errors import GuardianError
from guardian.model.optimization import AgentTurn, OptimizationGoal
from guardian.model.progress import ProgressCallback, ProgressEvent, ignore_progress
from guardian.model.run import Attempt
from guardian.workflows.optimization import prompts
from guardian.workflows.optimization.approval import ApprovalCallback, require_approval
from guardian.workflows.optimization.branches import get_tree
from guardian.workflows.optimization.budget import find_exhausted_budget
from guardian.workflows.optimization.candidate_decision import (
    CandidateDecision,
    evaluate_gate_result,
)
from guardian.workflows.optimization.candidate_measurement import CandidateMeasurement
from guardian.workflows.optimization.details import SupervisedAttemptDetail, SupervisedRunDetail
from guardian.workflows.optimization.evidence_packet import build_evidence_packet
from guardian.workflows.optimization.judgment import Judgment
from guardian.workflows.optimization.preflight import (
    RepositoryLocation,
    add_budget,
    compute_task_digest,
    create_run,
    open_project,
    require_passing_checks,
    require_working_benchmark,
)
from guardian.workflows.optimization.run_log import PendingAttempt, RunLog, find_interrupted_run
from guardian.workflows.optimization.run_state import SupervisedRunState
from guardian.workflows.optimization.supervisor import (
    Supervisor,
    create_turn_detail,
    open_supervisor,
)

# Attempt numbers. The baseline is 0, and the candidate is 3.
_STRATEGY = 1
_STRATEGY_JUDGMENT = 2
_IMPLEMENTATION_JUDGMENT = 4


def cycle(
    task: str,
    repository: RepositoryLocation = None,
    lake: LakeLocation = None,
    approve: ApprovalCallback = None,
    progress: ProgressCallback = ignore_progress,
) -> SupervisedRunState:
    """Run one cycle on the working tree, or resume an interrupted one with the same `task`.

    `approve` receives the contract. An accepted change is committed to a new branch.
    """
    if not task.strip():
        raise GuardianError('The task is empty. Give one, as in: guardian cycle "Add a check"')
    repository, lake = open_project(repository, lake)
    root = repository.root
    commit = repository.snapshot_working_tree()
    config = load_local_config(root).model_copy(update={"goal": None})
    for agent_config in {config.agent, config.judge or config.agent}:
        require_agent(agent_config, root)
    revisions = f"{repository.resolve_commit('HEAD')}\n{get_tree(repository, commit)}"
    task_digest = compute_task_digest(config, task, revisions)
    interrupted = find_interrupted_run(lake, root, "cycle", task_digest)
    harness_commit = interrupted.origin.rules if interrupted else commit
    hidden_directories = lake.list_local_directories()
    with BenchmarkSession(
        repository, config, harness_commit, hidden_directories, progress
    ) as session:
        validator = PatchValidator(session, metric=None, unit=None)
        if interrupted:
            progress(ProgressEvent("resume", f"Resuming run {interrupted.run.run_id[:8]}"))
            log = RunLog(lake, root, interrupted.run.run_id)
            with open_supervisor(log, session, validator) as supervisor:
                log.append_event("running", reason=None)
                return _run_phases(supervisor, task)
        check_report = require_passing_checks(session, commit)
        if config.suites:
            require_working_benchmark(session, commit, check_report)
        title = task.strip().partition("\n")[0]
        run = SupervisedRunDetail(
            trajectory=add_budget(OptimizationGoal(objective=task), config),
            coverage=validator.describe_guards(commit),
        ).apply_to(create_run("cycle", title, repository, config, commit, task_digest))
        run_files = require_approval(SupervisedRunState(run, ()), config, root, approve)
        with open_supervisor(RunLog(lake, root, run), session, validator) as supervisor:
            baseline = supervisor.log.create_attempt("baseline", check_report.files, commit=commit)
            supervisor.create_attempt_ref(baseline.attempt)
            supervisor.log.append_event("running", [baseline], files=run_files)
            return _run_phases(supervisor, task)


def _run_phases(supervisor: Supervisor, task: str) -> SupervisedRunState:
    """Each phase is stored when it ends, and a resume does not repeat a stored phase."""
    log = supervisor.log
    thread_id = None  # the strategy's thread does not survive an interruption
    if len(log.state.attempts) == _STRATEGY:
        supervisor.session.progress(ProgressEvent("agent", "Strategy: the agent is reading"))
        supervisor.agent.workspace.reset(str(log.state.run.commit))
        prompt = prompts.build_strategy_prompt(task, supervisor.config)
        turn, files = supervisor.agent.run_turn(prompt, log.remaining_seconds)
        attempt = log.create_attempt("strategy", files).with_detail(create_turn_detail(turn))
        if turn.error:
            return log.append_event("failed", [attempt], reason=turn.error)
        log.append_event(attempts=[attempt])
        thread_id = turn.thread_id
    strategy = log.state.get_detail(log.state.attempts[_STRATEGY]).turn
    assert strategy
    if len(log.state.attempts) == _STRATEGY_JUDGMENT:
        packet = build_evidence_packet(task, strategy)
        judgment = _request_judgment(supervisor, packet, _STRATEGY_JUDGMENT)
        if judgment.attempt.decision == "STOP":
            status = "failed" if judgment.detail.is_judge_failure else "stopped"
            return log.append_event(status, [judgment], reason=judgment.attempt.reason)
        log.append_event(attempts=[judgment])
    exhaustion = find_exhausted_budget(log.state, log.elapsed_seconds)
    if exhaustion and not log.state.detail.pending:
        return log.append_event("failed", reason=exhaustion.message)
    return _run_implementation(supervisor, task, strategy, thread_id)


def _run_implementation(
    supervisor: Supervisor, task: str, strategy: AgentTurn, thread_id: str | None
) -> SupervisedRunState:
    approval = supervisor.state.get_detail(supervisor.state.attempts[_STRATEGY_JUDGMENT]).judgment
    assert approval
    build_prompt = partial(
        prompts.build_implementation_prompt,
        task,
        supervisor.config,
        strategy.message,
        approval.follow_prompt,
    )
    candidate = supervisor.propose_candidate(build_prompt, thread_id)
    candidate = supervisor.evaluate_candidate(candidate, partial(_gate_patch, supervisor))
    packet = build_evidence_packet(task, strategy, candidate)
    judgment = _request_judgment(supervisor, packet, _IMPLEMENTATION_JUDGMENT)
    record = partial(supervisor.record_attempts, reason=judgment.attempt.reason)
    if candidate.attempt.decision != "keep":
        return record(candidate, judgment, status="rejected", reason=candidate.attempt.reason)
    if judgment.attempt.decision != "STOP":
        comparison = candidate.attempt.comparison
        return record(candidate, judgment, status="completed", comparison=comparison)
    if judgment.detail.is_judge_failure:
        candidate = candidate.with_fields(decision="discard", reason="No judge accepted it.")
        return record(candidate, judgment, status="failed")
    candidate = candidate.with_fields(
        decision="discard", reason=f"Vetoed: {judgment.attempt.reason}"
    )
    return record(candidate, judgment, status="vetoed")


def _request_judgment(supervisor: Supervisor, packet: str, number: int) -> PendingAttempt:
    """The judge's attempt. Without a well-formed answer it is a STOP with `is_judge_failure`."""
    log = supervisor.log
    attempt = log.create_attempt("judge", {"packet.json": packet.encode()})
    try:
        if exhaustion := find_exhausted_budget(log.state, log.elapsed_seconds):
            raise GuardianError(f"No judge was asked. {exhaustion.message}")
        supervisor.session.progress(ProgressEvent("agent", "Judging"))
        prompt = prompts.build_judgment_prompt(packet, is_strategy=number == _STRATEGY_JUDGMENT)
        schema = Judgment.build_json_schema()
        turn, files = supervisor.judge.run_turn(prompt, log.remaining_seconds, schema=schema)
        attempt = attempt.with_files(files).with_detail(create_turn_detail(turn))
        judgment = Judgment.from_turn(turn)
    except GuardianError as error:
        judgment = Judgment(decision="STOP", reason=str(error))
        attempt = attempt.with_detail(SupervisedAttemptDetail(is_judge_failure=True))
    attempt = attempt.with_detail(SupervisedAttemptDetail(judgment=judgment))
    return attempt.with_fields(number=number, decision=judgment.decision, reason=judgment.reason)


def _gate_patch(
    supervisor: Supervisor, _attempt: Attempt, patch: Patch, checks: Sequence[CheckResult]
) -> CandidateMeasurement:
    if not supervisor.config.suites:
        evidence = "no check fails" if checks else "there is no check or benchmark to run"
        return CandidateMeasurement(CandidateDecision("keep", f"It is in scope, and {evidence}."))
    limits = supervisor.get_sampling_limits()
    result = supervisor.compare_commits(patch.parent, patch.commit, checks=checks, limits=limits)
    return CandidateMeasurement(evaluate_gate_result(result.comparison), result)
