"""A loop before its approval: the baseline, the forecast and the guards for the contract."""

import time

from guardian.config.loader import CONFIG_FILE_NAME, Config, load_local_config
from guardian.execution.git import Repository
from guardian.model.errors import GuardianError
from guardian.model.run import Run
from guardian.workflows.optimization.branches import get_tree
from guardian.workflows.optimization.details import SupervisedRunDetail
from guardian.workflows.optimization.loop_session import LoopSession
from guardian.workflows.optimization.preflight import (
    add_budget,
    compute_task_digest,
    create_run,
    require_passing_checks,
)
from guardian.workflows.optimization.run_log import RunLog, list_local_run_ids, load_run_state
from guardian.workflows.optimization.run_state import SupervisedRunState


def create_loop_run(repository: Repository) -> tuple[Run, Config]:
    """An unstored run for the user's tree. Raises GuardianError unless it configures a loop."""
    config = load_local_config(repository.root)
    if config.goal is None:
        raise GuardianError(
            f"{CONFIG_FILE_NAME} has no [goal]. Add one, with an `objective` and a `metric`."
        )
    if config.goal.metric and not config.suites:
        raise GuardianError(f"{CONFIG_FILE_NAME} has no [benchmark] section. Run `guardian init`.")
    commit = repository.snapshot_working_tree()
    task_digest = compute_task_digest(config)
    run = create_run("loop", config.goal.objective, repository, config, commit, task_digest)
    return run, config


def propose_loop(loop_session: LoopSession, run: Run, is_manual: bool) -> SupervisedRunState:
    """Store `run` as `proposed` with its baseline, or reuse a proposal for the same files."""
    root = loop_session.session.repository.root
    run_id = _find_proposal(loop_session, run) or _measure_baseline(loop_session, run)
    with RunLog(loop_session.lake, root, run_id) as log:
        working_copy = str(log.directory / "clone") if is_manual else None
        if working_copy != log.state.origin.working_copy:
            origin = log.state.origin.model_copy(update={"working_copy": working_copy})
            log.append_event(detail=SupervisedRunDetail(origin=origin))
        return log.state


def _find_proposal(loop_session: LoopSession, run: Run) -> str | None:
    repository = loop_session.session.repository
    run_id = next(list_local_run_ids(loop_session.lake, repository.root, "loop"), None)
    if run_id is None:
        return None
    earlier = load_run_state(loop_session.lake, repository.root, run_id)
    origin = SupervisedRunState(run, ()).origin
    is_same_task = (earlier.origin.task, earlier.origin.head) == (origin.task, origin.head)
    commit = repository.find_commit(str(earlier.run.commit))
    if earlier.status != "proposed" or not is_same_task or not commit:
        return None
    return run_id if get_tree(repository, commit) == get_tree(repository, str(run.commit)) else None


def _measure_baseline(loop_session: LoopSession, run: Run) -> str:
    session = loop_session.session
    commit = str(run.commit)
    session.get_checkout(commit)  # its setup is no part of the checks' time
    start_time = time.monotonic()
    check_report = require_passing_checks(session, commit)
    check_seconds = time.monotonic() - start_time
    baseline = loop_session.objective.measure_baseline(session, commit, check_report, check_seconds)
    goal = baseline.run_detail.trajectory.with_options(objective=run.title)
    coverage = loop_session.get_validator(goal).describe_guards(commit)
    run = baseline.run_detail.apply_to(run)
    detail = SupervisedRunDetail(trajectory=add_budget(goal, session.config), coverage=coverage)
    with RunLog(loop_session.lake, session.repository.root, detail.apply_to(run)) as log:
        attempt = log.create_attempt("baseline", check_report.files, commit=commit)
        attempt = attempt.with_files(baseline.files).with_detail(baseline.attempt_detail)
        log.append_event("proposed", [attempt._replace(measurements=baseline.measurements)])
    return run.run_id
