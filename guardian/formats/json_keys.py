"""The role of each key of a generic JSON document."""

import re
from functools import lru_cache
from typing import Any

from guardian.formats import field_names
from guardian.formats.dates import is_date
from guardian.formats.input_file import FieldRole, InputFile
from guardian.formats.numbers import (
    is_missing_value,
    parse_quantity,
    resembles_number,
)
from guardian.model.metric_names import SIZE_UNITS, TIME_UNITS, split_words
from guardian.model.units import infer_direction

NUMBER_TYPES = {int, float}
TEXT_REASON = "it is not a number"
_METADATA_SECTION = re.compile(
    r"(machine|host|system|platform|hardware|env|environment|context|meta|metadata|config"
    r"|configuration|settings|options|params|parameters|args|git|commit|versions)(_?info)?\.",
    re.I,
)
# Text under a name that ends in one of these is a failed measurement, not a setting.
_NUMERIC_WORDS = TIME_UNITS | SIZE_UNITS | {"latency", "throughput", "elapsed", "accuracy"}


@lru_cache(maxsize=65_536)
def is_plain_name(name: str) -> bool:
    """Whether a number under this name is certainly not metadata."""
    key = name.rpartition(".")[2]
    return not _METADATA_SECTION.match(name) and not field_names.get_metadata_reason(key)


def classify_field(input_file: InputFile, name: str, value: Any) -> FieldRole | None:
    """Return a field's role, or None for an ordinary measurement or an array of records."""
    if role := field_names.get_assigned_role(input_file.options, name):
        if role == "measurement" and isinstance(value, list) and isinstance([*value, 0][0], dict):
            return None
        return FieldRole(name, role, "set by an option")
    section = _METADATA_SECTION.match(name)
    # A section such as `system` or `config` could also be a group of benchmarks.
    if section and not (_is_numeric(value) and _is_time_or_rate(name[section.end() :])):
        return FieldRole(name, "metadata", f"`{section[0][:-1]}` describes the run")
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return None
    is_scalar = not isinstance(value, list)
    key = name.rpartition(".")[2]
    reason = field_names.get_metadata_reason(key) if is_scalar else None
    if _is_numeric(value):
        # In `latency.build`, the last part names a benchmark.
        if reason and not (field_names.is_repetition_key(key) and infer_direction(name, None)):
            return FieldRole(name, "metadata", reason)
        return None
    if not reason and _is_failed_measurement(name, value):
        return None
    return FieldRole(name, "metadata", TEXT_REASON)


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_numeric, value))
    return type(value) in NUMBER_TYPES or (isinstance(value, str) and bool(parse_quantity(value)))


def _is_time_or_rate(name: str) -> bool:
    words = split_words(name)
    is_setting = field_names.is_parameter_key(name)
    is_time = bool(words) and words[-1] in TIME_UNITS | {"latency", "time"}
    return not is_setting and (is_time or infer_direction(name, None) == "lower_is_worse")


def _is_failed_measurement(name: str, value: Any) -> bool:
    """Whether a value that is no number stands where the name promises one."""
    words = split_words(name)
    if not infer_direction(name, None) or words[-1] in ("error", "errors", "failures"):
        return False
    if isinstance(value, str) and is_date(value):
        return False
    is_placeholder = value is None or (isinstance(value, str) and is_missing_value(value))
    is_unparsed = isinstance(value, str) and resembles_number(value)
    if is_unparsed and words[-1] not in ("runtime", "precision"):
        return True
    return is_placeholder or words[-1] in _NUMERIC_WORDS


def remove_spreads(input_file: InputFile, fields: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    spread_names = set()
    for spread in field_names.find_spreads([name for name, _ in fields]):
        if not field_names.get_assigned_role(input_file.options, spread.name):
            input_file.field_roles.append(spread)
            spread_names.add(spread.name)
    return [field for field in fields if field[0] not in spread_names]
