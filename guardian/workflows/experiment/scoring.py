"""How close a patch came to the files and symbols that its task expects. None is unknown."""

import ast
from collections.abc import Collection, Iterator

from guardian.agents.workspace import Patch
from guardian.config.supervision import DEFAULT_TEST_PATTERNS, matches_any_pattern
from guardian.execution.git import Repository
from guardian.workflows.experiment.schema import Task


def find_unexpected_files(task: Task, patch: Patch) -> list[str]:
    return [path for path in patch.paths if task.allowed_files and path not in task.allowed_files]


def compute_patch_scores(
    task: Task, repository: Repository, patch: Patch
) -> dict[str, float | None]:
    numstat = repository.list_entries(
        "diff-tree", "-r", "--numstat", "-z", patch.parent, patch.commit
    )
    fields = [field for entry in numstat for field in entry.split("\t")[:2]]
    symbols = _find_changed_symbols(repository, patch) if task.expected_symbols else None
    expected = {symbol.rpartition(".")[2] for symbol in task.expected_symbols}
    return {
        "patch_lines": sum(int(field) for field in fields if field != "-"),
        "unexpected_files": len(find_unexpected_files(task, patch)),
        **_compute_precision_recall("file", patch.paths, task.expected_files),
        **_compute_precision_recall("symbol", symbols, expected),
    }


def _compute_precision_recall(
    kind: str, changed: Collection[str] | None, expected: Collection[str]
) -> dict[str, float]:
    if changed is None or not expected:
        return {}
    match_count = len(set(changed) & set(expected))
    return {
        f"{kind}_precision": match_count / max(1, len(changed)),
        f"{kind}_recall": match_count / len(expected),
    }


def _find_changed_symbols(repository: Repository, patch: Patch) -> set[str] | None:
    """Definitions whose code differs, outside tests. Only Python is understood."""
    paths = [
        edit.path
        for edit in patch.edits
        if not matches_any_pattern(edit.path, DEFAULT_TEST_PATTERNS)
    ]
    python_paths = [path for path in paths if path.endswith(".py")]
    if paths and not python_paths:
        return None
    changed = set()
    for path in python_paths:
        try:
            old, new = (
                set(_list_definitions(ast.parse(repository.read_file(commit, path) or b"").body))
                for commit in (patch.parent, patch.commit)
            )
        except SyntaxError, ValueError, RecursionError:
            return None
        changed |= {name for name, _ in old ^ new}
    return changed


def _list_definitions(body: list[ast.stmt]) -> Iterator[tuple[str, str]]:
    """Each name with its code. A class changes with any of its methods."""
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name, ast.dump(node)
        if isinstance(node, ast.ClassDef):
            methods = (n for n in node.body if not isinstance(n, ast.Assign | ast.AnnAssign))
            yield from _list_definitions(list(methods))
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            yield from ((t.id, ast.dump(node)) for t in targets if isinstance(t, ast.Name))
