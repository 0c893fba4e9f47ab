"""Input limits. Each is checked before the corresponding memory is allocated."""

from guardian.model.errors import GuardianError

MAX_BYTES = 256_000_000  # of one file, before and after decompression
MAX_VALUES = 10_000_000  # in one JSON document or table, and lines of text
MAX_METRICS = 200_000  # in one run
MAX_NESTING = 200  # set by pydantic's JSON parser


class InputTooLargeError(GuardianError):
    """Input that exceeds a limit."""


def check_byte_count(name: str, count: int) -> None:
    if count > MAX_BYTES:
        raise InputTooLargeError(
            f"{name} holds more than the limit of {MAX_BYTES // 1_000_000} MB. "
            "Split the results, or save fewer samples."
        )


def check_value_count(name: str, count: int) -> None:
    if count > MAX_VALUES:
        raise InputTooLargeError(
            f"{name} holds more than the limit of {MAX_VALUES:,} values or lines. "
            "Split the results, or save fewer samples."
        )


def check_nesting_depth(name: str, depth: int) -> None:
    if depth > MAX_NESTING:
        raise InputTooLargeError(
            f"{name} is nested deeper than the limit of {MAX_NESTING} levels. Flatten it."
        )


def check_metric_count(name: str, count: int) -> None:
    if count > MAX_METRICS:
        raise InputTooLargeError(
            f"{name} holds more than the limit of {MAX_METRICS:,} metrics in a run. "
            "Split the results by suite."
        )
