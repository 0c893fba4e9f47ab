"""The wording of a comparison, shared by the terminal, Markdown and HTML."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from guardian.model.comparison import Comparison, MetricComparison, RevisionRange
from guardian.model.next_action import NextAction
from guardian.model.status import StatusClass
from guardian.model.text import format_count
from guardian.model.units import format_percent, format_value

COLUMNS = ("Metric", "Baseline", "Current", "Change", "95% interval", "Verdict")
NO_INTERVAL = "–"
_MAX_LISTED_NAMES = 10


class MetricRow(NamedTuple):
    """A metric's cells, under the headings in COLUMNS."""

    name: str
    baseline: str
    current: str
    change: str
    interval: str
    verdict: str


class ComparisonNote(NamedTuple):
    """A fact about a whole comparison, shown as `label: text`. Both are plain text."""

    label: str
    text: str
    status_class: StatusClass = "plain"


def format_metric_row(metric: MetricComparison) -> MetricRow:
    if metric.evidence == "exact":
        interval = "exact"
    elif metric.interval_percent:
        interval = " to ".join(map(format_percent, metric.interval_percent))
    else:
        interval = NO_INTERVAL
    has_statistic = metric.statistic not in (None, "median")
    return MetricRow(
        f"{metric.name} ({metric.statistic})" if has_statistic else metric.name,
        format_value(metric.baseline, metric.unit),
        format_value(metric.current, metric.unit),
        format_percent(metric.change_percent),
        interval,
        f"{metric.verdict} ({metric.severity})" if metric.severity else metric.verdict,
    )


def select_metrics(comparison: Comparison, limit: int) -> tuple[list[MetricComparison], str]:
    """The metrics for a table of at most `limit` rows, and a sentence that counts the others.

    A metric that is `ok` and has no note appears only when all metrics fit.
    """
    metrics = list(comparison.metrics)
    if len(metrics) <= limit:
        return metrics, ""
    selected = [metric for metric in metrics if metric.verdict != "ok" or metric.note][:limit]
    selected_names = {metric.name for metric in selected}
    omitted = [metric for metric in metrics if metric.name not in selected_names]
    return selected, f"Not shown: {_format_verdict_counts(omitted)}."


def format_readiness(comparison: Comparison) -> str:
    """The label, with the score unless something other than regressions decided the label."""
    label, score = comparison.readiness.label, comparison.readiness.score
    is_blocked_otherwise = comparison.failures or not all(c.passed for c in comparison.checks)
    has_regression = bool(comparison.get_metrics("regressed"))
    if label == "Ready" or (has_regression and not is_blocked_otherwise):
        return f"{label} ({score}/100)"
    return label


def format_headline(comparison: Comparison) -> str:
    """Such as `Needs Review (70/100): 1 regressed, 3 ok`."""
    failed_check_count = sum(not check.passed for check in comparison.checks)
    causes = [
        format_count(len(comparison.failures), "failure") if comparison.failures else "",
        format_count(failed_check_count, "failed check") if failed_check_count else "",
        "the change was not fully measured" if comparison.unmeasured else "",
        _format_verdict_counts(comparison.metrics),
    ]
    summary = ", ".join(filter(None, causes)) or "no metric was compared"
    return f"{format_readiness(comparison)}: {summary}"


def list_notes(comparison: Comparison) -> list[ComparisonNote]:
    """What was not measured, what was included or overridden, and how pairs were scheduled."""
    notes = [ComparisonNote("Not measured", text, "warn") for text in comparison.unmeasured]
    change = comparison.change
    if change and change.policy_override:
        text = f"This did not run under the base's policy, but with {change.policy_override}."
        notes.append(ComparisonNote("Policy override", text, "warn"))
    if comparison.skipped_suites:
        text = f"{_join_names(comparison.skipped_suites)} (the change touches none of their paths)"
        notes.append(ComparisonNote("Skipped suites", text))
    if change and change.untracked_files:
        text = _join_names(change.untracked_files)
        notes.append(ComparisonNote("Untracked files included", text))
    if schedule := comparison.schedule:
        notes.append(ComparisonNote("Schedule", f"{schedule.name} ({schedule.reason})"))
    return notes


def list_profile_findings(comparison: Comparison) -> list[str]:
    """One line for each hotspot, worst first, then the profiler's notes."""
    if not comparison.change:
        return []
    hotspots = [f"Slower in a profile: {item.describe()}" for item in comparison.change.hotspots]
    return [*hotspots, *comparison.change.profile_notes]


def format_evidence_summary(comparison: Comparison) -> str:
    """The revisions, the types of evidence and the threshold that the verdicts rest on."""
    metrics = comparison.metrics
    pair_count = max((m.pairs or 0 for m in metrics if m.evidence == "paired"), default=0)
    descriptions = {
        "paired": f"{format_count(pair_count, 'pair')} in random order",
        "exact": "values that never varied",
        "history": "noise learned from history",
        "samples": "recorded samples",
        "single": "one value a side",
    }
    evidence_types = {metric.evidence for metric in metrics}
    evidence = [text for name, text in descriptions.items() if name in evidence_types]
    thresholds = {metric.threshold_percent for metric in metrics}
    sentences = [format_revisions(comparison.change)] if comparison.change else []
    if evidence:
        sentences.append(f"Evidence: {', '.join(evidence)}.")
    if len(thresholds) == 1:
        sentences.append(f"Threshold: {thresholds.pop():g}%.")
    return " ".join(sentences)


def format_revisions(change: RevisionRange) -> str:
    head = "uncommitted work" if change.uncommitted else change.head[:10]
    if change.merged:
        head += ", merged onto the base,"
    if change.policy_override:
        policy = "an overridden policy"
    elif change.rules == change.head != change.base:
        policy = "its own policy"
    else:
        policy = f"the policy of {change.rules[:10]}"
    return f"Measured {head} against {change.base[:10]}, under {policy}."


def list_next_actions(comparison: Comparison) -> list[NextAction]:
    """The alternatives that follow from a comparison, the recommended one first."""
    if comparison.exit_code == 0:
        return [NextAction("Nothing to repair. A person can review and merge.")]
    if comparison.exit_code == 3:
        is_budget_exhausted = any(m.pairs for m in comparison.get_metrics("inconclusive"))
        advice = ", with a higher max_pairs or max_seconds if the budget ran out"
        advice = advice if is_budget_exhausted else ""
        return [NextAction(f"Get the evidence that is lacking{advice}. No patch is called for.")]
    if not comparison.run_id:
        return [NextAction("Repair it, then measure again.")]
    handoff = ("guardian", "handoff", comparison.run_id[:8], "--output-dir", "handoff")
    actions = [NextAction("Write out the repair task", handoff)]
    change = comparison.change
    # `repair` measures under the base's policy, so it cannot reproduce an overridden one.
    if change and not change.policy_override:
        base = change.base if change.rules == change.head else change.rules
        repair = ("guardian", "repair", "--base", base[:10])
        # `repair` acts on the working tree, which need not be the head that was measured.
        target = "the working tree" if change.uncommitted else f"a checkout of {change.head[:10]}"
        actions.insert(0, NextAction(f"Let an agent try a repair, in {target}", repair))
    return actions


def _format_verdict_counts(metrics: Sequence[MetricComparison]) -> str:
    counts = Counter(metric.verdict for metric in metrics)
    return ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())


def _join_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - _MAX_LISTED_NAMES
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(names[:_MAX_LISTED_NAMES]) + suffix
