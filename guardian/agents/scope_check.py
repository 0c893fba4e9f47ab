"""Whether a patch stays within its scope. Only the patch's commits are read, never the clone."""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Self

from guardian.agents.workspace import FileEdit, Patch
from guardian.config.loader import CONFIG_FILE_NAME, Config
from guardian.config.supervision import matches_any_pattern
from guardian.execution.git import SUBMODULE_MODE, Repository
from guardian.model.record import Record
from guardian.model.validation import PatchFinding

_SYMLINK_MODE = "120000"
_CONFIGURATION_NAMES = (
    # Test runners and build tools
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "pyproject.toml"),
    *("setup.cfg", "tox.ini", "noxfile.py", "jest.config.*", "vitest.config.*", ".mocharc.*"),
    *(".npmrc", ".cargo", ".gitattributes"),
    # Linters
    *("ruff.toml", ".ruff.toml", ".flake8", ".pylintrc*", "pylintrc*", ".pycodestyle", ".bandit"),
    *(
        ".pydocstyle*",
        ".isort.cfg",
        ".eslintrc*",
        "eslint.config.*",
        ".eslintignore",
        "biome.json*",
    ),
    *(".oxlintrc.*", "oxlint.config.*", ".stylelintrc*", ".stylelintignore", ".prettierignore"),
    *(".golangci.*", "staticcheck.conf", "clippy.toml", ".clippy.toml", ".rubocop*.yml"),
    *(".shellcheckrc", ".clang-tidy", ".semgrepignore", ".ignore", ".pre-commit-config.yaml"),
    # Type checkers
    *("mypy.ini", ".mypy.ini", "pyrightconfig.json", ".basedpyright", "ty.toml", "pyrefly.toml"),
    *("tsconfig*.json", "jsconfig.json", ".flowconfig"),
    # Coverage tools
    *(".coveragerc*", ".nycrc*", "nyc.config.*", ".c8rc*", "codecov.y*ml", ".codecov.y*ml"),
    *("tarpaulin.toml", ".tarpaulin.toml", "gcovr.cfg", ".simplecov"),
)
# These decide what is tested, reported or shown by git. Only an exact `editable` path allows one.
_TOOL_CONFIGURATION = (*(f"**/{name}" for name in _CONFIGURATION_NAMES), ".gitmodules", ".github")
_TASK_RUNNER_FILES = {
    "make": "Makefile",
    "just": "justfile",
    **dict.fromkeys(("npm", "npx", "yarn", "pnpm"), "package.json"),
}
_IMPLICITLY_LOADED = (
    *("**/sitecustomize", "**/sitecustomize.*", "**/usercustomize", "**/usercustomize.*"),
    *("**/*.pth", "**/*.pyc", "**/*.pyo", "**/*.dist-info", "**/pyvenv.cfg"),
)
_TEST_RUNNER_MODULES = {
    *("pytest", "_pytest", "pluggy", "iniconfig", "pytest_benchmark", "pygments", "packaging"),
    *("pytest_codspeed", "pyperf", "asv_runner"),
}
_INTERPRETER = re.compile(r"(python|pypy)[\d.]*|(ba|z|da)?sh|node|ruby|perl|php")
_MODULE_PATH = re.compile(r"(?:(.*)/)?(\w+)(?:/__init__)?(?:\.[\w-]+)?\.(?:py|so|pyd)")


class PatchScope(Record):
    """Where a patch may write. All fields but `modules` are patterns for `matches_any_pattern`.

    `fixed` paths can neither change nor gain files. `protected` ones may gain files. `modules`
    are those that the commands run with `-m`.
    """

    editable: tuple[str, ...] = (".",)
    protected: tuple[str, ...] = ()
    fixed: tuple[str, ...] = (CONFIG_FILE_NAME,)
    modules: tuple[str, ...] = ()

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """The configured scope, with the harness and the scripts of checks and conditions fixed."""
        check_commands = [*config.checks.commands]
        if config.goal:
            check_commands += config.goal.commands.values()
        benchmark_commands = [suite.command for suite in config.suites.values()]
        # A script that is also the program under test must stay editable.
        editable_scripts = {word for command in benchmark_commands for word in command}
        editable_scripts.update(config.scope.editable)
        scripts = filter(None, map(find_command_script, check_commands))
        fixed_scripts = [script for script in scripts if script not in editable_scripts]
        return cls(
            editable=config.scope.editable,
            protected=config.scope.protected,
            fixed=tuple(dict.fromkeys([CONFIG_FILE_NAME, *config.harness, *fixed_scripts])),
            modules=tuple(
                command[command.index("-m") + 1].split(".")[0]
                for command in (*check_commands, *benchmark_commands)
                if "-m" in command[:-1]
            ),
        )

    def allows_change(self, path: str) -> bool:
        """Whether a patch may modify this existing regular file."""
        return _find_path_violation(FileEdit(path, "M", "100644"), self) is None


