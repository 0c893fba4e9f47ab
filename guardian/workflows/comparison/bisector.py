"""The measurements of a bisection, along first parents and into merged branches."""

import time
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from guardian.benchmark.profilers.differential import add_profiles
from guardian.benchmark.session import BenchmarkSession
from guardian.execution.sandbox import get_sandbox_error
from guardian.lake.run_writer import RunWriter
from guardian.model.comparison import Comparison, MetricComparison, RevisionRange, Verdict
from guardian.model.errors import BenchmarkError, GuardianError
from guardian.model.run import Attempt, Run
from guardian.model.text import escape_control_characters, format_count
from guardian.workflows.comparison.bisection_records import (
    Bisection,
    BisectionStatus,
    BisectionStep,
    BisectionVote,
)
from guardian.workflows.comparison.noisy_binary_search import NoisyBinarySearch
from guardian.workflows.history.ancestry import get_commit_subject
from guardian.workflows.history.commit_session import limit_timeout

_VOTES: dict[Verdict, BisectionVote] = {
    "regressed": "bad",
    "waived": "bad",
    "ok": "good",
    "improved": "good",
    "inconclusive": "inconclusive",
}
_MUTE = {"reason": "Another metric is being bisected.", "until": date.max}


class _Boundary(NamedTuple):
    last_good: str
    candidates: list[str]


