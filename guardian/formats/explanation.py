"""A description of how a file was read, for `--explain`."""

from collections.abc import Callable

from guardian.formats.registry import ParsedFile
from guardian.model.record import Record
from guardian.model.units import Direction, infer_direction

DirectionResolver = Callable[[str, str | None, Direction | None], Direction | None]


class FieldExplanation(Record):
    name: str
    role: str
    reason: str


class MetricExplanation(Record):
    name: str
    unit: str | None
    direction: Direction | None
    sample_count: int
    status: str


class FileExplanation(Record):
    """`summary` states what a tool's parser reads. `metrics` are those of the latest run."""

    path: str
    format: str
    summary: str
    run_count: int
    fields: tuple[FieldExplanation, ...]
    metrics: tuple[MetricExplanation, ...]


def explain_file(
    path: str, parsed: ParsedFile, resolve_direction: DirectionResolver | None = None
) -> FileExplanation:
    """`resolve_direction(name, unit, stated)` applies a policy. By default none is applied."""
    resolve = resolve_direction or (
        lambda name, unit, stated: stated or infer_direction(name, unit)
    )
    return FileExplanation(
        path=path,
        format=parsed.format.name,
        summary=parsed.format.summary,
        run_count=len(parsed.result_sets),
        fields=tuple(FieldExplanation(**role._asdict()) for role in parsed.field_roles),
        metrics=tuple(
            MetricExplanation(
                name=measurement.name,
                unit=measurement.unit,
                direction=resolve(measurement.name, measurement.unit, measurement.direction),
                sample_count=len(measurement.samples),
                status=measurement.status,
            )
            for measurement in parsed.result_sets[-1].measurements
        ),
    )
