"""An open loop: its objective, its supervisor, and the steps that its commands share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from guardian.agents.goal_kinds import classify_resource
from guardian.agents.validation import PatchValidator
from guardian.agents.workspace import Patch, Workspace
from guardian.benchmark.profilers.summary import describe_revision
from guardian.benchmark.session import BenchmarkSession
from guardian.config.loader import CONFIG_FILE_NAME, Config, load_local_config
from guardian.execution.git import Repository
from guardian.lake import Lake
from guardian.model.errors import GuardianError
from guardian.model.optimization import OptimizationGoal
from guardian.model.progress import ProgressCallback, ProgressEvent
from guardian.model.run import Attempt
from guardian.workflows.optimization.condition_objective import ConditionObjective
from guardian.workflows.optimization.held_out_output import filter_profile
from guardian.workflows.optimization.metric_objective import MetricObjective
from guardian.workflows.optimization.objectives import Objective
from guardian.workflows.optimization.preflight import compute_task_digest
from guardian.workflows.optimization.prompts import build_loop_prompt
from guardian.workflows.optimization.retries import (
    combine_attempts,
    create_retry_candidate,
    list_unproven_gains,
)
from guardian.workflows.optimization.run_log import PendingAttempt, RunLog
from guardian.workflows.optimization.run_state import SupervisedRunState
from guardian.workflows.optimization.supervisor import Supervisor, open_supervisor

CONTRACT_CHANGED_MESSAGE = f"The contract changed: {CONFIG_FILE_NAME} is not what was approved."


class LoopSession:
    """`supervisor` exists only inside `supervise`."""

    supervisor: Supervisor

    def __init__(self, session: BenchmarkSession, lake: Lake, objective: Objective) -> None:
        self.session = session
        self.lake = lake
        self.objective = objective
        self._validator: PatchValidator | None = None
        self._profiles: dict[str, list[str]] = {}

    def get_validator(self, goal: OptimizationGoal) -> PatchValidator:
        """One validator serves the contract and all attempts, because it caches recordings."""
        if self._validator is None:
            metric_name = goal.metric if isinstance(self.objective, MetricObjective) else None
            self._validator = PatchValidator(self.session, metric=metric_name, unit=goal.unit)
        return self._validator

    @contextmanager
    def supervise(self, run_id: str) -> Iterator[Supervisor]:
        log = RunLog(self.lake, self.session.repository.root, run_id)
        goal = SupervisedRunState(self.lake.run(run_id), ()).goal
        with open_supervisor(log, self.session, self.get_validator(goal)) as self.supervisor:
            yield self.supervisor

    def build_prompt(self) -> str:
        """For a goal of time or memory, each incumbent is profiled once."""
        state = self.supervisor.state
        goal = state.goal
        commit = str(state.incumbent.commit)
        if commit not in self._profiles and classify_resource(goal.metric, goal.unit):
            self.session.progress(ProgressEvent("profile", "Profiling the kept code"))
            lines = describe_revision(self.session, commit, str(goal.metric), goal.unit)
            self._profiles[commit] = filter_profile(self.session.config, lines)
        return build_loop_prompt(self.supervisor, self._profiles.get(commit, []))

    def evaluate_candidate(
        self, candidate: PendingAttempt, parent: Attempt | None = None
    ) -> PendingAttempt:
        measure = partial(self.objective.measure_candidate, self.supervisor)
        return self.supervisor.evaluate_candidate(candidate, measure, parent)

    def decide_candidate(self, candidate: PendingAttempt) -> None:
        """Evaluate and store a patch to the incumbent, then reset a manual loop's working copy."""
        state = self.supervisor.record_attempts(self.evaluate_candidate(candidate))
        if state.origin.working_copy:
            self.open_working_copy().reset(str(state.incumbent.commit))

    def confirm_incumbent(self, extend_inconclusive: bool = False) -> SupervisedRunState:
        """Measure the kept work against the original, unless that was done."""
        state = self.supervisor.state
        is_extended = extend_inconclusive and state.is_confirmation_inconclusive
        if state.kept and (is_extended or not state.confirmation):
            self.objective.confirm_incumbent(self.supervisor)
        return self.supervisor.state

    def retry_attempts(self, sources: Sequence[Attempt]) -> None:
        """Measure the patches of `sources` again, as one patch to the incumbent."""
        incumbent = str(self.supervisor.state.incumbent.commit)
        commit, applied = combine_attempts(self.session.repository, sources, incumbent)
        candidate = create_retry_candidate(self.supervisor, commit, sources)
        if conflicts := [str(source.number) for source in sources if source not in applied]:
            reason = f"Attempt {', '.join(conflicts)} no longer applies to the kept code."
            self.supervisor.record_attempts(candidate.with_fields(decision="failed", reason=reason))
        elif self.has_unsubmitted_edit():
            reason = "The working copy has an edit. Submit or undo it, then retry."
            self.supervisor.record_attempts(candidate.with_fields(decision="failed", reason=reason))
        else:
            self.decide_candidate(candidate)

    def combine_unproven_gains(self) -> bool:
        """Measure the small or inconclusive gains as one patch. False if there is none to try."""
        state = self.supervisor.state
        unproven = list_unproven_gains(state)
        has_time = self.supervisor.log.elapsed_seconds < state.budget.minutes * 60
        if not unproven or not has_time or state.detail.pending or self.has_unsubmitted_edit():
            return False
        incumbent = str(state.incumbent.commit)
        commit, applied = combine_attempts(self.session.repository, unproven, incumbent)
        if len(applied) < 2:
            return False
        self.decide_candidate(create_retry_candidate(self.supervisor, commit, applied))
        return True

    def open_working_copy(self) -> Workspace:
        """A manual loop's workspace. If it is missing or half written, it gets the incumbent."""
        workspace = self.supervisor.create_workspace(self.supervisor.log.directory)
        if workspace.commit is None:
            workspace.reset(str(self.supervisor.state.incumbent.commit))
        return workspace

    def snapshot_working_copy(self, message: str) -> Patch:
        incumbent = str(self.supervisor.state.incumbent.commit)
        return self.open_working_copy().create_snapshot(message, incumbent)

    def has_unsubmitted_edit(self) -> bool:
        is_manual = self.supervisor.state.origin.working_copy is not None
        return is_manual and bool(self.snapshot_working_copy("An unsubmitted edit").edits)


