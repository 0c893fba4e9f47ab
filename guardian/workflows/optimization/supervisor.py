"""What repair, loop and cycle share: obtaining, evaluating and recording a candidate."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from guardian.agents.checks import TESTS_FILE, CheckReport
from guardian.agents.turn import AgentSession, TurnResult, summarize_message
from guardian.agents.validation import PatchValidator
from guardian.agents.workspace import Patch, Workspace
from guardian.benchmark.session import BenchmarkSession
from guardian.config.benchmark import SamplingLimits
from guardian.config.supervision import AgentConfig
from guardian.decision.verdicts import decide_readiness
from guardian.execution.sandbox import get_sandbox_error
from guardian.execution.work_directory import create_work_directory
from guardian.model.comparison import RevisionRange
from guardian.model.comparison_result import ComparisonResult
from guardian.model.errors import ChangeNotMeasuredError, GuardianError
from guardian.model.optimization import AgentTurn, AttemptMetrics
from guardian.model.progress import ProgressEvent
from guardian.model.redaction import redact
from guardian.model.run import Attempt
from guardian.workflows.optimization.branches import update_branch
from guardian.workflows.optimization.candidate_decision import CandidateDecision
from guardian.workflows.optimization.candidate_measurement import MeasureCandidate
from guardian.workflows.optimization.details import SupervisedAttemptDetail
from guardian.workflows.optimization.held_out_output import filter_comparison, filter_failure
from guardian.workflows.optimization.run_log import PendingAttempt, RunLog
from guardian.workflows.optimization.run_state import SupervisedRunState

PATCH_FILE = "patch.diff"
_GIVE_UP_PREFIX = "BLOCKED:"


class Supervisor:
    def __init__(
        self, log: RunLog, session: BenchmarkSession, validator: PatchValidator, stack: ExitStack
    ) -> None:
        self.log = log
        self.session = session
        self.repository = session.repository
        self.config = session.config
        self._validator = validator
        self._stack = stack

    @property
    def state(self) -> SupervisedRunState:
        return self.log.state

    @cached_property
    def agent(self) -> AgentSession:
        workspace = self.create_workspace(self._stack.enter_context(create_work_directory()))
        return self._start_agent(self.config.agent, workspace, [], self.log.agent_state_directory)

    @cached_property
    def judge(self) -> AgentSession:
        """It starts in an empty directory, where no file of the agent's can instruct it."""
        directory = self._stack.enter_context(create_work_directory())
        workspace = Workspace(self.repository, directory, history=False)
        judge_config = self.config.judge or self.config.agent
        return self._start_agent(judge_config, workspace, [self.agent.workspace.directory])

    def create_workspace(self, directory: Path) -> Workspace:
        suites = self.config.suites.values()
        return Workspace(
            self.repository,
            directory,
            shared_paths=self._shared_paths,
            hidden_patterns=self.config.scope.hidden,
            output_paths=[str(Path(s.directory, s.results)) for s in suites if s.results],
        )

    def get_sampling_limits(self) -> SamplingLimits:
        """The configured limits, cut to the rest of the time budget."""
        limits = self.session.limits
        remaining_seconds = self.log.remaining_seconds
        max_seconds = min(remaining_seconds, limits.max_seconds or remaining_seconds)
        return limits.with_options(max_seconds=max_seconds)

    def compare_commits(self, base: str, head: str, **options: Any) -> ComparisonResult:
        """`options` are those of `BenchmarkSession.compare`."""
        return self.finalize_result(self.session.compare(base, head, **options), base, head)

    def finalize_result(self, result: ComparisonResult, base: str, head: str) -> ComparisonResult:
        """`result` with its revisions recorded and held-out output removed."""
        change = RevisionRange(
            base=base,
            head=head,
            rules=self.session.harness_commit,
            harness=self.config.harness,
            sandboxed=get_sandbox_error() is None,
        )
        comparison = filter_comparison(self.config, result.comparison)
        return result._replace(comparison=comparison.model_copy(update={"change": change}))

    def propose_candidate(
        self, build_prompt: Callable[[], str], thread_id: str | None = None
    ) -> PendingAttempt:
        """The pending candidate if there is one, else the agent's next patch to the incumbent."""
        if candidate := self.log.load_pending_attempt():
            return candidate
        workspace = self.agent.workspace
        workspace.reset(str(self.state.incumbent.commit))
        prompt = build_prompt()
        message = f"Attempt {len(self.state.proposals) + 1}: the agent is working"
        self.session.progress(ProgressEvent("agent", message))
        try:
            result = self.agent.run_attempt(prompt, self.log.remaining_seconds, thread_id=thread_id)
        except KeyboardInterrupt:
            with suppress(GuardianError, OSError):
                patch = workspace.create_snapshot("An interrupted attempt")
                if patch.edits:
                    turn = AgentTurn(
                        agent=self.config.agent.kind, error="The agent was interrupted."
                    )
                    files = {"prompt.md": prompt.encode(errors="replace")}
                    self._save_turn_result(TurnResult(turn, patch, files))
            raise
        return self._save_turn_result(result)

    def create_candidate(
        self, patch: Patch, detail: SupervisedAttemptDetail, role: str = "candidate"
    ) -> PendingAttempt:
        candidate = self.log.create_attempt(role, {PATCH_FILE: patch.diff}, commit=patch.commit)
        self.create_attempt_ref(candidate.attempt)
        paths = SupervisedAttemptDetail(paths=tuple(patch.paths))
        return candidate.with_detail(detail).with_detail(paths)

    def create_attempt_ref(self, attempt: Attempt) -> None:
        """Keep the attempt's commit reachable, whatever its decision."""
        ref = f"refs/guardian/{attempt.attempt_id}"
        self.repository.run_git("update-ref", ref, str(attempt.commit))

    def evaluate_candidate(
        self, candidate: PendingAttempt, measure: MeasureCandidate, parent: Attempt | None = None
    ) -> PendingAttempt:
        """Decide on a patch to `parent`, which is by default the incumbent.

        The agent's message and exit code can only count against the patch.
        """
        parent = parent or self.state.incumbent
        commit = str(candidate.attempt.commit)
        patch = Patch.from_commits(self.repository, str(parent.commit), commit)
        turn = candidate.detail.turn or AgentTurn(agent="guardian")
        last_line = turn.message.strip().rpartition("\n")[2].strip("*` ")
        if last_line.startswith(_GIVE_UP_PREFIX):
            reason = f"The agent gave up: {last_line.removeprefix(_GIVE_UP_PREFIX).strip('* ')}"
            candidate = candidate.with_detail(SupervisedAttemptDetail(gave_up=True))
            return candidate.with_fields(decision="failed", reason=reason)
        if not patch.edits:
            reason = f"The agent changed nothing. {summarize_message(turn.message)}".strip()
            return candidate.with_fields(decision="failed", reason=turn.error or reason)
        if turn.error:
            warning = f"This is the work of an unfinished turn. {turn.error}"
            candidate = candidate.with_detail(SupervisedAttemptDetail(warnings=(warning,)))
        self.session.select_sides(patch.parent, commit)  # its checks need its own dependencies
        try:
            candidate = self._validate_and_measure(candidate, patch, parent, measure)
        except GuardianError as error:
            decision = "inconclusive" if isinstance(error, ChangeNotMeasuredError) else "failed"
            reason = filter_failure(self.config, str(error))
            candidate = candidate.with_fields(decision=decision, reason=reason)
        is_kept = candidate.attempt.decision == "keep" and candidate.attempt.role == "candidate"
        self.session.release_checkout(patch.parent if is_kept else commit)
        return candidate

    def record_attempts(
        self, *decided: PendingAttempt, status: str | None = None, **event_fields: Any
    ) -> SupervisedRunState:
        """Store attempts, report each candidate's decision, and put kept work on the branch."""
        run = self.state.run
        for attempt in (pending.attempt for pending in decided):
            if attempt.role != "candidate":
                continue
            if attempt.decision == "keep":
                name = self.state.branch or f"guardian-{run.kind}-{run.run_id[:8]}"
                event_fields["branch"] = update_branch(self.repository, name, str(attempt.commit))
            reason = redact(attempt.reason or "").partition("\n")[0]
            message = f"#{attempt.number} {attempt.decision}: {reason}"
            self.session.progress(ProgressEvent("decision", message))
        return self.log.append_event(status, decided, **event_fields)

    def _save_turn_result(self, result: TurnResult) -> PendingAttempt:
        candidate = self.create_candidate(result.patch, create_turn_detail(result.turn))
        candidate = candidate.with_files(result.files)
        self.log.save_pending_attempt(candidate)
        return candidate

    def _validate_and_measure(
        self, candidate: PendingAttempt, patch: Patch, parent: Attempt, measure: MeasureCandidate
    ) -> PendingAttempt:
        def verify_checks(check_report: CheckReport) -> str | None:
            digest = parent.files.get(TESTS_FILE)
            passed_tests = self.log.lake.blob(digest).decode().splitlines() if digest else []
            return check_report.failure or check_report.describe_missing_tests(
                passed_tests, patch.paths
            )

        report = self._validator.validate_patch(patch, verify_checks)
        checks = report.check_report.checks if report.check_report else []
        if report.check_report:
            candidate = candidate.with_files(report.check_report.files)
        if report.rejection:
            decision = CandidateDecision("rejected", report.rejection)
            if checks:
                failures = [report.rejection] if all(check.passed for check in checks) else []
                comparison = decide_readiness([], checks=checks, failures=failures)
                candidate = candidate.with_fields(comparison=comparison)
        else:
            measurement = measure(candidate.attempt, patch, checks)
            candidate = measurement.attach_to(candidate, self.state.goal.metric)
            decision = measurement.decision
            is_measured_keep = decision.decision == "keep" and measurement.result
            if is_measured_keep and (timer_error := measurement.find_timer_error()):
                decision = CandidateDecision("rejected", timer_error)
            elif is_measured_keep:
                report = self._validator.validate_gain(patch, report)
                if report.rejection:
                    decision = CandidateDecision("discard", report.rejection)
        detail = SupervisedAttemptDetail(findings=report.findings, coverage=report.coverage)
        return candidate.with_detail(detail).with_fields(**decision._asdict())

    @cached_property
    def _shared_paths(self) -> list[str]:
        with suppress(GuardianError):  # a repair may start from a head that cannot be set up
            return self.session.get_checkout(str(self.state.incumbent.commit)).shared_paths
        return []

    def _start_agent(
        self,
        agent_config: AgentConfig,
        workspace: Workspace,
        hidden_directories: Sequence[Path],
        state_directory: Path | None = None,
    ) -> AgentSession:
        hidden_directories = [
            *self.log.lake.list_local_directories(),
            self.session.context.work_directory,
            *hidden_directories,
        ]
        agent = AgentSession(agent_config, workspace, hidden_directories, state_directory)
        return self._stack.enter_context(agent)


@contextmanager
def open_supervisor(
    log: RunLog, session: BenchmarkSession, validator: PatchValidator
) -> Iterator[Supervisor]:
    with log, ExitStack() as stack:
        yield Supervisor(log, session, validator, stack)


def create_turn_detail(turn: AgentTurn) -> SupervisedAttemptDetail:
    tokens = turn.usage.total_tokens if turn.usage else None
    summary = summarize_message(turn.message)
    trial = AttemptMetrics(summary=summary, seconds=turn.seconds, tokens=tokens)
    return SupervisedAttemptDetail(turn=turn, trial=trial)
