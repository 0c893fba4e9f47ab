"""Benchmark Guardian: did this change really make it slower or faster?

The public API. Each name is imported on first use, which keeps start-up short.
"""

lazy import guardian.charts as charts
lazy from guardian.formats import read
lazy from guardian.lake import open_lake
lazy from guardian.model.comparison import Comparison
lazy from guardian.model.errors import GuardianError
lazy from guardian.rendering.html import to_html
lazy from guardian.rendering.plain_text import to_text
lazy from guardian.stats.change_points import change_points
lazy from guardian.workflows.comparison.compare import compare
lazy from guardian.workflows.comparison.gate import gate
lazy from guardian.workflows.comparison.live import compare_functions, compare_live
lazy from guardian.workflows.optimization.cycle import cycle
lazy from guardian.workflows.optimization.loop import loop
lazy from guardian.workflows.optimization.repair import repair

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "GuardianError",
    "change_points",
    "charts",
    "compare",
    "compare_functions",
    "compare_live",
    "cycle",
    "gate",
    "loop",
    "open_lake",
    "read",
    "repair",
    "to_html",
    "to_text",
]
