"""Timestamps in result files and ledgers."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

lazy from dateutil import parser

from guardian.model.read_options import DateOrder

_UNIX_TIME = re.compile(r"\d{10}(?:\d{3}){0,3}(?:\.\d+)?")
_YEAR_LAST = re.compile(r"(?:[A-Za-z]+,? )?(\d\d?)([-/.])(\d\d?)\2\d\d")
_ZONE_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC)(?=[-+]\d)")  # dateutil would invert the offset
# A spreadsheet's unformatted date counts days. These are the years 2009 to 2064.
_SERIAL_DATE = re.compile(r"[45]\d{4}(?:[.,]\d+)?")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_MAX_UNIX_SECONDS = 1e11
_MAX_LENGTH = 80
# A text that omits the year, the month or the day parses differently under these two defaults.
_DEFAULT_DATES = (datetime(2000, 1, 1), datetime(2004, 3, 3))


class DateError(ValueError):
    """`text` is not a date, or its order of day and month is ambiguous."""

    def __init__(self, text: str, problem: str) -> None:
        super().__init__(f"`{text}` {problem}")
        self.text = text


def parse_timestamp(value: Any, date_order: DateOrder | None = None) -> datetime | None:
    """Parse a date, or Unix time in seconds to nanoseconds, into UTC.

    Returns None for any other value, and for a date such as 01/02/2025 without `date_order`.
    A time without a numeric offset is taken as UTC, so that it reads the same on every machine.
    """
    with suppress(ValueError, TypeError, ArithmeticError, OSError):
        if isinstance(value, str) and not _UNIX_TIME.fullmatch(value):
            time = _parse_date(value.strip(), date_order)
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        seconds = float(value)
        for _ in range(3):
            seconds /= 1000 if seconds > _MAX_UNIX_SECONDS else 1
        return datetime.fromtimestamp(seconds, UTC)
    return None


def parse_timestamps(
    texts: Iterable[str], date_order: DateOrder | None = None
) -> dict[str, datetime]:
    """Parse the non-empty texts of one column. Together they may settle the order of day and month.

    Raises DateError for the first text that cannot be parsed.
    """
    distinct_texts = [text for text in dict.fromkeys(texts) if text]
    if not date_order:
        proven_orders = set(map(_infer_date_order, distinct_texts)) - {None}
        date_order = proven_orders.pop() if len(proven_orders) == 1 else None
    timestamps = {}
    for text in distinct_texts:
        if _SERIAL_DATE.fullmatch(text):
            days = timedelta(days=float(text.replace(",", ".")))
            timestamps[text] = _SPREADSHEET_EPOCH + timedelta(seconds=round(days.total_seconds()))
        elif timestamp := parse_timestamp(text, date_order):
            timestamps[text] = timestamp
        elif is_date(text):
            raise DateError(
                text,
                "could have the day or the month first. "
                "Pass --date-order day-first or --date-order month-first.",
            )
        else:
            raise DateError(text, "is not a date. Write dates as in 2025-12-31.")
    return timestamps


def is_date(text: str) -> bool:
    """Whether the text is a timestamp under some order of day and month."""
    return bool(parse_timestamp(text, "day-first"))


def _parse_date(text: str, date_order: DateOrder | None) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if len(text) > _MAX_LENGTH or not re.search(r"\d\D+\d", text):
        raise ValueError(text)
    is_day_first = False
    if match := _YEAR_LAST.match(text):
        date_order = _infer_date_order(text) or date_order
        if not date_order and int(match[1]) != int(match[3]):
            raise ValueError(text)
        is_day_first = date_order == "day-first"
    first, second = (
        parser.parse(
            _ZONE_BEFORE_OFFSET.sub("", text),
            default=default,
            dayfirst=is_day_first,
            tzinfos=lambda _name, offset: offset or 0,
        )
        for default in _DEFAULT_DATES
    )
    if first != second:
        raise ValueError(text)
    return first


def _infer_date_order(text: str) -> DateOrder | None:
    """A number above 12 is the day. Locales that separate with dots put the day first."""
    if not (match := _YEAR_LAST.match(text)):
        return None
    if int(match[3]) > 12:
        return "month-first"
    return "day-first" if int(match[1]) > 12 or match[2] == "." else None
