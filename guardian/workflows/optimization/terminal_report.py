"""A repair, loop or cycle as text for the terminal: its status, attempts and cost."""

from guardian.model.run import Attempt
from guardian.model.text import format_count
from guardian.model.units import format_percent
from guardian.workflows.optimization.candidate_decision import find_metric, format_metric_change
from guardian.workflows.optimization.run_state import SupervisedRunState

_MAX_LISTED_ATTEMPTS = 20
_MAX_LISTED_PATHS = 5
_DETAIL_INDENT = " " * 20


def render_run_state(state: SupervisedRunState, first_attempt: int = 0) -> str:
    """Attempts before `first_attempt` are left out, with their warnings."""
    run = state.run
    attempts = [a for a in state.attempts[first_attempt:] if a.role in ("candidate", "judge")]
    headline = f"{run.kind.capitalize()} {run.run_id[:8]}: {run.status.replace('_', ' ')}."
    lines = [f"{headline} {state.progress.reason or ''}".rstrip()]
    if (omitted_count := len(attempts) - _MAX_LISTED_ATTEMPTS) > 0:
        lines.append(f"  ({format_count(omitted_count, 'earlier attempt')})")
    for attempt in attempts[-_MAX_LISTED_ATTEMPTS:]:
        lines += render_attempt_lines(state, attempt)
    if gain := state.total_gain:
        bounds = " to ".join(map(format_percent, gain.interval_percent or ()))
        interval = f", 95% interval {bounds}" if bounds else ""
        lines.append(f"Fresh runs against the original: {format_metric_change(gain)}{interval}.")
    if run.status == "verified" and (metric := find_metric(run.comparison, state.goal.metric)):
        lines.append(f"Against the base, {format_metric_change(metric)}.")
    if attempts:
        tokens = "" if state.tokens is None else f", {format_count(state.tokens, 'token')}"
        attempt_count = format_count(len(state.proposals), "attempt")
        lines.append(f"Spent: {attempt_count}, {state.progress.seconds:.0f} s{tokens}.")
    if state.branch:
        lines.append(f"Branch: {state.branch}")
    if state.branch and run.kind != "loop" and state.origin.untracked_files:
        lines.append(f"Untracked files included: {', '.join(state.origin.untracked_files)}")
    if first_attempt:
        details = (state.get_detail(a) for a in attempts if a.decision == "keep")
        warnings = [warning for detail in details for warning in detail.warnings]
    else:  # the contract has just shown a proposal's warnings
        warnings = [] if run.status == "proposed" else state.warnings
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in warnings)])


def render_attempt_lines(state: SupervisedRunState, attempt: Attempt) -> list[str]:
    detail = state.get_detail(attempt)
    reason = (attempt.reason or "").partition("\n")[0]
    if detail.judgment:
        risks = [f"      Risk: {risk}" for risk in detail.risk_flags]
        return [f"  {attempt.number:>2}  judge: {attempt.decision}. {reason}", *risks]
    title = detail.trial.summary or ", ".join(detail.paths[:_MAX_LISTED_PATHS])
    first_line, *other_lines = filter(None, (title, reason))
    other_lines += [f"Finding: {f.message}" for f in detail.findings if f.message not in reason]
    return [
        f"  {attempt.number:>2}  {attempt.decision:<12}  {first_line}",
        *(_DETAIL_INDENT + line for line in other_lines),
    ]
