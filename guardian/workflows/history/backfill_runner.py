"""The comparisons of one backfill: requested by the search, measured, and stored at once."""

import time
from collections.abc import Iterable, Sequence

from guardian.benchmark.session import BenchmarkSession
from guardian.lake.run_writer import RunWriter
from guardian.model.comparison import Comparison
from guardian.model.progress import ProgressEvent
from guardian.model.run import Attempt, Run
from guardian.model.text import format_count, format_names
from guardian.model.units import format_percent
from guardian.workflows.history.backfill_records import (
    BackfillComparison,
    BackfillPlan,
    BackfillResult,
)
from guardian.workflows.history.backfill_search import BackfillSearch, ComparisonRequest
from guardian.workflows.history.commit_session import limit_timeout
from guardian.workflows.history.paired_ratios import CommitPair, extract_ratios


class BackfillRunner:
    """`anchor_index` is relative to `commits`, and may be outside them."""

    def __init__(
        self,
        session: BenchmarkSession,
        writer: RunWriter,
        run: Run,
        commits: list[str],
        anchor_index: int,
        max_commits: int | None,
    ) -> None:
        self._session = session
        self._progress = session.progress
        self._writer = writer
        self._run = run
        self._plan = BackfillPlan.from_detail(run.detail)
        self._commits = commits
        self._indexes = {commit: index for index, commit in enumerate(commits)}
        self._anchor_index = anchor_index
        self._search = BackfillSearch(
            len(commits), self._indexes.get(self._plan.anchor), self._plan.resolutions, max_commits
        )
        self._comparison_count = 0
        self._checked_out: set[str] = set()
        self._skipped: dict[str, str] = {}

    def restore_comparisons(self, stored: Iterable[tuple[CommitPair, BackfillComparison]]) -> None:
        """Add the comparisons of an earlier backfill with the same plan that lie in the range."""
        for pair, detail in stored:
            if pair.head in self._indexes and (not detail.direct or pair.base in self._indexes):
                base = self._indexes[pair.base] if detail.direct else None
                self._add_result(base, self._indexes[pair.head], detail.metrics, pair.comparison)

    def measure_range(self, warnings: Sequence[str]) -> BackfillResult:
        search = self._search
        if len(search.visited) > 1:
            message = f"Resuming with {format_count(len(search.visited), 'measured commit')}"
            self._progress(ProgressEvent("resume", message))
        while request := search.select_next_comparison():
            self._measure_request(request)
        if search.is_complete and (names := search.list_imprecise_metrics()):
            warnings = [
                *warnings,
                f"Too noisy to rule out steps of the threshold's size: {format_names(names)}.",
            ]
        return BackfillResult(
            run_id=self._run.run_id,
            anchor=self._plan.anchor,
            branch=self._plan.branch,
            commits=len(self._commits),
            measured_commits=len(search.visited) - len(self._skipped),
            new_comparisons=self._comparison_count,
            complete=search.is_complete,
            skipped=self._skipped,
            warnings=tuple(warnings),
        )

    def _measure_request(self, request: ComparisonRequest) -> None:
        session = self._session
        base = self._plan.anchor if request.base is None else self._commits[request.base]
        head = self._commits[request.head]
        for unused in self._checked_out - {base, head, self._plan.anchor}:
            session.release_checkout(unused)
        self._checked_out = {base, head}
        label = (
            f"Comparison {self._comparison_count + 1}, commit {request.head + 1:,} of "
            f"{len(self._commits):,} ({head[:10]} against {base[:10]})"
        )
        session.progress = lambda event: self._progress(
            event._replace(message=f"{label}: {event.message}")
        )
        # A fixed pair count, because the estimate is needed and not a verdict.
        limits = session.limits.model_copy(
            update={"min_pairs": request.pair_count, "max_pairs": request.pair_count}
        )
        is_subset = len(request.metrics) < len(self._plan.resolutions)
        start_time = time.monotonic()
        result = session.compare(
            base, head, checks=(), limits=limits, metric_patterns=request.metrics * is_subset
        )
        if not is_subset and not result.comparison.failures:
            limit_timeout(session, time.monotonic() - start_time)
        base_index = self._anchor_index if request.base is None else request.base
        detail = BackfillComparison(
            against=base,
            against_time=session.repository.get_commit_time(base).timestamp(),
            distance=request.head - base_index,
            direct=request.base is not None,
            metrics=request.metrics,
        )
        attempt = Attempt(
            run_id=self._run.run_id,
            number=self._comparison_count,
            role="candidate",
            started_at=session.repository.get_commit_time(head),
            commit=head,
            machine=self._run.machine,
            comparison=result.comparison,
            detail=detail.to_dict(),
        )
        self._writer.add_attempt(attempt, result.measurements)
        self._writer.commit()
        self._comparison_count += 1
        self._add_result(request.base, request.head, request.metrics, result.comparison)
        ratios = [(abs(ratio.value), item) for item, ratio in extract_ratios(result.comparison)]
        _, metric = max(ratios, key=lambda pair: pair[0], default=(0, None))
        outcome = f"{metric.name} {format_percent(metric.change_percent)}" if metric else "skipped"
        self._progress(ProgressEvent("decision", f"{label}: {outcome}"))

    def _add_result(
        self, base: int | None, head: int, metrics: Sequence[str], comparison: Comparison
    ) -> None:
        ratios = {metric.name: ratio for metric, ratio in extract_ratios(comparison)}
        if ratios:
            self._skipped.pop(self._commits[head], None)
        elif head not in self._search.visited:
            reasons = [*comparison.failures, *comparison.unmeasured, "It has none of the metrics."]
            self._skipped[self._commits[head]] = reasons[0].splitlines()[0]
        self._search.add_result(base, head, metrics, ratios)
