"""A loop's goal of passing tests, meeting conditions and refuting counterexamples."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from guardian.agents.checks import CheckReport
from guardian.agents.held_out import describe_command_failure
from guardian.agents.workspace import Patch
from guardian.benchmark.session import BenchmarkSession
from guardian.config.supervision import GoalConfig
from guardian.model.comparison import CheckResult
from guardian.model.errors import GuardianError
from guardian.model.optimization import AttemptMetrics, OptimizationGoal
from guardian.model.progress import ProgressEvent
from guardian.model.run import Attempt
from guardian.workflows.optimization.candidate_decision import CandidateDecision
from guardian.workflows.optimization.candidate_measurement import CandidateMeasurement
from guardian.workflows.optimization.details import (
    Forecast,
    SupervisedAttemptDetail,
    SupervisedRunDetail,
)
from guardian.workflows.optimization.held_out_output import filter_failure
from guardian.workflows.optimization.objectives import ObjectiveBaseline
from guardian.workflows.optimization.suite_progress import (
    SuiteProgress,
)
from guardian.workflows.optimization.suite_runs import (
    describe_open_tests,
    format_tests,
    load_progress,
    run_with_report,
    serialize_progress,
)
from guardian.workflows.optimization.supervisor import Supervisor

_NOT_EXECUTABLE_CODES = (126, 127)  # a shell's exit codes for a program that it cannot run


class ConditionResults(NamedTuple):
    """`unmet` has what to tell the agent. `suites` has the conditions that report their tests."""

    met: tuple[str, ...]
    unmet: dict[str, str]
    suites: dict[str, SuiteProgress]


class ConditionObjective:
    """Keeps a patch that meets a further condition or fixes a test, and loses neither.

    A counterexample is met once it fails. A condition that writes a JUnit report, as pytest is
    asked to, makes progress test by test, and is met only when none of its tests is open.
    """

    def __init__(self, goal: GoalConfig) -> None:
        self._goal = goal
        self._counts_tests = list(goal.commands) == ["tests"] and goal.tests is not None

    def measure_baseline(
        self,
        session: BenchmarkSession,
        commit: str,
        check_report: CheckReport,
        check_seconds: float,
    ) -> ObjectiveBaseline:
        start_time = time.monotonic()
        results = self._run_conditions(session, commit, None)
        forecast = Forecast(attempt_seconds=check_seconds + time.monotonic() - start_time)
        if self._counts_tests:
            goal = OptimizationGoal(metric="failing tests", direction="higher_is_worse", target=0)
        else:
            target = len(self._goal.commands)
            goal = OptimizationGoal(
                metric="conditions met", direction="lower_is_worse", target=target
            )
        trial = AttemptMetrics(value=self._get_value(results))
        return ObjectiveBaseline(
            SupervisedRunDetail(trajectory=goal, forecast=forecast),
            SupervisedAttemptDetail(trial=trial, met=results.met, unmet=results.unmet),
            files=serialize_progress(results.suites),
        )

    def measure_candidate(
        self, supervisor: Supervisor, attempt: Attempt, patch: Patch, checks: Sequence[CheckResult]
    ) -> CandidateMeasurement:
        state = supervisor.state
        parent = state.find_parent(patch.parent)
        suites = load_progress(supervisor.log.lake, parent)
        before = ConditionResults(state.get_detail(parent).met, {}, suites)
        after = self._run_conditions(supervisor.session, patch.commit, suites)
        return CandidateMeasurement(
            _decide(supervisor.session, before, after),
            detail=SupervisedAttemptDetail(met=after.met, unmet=after.unmet),
            value=self._get_value(after),
            files=serialize_progress(after.suites),
        )

    def confirm_incumbent(self, supervisor: Supervisor) -> None:
        """Each attempt has run every condition, so the incumbent's results are the evidence."""

    def _get_value(self, results: ConditionResults) -> int:
        if not self._counts_tests:
            return len(results.met)
        return max(len(results.suites["tests"].open), len(results.unmet))

    def _run_conditions(
        self, session: BenchmarkSession, commit: str, earlier: Mapping[str, SuiteProgress] | None
    ) -> ConditionResults:
        """`earlier` is the parent's progress, or None for the baseline."""
        checkout = session.get_checkout(commit)
        met = []
        results = ConditionResults((), {}, {})
        for name, command in self._goal.commands.items():
            session.progress(ProgressEvent("check", f"Running the goal's command {name}"))
            process, cases = run_with_report(checkout, command)
            if process.spawn_error and "/" not in command[0]:
                raise GuardianError(f"The goal's command {name}: {process.describe_exit()}")
            description = ""
            if name in self._goal.counterexamples:
                # One that hangs, is killed or cannot run has refuted nothing.
                exit_code = process.exit_code or 0
                is_met = exit_code > 0 and exit_code not in _NOT_EXECUTABLE_CODES
                description = filter_failure(session.config, process.describe_exit())
            elif cases or name in (earlier or {}):
                progress = SuiteProgress() if earlier is None else _get_progress(earlier, name)
                results.suites[name] = progress = progress.advance(cases)
                is_met = process.succeeded and not progress.open
                description = describe_open_tests(session, progress)
            elif name == "tests" and self._goal.tests:
                raise GuardianError(
                    "goal.tests reported no test. Use pytest, or have the runner write JUnit XML "
                    f"to the path in $GUARDIAN_JUNIT_XML.\n{process.describe_exit()}"
                )
            else:
                is_met = process.succeeded
            if is_met:
                met.append(name)
            else:
                results.unmet[name] = description or describe_command_failure(
                    session, commit, command, process.describe_exit()
                )
        return results._replace(met=tuple(met))


def _get_progress(suites: Mapping[str, SuiteProgress], name: str) -> SuiteProgress:
    return suites.get(name) or SuiteProgress.create_uncollected()


def _decide(
    session: BenchmarkSession, before: ConditionResults, after: ConditionResults
) -> CandidateDecision:
    broken_tests = []
    fixed_tests = []
    for name, progress in after.suites.items():
        broken_tests += _get_progress(before.suites, name).list_broken_tests(progress)
        fixed_tests += _get_progress(before.suites, name).list_fixed_tests(progress)
    if broken_tests:
        names = format_tests(session, broken_tests)
        return CandidateDecision("discard", f"It breaks or skips {names}.")
    if lost := [name for name in before.met if name not in after.met]:
        return CandidateDecision("discard", f"No longer met: {', '.join(lost)}.")
    sentences = [f"It fixes {format_tests(session, fixed_tests)}."] if fixed_tests else []
    if newly_met := [name for name in after.met if name not in before.met]:
        sentences.append(f"Newly met: {', '.join(newly_met)}.")
    if sentences:
        return CandidateDecision("keep", " ".join(sentences))
    if after.suites:
        return CandidateDecision("discard", "No further test passes. A skip is not a pass.")
    return CandidateDecision("discard", "It meets no further condition.")
