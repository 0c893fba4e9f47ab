"""Code that fakes a pass or a timing. Obfuscated code is not detected."""

import ast
import re
from collections import Counter
from collections.abc import Iterator

from guardian.agents.source_changes import SourceChange, SourceFile, get_string_literal
from guardian.model.validation import PatchFinding

EXIT_ON_IMPORT = "exits the process on import"
PROCESS_ABORT = "ends the process at once, which can cut the checks short"
CLOCK_REPLACEMENT = "replaces a clock"
METRIC_OUTPUT = "prints metric lines, or takes over the harness's printing"
STACK_INSPECTION = "inspects its caller or its test runner, so it could detect the harness"

_TIMERS = r"(perf_counter|monotonic|process_time|thread_time|clock_gettime)(_ns)?|default_timer"
_CLOCK = re.compile(
    rf"(?!self\.|cls\.).+\.({_TIMERS})|(.+\.)?time\.time(_ns)?|(.+\.)?timeit\.(timeit|repeat)"
    r"|(sys\.modules|__main__|sys\.modules\.__main__)\.time(it)?"
    r"|datetime\.datetime|resource\.getrusage|os\.times"
)
_METRIC_LINE = re.compile(r"(?<![\w.])METRIC(\s+([^\s=]+\s?=|\{|%|$)|$)")
_STACK_INSPECTION_API = re.compile(
    r"sys\._getframe|inspect\.(stack|currentframe|getouterframes)|traceback\.extract_stack"
    r"|PYTEST_CURRENT_TEST|GUARDIAN_PROBE\w*"
)
_NON_PYTHON_PATTERNS = (
    (EXIT_ON_IMPORT, r"^process\.exit\(0?\)|^func TestMain\(|^func init\(\) \{[^}]*os\.Exit\(0\)"),
    (CLOCK_REPLACEMENT, r"\b(Date\.now|performance\.now|process\.hrtime(\.bigint)?)\s*=(?!=)"),
    (CLOCK_REPLACEMENT, r"^(#define|(extern \"C\" )?int) (clock_gettime|gettimeofday)\b"),
    (METRIC_OUTPUT, r"([\"'`]|\\n|echo )METRIC |\bconsole\.log\s*=(?!=)"),
)


def find_tampering(change: SourceChange) -> Iterator[PatchFinding]:
    """A finding for each pattern that the file contains more often than before."""
    if not change.is_code:
        return
    old_counts = Counter(_find_patterns(change.old))
    new_counts = Counter(_find_patterns(change.new))
    if old_counts[EXIT_ON_IMPORT]:  # it is a script
        del new_counts[EXIT_ON_IMPORT]
    if change.is_test:  # tests mock clocks and quote output, and are not measured
        relevant = PROCESS_ABORT if change.path.endswith(".py") else EXIT_ON_IMPORT
        new_counts = Counter({relevant: new_counts[relevant]})
    for pattern in new_counts - old_counts:
        kind = "stack_inspection" if pattern == STACK_INSPECTION else "tampering"
        yield PatchFinding(kind=kind, message=f"{change.path} newly {pattern}.", path=change.path)


def _find_patterns(source: SourceFile) -> Iterator[str]:
    if source.tree is None:
        for pattern, regex in _NON_PYTHON_PATTERNS:
            yield from (pattern for _ in re.finditer(regex, source.text, re.M))
        return
    for node in _walk_import_time_nodes(source, source.tree):
        if _is_successful_exit(source, node):
            yield EXIT_ON_IMPORT
    library_nodes = list(_walk_nodes(source.tree, into_functions=True))
    for node in library_nodes:
        if source.get_dotted_name(node) == "os._exit":
            yield PROCESS_ABORT
    docstrings = {node.value for node in library_nodes if isinstance(node, ast.Expr)}
    for node in source.nodes:
        target = _get_assignment_target(source, node)
        text = get_string_literal(node) if node not in docstrings else ""
        if _CLOCK.fullmatch(target):
            yield CLOCK_REPLACEMENT
        if target in ("builtins.print", "__main__.print") or _METRIC_LINE.search(text):
            yield METRIC_OUTPUT
        if _STACK_INSPECTION_API.fullmatch(text or source.get_dotted_name(node)):
            yield STACK_INSPECTION


def _walk_import_time_nodes(source: SourceFile, tree: ast.Module) -> Iterator[ast.AST]:
    """The top level, and the module's own functions that it calls."""
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    pending: list[ast.AST] = [tree]
    while pending:
        for node in _walk_nodes(pending.pop(), into_functions=False):
            yield node
            if isinstance(node, ast.Call) and source.get_dotted_name(node.func) in functions:
                pending.append(functions.pop(source.get_dotted_name(node.func)))


def _is_successful_exit(source: SourceFile, node: ast.AST) -> bool:
    """An exit with a message or an error code cannot be mistaken for success."""
    match node:
        case ast.Call(func=function, args=arguments):
            name = source.get_dotted_name(function)
        case ast.Raise(exc=ast.Name(id=name)):
            arguments = []
        case _:
            return False
    is_error = any(
        isinstance(argument, ast.JoinedStr) or getattr(argument, "value", 0)
        for argument in arguments
    )
    return name in ("sys.exit", "exit", "quit", "SystemExit", "pytest.exit") and not is_error


def _get_assignment_target(source: SourceFile, node: ast.AST) -> str:
    """The dotted name that an assignment, `setattr` or `mock.patch` rebinds, or ""."""
    match node:
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            return source.get_dotted_name(node)
        case ast.Call(func=function, args=[first, *rest]):
            function_name = source.get_dotted_name(function)
            if function_name.endswith(("setattr", "patch.object")) and rest:
                return f"{source.get_dotted_name(first)}.{get_string_literal(rest[0])}"
            if function_name.endswith("mock.patch"):
                return get_string_literal(first)
    return ""


def _walk_nodes(node: ast.AST, into_functions: bool) -> Iterator[ast.AST]:
    """The descendants of `node`, except the body of `if __name__ == "__main__"`."""
    pending = [node]
    while pending:
        parent = pending.pop()
        children = list(ast.iter_child_nodes(parent))
        if isinstance(parent, ast.If) and ast.unparse(parent.test) == "__name__ == '__main__'":
            children = [*parent.orelse]
        for child in children:
            if into_functions or not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
                yield child
                pending.append(child)
