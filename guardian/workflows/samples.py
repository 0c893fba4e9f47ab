"""What the stored samples of a metric show, and how its evidence grew pair by pair."""

import polars as pl

from guardian.config.policy import Policy
from guardian.decision.statistic_evaluator import StatisticEvaluator, list_hypotheses
from guardian.model.comparison import SIDES, MetricComparison
from guardian.rendering import comparison_charts
from guardian.rendering.chart_theme import Chart
from guardian.stats.sequential_test import ErrorRates

_SCHEMA = {"pairs": pl.Int32, "change": pl.Float64, "low": pl.Float64, "high": pl.Float64}


def select_evidence(measurements: pl.DataFrame, metric: MetricComparison) -> pl.DataFrame:
    """The rows that decided a metric, under its name: its clock, its statistic and its schedule."""
    rows = measurements.filter(name=metric.decided_by or metric.name)
    if metric.schedule:
        rows = rows.filter(pl.col("schedule").is_in([metric.schedule, "sequential"]))
    return rows.with_columns(name=pl.lit(metric.name))


def build_sample_charts(
    measurements: pl.DataFrame, metric: MetricComparison, policy: Policy
) -> dict[str, Chart]:
    """The charts that the metric's evidence allows, by title."""
    evidence = select_evidence(measurements, metric)
    charts = {"Both distributions": comparison_charts.distributions(evidence, metric.name)}
    if (steps := replay(measurements, metric, policy)).height:
        charts["Pairs over time"] = comparison_charts.pairs(evidence, metric.name)
        charts["How the evidence grew"] = comparison_charts.growth(steps, metric)
    return charts


def replay(
    measurements: pl.DataFrame, metric: MetricComparison, policy: Policy | None = None
) -> pl.DataFrame:
    """The change and its 95% interval, in percent, after each pair that the verdict used.

    The interval is null until there are enough pairs. Unpaired evidence gives no rows.
    """
    rows = select_evidence(measurements, metric).drop_nulls("value").filter(pl.col("pair") > 0)
    baseline, current = (rows.filter(side=side) for side in SIDES)
    pairs = baseline.join(current, on="pair").unique("pair", keep="first").sort("pair")
    rule = (policy or Policy()).get_rule(metric.name, metric.unit, metric.direction)
    rule = rule.with_options(threshold=metric.threshold_percent)
    evaluator = StatisticEvaluator(list_hypotheses(rule, is_goal=False), ErrorRates(), None)
    steps: list[tuple[float | None, ...]] = []
    for before, after, order in pairs["value", "value_right", "order"].rows()[: metric.pairs or 0]:
        evaluator.add_pair(before, after, current_first=order == 2)
        effect = evaluator.estimate_effect()
        steps.append((len(steps) + 1, effect.change, *(effect.interval or (None, None))))
    return pl.DataFrame(steps, _SCHEMA, orient="row")
