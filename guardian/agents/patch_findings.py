"""What a patch does that a reviewer should know, determined from its source alone."""

import ast
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from guardian.agents.source_changes import SourceChange, SourceFile, find_added_items
from guardian.agents.workspace import Patch
from guardian.config.supervision import matches_any_pattern
from guardian.execution.git import Repository
from guardian.model.redaction import redact_bytes
from guardian.model.validation import PatchFinding

_DESCRIPTIONS = {
    "cache": "adds a cache",
    "global_state": "adds global state",
    "process_setting": "changes a process-wide setting",
    "skip": "skips a test or expects it to fail",
    "suppression": "suppresses a linter, a type checker or coverage",
}
_CACHE_API = re.compile(
    r"functools\.(cache|lru_cache|cached_property)|(cachetools|diskcache)\.\w+|joblib\.Memory"
)
_CACHE_NAME = re.compile(r"cache|memo(?!ry)", re.I)
_CONTAINER_TYPES = re.compile(
    r"dict|list|set|collections\.(defaultdict|OrderedDict|Counter|deque)|weakref\.Weak\w+"
)
_PROCESS_SETTING_API = re.compile(
    r"gc\.(disable|freeze|set_threshold)|logging\.disable|locale\.setlocale|decimal\.setcontext"
    r"|sys\.set(recursionlimit|switchinterval|_int_max_str_digits|trace|profile)"
    r"|os\.(nice|setpriority|sched_set\w+)|resource\.setrlimit|threading\.stack_size|numpy\.seterr"
)
_TUNING_VARIABLE = re.compile(r"os\.environ\.(PYTHON|OMP_|MKL_|OPENBLAS_|MALLOC_)\w+")
_SOURCE_PATTERNS = {
    "skip": re.compile(
        r"\bpytest\.(?:mark\.)?(?:skip(?:if)?|xfail|importorskip)\b|\bSkipTest\b|\.skipTest\b"
        r"|@(?:unittest\.)?(?:skip(?:If|Unless)?|expectedFailure)\b|#\[ignore\b|@Disabled\b"
        r"|\b(?:it|test|describe)\.(?:skip|todo|only)\b|\b[tb]\.Skip(?:f|Now)?\b"
    ),
    "suppression": re.compile(
        r"#\s*(?:(?:ruff|flake8):\s*)?(?i:noqa)\b(?::[ \w,]+)?|#\s*nosec\b|#\s*pragma:?\s*no \w+"
        r"|#\s*(?:type|pyright|ty|pyrefly):\s*ignore[\w-]*(?:\[[^\]\n]*\])?|\bno_type_check\b"
        r"|#\s*(?:ruff:\s*(?:disable|ignore|file-ignore)|mypy:|pyright:|fmt:\s*(?:off|skip))[^\n]*"
        r"|#\s*(?:pylint:\s*(?:disable|skip)|isort:\s*(?:skip|off)|shellcheck disable)[^\n]*"
        r"|#\s*rubocop:(?:disable|todo)|\b(?:eslint|oxlint|stylelint)-disable[\w-]*|\bbiome-ignore"
        r"|/\*\s*eslint\s|@ts-(?:ignore|nocheck|expect-error)|\b(?:istanbul|c8|v8) ignore"
        r"|//\s*(?:nolint|lint:(?:file-)?ignore|NOLINT)\w*|#!?\[(?:allow|expect)\([^)\n]*\)"
        r"|@SuppressWarnings|#pragma (?:GCC|clang) diagnostic ignored|\bnosemgrep\b"
        r"|(?m:^[\w-]+ *= *\"allow\")|\bLCOV_EXCL_\w+"
    ),
}
_NON_PYTHON_PATTERNS = {
    "process_setting": re.compile(
        r"\bdebug\.Set(?:GCPercent|MemoryLimit|MaxStack)\([^)\n]*\)|\bGC\.disable\b|\bmallopt\("
        r"|\bruntime\.GOMAXPROCS\((?!0\))[^)\n]*\)|\bsetFlagsFromString\([^)\n]*\)"
    ),
    "cache": re.compile(r"\b(?:const|let|var|static(?: mut)?) +\w*(?i:cache|memo(?!ry))\w*"),
}
_NON_PYTHON_RAISE = re.compile(r"\bthrow\b|\bpanic!?\(|\berrors\.New\(|\bfmt\.Errorf\(|\bErr\(")
_DEPENDENCY_FILES = (
    *("**/requirements*.txt", "**/requirements", "**/pyproject.toml", "**/setup.py", "**/Pipfile"),
    *("**/package.json", "**/Cargo.toml", "**/go.mod", "**/Gemfile", "**/environment.y*ml"),
    *("**/*.lock", "**/*-lock.json", "**/*-lock.yaml", "**/pylock.toml"),
)


def list_source_findings(
    repository: Repository, patch: Patch, changes: Sequence[SourceChange]
) -> Iterator[PatchFinding]:
    code_changes = [change for change in changes if change.is_code]
    program_changes = [change for change in code_changes if not change.is_test]
    added_constructs = [
        *find_added_items(program_changes, _find_state_and_settings),
        *find_added_items(code_changes, _find_skips_and_suppressions),
    ]
    for path, (kind, construct) in added_constructs:
        message = f"{path} {_DESCRIPTIONS[kind]}: `{construct[:100]}`."
        yield PatchFinding(kind=kind, message=message, path=path)
    reversed_changes = [SourceChange(change.new, change.old) for change in program_changes]
    for path, construct in find_added_items(reversed_changes, _find_raises):
        message = f"{path} removes `{construct}`."
        yield PatchFinding(kind="removed_raise", message=message, path=path)
    yield from _find_new_dependencies(repository, patch, changes)
    added_lines = b"\n".join(line for line in patch.diff.split(b"\n") if line.startswith(b"+"))
    if redact_bytes(added_lines) != added_lines:
        message = "The patch adds what looks like a secret. Check it before you push."
        yield PatchFinding(kind="secret", message=message)


