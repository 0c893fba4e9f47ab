"""A bisection as a headline, a table of steps and next actions."""

from rich.console import Group, RenderableType

from guardian.model.next_action import NextAction
from guardian.model.status import StatusClass
from guardian.model.text import format_count
from guardian.model.units import format_percent
from guardian.rendering import terminal
from guardian.rendering.sections import Section, render_terminal_sections
from guardian.workflows.comparison.bisection_records import Bisection, BisectionStep

_MAX_SUBJECT_LENGTH = 50


def get_bisection_headline(bisection: Bisection) -> tuple[StatusClass, str]:
    match bisection.status:
        case "found":
            return "bad", f"First bad commit: {bisection.commit} {bisection.steps[-1].subject}"
        case "ambiguous":
            candidates = format_count(len(bisection.suspects), "candidate")
            commits = ", ".join(commit[:10] for commit in bisection.suspects)
            return "bad", f"The first bad commit is one of {candidates}: {commits}"
        case "no_regression":
            return "good", "No bad commit: nothing regressed between these revisions"
        case "inconclusive":
            return "warn", "No commit is named, because the regression itself is inconclusive"


def build_step_section(bisection: Bisection) -> Section:
    """One row per measurement, in order, followed by the warnings."""
    metric = bisection.overall
    return Section(
        f"Bisecting {metric.name}, at a threshold of {metric.threshold_percent:g}%",
        ("Commit", "Against", "Change", "Verdict", "Subject"),
        list(map(_format_step, bisection.steps)),
        [f"Warning: {warning}" for warning in bisection.warnings],
        (0, 1, 3, 4),
    )


def list_bisection_actions(bisection: Bisection) -> list[NextAction]:
    first_step = bisection.steps[0]
    last_step = bisection.steps[-1]
    metric = bisection.overall

    def create_bisect_action(description: str, good: str, threshold: float) -> NextAction:
        revisions = (good[:12], first_step.commit[:12])
        options = ("--metric", metric.name, "--threshold", f"{threshold:g}")
        return NextAction(description, ("guardian", "bisect", *revisions, *options))

    match bisection.status:
        case "ambiguous":
            commits = (commit[:12] for commit in bisection.suspects)
            return [NextAction("Review the candidates", ("git", "show", "--stat", *commits))]
        case "no_regression":
            threshold = metric.threshold_percent / 2
            return [
                create_bisect_action("Look for a smaller change", first_step.against, threshold)
            ]
        case "inconclusive":
            return [NextAction(metric.note or "Measure again, on a less loaded machine.")]
    if last_step.decision == "bad":
        command = ("guardian", "handoff", bisection.run_id[:8], "--output-dir", "handoff")
        actions = [NextAction("Write out the repair task", command)]
    else:
        commit_range = f"{first_step.against[:12]}..{last_step.commit[:12]}"
        description = "This commit only took a drift past the threshold. Find the earlier steps"
        actions = [NextAction(description, ("guardian", "history", "backfill", commit_range))]
    if bisection.has_unexplained_change:
        description = "Find the later commits that added more"
        actions.append(
            create_bisect_action(description, last_step.commit, metric.threshold_percent)
        )
    return actions


def render_bisection(bisection: Bisection) -> RenderableType:
    _, headline = get_bisection_headline(bisection)
    parts: list[RenderableType] = [terminal.create_text(headline, style="bold"), ""]
    parts.append(render_terminal_sections([build_step_section(bisection)]))
    if bisection.comparison:
        parts += ["", "This commit alone:", terminal.render_comparison(bisection.comparison)]
    return Group(*parts)


def _format_step(step: BisectionStep) -> list[str]:
    subject = step.subject[:_MAX_SUBJECT_LENGTH]
    if step.reason and step.decision == "skipped":
        subject += f" ({step.reason.splitlines()[0]})"
    change = format_percent(step.change_percent)
    return [step.commit[:10], step.against[:10], change, step.decision, subject]