@contextmanager
def open_loop_session(
    repository: Repository,
    lake: Lake,
    config: Config,
    harness_commit: str,
    progress: ProgressCallback,
) -> Iterator[LoopSession]:
    goal = config.goal
    assert goal, "create_loop_run has validated the configuration"
    objective: Objective
    if goal.metric:
        objective = MetricObjective(config, goal, goal.metric)
    else:
        objective = ConditionObjective(goal)
        # A check that is also the goal fails until the goal is met, and is run as the goal.
        checks = tuple(c for c in config.checks.commands if c not in goal.commands.values())
        config = config.model_copy(update={"checks": config.checks.with_options(commands=checks)})
    hidden_directories = lake.list_local_directories()
    with BenchmarkSession(
        repository, config, harness_commit, hidden_directories, progress
    ) as session:
        yield LoopSession(session, lake, objective)


@contextmanager
def reopen_loop(
    state: SupervisedRunState, repository: Repository, lake: Lake, progress: ProgressCallback
) -> Iterator[LoopSession]:
    """Supervise a stored loop. Raises GuardianError if guardian.toml is not the approved one."""
    run_id = state.run.run_id
    config = load_approved_config(state, repository)
    if config is None:
        with RunLog(lake, repository.root, run_id) as log:
            if log.state.is_resumable:
                log.append_event("stopped", reason=CONTRACT_CHANGED_MESSAGE)
        raise GuardianError(
            f"{CONTRACT_CHANGED_MESSAGE} Restore it to continue, or start a new loop. "
            "`guardian loop resume` has options that change the budget."
        )
    with (
        open_loop_session(repository, lake, config, state.origin.rules, progress) as loop_session,
        loop_session.supervise(run_id),
    ):
        yield loop_session


def load_approved_config(state: SupervisedRunState, repository: Repository) -> Config | None:
    """The user's guardian.toml, or None if it has changed. The stored copy is redacted."""
    with suppress(GuardianError):
        config = load_local_config(repository.root)
        if compute_task_digest(config) == state.origin.task:
            return config
    return None
