"""The entry point of the guards: all that decides on a patch apart from its measurement."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from guardian.agents.checks import CheckReport, run_checks
from guardian.agents.goal_kinds import classify_resource, is_analysis_goal
from guardian.agents.guard_result import GuardResult
from guardian.agents.line_coverage import find_unexecuted_lines
from guardian.agents.output_comparison import OutputGuard
from guardian.agents.patch_findings import list_source_findings
from guardian.agents.replay.verification import ReplayGuard
from guardian.agents.scope_check import PatchScope, find_scope_violations
from guardian.agents.seed_changes import changes_only_seeds, find_seed_changes
from guardian.agents.source_changes import SourceChange, read_source_changes
from guardian.agents.tamper_detection import find_tampering
from guardian.agents.workspace import Patch
from guardian.execution.checkout_manager import CheckoutManager
from guardian.model.errors import BenchmarkError
from guardian.model.progress import ProgressEvent
from guardian.model.validation import GuardCoverage, PatchFinding

_MAX_LISTED_VIOLATIONS = 5


class ValidationReport(NamedTuple):
    """`rejection` is None for a patch that passed. `findings` include what caused a rejection.

    `check_report` is None if the patch was rejected before the checks ran.
    """

    rejection: str | None = None
    findings: tuple[PatchFinding, ...] = ()
    coverage: GuardCoverage = GuardCoverage()
    check_report: CheckReport | None = None


class PatchValidator:
    """Validates the patches of one run. `metric` and `unit` are those of the run's goal.

    If the metric is a time or an amount of memory, each patch must keep the behaviour of the first
    commit that the validator is given, whose calls are recorded once.
    """

    def __init__(
        self, session: CheckoutManager, metric: str | None = None, unit: str | None = None
    ) -> None:
        self._session = session
        self._metric = metric
        self._resource = classify_resource(metric, unit)
        self._scope = PatchScope.from_config(session.config)
        self._rejected_kinds = {"tampering", "process_setting"}
        if not self._resource and is_analysis_goal(session, metric):
            self._rejected_kinds.add("suppression")
        self._behavior_guards: tuple[ReplayGuard, OutputGuard] | None = None

    def describe_guards(self, start_commit: str) -> GuardCoverage:
        """What will be verified for patches on top of `start_commit`, for the contract."""
        coverage = self._describe_check_coverage()
        if guards := self._prepare_behavior_guards(start_commit):
            replay, output = guards
            coverage += replay.describe_behavior_coverage() + replay.describe_gain_coverage()
            coverage += output.describe_coverage()
        return coverage

    def validate_patch(
        self, patch: Patch, verify_checks: Callable[[CheckReport], str | None]
    ) -> ValidationReport:
        """Stops at the first stage that rejects: scope, source, checks, replay, output.

        `verify_checks` returns the reason to reject the results of the checks, or None.
        """
        repository = self._session.repository
        violations = list(find_scope_violations(repository, patch, self._scope))
        report = self._add_result(ValidationReport(), GuardResult(violations))
        if report.rejection:
            return report
        changes = read_source_changes(repository, patch)
        report = self._add_result(report, self._check_sources(patch, changes))
        if report.rejection:
            return report

        traced_paths = [item.path for item in changes if item.new.tree and not item.is_test]
        check_report = run_checks(self._session, patch.commit, traced_paths)
        report = report._replace(rejection=verify_checks(check_report), check_report=check_report)
        if report.rejection:
            return report
        report = self._add_result(report, self._check_coverage(changes, check_report, traced_paths))

        if guards := self._prepare_behavior_guards(patch.parent):
            replay, output = guards
            self._report_progress("Comparing behaviour with the original")
            report = self._add_result(report, replay.check_behavior(patch))
            if not report.rejection:
                report = self._add_result(report, output.check_output(patch.commit))
        return report

    def validate_gain(self, patch: Patch, report: ValidationReport) -> ValidationReport:
        """For a patch with a measured gain: a rejection if only the benchmark would see it."""
        if not (guards := self._prepare_behavior_guards(patch.parent)):
            return report
        self._report_progress("Measuring the gain on first calls and similar inputs")
        return self._add_result(report, guards[0].check_gain(patch))

    def _check_sources(self, patch: Patch, changes: Sequence[SourceChange]) -> GuardResult:
        findings = [finding for change in changes for finding in find_tampering(change)]
        findings += list_source_findings(self._session.repository, patch, changes)
        violations = [finding for finding in findings if finding.kind in self._rejected_kinds]
        findings = [finding for finding in findings if finding not in violations]
        seed_findings = list(find_seed_changes(changes))
        if seed_findings and self._metric and changes_only_seeds(changes):
            message = f"{seed_findings[0].message} Nothing else changes, so any gain is luck."
            violations.append(seed_findings[0].model_copy(update={"message": message}))
        else:
            findings += seed_findings
        return GuardResult(violations, findings)

    def _check_coverage(
        self, changes: Sequence[SourceChange], report: CheckReport, traced_paths: Sequence[str]
    ) -> GuardResult:
        coverage = self._describe_check_coverage()
        if report.executed_lines is not None:
            findings = list(find_unexecuted_lines(changes, report.executed_lines))
            return GuardResult(findings=findings, coverage=coverage)
        if traced_paths and report.checks:
            reason = "no check ran Python 3.12 or later"
            coverage += GuardCoverage(unverified=(f"which changed lines ran: {reason}",))
        return GuardResult(coverage=coverage)

    def _describe_check_coverage(self) -> GuardCoverage:
        verified = ["the scope"]
        unverified = []
        if self._session.config.checks.commands:
            verified.append("the checks")
        if "suppression" in self._rejected_kinds - set(self._session.config.scope.allow):
            verified.append("that no suppression is added")
        if not self._resource:
            unverified.append("behaviour that no check covers: the goal is neither time nor memory")
        return GuardCoverage(verified=tuple(verified), unverified=tuple(unverified))

    def _prepare_behavior_guards(self, commit: str) -> tuple[ReplayGuard, OutputGuard] | None:
        if self._metric and self._resource and not self._behavior_guards:
            self._report_progress("Recording the original's behaviour")
            try:
                self._behavior_guards = (
                    ReplayGuard(self._session, commit, self._metric, self._resource),
                    OutputGuard(self._session, commit, self._metric),
                )
            except BenchmarkError:  # a repair may start from a head whose set-up fails
                return None
        return self._behavior_guards

    def _add_result(self, report: ValidationReport, result: GuardResult) -> ValidationReport:
        allowed_kinds = self._session.config.scope.allow
        messages = [item.message for item in result.violations if item.kind not in allowed_kinds]
        return report._replace(
            rejection=" ".join(messages[:_MAX_LISTED_VIOLATIONS]) or None,
            findings=(*report.findings, *result.violations, *result.findings),
            coverage=report.coverage + result.coverage,
        )

    def _report_progress(self, message: str) -> None:
        self._session.progress(ProgressEvent("check", message))
