"""pytest-codspeed: the `results_*.json` that its walltime mode writes to `.codspeed`."""

from pathlib import PureWindowsPath

from guardian.formats.input_file import InputFile
from guardian.formats.json_model import JsonModel, has_keys
from guardian.formats.measurement_builder import deduplicate_names
from guardian.model.measurement import ResultSet, create_measurement


class _Stats(JsonModel):
    median_ns: float | None


class _Benchmark(JsonModel):
    uri: str
    stats: _Stats


class _File(JsonModel):
    benchmarks: list[_Benchmark] = []


def parse_json(input_file: InputFile) -> list[ResultSet] | None:
    if not has_keys(input_file.json, "creator", "instrument"):
        return None
    measurements = (
        create_measurement(_format_name(benchmark.uri), [benchmark.stats.median_ns], "ns")
        for benchmark in _File.validate_document(input_file, input_file.json).benchmarks
    )
    return [ResultSet(deduplicate_names(input_file.name, measurements))]


def _format_name(uri: str) -> str:
    """Outside a repository the path is absolute, and so differs between checkouts."""
    path, separator, test = uri.partition("::")
    return PureWindowsPath(path).name + separator + test if PureWindowsPath(path).root else uri
