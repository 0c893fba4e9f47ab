"""Recognising the metrics that follow the machine's speed."""

import re

from guardian.model.units import normalize_unit

_TIMING_WORDS = re.compile(
    r"time|latency|duration|elapsed|throughput|speed|bandwidth|sec|[qrtf]ps|ops|per_s|/s", re.I
)
_TAIL_WORDS = re.compile(r"(?<![a-z0-9])(p\(?\d\d[\d.]*\)?|max|worst|tail)(?![a-z])", re.I)


def get_seconds_factor(name: str, unit: str | None) -> float | None:
    """What converts a duration to seconds, by its unit or else its name's last word."""
    converted, factor = normalize_unit(unit or re.split(r"[\W_]", name)[-1])
    return factor if converted == "s" else None


def is_timing(name: str, unit: str | None) -> bool:
    """Whether it is a duration or a rate, as far as its unit or name tells."""
    if unit:
        return unit.partition("/")[0] == "s" or unit.endswith("/s")
    return bool(get_seconds_factor(name, unit) or _TIMING_WORDS.search(name))


def is_tail_timing(name: str, unit: str | None) -> bool:
    """Whether it is a percentile or a maximum of durations."""
    return is_timing(name, unit) and bool(_TAIL_WORDS.search(name))
