"""repair: gate a change, then let an agent try until the gate says Ready."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from guardian.agents.checks import conceal_hidden_output, run_checks
from guardian.agents.turn import require_agent
from guardian.agents.validation import PatchValidator
from guardian.benchmark.session import BenchmarkSession
from guardian.config.loader import load_local_config
from guardian.config.supervision import AgentConfig
from guardian.execution.git import Repository
from guardian.lake import Lake
from guardian.lake.run_writer import LakeLocation, RunWriter
from guardian.model.comparison import Comparison
from guardian.model.errors import BenchmarkError, ChangeNotMeasuredError
from guardian.model.optimization import AttemptMetrics, OptimizationGoal
from guardian.model.progress import ProgressCallback, ProgressEvent, ignore_progress
from guardian.rendering import comparison_text
from guardian.workflows.comparison.gate import GatePlan, plan_gate
from guardian.workflows.comparison.handoff import export_handoff_files
from guardian.workflows.comparison.handoff_files import write_handoff_files
from guardian.workflows.optimization import prompts
from guardian.workflows.optimization.approval import ApprovalCallback, require_approval
from guardian.workflows.optimization.branches import get_tree
from guardian.workflows.optimization.budget import find_exhausted_budget
from guardian.workflows.optimization.details import (
    StartRevision,
    SupervisedAttemptDetail,
    SupervisedRunDetail,
)
from guardian.workflows.optimization.held_out_output import filter_comparison
from guardian.workflows.optimization.preflight import (
    RepositoryLocation,
    add_budget,
    compute_task_digest,
    open_project,
    require_passing_checks,
)
from guardian.workflows.optimization.repair_gate import gate_repair_patch
from guardian.workflows.optimization.run_log import RunLog, find_interrupted_run
from guardian.workflows.optimization.run_state import SupervisedRunState
from guardian.workflows.optimization.supervisor import (
    PATCH_FILE,
    Supervisor,
    open_supervisor,
)


def repair(
    base: str | None = None,
    *,
    repository: RepositoryLocation = None,
    lake: LakeLocation = None,
    agent: AgentConfig | None = None,
    approve: ApprovalCallback = None,
    progress: ProgressCallback = ignore_progress,
) -> SupervisedRunState:
    """Repair the working tree's regression against `base`, or resume an interrupted repair of it.

    `approve` receives the contract. A verified repair is committed to a new branch.
    """
    repository, lake = open_project(repository, lake)
    plan = _plan_repair(repository, base, agent)
    change = plan.change
    head = repository.resolve_commit("HEAD")
    tree = get_tree(repository, change.head)
    origin = StartRevision(
        head=head,
        rules=change.rules,
        task=compute_task_digest(plan.config, head, tree, change.base),
        untracked_files=change.untracked_files,
    )
    with plan.create_session(lake, progress) as session:
        state = find_interrupted_run(lake, repository.root, "repair", origin.task)
        if state is None:
            return _start_repair(plan, origin, session, lake, approve)
        progress(ProgressEvent("resume", f"Resuming run {state.run.run_id[:8]}"))
        require_agent(plan.config.agent, repository.root)
        log = RunLog(lake, repository.root, state.run.run_id)
        validator = _create_validator(session, state.attempts[0].comparison)
        with open_supervisor(log, session, validator) as supervisor:
            log.append_event("running", reason=None)
            return _run_attempts(supervisor, plan)


def write_handoff(lake: Lake, state: SupervisedRunState, output_directory: Path) -> None:
    """Write the handoff pack for the run's verdict, with the verified patch if there is one."""
    files = export_handoff_files(lake, state.run.run_id)
    if state.kept:
        files["repair.diff"] = lake.blob(state.incumbent.files[PATCH_FILE])
    write_handoff_files(files, output_directory)


def _plan_repair(repository: Repository, base: str | None, agent: AgentConfig | None) -> GatePlan:
    """The base's policy and scope, with the user's agent and budget."""
    plan = plan_gate(repository, base)
    local_config = load_local_config(repository.root)
    overrides: dict[str, object] = {
        "agent": agent or local_config.agent,
        "budget": local_config.budget,
        "goal": None,
    }
    if "scope" not in plan.config.model_fields_set:
        overrides["scope"] = local_config.scope
    return plan._replace(config=plan.config.model_copy(update=overrides))


