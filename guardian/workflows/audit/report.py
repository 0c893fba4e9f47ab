"""An audit as a headline, report sections and next actions."""

from collections import Counter
from typing import get_args

from guardian.model.next_action import NextAction
from guardian.model.status import StatusClass
from guardian.model.text import format_count
from guardian.model.units import format_percent, format_value
from guardian.rendering.sections import Section
from guardian.workflows.audit.records import (
    AcceptedTrial,
    Audit,
    AuditSegment,
    Remeasurement,
    SupportVerdict,
)

_MAX_ROWS = 60
_MAX_SUMMARY_LENGTH = 50


def get_audit_headline(audit: Audit) -> tuple[StatusClass, str]:
    """The result in one sentence. Remeasurements take precedence over the ledger's own values."""
    keep_count = format_count(len(audit.keeps), "keep")
    counts = Counter(
        "refuted" if result.is_refutation else result.verdict for result in audit.remeasurements
    )
    if counts.total() > counts["not measured"]:
        verdicts = ("refuted", "confirmed", "inconclusive", "not measured")
        summary = ", ".join(f"{counts[name]} {name}" for name in verdicts if counts[name])
        status: StatusClass = "good" if counts["confirmed"] == len(audit.keeps) else "warn"
        return "bad" if counts["refuted"] else status, f"Remeasured {keep_count}: {summary}"
    is_supported = bool(audit.keeps) and all(keep.verdict == "supported" for keep in audit.keeps)
    return "good" if is_supported else "warn", f"{keep_count}: {_summarize_support(audit)}"


def list_audit_actions(audit: Audit) -> list[NextAction]:
    """Reverting a refuted keep, or remeasuring if that has not been done."""
    for keep in reversed(audit.keeps):
        if keep.commit and keep.confirmed and keep.confirmed.is_refutation:
            return [NextAction("Review the latest refuted keep", ("git", "show", keep.commit))]
    if audit.remeasurements or not any(keep.commit for keep in audit.keeps):
        return []
    description = "Remeasure the keeps, in their repository with a benchmark in guardian.toml"
    return [NextAction(description, ("guardian", "audit", audit.source[:8], "--measure"))]


def build_audit_sections(audit: Audit) -> list[Section]:
    """A summary whose first line is the headline, then one section per segment with a keep."""
    _, headline = get_audit_headline(audit)
    lines = [f"{headline}."]
    if any(result.verdict != "not measured" for result in audit.remeasurements):
        lines.append(f"By the ledger's own values: {_summarize_support(audit)}.")
    elif audit.keeps:
        lines.append("These verdicts use only the ledger's own values.")
    if empty_count := sum(not segment.keeps for segment in audit.segments):
        lines.append(f"Not shown: {format_count(empty_count, 'segment')} without a keep.")
    lines += [f"Warning: {warning}" for warning in audit.warnings]
    sections = [Section(f"Audit of {audit.title}", lines=lines)]
    for segment in audit.segments:
        if segment.keeps:
            prefix = f"Segment {segment.segment}: " if len(audit.segments) > 1 else ""
            sections.append(_build_segment_section(segment, prefix))
    return sections


def _summarize_support(audit: Audit) -> str:
    counts = Counter(keep.verdict for keep in audit.keeps)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in get_args(SupportVerdict))


def _build_segment_section(segment: AuditSegment, title_prefix: str) -> Section:
    is_remeasured = any(keep.confirmed for keep in segment.keeps)
    columns = ["Trial", "Commit", "Value", "Claimed gain", "Needed", "Verdict"]
    columns += ["Remeasured"] * is_remeasured + ["Change"]
    rows = [_format_row(keep, segment.unit, is_remeasured) for keep in segment.keeps[:_MAX_ROWS]]
    title = f"{title_prefix}{segment.metric}, {format_count(segment.trials, 'trial')}"
    return Section(title, columns, rows, _describe_segment(segment), (1, 5, 6, 7))


def _describe_segment(segment: AuditSegment) -> list[str]:
    baseline = format_value(segment.baseline, segment.unit)
    final = format_value(segment.final, segment.unit)
    lines = [
        f"Claimed: from {baseline} to {final}, a gain of {_format_gain(segment.claimed_percent)}."
    ]
    if segment.confirmed:
        total = _format_remeasurement(segment.confirmed)
        lines.append(f"Remeasured from the baseline to the last keep: {total}.")
    elif segment.supported_percent is not None:
        lines.append(f"The supported keeps account for {_format_gain(segment.supported_percent)}.")
    if segment.exact:
        lines.append("The metric is treated as exact, so any gain counts.")
    elif segment.noise_percent is not None:
        noise = _format_gain(segment.noise_percent)
        lines.append(
            f"Noise: trials that gained nothing were typically {noise} from the incumbent."
        )
    gain_bounds = {
        (keep.commit or "")[:7]: keep.confirmed.least_percent or 0
        for keep in segment.keeps
        if keep.confirmed and keep.confirmed.verdict == "nothing"
    }
    if gain_bounds:
        max_gain = max(gain_bounds.values())
        bound = f" (less than {max_gain:.2g}% each)" if max_gain else ""
        lines.append(f"Contribute nothing{bound}: {', '.join(gain_bounds)}.")
    reasons = Counter(keep.reason for keep in segment.keeps if keep.verdict == "not decidable")
    lines += [f"Not decidable ({count}): {reason}" for reason, count in reasons.items()]
    notes = dict.fromkeys(keep.confirmed.note for keep in segment.keeps if keep.confirmed)
    lines += filter(None, notes)
    if len(segment.keeps) > _MAX_ROWS:
        lines.append(f"The other {len(segment.keeps) - _MAX_ROWS:,} keeps are in --json.")
    return lines


def _format_row(keep: AcceptedTrial, unit: str | None, is_remeasured: bool) -> list[str]:
    summary = keep.summary
    if len(summary) > _MAX_SUMMARY_LENGTH:
        summary = f"{summary[: _MAX_SUMMARY_LENGTH - 1]}…"
    remeasurement = _format_remeasurement(keep.confirmed) if keep.confirmed else "–"
    return [
        str(keep.number),
        (keep.commit or "–")[:7],
        format_value(keep.value, unit),
        _format_gain(keep.gain_percent),
        _format_gain(keep.needed_percent),
        keep.verdict,
        *([remeasurement] * is_remeasured),
        summary,
    ]


def _format_remeasurement(result: Remeasurement) -> str:
    if result.gain_percent is None:
        return result.verdict
    text = f"{result.verdict}, {_format_gain(result.gain_percent)}"
    interval = " to ".join(map(_format_gain, result.interval_percent or ()))
    return f"{text} ({interval})" if interval else text


def _format_gain(percent: float | None) -> str:
    """Gains in a loss or a score can be far below 0.1%, so small ones get two digits."""
    if percent and abs(percent) < 1:
        return f"{percent:.2g}%"
    return format_percent(percent).removeprefix("+")
