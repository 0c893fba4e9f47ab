"""`[policy.drift]`: the head against a reference, which catches the sum of small regressions."""

from collections.abc import Callable, Sequence

import polars as pl

from guardian.config.policy import Drift, Policy
from guardian.decision.verdicts import decide_readiness
from guardian.execution.git import Repository
from guardian.model.comparison import Comparison, MetricComparison
from guardian.model.comparison_result import ComparisonResult
from guardian.model.errors import BenchmarkError


def find_reference(repository: Repository, drift: Drift, base: str) -> tuple[str, str] | None:
    """The reference's name and commit. A glob selects the latest tag that `base` reaches."""
    name: str | None = drift.reference
    if any(character in drift.reference for character in "*?["):
        name = repository.try_git(
            "describe", "--tags", "--abbrev=0", f"--match={drift.reference}", base
        )
    commit = repository.find_commit(name) if name else None
    return (name, commit) if name and commit else None


def add_drift(
    result: ComparisonResult,
    reference: tuple[str, str] | None,
    policy: Policy,
    compare_with: Callable[[str, Policy], ComparisonResult],
) -> ComparisonResult:
    """`result` with a metric `NAME [since REFERENCE]` for each of the head's metrics.

    `compare_with` measures the head against a commit, under a policy.
    """
    assert policy.drift
    if reference is None:
        message = (
            f"Drift was not measured: the reference {policy.drift.reference!r} matches no revision "
            "that the base reaches. Run `git fetch --tags`, or correct [policy.drift]."
        )
        return result._replace(
            comparison=extend_comparison(result.comparison, unmeasured=[message])
        )
    name, commit = reference
    try:
        drift = compare_with(commit, _build_drift_policy(policy, policy.drift))
    except BenchmarkError as error:
        cause = str(error).partition("\n")[2] or str(error)
        message = (
            f"Drift was not measured: the reference {name} cannot run the present harness. Move "
            f"the reference in [policy.drift] to a commit that can.\n{cause}"
        )
        return result._replace(
            comparison=extend_comparison(result.comparison, unmeasured=[message])
        )

    suffix = f" [since {name}]"
    changes = {metric.name: metric.change_percent for metric in result.comparison.metrics}
    metrics = [_annotate_metric(m, suffix, changes.get(m.name)) for m in drift.comparison.metrics]
    failures = [
        f"{metric.name} exceeds the drift budget of {metric.threshold_percent:g}%."
        for metric in metrics
        if metric.verdict == "regressed"
    ]
    unmeasured = [f"Since {name}: {message}" for message in drift.comparison.unmeasured]
    if metrics and all(metric.verdict == "new" for metric in metrics):
        unmeasured.append(f"Drift was not measured: the reference {name} reports no metric.")
    comparison = extend_comparison(
        result.comparison,
        metrics=metrics,
        failures=[*failures, *drift.comparison.failures],
        unmeasured=unmeasured,
    )
    measurements = drift.measurements.with_columns(name=pl.col("name") + suffix)
    measurements = pl.concat([result.measurements, measurements], how="diagonal_relaxed")
    return result._replace(comparison=comparison, measurements=measurements)


def extend_comparison(
    comparison: Comparison,
    *,
    metrics: Sequence[MetricComparison] = (),
    failures: Sequence[str] = (),
    unmeasured: Sequence[str] = (),
) -> Comparison:
    """`comparison` with more evidence, and its readiness decided again."""
    decision = decide_readiness(
        [*comparison.metrics, *metrics],
        checks=comparison.checks,
        failures=[*comparison.failures, *failures],
        unmeasured=[*comparison.unmeasured, *unmeasured],
        needs_metrics=comparison.readiness.label != "Ready",
    )
    fields = ("readiness", "repair_required", "metrics", "failures", "unmeasured")
    return comparison.model_copy(update={name: getattr(decision, name) for name in fields})


def _build_drift_policy(policy: Policy, drift: Drift) -> Policy:
    """Waivers, mutes and floors apply. Absolute limits were already checked against the base.

    A metric whose own threshold exceeds the drift budget keeps it, so that the budget never
    forbids what a single change may do.
    """
    document = policy.model_dump(exclude_unset=True, exclude={"drift"})
    for rule in document.get("metrics", {}).values():
        rule.pop("min", None)
        rule.pop("max", None)
        if "threshold" in rule:
            rule["threshold"] = max(rule["threshold"], drift.threshold)
    return Policy.model_validate(document | {"threshold": drift.threshold})


def _annotate_metric(
    metric: MetricComparison, suffix: str, change_percent: float | None
) -> MetricComparison:
    """`change_percent` is the head's change against the base, which is divided out."""
    note = "The reference does not report it." if metric.verdict == "new" else None
    if metric.change_percent is not None and change_percent is not None and change_percent > -100:
        earlier_percent = 100 * ((100 + metric.change_percent) / (100 + change_percent) - 1)
        note = (
            f"{earlier_percent:+.1f}% was spent before this change, which adds "
            f"{change_percent:+.1f}%."
        )
    note = " ".join(filter(None, [note, metric.note]))
    decided_by = metric.decided_by and metric.decided_by + suffix
    update = {"name": metric.name + suffix, "note": note or None, "decided_by": decided_by}
    return metric.model_copy(update=update)
