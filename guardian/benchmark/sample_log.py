"""The rows that the lake stores for a comparison: every value as it was measured."""

from collections import Counter
from typing import Any

import polars as pl

from guardian.benchmark.observation import Observation, ObservationPair
from guardian.config.policy import Policy
from guardian.model.change import get_regression_sign
from guardian.model.comparison import SIDES
from guardian.model.measurement import Measurement
from guardian.model.measurement_table import build_measurement_frame
from guardian.stats.sample_statistic import compute_statistic, list_secondary_statistics

TIMED_SUFFIX = " [timed_s]"
ELAPSED_SUFFIX = " [elapsed_s]"
SHARED_CORE_LABELS = ("shared-core", "crowded-core")
_COLUMNS = ("side", "pair", "order", "schedule", "process_pair", "is_auxiliary")


def get_series_name(name: str, statistic: str | None) -> str:
    """The name under which a secondary statistic of a metric is stored."""
    return f"{name} [{statistic}]" if statistic else name


class SampleLog:
    """The samples within one launch are not independent, so a row holds a statistic of them."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._measurements: list[Measurement] = []
        self._rows: list[tuple[Any, ...]] = []
        self._pair_counts = Counter[str]()

    def add_pair(self, benchmark: str, pair: ObservationPair, schedule: str | None) -> None:
        """`schedule` labels the rows. It is None for a warm-up."""
        self._pair_counts[benchmark] += schedule is not None
        number = self._pair_counts[benchmark] if schedule else 0
        for index, observation in enumerate(pair.sides):
            order = 1 if bool(index) == pair.current_first else 2
            for measurement, is_derived in self._list_series(benchmark, observation):
                is_auxiliary = is_derived or schedule in SHARED_CORE_LABELS
                self._measurements.append(measurement)
                self._rows.append(
                    (SIDES[index], number, order, schedule, pair.process_pair, is_auxiliary)
                )

    def build_frame(self) -> pl.DataFrame:
        columns = {name: [row[i] for row in self._rows] for i, name in enumerate(_COLUMNS)}
        frame = build_measurement_frame(self._measurements, **columns)
        # Where one launch a side was enough, the warm-up is the measurement.
        is_only_pair = pl.col("pair").max().over("name") == 0
        pair = pl.when(is_only_pair).then(1).otherwise("pair").cast(pl.Int32)
        return frame.with_columns(pair=pair)

    def _list_series(
        self, benchmark: str, observation: Observation
    ) -> list[tuple[Measurement, bool]]:
        """Each stored value, and whether it is derived from or incidental to a metric."""
        by_name = observation.index_by_name()
        sources = [(name, measurement, False) for name, measurement in by_name.items()]
        sources += [
            (name, clock, True)
            for name, clock in observation.cpu_clock.items()
            if clock.name not in by_name
        ]
        series = []
        for name, measurement, is_derived in sources:
            if len(measurement.samples) < 2:
                series.append((measurement, is_derived))
                continue
            rule = self._policy.get_rule(name, measurement.unit, measurement.direction)
            sign = get_regression_sign(rule.direction) if rule.direction else None
            secondary = list_secondary_statistics(len(measurement.samples), sign)
            for statistic in (None, *(() if rule.statistic else secondary)):
                value = compute_statistic(
                    measurement.samples, statistic or rule.statistic or "median"
                )
                series_name = get_series_name(measurement.name, statistic)
                reduced = measurement._replace(name=series_name, samples=[value])
                series.append((reduced, is_derived or statistic is not None))
        if observation.timed_seconds is not None and observation.elapsed_seconds is not None:
            timed = Measurement(benchmark + TIMED_SUFFIX, [observation.timed_seconds], "s")
            elapsed = Measurement(benchmark + ELAPSED_SUFFIX, [observation.elapsed_seconds], "s")
            series += [(timed, True), (elapsed, True)]
        return series
