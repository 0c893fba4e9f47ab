"""asv result files of versions 1 and 2: a results directory, one machine's, or a single file."""

import itertools
import math
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json

from guardian.formats import limits
from guardian.formats.input_file import InputFile, read_input_file
from guardian.formats.json_model import JsonModel, Timestamp, has_keys
from guardian.formats.measurement_builder import deduplicate_names, sort_by_time
from guardian.model.errors import GuardianError
from guardian.model.machine import append_environment_name, format_machine_name
from guardian.model.measurement import Measurement, ResultSet, create_measurement
from guardian.model.measurement_table import MeasurementArray
from guardian.model.units import normalize_unit

_UNITS = {"time": "s", "timeraw": "s", "mem": "bytes", "peakmem": "bytes"}
_BENCHMARK_TYPE = re.compile(r"(?:^|\.)(timeraw|time|mem|peakmem)_[^.]*$")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+>")  # in a parameter's repr; it differs in every run


class _Machine(JsonModel):
    machine: str | None = None
    cpu: str | None = None
    num_cpu: str | None = None
    arch: str | None = None
    os: str | None = None


class _ResultFile(JsonModel):
    commit_hash: str
    date: Timestamp = None
    env_name: str | None = None
    python: str | None = None
    requirements: dict[str, str | None] = {}
    params: _Machine | None = None
    result_columns: list[str] = []
    results: dict[str, Any]
    benchmark_version: dict[str, Any] = {}  # in version 1


class _BenchmarkDefinition(JsonModel):
    unit: str | None = None
    param_names: list[str] = []


class _Columns(NamedTuple):
    """One item per benchmark. `results` and `samples` follow the product of `parameters`."""

    names: tuple[str, ...]
    results: list[Any]
    parameters: list[Any]
    samples: list[Any]
    versions: list[Any]


def parse_json(input_file: InputFile) -> list[ResultSet] | None:
    if not has_keys(input_file.json, "commit_hash", "results"):
        return None
    index_path = input_file.path and input_file.path.absolute().parent.parent / "benchmarks.json"
    return [_ResultParser(index_path, read_input_file).parse_file(input_file)]


def is_result_directory(directory: Path) -> bool:
    if (directory / "benchmarks.json").is_file():
        return any(directory.glob("*/machine.json"))
    has_results = any(directory.glob(f"{'[0-9a-f]' * 8}*-*.json"))
    return has_results and (directory / "machine.json").is_file()


def read_directory(directory: Path, read_file: Callable[[Path], InputFile]) -> list[ResultSet]:
    if (directory / "benchmarks.json").is_file():
        parser = _ResultParser(directory / "benchmarks.json", read_file)
        machine_directories = [path.parent for path in directory.glob("*/machine.json")]
    else:
        parser = _ResultParser(directory.absolute().parent / "benchmarks.json", read_input_file)
        machine_directories = [directory]
    paths = sorted(
        path
        for machine_directory in machine_directories
        for path in machine_directory.glob("[!.]*.json")
        if path.name != "machine.json"
    )
    return sort_by_time([parser.parse_file(read_file(path)) for path in paths])


class _ResultParser:
    """Only benchmarks.json, at `index_path`, has parameter names and `track_` benchmarks' units."""

    def __init__(self, index_path: Path | None, read_file: Callable[[Path], InputFile]) -> None:
        self._definitions: dict[str, _BenchmarkDefinition] = {}
        self._templates: dict[object, list[Measurement]] = {}
        if index_path and index_path.is_file():
            index = read_file(index_path)
            for name, entry in index.json.items() if isinstance(index.json, dict) else ():
                if has_keys(entry, "name"):
                    self._definitions[name] = _BenchmarkDefinition.validate_document(index, entry)
        self._needs_unit_conversion = any(
            normalize_unit(_resolve_unit(name, definition.unit))[1] != 1
            for name, definition in self._definitions.items()
        )

    def parse_file(self, input_file: InputFile) -> ResultSet:
        document = _ResultFile.validate_document(input_file, input_file.json)
        return ResultSet(
            self._parse_measurements(input_file.name, _extract_columns(document)),
            document.commit_hash,
            time=document.date,
            machine=_format_machine(document),
        )

    def _parse_measurements(self, file_name: str, columns: _Columns) -> Sequence[Measurement]:
        """Of the files that differ only in their values, just the first is parsed in full."""
        split = None if self._needs_unit_conversion else _split_layout_from_values(columns)
        if split and (template := self._templates.get(split[0])):
            return MeasurementArray(template, split[1])
        measurements = deduplicate_names(file_name, self._iterate_measurements(file_name, columns))
        if split and len(split[1]) == sum(len(item.samples) for item in measurements):
            self._templates[split[0]] = measurements
            return MeasurementArray(measurements, split[1])
        return measurements

    def _iterate_measurements(self, file_name: str, columns: _Columns) -> Iterator[Measurement]:
        undefined = _BenchmarkDefinition()
        for name, results, parameters, samples, version in zip(*columns, strict=True):
            definition = self._definitions.get(name, undefined)
            unit = _resolve_unit(name, definition.unit)
            version = version if isinstance(version, str) else None
            try:
                if not parameters:
                    (value,) = results if isinstance(results, list) else (results,)
                    yield _build_measurement(name, value, samples and samples[0], unit, version)
                    continue
                limits.check_metric_count(file_name, math.prod(map(len, parameters)))
                for index, case in enumerate(itertools.product(*parameters)):
                    suffix, params = _format_parameters(case, definition.param_names)
                    value = results[index] if isinstance(results, list) else results
                    case_samples = samples and samples[index]
                    yield _build_measurement(
                        name + suffix, value, case_samples, unit, version, params
                    )
            except TypeError, ValueError, LookupError, OverflowError:
                raise GuardianError(
                    f"{file_name}: `results.{name}` should hold a number for each set of "
                    "parameters. Run asv again for this commit, or remove the file."
                ) from None


