"""The inputs of `compare` and `check`: from a path, an upload or a mapping to one result set."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from guardian import formats
from guardian.model.errors import GuardianError
from guardian.model.measurement import ResultSet, parse_measurements
from guardian.model.read_options import ReadOptions
from guardian.model.run import compute_sha256
from guardian.model.text import format_names


class UploadedFile(NamedTuple):
    """The content of a result file that has no path."""

    data: bytes
    name: str


ResultInput = str | PathLike[str] | Mapping[str, Any] | UploadedFile | formats.ParsedFile


class ComparisonInput(NamedTuple):
    """An input's latest result set. `path` locates the input from the project's root."""

    path: str
    result_set: ResultSet
    files: Mapping[str, bytes] = {}
    warnings: tuple[str, ...] = ()
    parsed: formats.ParsedFile | None = None


def load_input(
    side: str, source: ResultInput, options: ReadOptions, machine: str | None, root: Path
) -> ComparisonInput:
    """`side` names an input that has no name. `machine` overrides the one that a file states."""
    if isinstance(source, str | PathLike):
        parsed = formats.load_results(Path(source), options)
        path = get_relative_path(Path(source), root)
    elif isinstance(source, UploadedFile):
        parsed = formats.parse_results(source.data, source.name, options)
        path = Path(source.name).name
    elif isinstance(source, formats.ParsedFile):
        parsed = source
        path = next(iter(parsed.files), side)
    else:
        measurements = parse_measurements(source)
        numbers = {m.name: m.samples if len(m.samples) > 1 else m.value for m in measurements}
        files = {f"{side}.json": json.dumps(numbers).encode()}
        return ComparisonInput(f"{side}.json", ResultSet(measurements, machine=machine), files)
    latest = _select_latest_run(path, parsed, machine)
    latest = latest._replace(machine=machine or latest.machine)
    return ComparisonInput(path, latest, parsed.files, _list_warnings(path, parsed), parsed)


def get_relative_path(path: Path, root: Path) -> str:
    """Return `path` as a command-line argument: relative to `root` if it is inside it."""
    absolute = path.parent.resolve() / path.name
    text = str(absolute.relative_to(root) if absolute.is_relative_to(root) else absolute)
    return f"./{text}" if text.startswith("-") else text


def compute_subject(baseline: ComparisonInput, current: ComparisonInput) -> str:
    """Identify what is judged. File names alone are not enough: `new.json` could be anything."""
    identity = [baseline.path, current.path, current.result_set.machine, current.result_set.branch]
    identity += map(compute_sha256, baseline.files.values())
    identity += sorted(measurement.name for measurement in baseline.result_set.measurements)
    return compute_sha256(json.dumps(identity).encode())


def _select_latest_run(path: str, parsed: formats.ParsedFile, machine: str | None) -> ResultSet:
    """A table may hold one commit for several machines or branches, none of which is the latest."""
    runs = [run for run in parsed.result_sets if run.machine == machine] or parsed.result_sets
    latest = runs[-1]
    for role in ("machine", "branch") if parsed.format.generic else ():
        values = {getattr(run, role) or "none" for run in runs if run.commit == latest.commit}
        if len(values) > 1:
            column = next((f.name for f in parsed.field_roles if f.role == role), role)
            selection = ", or --machine NAME to judge one" if role == "machine" else ""
            raise GuardianError(
                f"{path}: column `{column}` has several values ({format_names(sorted(values))}). "
                f"Pass --column {column}=parameter to judge each separately{selection}."
            )
    return latest


def _list_warnings(path: str, parsed: formats.ParsedFile) -> tuple[str, ...]:
    warnings = []
    if len(parsed.result_sets) > 1:
        warnings.append(f"{path} holds {len(parsed.result_sets):,} runs. Only the latest is used.")
    spreads = [field.name for field in parsed.field_roles if field.role == "spread"]
    if spreads and parsed.format.name == "flat JSON":
        warnings.append(
            f"Spreads and extremes are not judged: {format_names(spreads)}. "
            "Pass --column NAME=measurement to judge one."
        )
    return tuple(warnings)
