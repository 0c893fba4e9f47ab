"""Numbers as people and their locales write them: `1,234.5`, `1.234,5`, `12 ± 1 ms`."""

import re
from collections.abc import Iterable
from typing import Literal
from unicodedata import normalize

from guardian.model.units import normalize_unit

_PLAIN_NUMBER = re.compile(r"(-?\d++(?:\.\d++)?(?:e[-+]\d++)?)(?: ?([num]?s|[kMG]?B))?")
_QUANTITY = re.compile(
    r"([-+−]?(?:(?:\d|[.,]\d)(?:[\d.,]|[ '’]\d{3})*+(?:e[-+]?\d+)?|nan|inf(?:inity)?))"
    r"\s*+(%|[^\W\d_]++(?:/[^\W\d_]++)?)?",
    re.I,
)
_COMPOUND_DURATION = re.compile(r"(?:(\d++)h)?(\d++)m(\d++(?:\.\d+)?)s")
_SPREAD_SUFFIX = re.compile(r" ?(?:±|\+/?-) ?[\d.,]++ ?(%|[^\W\d_]*+)$")
_MISSING_VALUE = re.compile(
    r"|[-–—?]|#?n/?a|null|none|nil|undefined|#.*[!?]|(err|fail|crash|timeout|timed out|oom).*",
    re.I | re.S,
)
_DIGIT_TRANSLATION = str.maketrans("−", "-", " '’")
_NUMBER_PATTERN_BY_SEPARATOR = {
    separator: re.compile(
        rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:\{group}\d{{3}})+)(?:\{separator}\d*)?(?:[eE].+)?"
    )
    for separator, group in (".,", ",.")
}


class AmbiguousNumberError(ValueError):
    """A number such as `1,234`, whose separator could be decimal or thousands."""


def parse_quantity(text: str, separator: str | None = ".") -> tuple[float, str | None] | None:
    """Return a number and its unit, or None for any other text.

    `separator` is the decimal separator to assume where the number alone is ambiguous.
    """
    if separator == "." and (quantity := parse_plain_quantity(text)):
        return quantity
    if duration := _COMPOUND_DURATION.fullmatch(text):
        hours, minutes, seconds = (float(part or 0) for part in duration.groups())
        return hours * 3600 + minutes * 60 + seconds, "s"
    if not (match := _match_quantity(text)) or not is_unit(match[2] or "%"):
        return None
    digits = match[1].translate(_DIGIT_TRANSLATION)
    if "," not in digits and "." not in digits:
        return float(digits), match[2]
    candidates = _get_possible_separators(digits)
    if not candidates:
        return None
    if len(candidates) == 1:
        separator = candidates
    elif not separator:
        raise AmbiguousNumberError(
            f"`{text}` could have a decimal or a thousands separator. "
            "Pass --decimal-separator . or --decimal-separator , to specify the decimal one."
        )
    return float(digits.replace("," if separator == "." else ".", "").replace(",", ".")), match[2]


def is_plain_quantity(text: str) -> bool:
    return _PLAIN_NUMBER.fullmatch(text) is not None


def parse_plain_quantity(text: str) -> tuple[float, str | None] | None:
    """Parse only the common form, such as `1.5 ms`, whose decimal separator is a point."""
    match = _PLAIN_NUMBER.fullmatch(text)
    return (float(match[1]), match[2]) if match else None


def parse_number(text: str) -> float | None:
    """Parse a number from a tool that groups with commas, unless the number shows otherwise."""
    quantity = parse_quantity(text)
    return quantity and quantity[0]


def infer_decimal_separator(texts: Iterable[str], default: Literal["."] | None = ".") -> str | None:
    """Return the decimal separator of numbers from one file, or None if it is ambiguous.

    `default` applies where no number disproves it and none has a comma.
    """
    separated_texts = [text for text in texts if "," in text or "." in text]
    if default and not any("," in text for text in separated_texts):
        return default
    proven = set()
    for text in separated_texts:
        if "," not in text and "." in proven:
            continue
        if match := _match_quantity(text):
            candidates = _get_possible_separators(match[1].translate(_DIGIT_TRANSLATION))
            if len(candidates) == 1:
                proven.add(candidates)
            elif candidates and "," in text:
                default = None
    return default if not proven else proven.pop() if len(proven) == 1 else None


def is_missing_value(text: str) -> bool:
    """Whether the text is a placeholder for a number, such as `N/A` or `timeout`."""
    return bool(_MISSING_VALUE.fullmatch(text.strip()))


def resembles_number(text: str) -> bool:
    """Whether the text starts like a number, as `12k`, `~3` and `0:01:12` do."""
    return bool(re.match(r"[~≈<>$€£(]? ?\d", text))


def is_unit(word: str) -> bool:
    """Whether the word is a convertible unit or a ratio, so that `10k` never parses as ten."""
    unit = normalize_unit(word)[0] or ""
    return unit in ("s", "bytes", "%", "x") or "/" in unit


def _match_quantity(text: str) -> re.Match[str] | None:
    """NFKC turns full-width digits and narrow spaces into ASCII. Spreadsheets may prefix a `'`."""
    text = normalize("NFKC", text).strip().removeprefix("'")
    if ("±" in text or "+" in text) and (spread := _SPREAD_SUFFIX.search(text)):
        text = text[: spread.start()]
        text += spread[1].strip("%") if text[-1:].isdigit() else ""
    return _QUANTITY.fullmatch(text)


def _get_possible_separators(digits: str) -> str:
    return "".join(
        separator
        for separator, pattern in _NUMBER_PATTERN_BY_SEPARATOR.items()
        if pattern.fullmatch(digits)
    )
