"""Mapping a profiler's paths and symbols to a checkout's source files and lines."""

import re
from functools import cached_property
from pathlib import Path, PurePath

from guardian.execution.checkout import Checkout
from guardian.execution.git import Repository
from guardian.model.profile_table import StackFrame

NATIVE_SUFFIXES = (".rs", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx")
_DEPENDENCY_DIRECTORIES = {"node_modules", "site-packages", "vendor", ".git"}
_MAX_SOURCE_BYTES = 2_000_000
_TYPE_ARGUMENTS = re.compile(r"<[^<>]*>|\[[^\[\]]*\]")
_RUST_DEFINITION = re.compile(r"\bfn (\w+)")
# An optional return type, a name and a parameter list, followed by a body and not by a semicolon.
_C_DEFINITION = re.compile(
    r"^[ \t]*+(?!(?:return|else|if|for|while|switch)\b)[\w:<>,*&~ \t]{0,200}?\b(\w+)[ \t]*+"
    r"\([^;{}]{0,400}?\)[\w \t\n:>&*-]{0,100}\{",
    re.M,
)
_LIBRARY_NAMESPACES = {"std", "__gnu_cxx", "__cxxabiv1", "benchmark", "boost", "absl"}
_PYTHON_DEFINITION = re.compile(r"\s*(?:async )?def (\w+)")


class SourceIndex:
    """The source files of `checkout`. Lookups are cached."""

    def __init__(self, checkout: Checkout) -> None:
        self._root = checkout.root
        self._mount_path = checkout.mount_path
        self._relative_paths: dict[str, str | None] = {}
        self._lines: dict[str, list[str]] = {}

    @cached_property
    def tracked_paths(self) -> list[str]:
        return Repository(self._root).list_entries("ls-files", "-z")

    def create_frame(self, function: str, path: str, line: int) -> StackFrame:
        """A frame with a file only if `path`, as the profiled program saw it, is the project's."""
        if path not in self._relative_paths:
            self._relative_paths[path] = self._find_relative_path(path)
        if file := self._relative_paths[path]:
            return StackFrame(function, file, line)
        return StackFrame(function)

    def find_native_frame(self, symbol: str) -> StackFrame:
        """The frame of a demangled symbol that has no debug information, found by its name."""
        namespaces = re.findall(r"(?<![\w:])(\w+)::", symbol)
        candidates = self._native_definitions.get(get_bare_name(symbol), [])
        if self._crate_names.isdisjoint(namespaces[:2]):
            candidates = [item for item in candidates if not item[0].endswith(".rs")]
        if not candidates or _LIBRARY_NAMESPACES.intersection(namespaces[:1]):
            return StackFrame(symbol)
        words = set(re.findall(r"\w+", symbol.lower()))
        file, line = max(candidates, key=lambda item: len(words & set(re.split(r"\W", item[0]))))
        return StackFrame(symbol, file, line)

    def find_python_function(self, file: str, line: int) -> str:
        """The name of the function that contains `line`, or `<module>`."""
        lines = self.read_lines(file)[:line]
        indentation = _measure_indentation(lines[-1]) + 1 if lines else 0
        for text in reversed(lines):
            if text.strip(" \t)") and _measure_indentation(text) < indentation:
                if match := _PYTHON_DEFINITION.match(text):
                    return match[1]
                if not text.lstrip().startswith((")", "#")):
                    indentation = _measure_indentation(text)
        return "<module>"

    def find_line_range(self, frame: StackFrame) -> range:
        """The lines of the frame's function, judged by indentation.

        A profiler's line may be a decorator's, a statement's or one of transpiled code, so the
        range starts at the nearest line that looks like a definition of the name.
        """
        lines = self.read_lines(frame.file or "")
        name = re.escape(get_bare_name(frame.function))
        definition = re.compile(
            rf"\b(def|fn|func|function)\b.*\b{name}\b|\b{name}\b.*(\{{|=>)\s*$"
            rf"|^\S.*\b{name}\([^;]*$"
        )
        matches = [number for number, text in enumerate(lines, 1) if definition.search(text)]
        start = frame.line
        if not 0 < start <= len(lines) or not re.search(rf"\b{name}\b", lines[start - 1]):
            start = min(matches, key=lambda number: abs(number - frame.line), default=frame.line)
        if not 0 < start <= len(lines):
            return range(start, start)
        indentation = _measure_indentation(lines[start - 1])
        end = start
        for number, text in enumerate(lines[start:], start + 1):
            if text.strip():
                is_continuation = text.lstrip().startswith((")", "{", "#", "where"))
                if _measure_indentation(text) <= indentation and not is_continuation:
                    break
                end = number
        return range(start, end + 1)

    def read_lines(self, file: str) -> list[str]:
        if file not in self._lines:
            path = self._root / file
            is_readable = self._is_source_file(path) and path.stat().st_size < _MAX_SOURCE_BYTES
            self._lines[file] = path.read_text(errors="replace").split("\n") if is_readable else []
        return self._lines[file]

    def _find_relative_path(self, path: str) -> str | None:
        _, separator, installed_path = path.rpartition("/site-packages/")
        if separator:  # possibly an installed copy of the project
            candidates = [PurePath(installed_path), PurePath("src", installed_path)]
        elif PurePath(path).is_relative_to(self._mount_path):
            candidates = [PurePath(path).relative_to(self._mount_path)]
        else:
            return None
        for candidate in candidates:
            is_dependency = _DEPENDENCY_DIRECTORIES.intersection(candidate.parts)
            if not is_dependency and self._is_source_file(self._root / candidate):
                return str((self._root / candidate).resolve().relative_to(self._root))
        return None

    def _is_source_file(self, path: Path) -> bool:
        return path.is_file() and path.resolve().is_relative_to(self._root)

    @cached_property
    def _native_definitions(self) -> dict[str, list[tuple[str, int]]]:
        definitions: dict[str, list[tuple[str, int]]] = {}
        for file in self.tracked_paths:
            if file.endswith(NATIVE_SUFFIXES):
                text = "\n".join(self.read_lines(file))
                pattern = _RUST_DEFINITION if file.endswith(".rs") else _C_DEFINITION
                for match in pattern.finditer(text):
                    line = text.count("\n", 0, match.start(1)) + 1
                    definitions.setdefault(match[1], []).append((file, line))
        return definitions

    @cached_property
    def _crate_names(self) -> set[str]:
        names = set()
        for path in map(PurePath, self.tracked_paths):
            if path.name == "Cargo.toml":
                manifest = "\n".join(self.read_lines(str(path)))
                names.update(re.findall(r'^name\s*=\s*"([^"]+)"', manifest, re.M))
            elif path.suffix == ".rs" and path.parent.name in ("benches", "bin", "examples"):
                names.add(path.stem)
        return {name.replace("-", "_") for name in names}


def get_bare_name(symbol: str) -> str:
    """`parse` for `Parser.parse`, `ns::Parser<T>::parse(int) const` or `parse::{{closure}}`."""
    previous = None
    while symbol != previous:
        previous = symbol
        symbol = _TYPE_ARGUMENTS.sub("", symbol)
    symbol = re.sub(
        r"\(anonymous namespace\)|\(\*\w+\)|::\{+closure.*|\.(func|isra|part|constprop)\W?\d.*",
        "",
        symbol,
    )
    names = re.findall(r"[\w$]+", symbol.partition("(")[0])
    return names[-1] if names else "(anonymous)"


def _measure_indentation(text: str) -> int:
    return len(text) - len(text.lstrip())
