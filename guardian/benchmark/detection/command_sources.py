"""The files and scripts that define a benchmark command, and whether its wall time is valid."""

import ast
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

from guardian.benchmark.detection.project_files import BENCHMARK_NAME, ROOT, ProjectFiles

_WORD = re.compile(r"[\w./@:+-]+")
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
_TASK_FILES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile"),
}
_RULE = re.compile(r"^(?!\.PHONY)([\w./ -]+):(?!=)(.*(?:\n[ \t].*)*)", re.MULTILINE)
_SHELL_SHEBANG = re.compile(r"#!.*\b(ba|da|z)?sh\b")
_SOURCE_SUFFIXES = {".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".c", ".cc", ".cpp", ".go"}

_IMPORT = r"""(from|require\(|import\(?)\s*["']"""
PYTEST_BENCHMARK_PATTERN = (
    r"^\s*(async )?def test\w*\([^)]*\b(codspeed_)?benchmark\b"
    r"""|getfixturevalue\(\s*["'](codspeed_)?benchmark["']"""
)
PYPERF_PATTERN = r"\bpyperf\.Runner\(|^from pyperf import.*\bRunner\b"
PYTEST_MARKER_PATTERN = r"\bmark\.(codspeed_)?benchmark\b"


class TimeBoxedTool(NamedTuple):
    """A tool that runs for a fixed time, so that its wall time does not follow the code's speed.

    `pattern` finds it in a command's sources. It prints timings that Guardian reads if the sources
    also match `output_pattern`. Otherwise `advice` applies.
    """

    name: str
    pattern: str
    advice: str
    output_pattern: str = ""


_METRIC_LINE = "METRIC "
_SET_PYTEST_RUNNER = 'Set runner = "pytest-benchmark"'
_TIME_BOXED_TOOLS = (
    TimeBoxedTool(
        "Vitest",
        rf"\bvitest\b.*\bbench\b|{_IMPORT}vitest\b",
        'Set runner = "vitest"',
        r"\bvitest +bench\b",
    ),
    TimeBoxedTool("asv", r"\basv\s+(run|continuous|dev)\b", 'Set runner = "asv"', _METRIC_LINE),
    TimeBoxedTool("pyperf", PYPERF_PATTERN, 'Set runner = "pyperf"'),
    TimeBoxedTool("pytest-codspeed", r"--codspeed\b", _SET_PYTEST_RUNNER, _METRIC_LINE),
    TimeBoxedTool(
        "tinybench",
        rf"{_IMPORT}tinybench\b",
        "Print `console.table(bench.table())`",
        rf"\.table\(|{_METRIC_LINE}",
    ),
    TimeBoxedTool("mitata", rf"{_IMPORT}mitata\b", "Call its `run()`", r"\brun\("),
    TimeBoxedTool(
        "Benchmark.js",
        rf"""{_IMPORT}benchmark["']""",
        "Print `String(event.target)` on each cycle",
        rf"\.target\b|{_METRIC_LINE}",
    ),
    TimeBoxedTool(
        "node:bench",
        rf"{_IMPORT}node:bench\b",
        "Run it with `node --experimental-bench --bench`",
        r" --bench\b",
    ),
    TimeBoxedTool("k6", r"\bk6\s+run\b", "Pass --summary-export=FILE, and set `results` to it"),
    TimeBoxedTool("wrk", r"(?<![\w.-])wrk2? +(-|http)", "Print its report"),
    TimeBoxedTool("JMH", r"\bbenchmarks\.jar\b", "Pass -rf json, and set `results` to its file"),
)


class CommandSources(NamedTuple):
    """`drivers` are the task files and shell scripts through which the command runs.

    `files` are all other project files that it names. `lines` are the command line, the recipes
    and the scripts that were followed.
    """

    drivers: list[PurePosixPath]
    files: list[PurePosixPath]
    lines: list[str]


def resolve_command_sources(
    project: ProjectFiles, command: Sequence[str], directory: PurePosixPath = ROOT
) -> CommandSources:
    """Follow `command` through make and just recipes, package scripts and shell scripts."""
    sources = CommandSources([], [], [])
    pending = [(shlex.join(command), [*command, *_WORD.findall(" ".join(command))])]
    while pending:
        line, words = pending.pop(0)
        if line in sources.lines:
            continue
        sources.lines.append(line)
        scripts = list(_find_package_scripts(project, words, directory))
        for task_file, recipe in _find_recipes(project, words, directory):
            sources.drivers.append(task_file)
            scripts.append(recipe)
        for file in _find_named_files(project, words, directory):
            if file.suffix == ".sh" or (
                not file.suffix and _SHELL_SHEBANG.match(project.read_text(file))
            ):
                sources.drivers.append(file)
                scripts.append(re.sub(r"(?m)^\s*#.*", "", project.read_text(file)))
            else:
                sources.files.append(file)
        pending += [(script, _WORD.findall(script)) for script in scripts]
    drivers = list(dict.fromkeys(sources.drivers))
    files = [file for file in dict.fromkeys(sources.files) if file not in drivers]
    return CommandSources(drivers, files, sources.lines)


def find_time_boxed_tool(project: ProjectFiles, sources: CommandSources) -> TimeBoxedTool | None:
    text = read_source_text(project, sources)
    for tool in _TIME_BOXED_TOOLS:
        if re.search(tool.pattern, text, re.MULTILINE):
            return tool
    pytest_lines = [line for line in sources.lines if re.search(r"\bpytest\b", line)]
    paths = {word.rstrip("/") for line in pytest_lines for word in _WORD.findall(line)}
    if paths and not re.search(r"--benchmark-(disable|skip)\b", text):
        tests = project.find_files(r".*\.py", f"{PYTEST_BENCHMARK_PATTERN}|{PYTEST_MARKER_PATTERN}")
        if any(str(path) in paths for test in tests for path in (test, *test.parents)):
            return TimeBoxedTool("pytest benchmarks", "", _SET_PYTEST_RUNNER)
    return None


def read_source_text(project: ProjectFiles, sources: CommandSources) -> str:
    programs = (file for file in sources.files if file.suffix in _SOURCE_SUFFIXES)
    return "\n".join([*sources.lines, *map(project.read_text, programs)])


def explain_invalid_wall_time(
    project: ProjectFiles, command: Sequence[str], directory: PurePosixPath = ROOT
) -> str | None:
    """Why the command's wall time does not measure its benchmarks, with the next step."""
    if tool := find_time_boxed_tool(project, resolve_command_sources(project, command, directory)):
        return (
            f"It runs {tool.name}, whose wall time does not follow the code's speed. {tool.advice}."
        )
    return explain_definitions_only(project, command, directory)


def explain_definitions_only(
    project: ProjectFiles, command: Sequence[str], directory: PurePosixPath = ROOT
) -> str | None:
    """Not None for a Python script that defines benchmarks and runs none of them."""
    script = next((word for word in command[1:] if not word.startswith("-")), "")
    is_script = _PYTHON.fullmatch(PurePosixPath(command[0]).name) and script.endswith(".py")
    if not is_script or not _has_only_definitions(project.read_text(directory / script)):
        return None
    return (
        f"{script} defines functions and calls none, so only its imports would be timed. "
        'Call them under `if __name__ == "__main__":`, or set the `runner` of its tool.'
    )


def _has_only_definitions(python_source: str) -> bool:
    """Whether a module defines functions or classes, and its other statements use none of them."""
    try:
        module = ast.parse(python_source)
    except SyntaxError, ValueError:
        return False
    definition_types = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    definitions = [node for node in module.body if isinstance(node, definition_types)]
    names = {definition.name for definition in definitions}
    for statement in module.body:
        if isinstance(statement, (*definition_types, ast.Import, ast.ImportFrom)):
            continue
        uses_definition = any(getattr(node, "id", None) in names for node in ast.walk(statement))
        if isinstance(statement, (ast.Assign, ast.AnnAssign)) and not uses_definition:
            continue  # calls that build module-level data are not the benchmark
        if any(isinstance(node, (ast.Call, ast.For, ast.While)) for node in ast.walk(statement)):
            return False
    return bool(definitions)


def _find_named_files(
    project: ProjectFiles, words: Sequence[str], directory: PurePosixPath
) -> Iterator[PurePosixPath]:
    """Files that `words` name directly, as a module after `-m`, or as a program built from them."""
    for previous, word in pairwise(["", *words]):
        names = [word]
        if previous == "-m":
            names += [word.replace(".", "/") + suffix for suffix in (".py", "/__main__.py")]
        elif BENCHMARK_NAME.search(word):
            names += [word + suffix for suffix in (".c", ".cc", ".cpp")]
        paths = (PurePosixPath(os.path.normpath(directory / name)) for name in names)
        yield from filter(project.has_file, paths)


def _find_package_scripts(
    project: ProjectFiles, words: Sequence[str], directory: PurePosixPath
) -> Iterator[str]:
    if {"npm", "pnpm", "yarn", "bun"}.intersection(words):
        scripts = project.read_manifest(directory / "package.json").get("scripts", {})
        yield from (scripts[word] for word in words if word in scripts)


def _find_recipes(
    project: ProjectFiles, words: Sequence[str], directory: PurePosixPath
) -> Iterator[tuple[PurePosixPath, str]]:
    """Each task file that `words` invoke, with the prerequisites and recipes of its targets."""
    for program, file_names in _TASK_FILES.items():
        if program not in words:
            continue
        options = dict(pairwise(words))
        parent = directory / options.get("-C", ".")
        candidates = [
            parent / name for name in ([options["-f"]] if "-f" in options else file_names)
        ]
        if task_file := next(filter(project.has_file, candidates), None):
            yield task_file, _select_rules(project.read_text(task_file), words)


def _select_rules(task_file_text: str, words: Sequence[str]) -> str:
    """The rules of the targets among `words`, or the default rule, with their prerequisites'."""
    rules: dict[str, str] = {}
    for targets, body in _RULE.findall(task_file_text):
        for target in targets.split():
            rules[target] = rules.get(target, "") + body + "\n"
    selected = [word for word in words if word in rules] or list(rules)[:1]
    for target in selected:  # grows while it is iterated
        prerequisites = rules[target].partition("\n")[0].split()
        selected += [name for name in prerequisites if name in rules and name not in selected]
    return "".join(rules[target] for target in selected)