class Bisector:
    """Searches one path of commits at a time, and descends into the branch of a bad merge.

    A branch is measured against its fork point. Against the good revision, it would appear bad
    merely because it lacks a later improvement.
    """

    def __init__(
        self,
        session: BenchmarkSession,
        writer: RunWriter,
        run: Run,
        metric_name: str | None,
        threshold: float | None,
    ) -> None:
        self.warnings: list[str] = []
        self._session = session
        self._repository = session.repository
        self._progress = session.progress
        self._policy = session.config.policy
        self._writer = writer
        self._run = run
        self._metric_name = metric_name
        self._threshold = threshold
        self._required_margin = 2
        self._steps: list[BisectionStep] = []
        self._checked_out: set[str] = set()

    def bisect_range(self, good: str, bad: str) -> Bisection:
        start_time = time.monotonic()
        overall = self._measure_range(good, bad)
        limit_timeout(self._session, time.monotonic() - start_time)
        if overall.evidence in ("single", "exact"):
            self._required_margin = 1
        vote = _VOTES[overall.verdict]
        last_good, candidates = self._search_path(good, bad) if vote == "bad" else (good, [])
        comparison = None
        status: BisectionStatus = "no_regression" if vote == "good" else "inconclusive"
        if len(candidates) == 1:
            status = "found"
            comparison = self._measure_single_commit(last_good, candidates[0])
        elif candidates:
            status = "ambiguous"
        return Bisection(
            run_id=self._run.run_id,
            status=status,
            commit=candidates[0] if comparison else None,
            suspects=tuple(candidates),
            overall=overall,
            comparison=comparison,
            steps=tuple(self._steps),
            warnings=tuple(dict.fromkeys(self.warnings)),
        )

    def _measure_range(self, good: str, bad: str) -> MetricComparison:
        """Compare both ends of the range, and select the metric to bisect."""
        if self._metric_name:
            self._select_metric(self._metric_name)
        comparison = self._compare_commits(good, bad)
        overall = self._find_metric(comparison)
        if overall is None or overall.verdict not in _VOTES:
            if comparison.failures or comparison.unmeasured or overall:
                raise BenchmarkError(
                    f"{bad[:10]} cannot be measured against {good[:10]}. Choose revisions on "
                    f"which the benchmark runs.\n{self._steps[-1].reason}"
                )
            raise GuardianError(
                f"The benchmark has no metric {self._metric_name or 'that is not muted'}. "
                "`guardian gate` shows the names that --metric takes."
            )
        others = [item.name for item in comparison.get_metrics("regressed") if item is not overall]
        if others:
            self.warnings.append(
                f"{format_count(len(others), 'other metric')} regressed, perhaps at another "
                f"commit: {', '.join(others[:5])}. Bisect one with --metric."
            )
        if reason := get_sandbox_error():
            self.warnings.append(f"Benchmarks ran without a sandbox: {reason}.")
        self._select_metric(overall.name)
        return overall

    def _search_path(self, good: str, bad: str) -> _Boundary:
        """Requires that `bad` has measured bad against `good`."""
        parents = self._list_path_parents(good, bad)
        path = [good, *parents]
        search = NoisyBinarySearch(path, self._required_margin)
        while commit := search.select_next_commit():
            self._label_progress(commit, len(search.get_candidates()))
            search.add_vote(commit, self._measure_vote(good, commit))
        candidates = list(search.get_candidates())
        for commit in candidates:
            predecessor = path[path.index(commit) - 1]
            for parent in parents[commit]:
                if parent != predecessor and (boundary := self._search_branch(predecessor, parent)):
                    return boundary
        return _Boundary(path[path.index(candidates[0]) - 1] if candidates else good, candidates)

    def _search_branch(self, mainline: str, branch_tip: str) -> _Boundary | None:
        """None unless the merged branch had regressed by itself."""
        fork_point = self._repository.try_git("merge-base", mainline, branch_tip)
        if not fork_point or fork_point == branch_tip:
            return None
        votes: list[BisectionVote] = []
        with suppress(BenchmarkError):  # the fork point may be too old for the harness
            while len(votes) < self._required_margin and set(votes) <= {"good"}:
                votes.append(self._measure_vote(fork_point, branch_tip))
            if "bad" in votes:
                boundary = self._search_path(fork_point, branch_tip)
                return boundary if boundary.candidates else None
        if set(votes) != {"good"}:
            self.warnings.append(f"The merged branch at {branch_tip[:10]} could not be searched.")
        return None

    def _list_path_parents(self, good: str, bad: str) -> dict[str, list[str]]:
        """The parents of each commit on a path `good..bad` that prefers first parents."""
        output = self._repository.run_git(
            "rev-list", "--ancestry-path", "--parents", f"{good}..{bad}"
        )
        parents = {commit: rest for commit, *rest in map(str.split, output.splitlines())}
        path = []
        commit = bad
        while commit != good:
            path.append(commit)
            commit = next(item for item in parents[commit] if item in parents or item == good)
        return {commit: parents[commit] for commit in reversed(path)}

    def _measure_single_commit(self, predecessor: str, commit: str) -> Comparison:
        """The effect of one commit on the metric, with its profile."""
        self._label_progress(commit, 1)
        paths = self._repository.list_changed_paths(predecessor, commit)
        change = RevisionRange(
            base=predecessor,
            head=commit,
            rules=self._session.harness_commit,
            commits=(f"{commit[:10]} {get_commit_subject(self._repository, commit)}",),
            files=tuple(map(escape_control_characters, paths)),
            harness=self._session.config.harness,
            sandboxed=get_sandbox_error() is None,
        )
        return self._compare_commits(predecessor, commit, change)

    def _measure_vote(self, against: str, commit: str) -> BisectionVote:
        self._compare_commits(against, commit)
        return self._steps[-1].decision

    def _compare_commits(
        self, against: str, commit: str, change: RevisionRange | None = None
    ) -> Comparison:
        """Compare two commits, and record a step and an attempt. With `change`, also profile."""
        for unused in self._checked_out - {against, commit}:
            self._session.release_checkout(unused)
        self._checked_out = {against, commit}
        patterns = [self._metric_name] if self._metric_name else []
        result = self._session.compare(
            against, commit, checks=(), policy=self._policy, metric_patterns=patterns
        )
        comparison = result.comparison.model_copy(update={"warnings": ()})
        if change:
            comparison = comparison.model_copy(
                update={"run_id": self._run.run_id, "change": change}
            )
            result = add_profiles(self._session, result._replace(comparison=comparison))
            comparison = result.comparison
        metric = self._find_metric(comparison)
        decision = _VOTES.get(metric.verdict, "skipped") if metric else "skipped"
        if decision == "good" and comparison.unmeasured:
            decision = "skipped"
        problems = "\n".join([*comparison.failures, *comparison.unmeasured])
        reason = problems or "The metric is not on both sides."
        step = BisectionStep(
            commit=commit,
            against=against,
            subject=get_commit_subject(self._repository, commit),
            decision=decision,
            change_percent=metric.change_percent if metric else None,
            reason=metric.note if metric and decision != "skipped" else reason,
        )
        attempt = Attempt(
            run_id=self._run.run_id,
            number=len(self._steps),
            role="candidate",
            commit=commit,
            machine=self._run.machine,
            decision=decision,
            reason=step.reason,
            comparison=comparison,
            detail={"against": against},
        )
        self._steps.append(step)
        self._writer.add_attempt(attempt, result.measurements, profiles=result.profiles)
        return comparison

    def _find_metric(self, comparison: Comparison) -> MetricComparison | None:
        """The selected metric or, before one is selected, the worst."""
        metrics = (*comparison.get_metrics(*_VOTES), *comparison.metrics)
        return next((item for item in metrics if self._metric_name in (None, item.name)), None)

    def _select_metric(self, name: str) -> None:
        """Mute every other metric, and remove this metric's waiver, mute and limits."""
        policy = self._session.config.policy
        rules = policy.model_dump(exclude_unset=True).get("metrics", {})
        rule = rules.pop(name, {}) | dict.fromkeys(("mute", "waiver", "min", "max"))
        if self._threshold is not None:
            rule["threshold"] = self._threshold
        self._metric_name = name
        self._policy = policy.with_options(metrics=rules | {"**": {"mute": _MUTE}, name: rule})

    def _label_progress(self, commit: str, candidate_count: int) -> None:
        candidates = format_count(candidate_count, "candidate")
        prefix = f"Step {len(self._steps) + 1}, {candidates}, at {commit[:10]}"
        self._session.progress = lambda event: self._progress(
            event._replace(message=f"{prefix}: {event.message}")
        )
