"""Paired measurement of each kept commit against the previous keep."""

from itertools import count

from guardian.benchmark.sampler import ImprovementTarget
from guardian.benchmark.session import BenchmarkSession
from guardian.config.loader import Config
from guardian.execution.git import Repository
from guardian.lake.run_writer import RunWriter
from guardian.model.change import get_regression_sign
from guardian.model.comparison import Comparison
from guardian.model.errors import BenchmarkError, GuardianError
from guardian.model.progress import ProgressCallback
from guardian.model.run import Attempt, Run
from guardian.workflows.audit.records import AcceptedTrial, Audit, AuditSegment, Remeasurement

# A keep is tested for half of its claimed gain, clamped to this range. The upper bound gives the
# test power for a true claim, and the lower bound limits the time spent on a tiny one.
_MIN_GAIN_PERCENT = 1.0
_MAX_GAIN_PERCENT = 5.0
_VERDICTS = {"improved": "confirmed", "ok": "nothing", "regressed": "nothing"}


class Remeasurer:
    """Uses the policy and harness of the working tree. Each comparison is an attempt of `run`."""

    def __init__(
        self,
        repository: Repository,
        config: Config,
        writer: RunWriter,
        run: Run,
        progress: ProgressCallback,
    ) -> None:
        self._repository = repository
        self._config = config
        self._writer = writer
        self._run = run
        self._progress = progress
        self._harness_commit = repository.snapshot_working_tree()
        self._attempt_numbers = count()
        self._warnings: list[str] = []

    def remeasure_keeps(self, audit: Audit, metric: str | None) -> Audit:
        """`audit` with its `confirmed` fields set. `metric` overrides the ledger's metric name."""
        segments = tuple(
            self._remeasure_segment(segment, metric or segment.metric or "")
            for segment in audit.segments
        )
        warnings = tuple(dict.fromkeys([*audit.warnings, *self._warnings]))
        return audit.model_copy(update={"segments": segments, "warnings": warnings})

    def _remeasure_segment(self, segment: AuditSegment, metric: str) -> AuditSegment:
        if not segment.keeps or not segment.direction:
            return segment
        policy = self._config.policy.apply_overrides(directions={metric: segment.direction})
        config = self._config.model_copy(update={"policy": policy})
        max_gain = 0 if policy.get_rule(metric).exact else _MAX_GAIN_PERCENT
        hidden_paths = self._writer.lake.list_local_directories() if self._writer.lake else []
        baseline = base = self._find_baseline_commit(segment.keeps[0])
        keeps = []
        with BenchmarkSession(
            self._repository, config, self._harness_commit, hidden_paths, self._progress
        ) as session:
            for keep in segment.keeps:
                head = self._find_commit(keep.commit)
                min_gain = min(max(_MIN_GAIN_PERCENT, (keep.gain_percent or 0) / 2), max_gain)
                result = self._measure(session, base, head, ImprovementTarget(metric, min_gain))
                keeps.append(keep.model_copy(update={"confirmed": result}))
                if base and head and base != head:
                    session.release_checkout(base)
                base = head or base
            if len(keeps) > 1:
                result = self._measure(session, baseline, base, ImprovementTarget(metric, max_gain))
        return segment.model_copy(update={"keeps": tuple(keeps), "confirmed": result})

    def _find_commit(self, revision: str | None) -> str | None:
        return self._repository.find_commit(revision) if revision else None

    def _find_baseline_commit(self, first_keep: AcceptedTrial) -> str | None:
        """Ledgers often name no baseline commit. It is then the parent of the first keep."""
        parent = first_keep.commit and f"{first_keep.commit}^"
        return self._find_commit(first_keep.previous_commit) or self._find_commit(parent)

    def _measure(
        self,
        session: BenchmarkSession,
        base: str | None,
        head: str | None,
        target: ImprovementTarget,
    ) -> Remeasurement:
        if not base or not head:
            note = "A commit is not in the repository. Its change counts towards the next keep."
            return Remeasurement(verdict="not measured", note=note)
        if base == head:
            note = "A keep names the same commit as the previous one, so it cannot be measured."
            return Remeasurement(verdict="not measured", note=note)
        try:
            result = session.compare(base, head, improvement_target=target)
        except BenchmarkError as error:
            return Remeasurement(verdict="not measured", note=str(error))
        attempt = Attempt(
            run_id=self._run.run_id,
            number=next(self._attempt_numbers),
            role="remeasured",
            commit=head,
            machine=self._run.machine,
            comparison=result.comparison,
        )
        self._writer.add_attempt(attempt, result.measurements, result.files)
        self._warnings += result.comparison.warnings
        return _summarize_comparison(result.comparison, head, target)


def _summarize_comparison(
    comparison: Comparison, head: str, target: ImprovementTarget
) -> Remeasurement:
    failed_checks = [check.output for check in comparison.checks if not check.passed]
    if failures := [*comparison.failures, *failed_checks]:
        return Remeasurement(verdict="broken", note=f"{head[:7]} is broken: {failures[0]}")
    if comparison.unmeasured:
        return Remeasurement(verdict="not measured", note=comparison.unmeasured[0])
    metric = next((metric for metric in comparison.metrics if metric.name == target.metric), None)
    if metric is None or metric.direction is None:
        names = ", ".join(metric.name for metric in comparison.metrics[:10])
        raise GuardianError(
            f"The benchmark does not report {target.metric}. Set --metric to one of: {names}. "
            "Or audit the ledger alone, with --no-measure."
        )
    gain_sign = -get_regression_sign(metric.direction)
    change = metric.change_percent
    interval = metric.interval_percent
    return Remeasurement(
        verdict=_VERDICTS.get(metric.verdict, "inconclusive"),
        gain_percent=None if change is None else gain_sign * change + 0.0,
        interval_percent=interval and sorted(gain_sign * bound + 0.0 for bound in interval),
        least_percent=target.percent,
        pairs=metric.pairs,
        note=metric.note,
    )
