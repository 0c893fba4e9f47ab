"""A project's files, and the suite that a runner proposes from them."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from guardian.execution.git import Repository
from guardian.model.errors import GuardianError

ROOT = PurePosixPath()
BENCHMARK_NAME = re.compile(
    r"(?<![a-z])(bench(es|marks?|marking)?|perf(ormance)?)(?![a-z])", re.IGNORECASE
)
_THIRD_PARTY_DIRECTORIES = {"node_modules", "vendor", "third_party", "site-packages", "testdata"}


class SuiteProposal(NamedTuple):
    """A proposed suite section of guardian.toml.

    `command`, `setup` and `results` are relative to `directory`; `harness` and `check` to the
    repository. `add_environments` later replaces `python3` by the project's interpreter, and adds
    the installation of `python_packages` and of node_modules to `setup`.
    """

    name: str
    description: str
    command: Sequence[str]
    harness: Sequence[str]
    runner: str = "command"
    directory: PurePosixPath = ROOT
    setup: Sequence[str] | None = None
    results: str | None = None
    check: Sequence[str] | None = None
    python_packages: Sequence[str] = ()
    needs_node_modules: bool = False
    # Matches a user's own command line for this suite.
    command_pattern: str | None = None
    # Inferred from a name alone, so proposed only when nothing else was found.
    is_guess: bool = False
    # Why the suite cannot be proposed, and the next step.
    exclusion_reason: str | None = None


class ProjectFiles:
    """The files that git does not ignore, without vendored code and virtual environments.

    All paths are relative to `root`.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._texts: dict[PurePosixPath, str] = {}

    @cached_property
    def files(self) -> list[PurePosixPath]:
        """Sorted by depth, then by name."""
        names = Repository(self.root).list_entries("ls-files", "-coz", "--exclude-standard")
        paths = {PurePosixPath(name) for name in names}
        environments = {path.parent for path in paths if path.name == "pyvenv.cfg"}
        project_paths = (
            path
            for path in paths
            if _THIRD_PARTY_DIRECTORIES.isdisjoint(path.parts)
            and environments.isdisjoint(path.parents)
            and (self.root / path).is_file()
        )
        return sorted(project_paths, key=lambda path: (len(path.parts), path))

    @cached_property
    def _file_set(self) -> set[PurePosixPath]:
        return set(self.files)

    def has_file(self, path: str | PurePosixPath) -> bool:
        return PurePosixPath(os.path.normpath(path)) in self._file_set

    def read_text(self, path: str | PurePosixPath) -> str:
        """Empty for a file that does not exist."""
        path = PurePosixPath(path)
        if path not in self._texts:
            exists = self.has_file(path)
            self._texts[path] = (
                (self.root / path).read_text("utf-8-sig", "replace") if exists else ""
            )
        return self._texts[path]

    def read_manifest(
        self, path: str | PurePosixPath, parse: Callable[[str], Any] | None = None
    ) -> dict[str, Any]:
        """A JSON or TOML file's content. Empty for a file that does not exist."""
        parse = parse or (json.loads if str(path).endswith(".json") else tomllib.loads)
        try:
            manifest = parse(self.read_text(path)) if self.has_file(path) else {}
        except ValueError as error:
            raise GuardianError(f"Cannot read {path}: {error}. Correct it.") from None
        if not isinstance(manifest, dict):
            raise GuardianError(f"{path} must hold an object. Correct it.")
        return manifest

    def find_files(self, name_pattern: str, content_pattern: str = "") -> list[PurePosixPath]:
        """The files whose name matches `name_pattern` and that contain `content_pattern`."""
        return [
            path
            for path in self.files
            if re.fullmatch(name_pattern, path.name)
            and (not content_pattern or re.search(content_pattern, self.read_text(path), re.M))
        ]

    def find_ancestor(self, directory: PurePosixPath, *names: str) -> PurePosixPath | None:
        """The nearest of `directory` and its ancestors that contains one of the files `names`."""
        candidates = (directory, *directory.parents)
        return next((d for d in candidates if any(self.has_file(d / n) for n in names)), None)

    def group_by_manifest(
        self, files: Iterable[PurePosixPath], *manifest_names: str
    ) -> dict[PurePosixPath, list[PurePosixPath]]:
        """`files` by the directory of their nearest manifest, or by the root without one."""
        groups: dict[PurePosixPath, list[PurePosixPath]] = {}
        for file in files:
            directory = self.find_ancestor(file.parent, *manifest_names) or ROOT
            groups.setdefault(directory, []).append(file)
        return groups


def infer_harness(files: Iterable[PurePosixPath]) -> list[str]:
    """Each file, or its enclosing benchmark directory, which holds its helpers and data."""
    paths = (
        next(
            (d for d in reversed(file.parents) if BENCHMARK_NAME.fullmatch(d.name.strip("_"))), file
        )
        for file in files
    )
    return list(dict.fromkeys(map(str, paths)))


def make_relative(paths: Iterable[str | PurePosixPath], directory: PurePosixPath) -> list[str]:
    """Repository paths as a command that runs in `directory` must name them."""
    return [str(PurePosixPath(path).relative_to(directory, walk_up=True)) for path in paths]
