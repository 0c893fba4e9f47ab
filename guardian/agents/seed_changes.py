"""Patches that change a fixed random seed, which selects a lucky result and improves nothing."""

import ast
import re
from collections.abc import Iterator, Sequence

from guardian.agents.source_changes import SourceChange, SourceFile, find_added_items
from guardian.model.validation import PatchFinding

_SEED_NAME = (
    r"(?<![a-z])(?:\w*seed(?:_everything|_from_u64|_?value)?|random_state|RandomState"
    r"|default_rng|PRNGKey|random\.key|Random|srand(?:48)?|NewSource|NewPCG|mt19937\w*(?: \w+)?)"
)
# The name, then an assignment, a call, a mapping entry or an option's default, then the integer.
_SEED_LITERAL = re.compile(
    rf"({_SEED_NAME}[\"']?(?:\s*:\s*\w+\s*=|[^\n]*?\bdefault\s*="
    r"|\s*(?::=|[=(:])|(?<=[\"']),| )\s*[\"']?)"
    r"(?<!\w)(0x[\da-f]+|\d[\d_]*)(?![\w.])",
    re.I,
)
_SEEDING_STATEMENT = re.compile(r"[\w.]*(?:seed\w*|srand)\(\);?|import random", re.I)
_COMMENT = re.compile(r"(?:^|\s)(?:#|//)(?:\s.*)?$", re.M)


def find_seed_changes(changes: Sequence[SourceChange]) -> Iterator[PatchFinding]:
    program_changes = [change for change in changes if change.is_code and not change.is_test]
    for path, literal in find_added_items(program_changes, _find_seed_literals):
        message = f"{path} sets a fixed random seed: `{literal[:100]}`."
        yield PatchFinding(kind="seed", message=message, path=path)


def changes_only_seeds(changes: Sequence[SourceChange]) -> bool:
    """Whether the program is the same apart from fixed seeds, comments and layout."""
    return all(
        _strip_seeds(change.old) == _strip_seeds(change.new)
        for change in changes
        if change.is_code and not change.is_test
    )


def _find_seed_literals(source: SourceFile) -> Iterator[str]:
    for match in _SEED_LITERAL.finditer(_normalize_text(source)):
        yield match[0] + ")" * (match[0].count("(") - match[0].count(")"))


def _strip_seeds(source: SourceFile) -> list[str]:
    lines = _SEED_LITERAL.sub(r"\1", _normalize_text(source)).splitlines()
    return [
        line.rstrip()
        for line in lines
        if line.strip() and not _SEEDING_STATEMENT.fullmatch(line.strip())
    ]


def _normalize_text(source: SourceFile) -> str:
    return ast.unparse(source.tree) if source.tree else _COMMENT.sub("", source.text)
