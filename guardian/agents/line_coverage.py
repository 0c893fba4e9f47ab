"""Changed Python statements that no check executed."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher

from guardian.agents.source_changes import SourceChange
from guardian.model.validation import PatchFinding

_MAX_LISTED_LINES = 10


def find_unexecuted_lines(
    changes: Sequence[SourceChange], executed_lines: Mapping[str, set[int]]
) -> Iterator[PatchFinding]:
    for change in changes:
        if change.path not in executed_lines:
            continue
        changed_lines = _find_changed_lines(change)
        unexecuted_lines = sorted(
            node.lineno
            for node in change.new.nodes
            if isinstance(node, ast.stmt)
            and node.lineno in changed_lines
            and _has_bytecode(node)
            and executed_lines[change.path].isdisjoint(
                range(node.lineno, (node.end_lineno or node.lineno) + 1)
            )
        )
        if unexecuted_lines:
            listing = ", ".join(map(str, unexecuted_lines[:_MAX_LISTED_LINES]))
            listing += ", ..." if unexecuted_lines[_MAX_LISTED_LINES:] else ""
            message = f"No check executed these changed lines of {change.path}: {listing}."
            yield PatchFinding(kind="unexecuted_lines", message=message, path=change.path)


def _find_changed_lines(change: SourceChange) -> set[int]:
    """The numbers, from 1, of the new file's lines that differ in more than indentation."""
    old_lines = [line.strip() for line in change.old.content.splitlines()]
    new_lines = [line.strip() for line in change.new.content.splitlines()]
    return {
        index + 1
        for operation, _, _, start, end in SequenceMatcher(None, old_lines, new_lines).get_opcodes()
        if operation != "equal"
        for index in range(start, end)
    }


def _has_bytecode(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Constant()) | ast.AnnAssign(value=None):
            return False
    return not isinstance(statement, ast.Global | ast.Nonlocal | ast.Pass)
