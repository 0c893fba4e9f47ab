"""A comparison and its contract as Markdown."""

import json
import math

from guardian.decision.triage import group_regressions
from guardian.model.comparison import Comparison
from guardian.rendering.templating import render_template
from guardian.workflows.comparison.contract import RepairContract

MAX_COMMENT_LENGTH = 60_000  # GitHub refuses a comment of more than 65,536 characters
_MAX_WAIVERS = 5
# A waiver passes only once the change is shown to be below `up_to`, so it needs a margin.
_WAIVER_MARGIN = 1.25
_TASK_TITLES = {"repair": "repair", "verify": "verify only", "gather": "gather more evidence"}


def render_report(comparison: Comparison) -> str:
    return _render_comparison("report.md", comparison, rows=1000)


def render_comment(comparison: Comparison) -> str:
    """The short form for a pull request. Its first line is the marker that identifies it."""
    waivers = _format_waivers(comparison)
    comment = _render_comparison("pr_comment.md", comparison, rows=20, waivers=waivers)
    return comment[:MAX_COMMENT_LENGTH]


def render_goal(contract: RepairContract) -> str:
    """The task description for the person or agent that acts on `contract`."""
    return render_document("codex_repair_goal.md", contract)


def render_document(template: str, contract: RepairContract) -> str:
    return _render_comparison(
        template, contract.evidence, rows=50, contract=contract, titles=_TASK_TITLES
    )


def _format_waivers(comparison: Comparison) -> str:
    """TOML that waives the worst regressions. A change from zero has no percentage to waive."""
    sections = []
    for metric in comparison.get_metrics("regressed")[:_MAX_WAIVERS]:
        if metric.change_percent is None or len(metric.name) > 200:
            continue
        worst_percent = max(map(abs, (metric.change_percent, *(metric.interval_percent or ()))))
        sections.append(
            f"[policy.metrics.{json.dumps(metric.name, ensure_ascii=False)}.waiver]\n"
            'reason = "Why this regression is acceptable"\n'
            f"up_to = {math.ceil(min(worst_percent, 1e9) * _WAIVER_MARGIN)}"
        )
    return "\n\n".join(sections)


def _render_comparison(template: str, comparison: Comparison, **values: object) -> str:
    return render_template(
        template, comparison=comparison, groups=group_regressions(comparison), **values
    )
