"""The old and new content of the files that a patch changes, parsed where they are Python."""

import ast
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from guardian.agents.workspace import Patch
from guardian.config.supervision import DEFAULT_TEST_PATTERNS, matches_any_pattern
from guardian.execution.git import Repository

_DOCUMENTATION_SUFFIXES = {".md", ".rst", ".txt", ".adoc"}


class SourceFile:
    """One version of a file. `content` is empty where the file does not exist."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self.content = content

    @cached_property
    def text(self) -> str:
        return self.content.decode(errors="replace")

    @cached_property
    def tree(self) -> ast.Module | None:
        """None for another language, and for syntax that this Python cannot parse."""
        if not self.path.endswith(".py"):
            return None
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self.content)
        except SyntaxError, ValueError, RecursionError:
            return None

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree)) if self.tree else []

    @cached_property
    def imports(self) -> dict[str, str]:
        """The dotted name behind each name that an import statement binds."""
        imports: dict[str, str] = {}
        for node in self.nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                imports |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
        return imports

    def get_dotted_name(self, node: ast.AST) -> str:
        """The name of an expression, with imports resolved, or "". `a["b"]` reads as `a.b`."""
        match node:
            case ast.Name(id=name):
                return self.imports.get(name, name)
            case ast.Attribute(value=owner, attr="__dict__"):
                return self.get_dotted_name(owner)
            case ast.Attribute(value=owner, attr=name):
                return f"{self.get_dotted_name(owner)}.{name}"
            case ast.Subscript(value=owner, slice=ast.Constant(value=str(key))):
                owner_name = self.get_dotted_name(owner)
                is_module = owner_name in self.imports.values() or "." in owner_name
                return f"{owner_name}.{key}" if is_module else ""
            case ast.Call(func=ast.Name(id="__import__"), args=[module]):
                return get_string_literal(module)
        return ""


class SourceChange(NamedTuple):
    old: SourceFile
    new: SourceFile

    @property
    def path(self) -> str:
        return self.new.path

    @property
    def is_code(self) -> bool:
        return PurePosixPath(self.path).suffix not in _DOCUMENTATION_SUFFIXES

    @property
    def is_test(self) -> bool:
        return matches_any_pattern(self.path, DEFAULT_TEST_PATTERNS)


def read_source_changes(repository: Repository, patch: Patch) -> list[SourceChange]:
    return [
        SourceChange(
            SourceFile(path, repository.read_file(patch.parent, edit.path) or b""),
            SourceFile(path, repository.read_file(patch.commit, edit.path) or b""),
        )
        for edit, path in zip(patch.edits, patch.paths, strict=True)
    ]


def find_added_items[Item: Hashable](
    changes: Sequence[SourceChange], scan: Callable[[SourceFile], Iterable[Item]]
) -> Iterator[tuple[str, Item]]:
    """(path, item) for each item that `scan` yields more often. Moving code adds nothing."""
    counts = [(Counter(scan(change.old)), Counter(scan(change.new))) for change in changes]
    old_total = sum((old for old, _ in counts), Counter[Item]())
    added = sum((new for _, new in counts), Counter[Item]()) - old_total
    for change, (old, new) in zip(changes, counts, strict=True):
        yield from ((change.path, item) for item in new - old if item in added)


def get_string_literal(node: ast.AST) -> str:
    """The value of a str or bytes constant, or "" for any other node."""
    value = node.value if isinstance(node, ast.Constant) else ""
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return text if isinstance(text, str) else ""
