"""A backfill's result in words."""

from guardian.model.text import format_count
from guardian.rendering.sections import Section
from guardian.workflows.history.backfill_records import BackfillResult

_MAX_SKIPPED = 5


def build_backfill_section(result: BackfillResult) -> Section:
    """What was measured and skipped. The steps themselves are part of history."""
    title = (
        f"Measured {result.measured_commits:,} of {format_count(result.commits, 'commit')} "
        f"against {result.anchor[:10]}, in {format_count(result.new_comparisons, 'new comparison')}"
    )
    skipped = list(result.skipped.items())
    lines = [f"Skipped {commit[:10]}: {reason}" for commit, reason in skipped[:_MAX_SKIPPED]]
    if len(skipped) > _MAX_SKIPPED:
        lines.append(f"Skipped {len(skipped) - _MAX_SKIPPED:,} more. See --json.")
    if not result.complete:
        lines.append("The search stopped at --max-commits. Raise it to continue from here.")
    lines += [f"Warning: {warning}" for warning in result.warnings]
    return Section(title, lines=lines)