def _start_repair(
    plan: GatePlan,
    origin: StartRevision,
    session: BenchmarkSession,
    lake: Lake,
    approve: ApprovalCallback,
) -> SupervisedRunState:
    root = plan.repository.root
    head = plan.measured_commit
    run = plan.create_run("repair")
    with RunWriter(lake).store_failure(run):
        gate_result = plan.measure_change(session)
    comparison = filter_comparison(plan.config, gate_result.comparison)
    checks = tuple(conceal_hidden_output(session, head, comparison.checks))
    comparison = comparison.model_copy(update={"run_id": run.run_id, "checks": checks})
    worst_metric = next(iter(comparison.metrics), None)
    goal = OptimizationGoal(objective=f"Repair {run.title}")
    if worst_metric:
        goal = goal.with_options(
            metric=worst_metric.name, unit=worst_metric.unit, direction=worst_metric.direction
        )
    detail = SupervisedRunDetail(trajectory=add_budget(goal, plan.config), origin=origin)
    run = detail.apply_to(run.model_copy(update={"comparison": comparison}))
    validator = _create_validator(session, comparison)
    attempt_files = dict(gate_result.files)
    run_files = {}
    # No patch can be Ready while the gate leaves a part of the change out.
    is_repairable = comparison.repair_required and not plan.unmeasured
    if is_repairable:
        require_agent(plan.config.agent, root)
        if not all(check.passed for check in comparison.checks):
            require_passing_checks(session, plan.change.base)
        # A head that cannot be set up has no passing tests.
        with suppress(BenchmarkError, ChangeNotMeasuredError):
            attempt_files |= run_checks(session, head).files
            run = SupervisedRunDetail(coverage=validator.describe_guards(head)).apply_to(run)
        run_files = require_approval(SupervisedRunState(run, ()), plan.config, root, approve)
    with open_supervisor(RunLog(lake, root, run), session, validator) as supervisor:
        log = supervisor.log
        trial = AttemptMetrics(value=worst_metric.current if worst_metric else None)
        baseline = log.create_attempt("baseline", attempt_files, commit=head, comparison=comparison)
        baseline = baseline.with_detail(SupervisedAttemptDetail(trial=trial))
        baseline = baseline._replace(measurements=gate_result.measurements)
        if comparison.repair_required and not is_repairable:
            reason = f"No repair could be verified. {' '.join(plan.unmeasured)}"
            return log.append_event("not_repaired", [baseline], reason=reason)
        if not comparison.repair_required:
            reason = comparison_text.format_headline(comparison)
            return log.append_event("nothing_to_repair", [baseline], reason=reason)
        supervisor.create_attempt_ref(baseline.attempt)
        log.append_event("running", [baseline], files=run_files)
        return _run_attempts(supervisor, plan)


def _create_validator(session: BenchmarkSession, gate: Comparison | None) -> PatchValidator:
    """A head that crashes or fails a check has no behaviour to preserve, so it gets no metric."""
    assert gate, "the baseline of a repair has the first gate's comparison"
    is_working = gate.metrics and all(check.passed for check in gate.checks)
    if is_working and (gate.failures or gate.get_metrics("regressed")):
        return PatchValidator(session, metric=gate.metrics[0].name, unit=gate.metrics[0].unit)
    return PatchValidator(session, metric=None, unit=None)


def _run_attempts(supervisor: Supervisor, plan: GatePlan) -> SupervisedRunState:
    log = supervisor.log
    while True:
        exhaustion = find_exhausted_budget(log.state, log.elapsed_seconds)
        if exhaustion and not log.state.detail.pending:
            return log.append_event("not_repaired", reason=exhaustion.message)
        candidate = supervisor.propose_candidate(partial(prompts.build_repair_prompt, supervisor))
        candidate = supervisor.evaluate_candidate(
            candidate, partial(gate_repair_patch, supervisor, plan)
        )
        attempt = candidate.attempt
        if attempt.decision == "keep" and attempt.comparison:
            verdict = attempt.comparison.model_copy(update={"run_id": attempt.run_id})
            return supervisor.record_attempts(
                candidate, status="verified", comparison=verdict, reason=attempt.reason
            )
        supervisor.record_attempts(candidate)