def find_scope_violations(
    repository: Repository, patch: Patch, scope: PatchScope
) -> Iterator[PatchFinding]:
    for edit, path in zip(patch.edits, patch.paths, strict=True):
        violation = _find_path_violation(edit, scope)
        violation = violation or _find_shadowed_module(repository, patch.parent, edit, scope)
        if violation:
            yield PatchFinding(kind="scope", message=f"{path} {violation}.", path=path)


def find_command_script(command: Sequence[str]) -> str | None:
    """The file in the repository that contains a command's logic."""
    if (program := PurePosixPath(command[0]).name) in _TASK_RUNNER_FILES:
        return _TASK_RUNNER_FILES[program]
    script = command[0] if "/" in command[0] else None
    for index, word in enumerate(command):
        if _INTERPRETER.fullmatch(PurePosixPath(word).name):
            arguments = command[index + 1 :]
            if arguments and arguments[0] in ("-c", "-m", "-e"):
                return None
            script = next((argument for argument in arguments if argument[:1] != "-"), None)
            break
    if script and re.fullmatch(r"[\w.][\w./-]*", script):
        return str(PurePosixPath(script))
    return None


def _find_path_violation(edit: FileEdit, scope: PatchScope) -> str | None:
    def matches_ignoring_case(patterns: Sequence[str]) -> bool:  # as some file systems do
        return matches_any_pattern(edit.path.lower(), [pattern.lower() for pattern in patterns])

    if matches_ignoring_case(scope.fixed):
        return "is protected: it belongs to the policy, the harness or a check"
    if matches_ignoring_case(scope.protected) and edit.status != "A":
        return f"is protected, and was {'deleted' if edit.status == 'D' else 'changed'}"
    if not matches_any_pattern(edit.path, scope.editable):
        return "is outside the editable scope"
    if edit.mode in (_SYMLINK_MODE, SUBMODULE_MODE):
        return "is a symbolic link or a nested repository"
    if matches_ignoring_case(_IMPLICITLY_LOADED) and edit.status != "D":
        return "is bytecode or a start-up hook, which Python loads implicitly"
    if matches_ignoring_case(_TOOL_CONFIGURATION) and edit.path not in scope.editable:
        return "is protected: it configures tests, linting, type checking, coverage, git or CI"
    return None


def _find_shadowed_module(
    repository: Repository, parent: str, edit: FileEdit, scope: PatchScope
) -> str | None:
    """The violation, if Python would import a new module instead of a trusted one."""
    if edit.status != "A" or not (match := _MODULE_PATH.fullmatch(edit.path)):
        return None
    directory = PurePosixPath(match[1] or ".")
    name = match[2]
    if name == "__init__":
        name = directory.name
        directory = directory.parent
    module_path = str(directory / f"{name}.py")
    if repository.read_file(parent, module_path) is not None:
        if matches_any_pattern(module_path, (*scope.fixed, *scope.protected, *_TOOL_CONFIGURATION)):
            return f"shadows the protected {module_path}"
        return None
    trusted_names = {*sys.stdlib_module_names, *_TEST_RUNNER_MODULES, *scope.modules} - {"__main__"}
    if name in trusted_names and directory in _list_import_roots(
        repository, parent, directory, scope
    ):
        return f"shadows the module `{name}`, of the test runner or the standard library"
    return None


def _list_import_roots(
    repository: Repository, parent: str, directory: PurePosixPath, scope: PatchScope
) -> Iterator[PurePosixPath]:
    """Directories that may be on `sys.path`. pytest adds each test directory that is no package."""
    yield from map(PurePosixPath, (".", "src", "lib"))
    for path in map(PurePosixPath, scope.fixed):
        yield from (path, path.parent)
    is_test_directory = matches_any_pattern(str(directory), scope.protected)
    if is_test_directory and repository.read_file(parent, f"{directory}/__init__.py") is None:
        yield directory