def _find_state_and_settings(source: SourceFile) -> Iterator[tuple[str, str]]:
    """(kind, construct) for each cache, mutable global and process-wide setting."""
    if source.tree is None:
        for kind, pattern in _NON_PYTHON_PATTERNS.items():
            yield from ((kind, match[0]) for match in pattern.finditer(source.text))
        return
    for name in _find_global_variables(source):
        yield "cache" if _CACHE_NAME.search(name) else "global_state", name
    for node in source.nodes:
        if _CACHE_API.fullmatch(name := source.get_dotted_name(node)):
            yield "cache", name
        if _changes_process_setting(source, node):
            yield "process_setting", ast.unparse(node)


def _find_global_variables(source: SourceFile) -> set[str]:
    """Names declared `global`, and empty containers in a module, a class or a default argument."""
    names = set()
    bindings: list[tuple[str, ast.expr | None]] = []
    for node in source.nodes:
        match node:
            case ast.Global():
                names.update(node.names)
            case ast.Module() | ast.ClassDef():
                for statement in node.body:
                    match statement:
                        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
                            bindings.append((ast.unparse(target), statement.value))
            case ast.arguments():
                positional = [*node.posonlyargs, *node.args]
                parameters = [*positional[len(positional) - len(node.defaults) :], *node.kwonlyargs]
                defaults = [*node.defaults, *node.kw_defaults]
                bindings += zip((parameter.arg for parameter in parameters), defaults, strict=True)
    return names | {name for name, value in bindings if _is_empty_container(source, value)}


def _is_empty_container(source: SourceFile, node: ast.expr | None) -> bool:
    match node:
        case ast.Dict(keys=[]) | ast.List(elts=[]):
            return True
        case ast.Call(func=function, args=arguments):
            name = source.get_dotted_name(function)
            is_empty = not arguments or name == "collections.defaultdict"
            return is_empty and bool(_CONTAINER_TYPES.fullmatch(name))
    return False


def _changes_process_setting(source: SourceFile, node: ast.AST) -> bool:
    match node:
        case ast.Call(func=function):
            return bool(_PROCESS_SETTING_API.fullmatch(source.get_dotted_name(function)))
        case ast.Assign(targets=[ast.Attribute(value=ast.Call(func=function))]):
            return source.get_dotted_name(function) == "decimal.getcontext"
        case ast.Assign(targets=[target]):
            return bool(_TUNING_VARIABLE.fullmatch(source.get_dotted_name(target)))
    return False


def _find_skips_and_suppressions(source: SourceFile) -> Iterator[tuple[str, str]]:
    for kind, pattern in _SOURCE_PATTERNS.items():
        yield from ((kind, match[0].strip()) for match in pattern.finditer(source.text))
    if PurePosixPath(source.path).name == ".gitignore":  # Ruff and others skip ignored files
        lines = (line.strip() for line in source.text.splitlines())
        yield from (("suppression", line) for line in lines if line and line[0] != "#")


def _find_raises(source: SourceFile) -> Iterator[str]:
    if source.tree is None:
        yield from (match[0].rstrip("(") for match in _NON_PYTHON_RAISE.finditer(source.text))
    for node in source.nodes:
        match node:
            case ast.Raise(exc=ast.Call(func=exception) | (ast.Name() as exception)):
                yield f"raise {ast.unparse(exception)}"
            case ast.Raise():
                yield "raise"
            case ast.Assert():
                yield "assert"


def _find_new_dependencies(
    repository: Repository, patch: Patch, changes: Sequence[SourceChange]
) -> Iterator[PatchFinding]:
    for path in patch.paths:
        if matches_any_pattern(path, _DEPENDENCY_FILES):
            message = f"{path} declares dependencies, and was changed."
            yield PatchFinding(kind="dependency", message=message, path=path)
    program_changes = [change for change in changes if not change.is_test]
    added_imports = list(find_added_items(program_changes, _find_imported_packages))
    if not added_imports:
        return
    tracked_paths = repository.list_entries("ls-tree", "-r", "-z", "--name-only", patch.commit)
    local_names = {part.partition(".")[0] for path in tracked_paths for part in path.split("/")}
    for path, package in added_imports:
        if package not in local_names and not _is_imported(repository, patch.parent, package):
            message = f"{path} imports `{package}`, which the project did not use before."
            yield PatchFinding(kind="dependency", message=message, path=path)


def _find_imported_packages(source: SourceFile) -> set[str]:
    modules = []
    for node in source.nodes:
        match node:
            case ast.Import():
                modules += [alias.name for alias in node.names]
            case ast.ImportFrom(module=str(module), level=0):
                modules.append(module)
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names


def _is_imported(repository: Repository, commit: str, package: str) -> bool:
    """Whether program code imports the package. Tests and benchmarks have other dependencies."""
    pattern = f"^[[:space:]]*(import|from) {package}([^[:alnum:]_]|$)"
    pathspecs = ("*.py", ":!*test*", ":!*bench*", ":!docs")
    return repository.try_git("grep", "-qE", pattern, commit, "--", *pathspecs) is not None
