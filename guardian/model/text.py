"""Untrusted text: decoding, line iteration and escaping for display."""

import re
from collections.abc import Iterable, Iterator

lazy from charset_normalizer import from_bytes

_CONTROL_CHARACTER = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_BLOCK_LENGTH = 1_000_000
_MAX_LISTED_NAMES = 5


def decode_text(data: bytes) -> str:
    """Decode a file as editors, spreadsheets and PowerShell save it."""
    # A one-byte sample disables the language heuristics, so valid UTF-8 is always selected.
    matches = from_bytes(
        data,
        steps=1,
        chunk_size=1,
        threshold=10,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    )
    return str(matches.best() or "")


def iterate_line_blocks(text: str) -> Iterator[str]:
    """Yield consecutive slices of about a megabyte, each ending at the end of a line."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _BLOCK_LENGTH) + 1 or len(text)
        yield text[start:end]
        start = end


def iterate_lines(text: str) -> Iterator[str]:
    """Yield each line without its `\\n`. Unlike `str.split`, this holds few lines in memory."""
    for block in iterate_line_blocks(text):
        yield from block.removesuffix("\n").split("\n")


def escape_control_characters(text: str) -> str:
    """Return one line with control and bidirectional characters escaped, such as `\\x1b`."""
    if text.isprintable():
        return text
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_multiline_text(text: str) -> str:
    """Like `escape_control_characters`, but preserving line breaks and indentation."""
    return "\n".join(
        escape_control_characters(line.rstrip("\r").expandtabs(4)) for line in text.split("\n")
    )


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_names(names: Iterable[str]) -> str:
    """Join the first five distinct names, and count the others."""
    distinct_names = list(dict.fromkeys(names))
    omitted_count = len(distinct_names) - _MAX_LISTED_NAMES
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(distinct_names[:_MAX_LISTED_NAMES]) + suffix
