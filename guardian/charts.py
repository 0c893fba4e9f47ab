"""The charts of the dashboard and of snapshots, for notebooks too."""

from guardian.rendering.comparison_charts import changes, distributions, growth, pairs, values
from guardian.rendering.flame_graph import render_flame_graph as flame_graph
from guardian.rendering.query_chart import quick
from guardian.workflows.audit.charts import claims
from guardian.workflows.experiment.charts import effects, paired
from guardian.workflows.history.charts import trend
from guardian.workflows.optimization.charts import trajectory

__all__ = [
    "changes",
    "claims",
    "distributions",
    "effects",
    "flame_graph",
    "growth",
    "paired",
    "pairs",
    "quick",
    "trajectory",
    "trend",
    "values",
]
