"""Matching the patterns of `--column` and `[formats.columns]` against the names of fields."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from guardian.model.errors import GuardianError

_MAX_LISTED_NAMES = 30


class FieldNames:
    """The columns and JSON keys that accept a role, in the files that were read."""

    def __init__(self) -> None:
        self._aliases: dict[tuple[str, ...], None] = {}

    def add_field(self, aliases: tuple[str, ...]) -> None:
        """The first of `aliases` is the name as the file has it."""
        self._aliases[aliases] = None

    def has_match(self, pattern: str) -> bool:
        return any(matches_pattern(pattern, aliases) for aliases in self._aliases)

    def require_matches(self, patterns: Iterable[str]) -> None:
        """Raise GuardianError for the first `--column` pattern that matches no field."""
        for pattern in patterns:
            if not self.has_match(pattern):
                raise GuardianError(
                    f"--column `{pattern}` matches no column or key. {self._describe_fields()}"
                )

    def _describe_fields(self) -> str:
        names = list(dict.fromkeys(aliases[0] for aliases in self._aliases))
        if not names:
            return "It applies only to your own tables and JSON, not to a tool's format. Remove it."
        listed = ", ".join(f"`{name}`" for name in names[:_MAX_LISTED_NAMES])
        omitted_count = len(names) - _MAX_LISTED_NAMES
        suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
        return f"The files have {listed}{suffix}. Correct the name, or remove the option."


_collector: ContextVar[FieldNames | None] = ContextVar("field_name_collector", default=None)


@contextmanager
def collect_field_names(names: FieldNames | None = None) -> Iterator[FieldNames]:
    """Add to `names` each field whose assigned role a parser looks up within the block."""
    names = names or FieldNames()
    with _collector.set(names):
        yield names


def record_field(aliases: tuple[str, ...]) -> None:
    if collector := _collector.get():
        collector.add_field(aliases)


def matches_pattern(pattern: str, names: Iterable[str]) -> bool:
    """Whether any of `names` matches, ignoring case. `*` and `?` are wildcards."""
    return any(map(_compile_pattern(pattern).fullmatch, names))


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), re.S | re.I)
