"""Measures the working tree against a second build of itself, and forecasts a threshold."""

import random
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

import polars as pl

from guardian.benchmark.session import BenchmarkSession
from guardian.config.loader import Config
from guardian.config.policy import Rule
from guardian.decision.statistic_evaluator import list_hypotheses
from guardian.execution.git import Repository
from guardian.model.comparison import SIDES, Comparison, MetricComparison
from guardian.model.progress import ProgressCallback, ProgressEvent, ignore_progress
from guardian.model.record import Record
from guardian.stats.sequential_test import ErrorRates, SequentialPairedTest
from guardian.workflows.samples import select_evidence

THRESHOLDS = (1, 2, 3, 5, 10, 20, 50)  # percent
FORECAST_SECONDS = 60
_MIN_COMMAND_PAIRS = 12  # fewer would decide a verdict, but say little about the noise
_SIMULATION_COUNT = 100
_MAX_FAILURE_COUNT = 5

Pairs = Sequence[tuple[float, float]]


class NoiseEstimate(Record):
    """`percent` is, for each metric, the median absolute difference within a pair.

    `smallest_threshold` is the forecast in percent, or None if none of THRESHOLDS is resolved.
    """

    percent: dict[str, float]
    readiness: str
    pairs: int
    seconds: float
    smallest_threshold: int | None


def measure_noise(
    repository: Repository,
    config: Config,
    max_seconds: float,
    hidden_directories: Sequence[Path] = (),
    progress: ProgressCallback = ignore_progress,
) -> tuple[Comparison, NoiseEstimate]:
    """Each side gets its own checkout and `setup`, so differences between builds count as noise."""
    start_time = time.monotonic()
    sampling_start_times: list[float] = []

    def track_progress(event: ProgressEvent) -> None:
        if event.stage == "sample":
            sampling_start_times.append(time.monotonic())
        progress(event)

    base = repository.snapshot_working_tree()
    head = repository.run_git("commit-tree", "-p", base, "-m", "No change", f"{base}^{{tree}}")
    with BenchmarkSession(repository, config, base, hidden_directories, track_progress) as session:
        has_only_commands = all(suite.runner == "command" for suite in config.suites.values())
        min_pairs = _MIN_COMMAND_PAIRS if has_only_commands else None
        limits = session.limits.with_options(min_pairs=min_pairs, max_seconds=max_seconds)
        result = session.compare(base, head, limits=limits)
        end_time = time.monotonic()
    metrics = result.comparison.metrics
    pairs_by_name = {
        m.name: pairs for m in metrics if (pairs := _list_pairs(result.measurements, m))
    }
    rules = {m.name: config.policy.get_rule(m.name, m.unit, m.direction) for m in metrics}
    sampling_seconds = end_time - next(iter(sampling_start_times), start_time)
    noise = NoiseEstimate(
        percent={name: _compute_noise_percent(pairs) for name, pairs in pairs_by_name.items()},
        readiness=result.comparison.readiness.label,
        pairs=max((metric.pairs or 0 for metric in metrics), default=0),
        seconds=end_time - start_time,
        smallest_threshold=forecast_threshold(
            pairs_by_name, rules, sampling_seconds, limits.max_pairs
        ),
    )
    return result.comparison, noise


def forecast_threshold(
    pairs_by_name: Mapping[str, Pairs],
    rules: Mapping[str, Rule],
    sampling_seconds: float,
    max_pairs: int,
) -> int | None:
    """The smallest threshold at which 95% of simulated metrics pass, all within FORECAST_SECONDS.

    A simulation resamples one metric's pairs into the gate's test. Taking the observed pairs
    cost `sampling_seconds`.
    """
    names = [name for name, pairs in pairs_by_name.items() if len(pairs) > 1]
    if not names:
        return None
    seconds_per_pair = sampling_seconds / sum(len(pairs_by_name[name]) for name in names)
    generator = random.Random(0)
    for threshold in THRESHOLDS:
        pair_count = failure_count = 0
        for name in generator.choices(names, k=_SIMULATION_COUNT):
            rule = rules[name].with_options(threshold=threshold)
            test = SequentialPairedTest(list_hypotheses(rule, is_goal=False)[0], ErrorRates())
            # A difference between two builds lasts for a whole gate, and can favor either.
            sign = generator.choice((1, -1))
            while len(test.changes) < max_pairs and not test.non_inferiority.has_rejected:
                baseline, current = generator.choice(pairs_by_name[name])[::sign]
                test.add_pair(baseline, current, current_first=None)
            pair_count += len(test.changes)
            failure_count += not test.non_inferiority.has_rejected
            if failure_count > _MAX_FAILURE_COUNT:
                break
        else:
            if pair_count / _SIMULATION_COUNT * len(names) * seconds_per_pair <= FORECAST_SECONDS:
                return threshold
    return None


def _list_pairs(measurements: pl.DataFrame, metric: MetricComparison) -> Pairs:
    rows = select_evidence(measurements, metric).drop_nulls("value").filter(pl.col("pair") > 0)
    baseline, current = (rows.filter(side=side).unique("pair", keep="first") for side in SIDES)
    return baseline.join(current, on="pair").sort("pair")["value", "value_right"].rows()


def _compute_noise_percent(pairs: Pairs) -> float:
    return median(
        200 * abs(current - baseline) / (abs(baseline) + abs(current) or 1)
        for baseline, current in pairs
    )
