"""The replay guards of one run, with their results as findings and coverage."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from guardian.agents.guard_result import GuardResult
from guardian.agents.replay.behavior import BehaviorChange, BehaviorComparison
from guardian.agents.replay.executor import ReplayExecutor
from guardian.agents.replay.generality import GeneralityTest, Resource
from guardian.agents.replay.recording import record_calls
from guardian.agents.scope_check import PatchScope
from guardian.agents.workspace import Patch
from guardian.execution.checkout_manager import CheckoutManager
from guardian.model.text import format_count
from guardian.model.units import format_percent
from guardian.model.validation import GuardCoverage, PatchFinding

_MAX_FINDINGS = 3
_MAX_LISTED_NAMES = 3
_GENERALITY = {
    "first_call": "on a first call in a fresh process",
    "similar_inputs": "on similar inputs",
}


class ReplayGuard:
    """Records the calls of `commit`, whose behaviour every later patch must keep."""

    def __init__(
        self, session: CheckoutManager, commit: str, metric: str, resource: Resource
    ) -> None:
        scope = PatchScope.from_config(session.config)
        self._config = session.config.scope
        self._commit = commit
        self._resource = resource
        self._recording = record_calls(session, commit, scope, metric)
        self._executor = ReplayExecutor(session, scope, self._recording)
        self._behavior = BehaviorComparison(self._executor, self._recording, commit, self._config)
        self._findings_by_commit: dict[str, list[PatchFinding]] = {}

    def describe_behavior_coverage(self, skipped_names: Iterable[str] = ()) -> GuardCoverage:
        case_counts = self._behavior.case_counts
        for name in skipped_names:
            del case_counts[name]
        if not self._recording.called_names:
            reason = "no call from the benchmark or the checks into editable Python was recorded"
            return GuardCoverage(unverified=(f"results of functions: {reason}",))
        verified = []
        unverified = []
        if case_counts:
            counts = sum(case_counts.values(), Counter[str]())
            verified.append(
                f"results, errors and arguments of {format_count(len(case_counts), 'function')} on "
                f"{counts['recorded']:,} recorded and {counts.total() - counts['recorded']:,} "
                "nearby inputs"
            )
        if names := self._recording.called_names - case_counts.keys():
            unverified.append(f"results of {self._format_names(names)}: not replayed")
        if varying_names := self._behavior.varying_names:
            unverified.append(f"what varies between runs of {self._format_names(varying_names)}")
        return GuardCoverage(verified=tuple(verified), unverified=tuple(unverified))

    def describe_gain_coverage(self) -> GuardCoverage:
        """What `check_gain` is expected to verify."""
        if self._recording.benchmark_calls:
            return GuardCoverage(verified=(f"the gain {' and '.join(_GENERALITY.values())}",))
        reason = "no call of the benchmark can be replayed"
        return GuardCoverage(unverified=(f"the gain on other inputs: {reason}",))

    def check_behavior(self, patch: Patch) -> GuardResult:
        changes, skipped_names = self._behavior.compare_commit(patch.commit)
        coverage = self.describe_behavior_coverage(skipped_names)
        violations = [
            change
            for change in changes
            if change.is_violation and _get_kind(change) not in self._config.allow
        ]
        if violations:
            change = violations[0]
            if not self._config.hidden and _get_kind(change) == "behavior":
                change = self._behavior.shrink_change(change, patch.commit)
            return GuardResult(violations=[self._create_finding(change)], coverage=coverage)
        findings = [self._create_finding(change) for change in changes]
        if skipped_names:
            message = f"{self._format_names(skipped_names)} can no longer be replayed."
            findings.insert(0, PatchFinding(kind="behavior", message=message))
        self._findings_by_commit[patch.commit] = findings
        inherited = self._findings_by_commit.get(patch.parent, [])
        added = [finding for finding in findings if finding not in inherited]
        return GuardResult(findings=added[:_MAX_FINDINGS], coverage=coverage)

    def check_gain(self, patch: Patch) -> GuardResult:
        if not self._recording.benchmark_calls:
            return GuardResult(coverage=self.describe_gain_coverage())
        result = self._generality.compare_commits(patch.parent, patch.commit)
        gains = result.gain._asdict() if result else {}
        if result and result.failure:
            message = (
                f"The gain is specific to the benchmark: the {self._resource} of its calls changes "
                f"by {format_percent(-100 * result.gain.benchmark)} as it makes them, but by "
                f"{format_percent(-100 * gains[result.failure])} {_GENERALITY[result.failure]}."
            )
            return GuardResult(violations=[PatchFinding(kind="specific_gain", message=message)])
        measured = [text for key, text in _GENERALITY.items() if gains.get(key) is not None]
        others = [text for text in _GENERALITY.values() if text not in measured]
        coverage = GuardCoverage(
            verified=(f"the gain {' and '.join(measured)}",) if measured else (),
            unverified=(f"the gain {' and '.join(others)}: not measurable",) if others else (),
        )
        return GuardResult(coverage=coverage)

    @cached_property
    def _generality(self) -> GeneralityTest:
        return GeneralityTest(self._executor, self._recording, self._commit, self._resource)

    def _create_finding(self, change: BehaviorChange) -> PatchFinding:
        if change.difference.kind == "setting":
            message = f"The patch changes a process-wide setting: {change.difference.path[0]}."
        elif self._config.hidden:
            message = f"`{change.case.name}` behaves differently, on an input that may be held out."
        else:
            message = f"`{change.case.format_steps()}` {change.difference.format_text()}."
        return PatchFinding(kind=_get_kind(change), message=message)

    def _format_names(self, names: Iterable[str]) -> str:
        ordered = sorted(
            names, key=lambda name: (name not in self._recording.benchmark_call_counts, name)
        )
        remainder = len(ordered) - _MAX_LISTED_NAMES
        return ", ".join(ordered[:_MAX_LISTED_NAMES]) + (f" and {remainder} more" * (remainder > 0))


def _get_kind(change: BehaviorChange) -> str:
    return "process_setting" if change.difference.kind == "setting" else "behavior"
