"""Groups regressed metrics by their likely common cause."""

import math
import re

from guardian.model.comparison import Comparison, MetricComparison
from guardian.model.record import Record

_ADVICE_BY_PATTERN = (
    (
        r"mem|rss|alloc|heap|bytes|size",
        "Memory or size: look for new copies, larger buffers, unbounded caches and new "
        "dependencies.",
    ),
    (
        r"accuracy|recall|precision|success|error|loss|fail",
        "Quality: look at changed data handling, defaults, thresholds and error paths.",
    ),
    (
        r"throughput|per_s|/s|qps|rps|ops",
        "Throughput: look for lost batching or parallelism, new locks and more work an item.",
    ),
    (
        r"",
        "Time: look for work that moved into a loop, a worse algorithm, a lost cache and new "
        "input or output.",
    ),
)
_CERTAINTY_BY_EVIDENCE = {
    "paired": "measured in pairs, in random order",
    "exact": "the same in every run",
    "history": "beyond the noise of its history",
    "samples": "beyond the spread of its samples, which were not interleaved",
    "single": "one value a side, so noise is not ruled out",
}
_MAX_GROUP_RATIO = 1.5  # changes within this factor of each other count as moving together

_GroupKey = tuple[str, str]  # certainty and advice


class RegressionGroup(Record):
    """Regressed metrics of one kind that moved by a similar amount, which suggests one cause."""

    metrics: tuple[MetricComparison, ...]
    certainty: str
    advice: str


def group_regressions(comparison: Comparison) -> list[RegressionGroup]:
    """The regressed metrics in groups, worst first."""
    groups: list[tuple[_GroupKey, list[MetricComparison]]] = []
    last_group_by_key: dict[_GroupKey, list[MetricComparison]] = {}
    for metric in comparison.get_metrics("regressed"):
        key = (_CERTAINTY_BY_EVIDENCE[metric.evidence], _select_advice(metric))
        group = last_group_by_key.get(key)
        max_magnitude = _get_change_magnitude(metric) * _MAX_GROUP_RATIO
        if group and _get_change_magnitude(group[0]) <= max_magnitude:
            group.append(metric)
        else:
            last_group_by_key[key] = [metric]
            groups.append((key, last_group_by_key[key]))
    return [
        RegressionGroup(metrics=tuple(metrics), certainty=certainty, advice=advice)
        for (certainty, advice), metrics in groups
    ]


def _select_advice(metric: MetricComparison) -> str:
    label = "" if metric.unit == "s" else f"{metric.unit or ''} {metric.name}"
    return next(advice for pattern, advice in _ADVICE_BY_PATTERN if re.search(pattern, label, re.I))


def _get_change_magnitude(metric: MetricComparison) -> float:
    return math.inf if metric.change_percent is None else abs(metric.change_percent)
