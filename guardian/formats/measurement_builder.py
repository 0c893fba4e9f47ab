"""Collection of samples into the measurements of one run, with unique names."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter

from guardian.formats import limits
from guardian.formats.input_file import InputFile
from guardian.formats.numbers import parse_quantity
from guardian.model.measurement import Measurement, ResultSet, create_measurement
from guardian.model.units import Direction, normalize_unit

_MAX_LIST_SIZE = 1000


def deduplicate_names(source_name: str, measurements: Iterable[Measurement]) -> list[Measurement]:
    """Return one run's measurements. Repeats of a name get the suffixes ` #2`, ` #3` and so on."""
    unique = list(islice(measurements, limits.MAX_METRICS + 1))
    limits.check_metric_count(source_name, len(unique))
    original_names = {measurement.name for measurement in unique}
    if len(original_names) == len(unique):
        return unique
    counts: Counter[str] = Counter()
    for index, measurement in enumerate(unique):
        name = measurement.name
        counts[name] += 1
        if counts[name] > 1:
            while f"{name} #{counts[name]}" in original_names:
                counts[name] += 1
            unique[index] = measurement._replace(name=f"{name} #{counts[name]}")
    return unique


def create_single_run(
    input_file: InputFile, measurements: Iterable[Measurement]
) -> list[ResultSet] | None:
    """Return a parser's result for a file of one run, or None if there is no measurement."""
    unique = deduplicate_names(input_file.name, measurements)
    return [ResultSet(unique)] if unique else None


def sort_by_time(result_sets: list[ResultSet]) -> list[ResultSet]:
    """Sort oldest first if every result set has a time. Otherwise preserve the order."""
    if not all(result_set.time for result_set in result_sets):
        return result_sets
    return sorted(result_sets, key=attrgetter("time"))


@dataclass(slots=True)
class _MetricSamples:
    values: list[float | None]
    unit: str | None
    direction: Direction | None
    params: Mapping[str, str] | None
    status: str = "ok"

    def to_measurement(self, name: str) -> Measurement:
        """Many samples are held in an array, which takes a quarter of the memory of a list."""
        try:
            numbers = map(float, self.values)  # type: ignore[arg-type]
            samples = array("d", numbers) if len(self.values) > _MAX_LIST_SIZE else list(numbers)
            if self.status == "ok" and samples and math.isfinite(sum(samples)):
                return Measurement(name, samples, self.unit, self.direction, "ok", self.params)
        except TypeError, OverflowError:  # a null, or an integer beyond any float
            pass
        return create_measurement(
            name, self.values, self.unit, self.direction, self.status, self.params
        )


class MeasurementBuilder:
    """Builds one run from a format in which a repeated name is another sample."""

    def __init__(self, source_name: str) -> None:
        self._source_name = source_name
        self._metrics: dict[str, _MetricSamples] = {}

    def add_samples(
        self,
        name: str,
        values: Iterable[float | None],
        unit: str | None = None,
        direction: Direction | None = None,
        params: Mapping[str, str] | None = None,
    ) -> None:
        unit, factor = normalize_unit(unit)
        if not (metric := self._metrics.get(name)):
            metric = self._metrics[name] = _MetricSamples([], unit, direction, params or None)
            limits.check_metric_count(self._source_name, len(self._metrics))
        metric.values += values if factor == 1 else (v and v * factor for v in values)
        if unit != metric.unit and metric.status == "ok":
            metric.status = "in mixed units"

    def add_text_sample(
        self,
        name: str,
        text: str,
        decimal_separator: str | None,
        unit: str | None = None,
        direction: Direction | None = None,
        params: Mapping[str, str] | None = None,
    ) -> None:
        """Parse and add one sample. A unit within `text` overrides `unit`."""
        value, stated_unit = parse_quantity(text, decimal_separator) or (None, None)
        self.add_samples(name, [value], stated_unit or unit, direction, params)
        if value is None:
            self.set_status(name, "not a number")

    def set_status(self, name: str, status: str, unit: str | None = None) -> None:
        """Set a metric's status regardless of its samples. `skipped` never replaces a failure."""
        self.add_samples(name, [None], unit)
        metric = self._metrics[name]
        if status != "skipped" or metric.status == "ok":
            metric.status = status

    def build_measurements(self) -> list[Measurement]:
        return [metric.to_measurement(name) for name, metric in self._metrics.items()]