def _extract_columns(document: _ResultFile) -> _Columns:
    """Version 1 has an object or a number per benchmark, and version 2 a list that may be short."""
    keys = ("result", "params", "samples", "version")
    header = document.result_columns
    rows = list(document.results.values())
    if not header or set(map(type, rows)) != {list}:
        rows = [_convert_to_row(entry, header, keys) for entry in rows]
        header = list(keys)
    lengths = set(map(len, rows)) or {0}
    columns = []
    for key in keys:
        index = header.index(key) if key in header else max(lengths)
        if index < min(lengths):
            columns.append(list(map(itemgetter(index), rows)))
        elif index >= max(lengths):
            columns.append([None] * len(rows))
        else:
            columns.append([row[index] if index < len(row) else None for row in rows])
    if document.benchmark_version:
        columns[-1] = list(map(document.benchmark_version.get, document.results))
    return _Columns(tuple(document.results), *columns)


def _convert_to_row(entry: Any, header: list[str], keys: Sequence[str]) -> list[Any]:
    if header and isinstance(entry, list):
        entry = dict(zip(header, entry, strict=False))
    return list(map(entry.get, keys)) if isinstance(entry, dict) else [entry]


def _split_layout_from_values(columns: _Columns) -> tuple[object, array[float]] | None:
    """A hashable key for everything but the finite results, and those results.

    None for a file with recorded samples, or whose results are not lists of numbers.
    """
    if any(columns.samples) or not set(map(type, columns.results)) <= {list, type(None)}:
        return None
    results = [result or () for result in columns.results]
    cells = list(itertools.chain.from_iterable(results))
    gaps = None
    try:
        if None in cells or not math.isfinite(sum(cells)):
            gaps = repr([0 if cell is not None and math.isfinite(cell) else cell for cell in cells])
            cells = [cell for cell in cells if cell is not None and math.isfinite(cell)]
        values = array("d", cells)
    except TypeError, OverflowError:
        return None
    definitions = to_json([columns.parameters, columns.versions])
    return (columns.names, definitions, tuple(map(len, results)), gaps), values


def _format_machine(document: _ResultFile) -> str:
    details = document.params or _Machine()
    machine = format_machine_name(details.cpu, details.num_cpu, details.arch, details.os)
    if not details.cpu:  # then only asv's own name distinguishes two machines
        machine = details.machine or machine
    pins = (name + (version or "") for name, version in sorted(document.requirements.items()))
    environment = document.env_name or "-".join((f"py{document.python}", *pins))
    return append_environment_name(machine or "unknown", environment)


def _format_parameters(case: tuple[Any, ...], names: list[str]) -> tuple[str, dict[str, str]]:
    """The suffix of the metric's name, as asv shows it, and the parameters by name."""
    values = [_ADDRESS.sub(">", text) if "0x" in text else text for text in map(str, case)]
    keys = names if len(names) == len(values) else [f"param{n + 1}" for n in range(len(values))]
    return f"({', '.join(values)})", dict(zip(keys, values, strict=True))


def _build_measurement(
    name: str,
    value: Any,
    samples: Any,
    unit: str | None,
    version: str | None,
    params: dict[str, str] | None = None,
) -> Measurement:
    """asv writes null for a benchmark that failed, and NaN for one that it skipped."""
    status = "failed" if value is None else "skipped" if math.isnan(value) else "ok"
    measurement = create_measurement(name, samples or (value,), unit, None, status, params)
    return measurement._replace(version=version)


def _resolve_unit(name: str, defined_unit: str | None) -> str | None:
    if match := _BENCHMARK_TYPE.search(name):
        return _UNITS[match[1]]
    return None if defined_unit == "unit" else defined_unit
