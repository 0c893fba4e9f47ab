"""JSON from no known tool: names with numbers or lists of samples, and arrays of records."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from guardian.formats import field_names, limits
from guardian.formats.dates import DateError, parse_timestamps
from guardian.formats.input_file import InputFile, normalize_nan_literals
from guardian.formats.json_keys import (
    NUMBER_TYPES,
    TEXT_REASON,
    classify_field,
    is_plain_name,
    remove_spreads,
)
from guardian.formats.json_model import iterate_leaves
from guardian.formats.measurement_builder import MeasurementBuilder, deduplicate_names
from guardian.formats.naming import append_parameters
from guardian.formats.numbers import (
    AmbiguousNumberError,
    infer_decimal_separator,
    is_plain_quantity,
    parse_plain_quantity,
)
from guardian.model.errors import GuardianError
from guardian.model.measurement import Measurement, ResultSet
from guardian.model.metric_names import mask_digits
from guardian.model.read_options import AssignableRole
from guardian.model.units import infer_direction, normalize_unit
lazy from guardian.formats.parsers.json_records import parse_array, parse_records

_RUN_KEYS: dict[str, AssignableRole] = {
    "commit": "commit",
    "branch": "branch",
    "machine": "machine",
    "timestamp": "date",
    "date": "date",
}
_FAILURE_KEYS = field_names.ERROR_KEYS + field_names.OUTCOME_KEYS
_STATISTIC_LEAF = re.compile(r"(?<=\.)(?:values?|samples|mean|avg|median|p\d+)$")


def parse_json(input_file: InputFile) -> list[ResultSet] | None:
    """Nested objects give dotted names. Text is listed as a skipped metric."""
    document = input_file.json
    if isinstance(document, list):
        return parse_array(input_file, document)
    if not isinstance(document, dict):
        return None
    limits.check_metric_count(input_file.name, len(document))
    fields = list(iterate_leaves(document))
    run = _extract_run_fields(input_file, fields)
    parameters = {}
    arrays = []
    numeric_fields = []
    text_names = []
    has_options = bool(input_file.options.columns)
    for name, value in fields:
        is_number = type(value) in NUMBER_TYPES or (type(value) is str and is_plain_quantity(value))
        if is_number and not has_options and is_plain_name(mask_digits(name)):
            numeric_fields.append((name, value))
            continue
        role = classify_field(input_file, name, value)
        if role:
            input_file.field_roles.append(role)
        if isinstance(value, list) and value and isinstance(value[0], dict):
            arrays += [] if role else [(name, value)]
        elif not role or role.role == "measurement":
            numeric_fields.append((name, value))
        elif role.role == "parameter":
            parameters[name] = str(value)
        elif role.reason == TEXT_REASON:
            text_names.append(name)
    units = {name[:-4]: v for name, v in fields if name.endswith(".unit") and isinstance(v, str)}
    numeric_fields = remove_spreads(input_file, numeric_fields)
    measurements = _build_measurements(input_file, numeric_fields, units)
    for name, records in arrays:
        result_sets = parse_records(input_file, name, records)
        if len(result_sets) > 1:
            return _require_single_history(input_file, name, result_sets, measurements, arrays)
        measurements += result_sets[0].measurements if result_sets else ()
    if len(measurements) <= len(text_names) / 2 and not _has_direction(measurements):
        return None  # such as a configuration file
    _reject_duplicate_keys(input_file)
    measurements = _mark_failures(measurements, fields)
    if parameters:
        measurements = [
            m._replace(name=append_parameters(m.name, parameters)) for m in measurements
        ]
    measurements += [Measurement(name, (), status="skipped") for name in text_names]
    return [run._replace(measurements=deduplicate_names(input_file.name, measurements))]


def _extract_run_fields(input_file: InputFile, fields: list[tuple[str, Any]]) -> ResultSet:
    """Remove the fields that identify the run from `fields`, and return the run."""
    if not input_file.options.columns and _RUN_KEYS.keys().isdisjoint(input_file.json):
        return ResultSet(())
    values: dict[str, str] = {}
    remaining = []
    for name, value in fields:
        role = field_names.get_assigned_role(input_file.options, name) or _RUN_KEYS.get(name)
        if role and role in _RUN_KEYS.values() and not isinstance(value, list | dict):
            input_file.record_role(name, role, "it identifies the run")
            if value and (role == "date" or isinstance(value, str)):
                values.setdefault(role, str(value))
        else:
            remaining.append((name, value))
    fields[:] = remaining
    time = _parse_date(input_file, values["date"]) if "date" in values else None
    return ResultSet((), values.get("commit"), values.get("branch"), time, values.get("machine"))


def _parse_date(input_file: InputFile, text: str) -> datetime:
    try:
        return parse_timestamps([text], input_file.options.date_order)[text]
    except DateError as error:
        raise GuardianError(f"{input_file.name}: the run's date {error}") from None


def _build_measurements(
    input_file: InputFile, fields: list[tuple[str, Any]], units: dict[str, str]
) -> list[Measurement]:
    """`units` are by the path of an object, and apply to its value and statistics."""
    texts = [value for _, value in fields if type(value) is str]
    texts += (s for _, value in fields if type(value) is list for s in value if type(s) is str)
    separator = input_file.options.decimal_separator or infer_decimal_separator(texts)
    measurements = []
    for name, value in fields:
        leaf = _STATISTIC_LEAF.search(name) if units else None
        unit = units.get(name[: leaf.start()]) if leaf else None
        if type(value) is float and not unit and math.isfinite(value):
            measurements.append(Measurement(name, [value]))
            continue
        if type(value) is str and separator == "." and (quantity := parse_plain_quantity(value)):
            standard_unit, factor = normalize_unit(quantity[1] or unit)
            if math.isfinite(sample := quantity[0] * factor):
                measurements.append(Measurement(name, [sample], standard_unit))
                continue
        try:
            measurements += _convert_samples(name, _get_samples(value), unit, separator)
        except AmbiguousNumberError as error:
            raise GuardianError(f"{input_file.name}, at `{name}`: {error}") from None
    return measurements


def _get_samples(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _convert_samples(
    name: str, samples: list[Any], unit: str | None, separator: str | None
) -> list[Measurement]:
    """A nested list is not a number, since its rows may be different workloads."""
    builder = MeasurementBuilder(name)
    if samples and NUMBER_TYPES.issuperset(map(type, samples)):
        builder.add_samples(name, samples, unit)
        return builder.build_measurements()
    for sample in samples or [""]:
        if sample is None or type(sample) in NUMBER_TYPES:
            builder.add_samples(name, [sample], unit)
        else:
            builder.add_text_sample(name, str(sample), separator, unit)
    return builder.build_measurements()


def _mark_failures(
    measurements: list[Measurement], fields: list[tuple[str, Any]]
) -> list[Measurement]:
    """A failed benchmark often ends early, so its time must not read as an improvement."""
    paths = (
        (name.rpartition("."), value)
        for name, value in fields
        if type(value) in (bool, str) and name.lower().endswith(_FAILURE_KEYS)
    )
    prefixes = tuple(
        parent + dot
        for (parent, dot, key), value in paths
        if field_names.reports_failure(key, value)
    )
    if not prefixes:
        return measurements
    return [
        m._replace(samples=(), status="failed") if m.name.startswith(prefixes) else m
        for m in measurements
    ]


def _has_direction(measurements: Iterable[Measurement]) -> bool:
    return any(m.direction or infer_direction(m.name, m.unit) for m in measurements)


def _require_single_history(
    input_file: InputFile,
    name: str,
    result_sets: list[ResultSet],
    measurements: list[Measurement],
    arrays: list[tuple[str, Any]],
) -> list[ResultSet]:
    if len(arrays) > 1 or _has_direction(measurements):
        raise GuardianError(
            f"{input_file.name}: `{name}` has several runs, and the file has other results too. "
            f"Pass --column {name}=metadata to leave it out, or save it as a separate file."
        )
    return result_sets


def _reject_duplicate_keys(input_file: InputFile) -> None:
    """A JSON parser retains only the last value of a key, which could hide a regression."""

    def check_pairs(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise GuardianError(f"{input_file.name} has `{key}` twice. Give each metric one name.")

    # `len` stands in for the numbers, which need not be allocated a second time.
    text = normalize_nan_literals(input_file.text)
    json.loads(text, object_pairs_hook=check_pairs, parse_float=len, parse_int=len)
