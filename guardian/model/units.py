"""Units: their normal forms, their display, and the direction that a unit or a name implies."""

import re
from functools import cache
from typing import Literal

from guardian.model.metric_names import classify_name, classify_unit, contradicts_cost

Direction = Literal["higher_is_worse", "lower_is_worse"]

_SECONDS_PER_UNIT = {
    **dict.fromkeys(("ps", "picosecond"), 1e-12),
    **dict.fromkeys(("ns", "nsec", "nanosecond"), 1e-9),
    **dict.fromkeys(("us", "µs", "μs", "usec", "microsecond"), 1e-6),
    **dict.fromkeys(("âµs", "┬╡s", "┬ás"), 1e-6),  # µs, after a Windows console's code page
    **dict.fromkeys(("ms", "msec", "millisecond"), 1e-3),
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
}
_BYTES_PER_UNIT = {
    **dict.fromkeys(("b", "byte"), 1.0),
    **{f"{prefix}b": 1000.0**power for power, prefix in enumerate("kmgt", 1)},
    **{f"{prefix}ib": 1024.0**power for power, prefix in enumerate("kmgt", 1)},
    **{f"{word}byte": 1000.0**power for power, word in enumerate(("kilo", "mega", "giga"), 1)},
}
_OPERATION_UNITS = {"op", "ops", "iter", "iteration", "call"}
# Counts whose SI prefix a tool selects by magnitude. Here `b` is a bit, as in `Mb/s`.
_PREFIXED_COUNT = re.compile(r"([kKMGT]?) ?(elem|items?|chars?|ops|bits?|b)")
_TIME_SCALES = ((60.0, "min"), (1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))
_SIZE_SCALES = ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B"))


@cache
def normalize_unit(unit: str | None) -> tuple[str | None, float]:
    """Return the unit that Guardian stores, and the factor that converts a value to it.

    Times become `s`, sizes `bytes`, and rates are per second. Other units are unchanged.
    """
    if not unit or not unit.strip():
        return None, 1.0
    numerator, _, denominator = (part.strip() for part in unit.partition("/"))
    seconds = _get_conversion_factor(_SECONDS_PER_UNIT, numerator)
    byte_count = _get_conversion_factor(_BYTES_PER_UNIT, numerator)
    if period := _get_conversion_factor(_SECONDS_PER_UNIT, denominator):
        if count := _PREFIXED_COUNT.fullmatch(numerator):
            noun = "bits" if count[2].startswith("b") else count[2]
            return f"{noun}/s", 1000.0 ** "_kmgt".index(count[1].lower()) / period
        return ("bytes/s", byte_count / period) if byte_count else (f"{numerator}/s", 1 / period)
    suffix = "" if not denominator or denominator.lower() in _OPERATION_UNITS else f"/{denominator}"
    if factor := seconds or byte_count:
        return ("s" if seconds else "bytes") + suffix, factor
    return ("ops/s", 1.0) if unit.strip().lower() == "hz" else (unit.strip(), 1.0)


def get_display_scale(value: float, unit: str | None) -> tuple[float, str]:
    """Return the divisor and the label that make `value` readable, such as (0.001, "ms")."""
    if unit not in ("s", "bytes", "bytes/s"):
        return 1.0, unit or ""
    scales = _TIME_SCALES[abs(value) < 600 :] if unit == "s" else _SIZE_SCALES
    magnitude = abs(value or 1)
    for divisor, label in scales:  # noqa: B007 (the smallest scale is the default)
        if magnitude >= divisor * 0.9995:
            break
    return divisor, label + ("/s" if unit == "bytes/s" else "")


def format_value(value: float | None, unit: str | None = None) -> str:
    """Format a value for display: `1.14 ms`, `38 MB`, `436,425`, or a dash for None."""
    if value is None:
        return "–"
    divisor, label = get_display_scale(value, unit)
    value /= divisor
    digits = f"{value:,.0f}" if 999.5 <= abs(value) < 1e15 else f"{value:.{3 if label else 4}g}"
    return f"{digits} {label}".strip()


def format_percent(percent: float | None) -> str:
    return "–" if percent is None else f"{percent:+,.1f}%"


def _get_conversion_factor(factors: dict[str, float], word: str) -> float | None:
    word = word.strip().lower()
    return factors.get(word) or (factors.get(word.removesuffix("s")) if len(word) > 3 else None)


def infer_direction(
    name: str, unit: str | None, default: Direction | None = None
) -> Direction | None:
    """Infer which direction is worse: from a normalized unit, else `default`, else the name.

    `default` is the user's choice, so it overrides a name. Returns None when in doubt.
    """
    is_cost: bool | None
    if unit and unit.partition("/")[0] == "s" and unit != "s/s":
        return "higher_is_worse"
    by_unit = classify_unit(unit) if unit else None
    if unit and unit.endswith("/s"):
        is_cost = by_unit
    elif by_unit is None:
        if default:
            return default
        is_cost = classify_name(name)
    elif by_unit and contradicts_cost(name):  # as with free memory in bytes
        return default
    else:
        is_cost = by_unit
    return default if is_cost is None else "higher_is_worse" if is_cost else "lower_is_worse"
