"""github-action-benchmark: its custom JSON input, and the history that it keeps in `data.js`."""

import re
from collections import Counter
from collections.abc import Iterator

from guardian.formats.input_file import InputFile
from guardian.formats.json_model import JsonModel, Timestamp, any_has_keys, has_keys
from guardian.formats.measurement_builder import deduplicate_names, sort_by_time
from guardian.formats.numbers import parse_number
from guardian.model.measurement import Measurement, ResultSet, create_measurement
from guardian.model.units import Direction

_ASSIGNMENT = re.compile(r"\s*window\.BENCHMARK_DATA\s*=")
# For other tools the unit gives the direction, which may differ between their benchmarks.
_DIRECTIONS: dict[str, Direction] = {
    "customBiggerIsBetter": "lower_is_worse",
    "customSmallerIsBetter": "higher_is_worse",
}


class _Bench(JsonModel):
    name: str
    value: float | None
    unit: str | None = None


class _Custom(JsonModel):
    benchmarks: list[_Bench]


class _Commit(JsonModel):
    id: str
    timestamp: Timestamp = None


class _Entry(JsonModel):
    commit: _Commit
    date: Timestamp = None
    tool: str = ""
    benches: list[_Bench]


class _History(JsonModel):
    entries: dict[str, list[_Entry]]


def parse_custom_json(input_file: InputFile) -> list[ResultSet] | None:
    if not any_has_keys(input_file.json, "name", "value") or any(
        map(_has_other_data, input_file.json)
    ):
        return None
    benches = _Custom.validate_document(input_file, {"benchmarks": input_file.json}).benchmarks
    return [
        ResultSet(
            deduplicate_names(
                input_file.name,
                (create_measurement(bench.name, [bench.value], bench.unit) for bench in benches),
            )
        )
    ]


def parse_script(input_file: InputFile) -> list[ResultSet] | None:
    """The script is JSON after an assignment. It is parsed, never run."""
    if not (assignment := _ASSIGNMENT.match(input_file.text)):
        return None
    return _parse_history(
        input_file, input_file.parse_json(input_file.text[assignment.end() :].rstrip("; \t\n"))
    )


def parse_history_json(input_file: InputFile) -> list[ResultSet] | None:
    """The same history as plain JSON, from `external-data-json-path`."""
    return (
        _parse_history(input_file, input_file.json)
        if has_keys(input_file.json, "lastUpdate", "entries")
        else None
    )


def _parse_history(input_file: InputFile, document: object) -> list[ResultSet]:
    """Names are `suite/benchmark`. The suites of a commit form one run for each repetition."""
    runs: dict[tuple[str, int], list[tuple[str, _Entry]]] = {}
    for suite, entries in _History.validate_document(input_file, document).entries.items():
        seen: Counter[str] = Counter()
        for entry in entries:
            seen[entry.commit.id] += 1
            runs.setdefault((entry.commit.id, seen[entry.commit.id]), []).append((suite, entry))
    result_sets = [
        ResultSet(
            deduplicate_names(
                input_file.name,
                (measurement for part in parts for measurement in _create_measurements(*part)),
            ),
            commit,
            time=parts[0][1].commit.timestamp or parts[0][1].date,
        )
        for (commit, _), parts in runs.items()
    ]
    return sort_by_time([result_set for result_set in result_sets if result_set.measurements])


def _create_measurements(suite: str, entry: _Entry) -> Iterator[Measurement]:
    names = {bench.name for bench in entry.benches}
    for bench in entry.benches:
        # The action leaves the rest of a Go line in the unit. Later versions also list each pair.
        words = (bench.unit or "").split() if entry.tool == "go" else []
        unit = words[0] if words else bench.unit
        rest = words[1:]
        yield create_measurement(
            f"{suite}/{bench.name}", [bench.value], unit, _DIRECTIONS.get(entry.tool)
        )
        for value, unit in zip(rest[::2], rest[1::2], strict=False):
            if (name := f"{bench.name} - {unit}") not in names:
                yield create_measurement(f"{suite}/{name}", [parse_number(value)], unit)


def _has_other_data(entry: object) -> bool:
    """Whether an entry has a number or a run's key that this format lacks, and so would drop."""
    return isinstance(entry, dict) and any(
        key in ("commit", "date", "timestamp")
        or (key not in ("value", "range", "extra") and type(value) in (int, float))
        for key, value in entry.items()
    )
