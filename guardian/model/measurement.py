"""Measured values, from a file or a live run, before any verdict."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from statistics import median
from typing import Any, NamedTuple

from guardian.model.errors import GuardianError
from guardian.model.units import Direction, normalize_unit


class Measurement(NamedTuple):
    """One metric in one run of a benchmark. Build it with `create_measurement`.

    A tuple and not a pydantic record, because a history holds millions. With `status` "ok" there
    is at least one sample and all are finite; otherwise there is none, and `status` says why:
    `failed`, `skipped`, `not finite`, `not a number` or `in mixed units`. `direction` is only what
    the source itself states. `version` is that of the benchmark's definition, and is not stored.
    """

    name: str
    samples: Sequence[float]
    unit: str | None = None
    direction: Direction | None = None
    status: str = "ok"
    params: Mapping[str, str] | None = None
    version: str | None = None

    @property
    def value(self) -> float | None:
        return median(self.samples) if self.samples else None


class ResultSet(NamedTuple):
    """One recorded run of a benchmark suite. Names are unique; None is unknown."""

    measurements: Sequence[Measurement]
    commit: str | None = None
    branch: str | None = None
    time: datetime | None = None
    machine: str | None = None


def create_measurement(
    name: str,
    samples: Iterable[float | None],
    unit: str | None = None,
    direction: Direction | None = None,
    status: str = "ok",
    params: Mapping[str, str] | None = None,
) -> Measurement:
    """A measurement in standard units. No samples, a null or a NaN make a status, never a value."""
    unit, factor = normalize_unit(unit)
    try:
        values = [math.nan if sample is None else sample * factor for sample in samples]
    except OverflowError:  # an integer beyond any float
        values = [math.inf]
    if status != "ok":
        return Measurement(name, (), unit, direction, status, params)
    if not values or not math.isfinite(sum(values)):
        return Measurement(name, (), unit, direction, "not finite" if values else "failed", params)
    return Measurement(name, values, unit, direction, status, params)


def parse_measurements(numbers: Mapping[str, Any]) -> list[Measurement]:
    """Measurements from {name: number} or {name: [samples]}, as Python callers give them."""
    if not isinstance(numbers, Mapping):
        raise GuardianError(f"Expected {{name: number}}, but got {numbers!r:.80}.")
    measurements = []
    for name, value in numbers.items():
        samples = value if isinstance(value, list | tuple) else [value]
        if not all(s is None or (hasattr(s, "__float__") and s is not bool(s)) for s in samples):
            raise GuardianError(f"Metric {name!r} is {value!r:.80}. Give it a number.")
        measurements.append(
            create_measurement(
                str(name), [s if s is None or isinstance(s, int) else float(s) for s in samples]
            )
        )
    return measurements
