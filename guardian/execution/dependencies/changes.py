"""Which of the dependencies that a suite can use differ between commits."""

import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from guardian.config.benchmark import Benchmark
from guardian.execution.dependencies.commit_tree import CommitTree, get_directory, join_path
from guardian.execution.dependencies.manifests import (
    Ecosystem,
    compute_digest,
    get_ecosystem,
    list_inputs,
)
from guardian.execution.git import is_within
from guardian.model.errors import ChangeNotMeasuredError

# Manifests here describe other programs than the one under test.
_UNRELATED_PATH = re.compile(
    r"(.*/)?(docs?|examples?|samples?|website|(__)?fixtures(__)?|testdata|templates?|node_modules"
    r"|\.github|\.devcontainer|binder)/.*|(.*[/_.-])?(docs?|lint)([_.-][^/]*)?\.txt"
)
_ECOSYSTEMS_BY_PROGRAM: dict[str, tuple[Ecosystem, ...]] = {
    r"(python|pypy)[\d.]*t?|pytest(-benchmark)?|uv|poetry|pdm|asv|pyperf": ("python",),
    r"node|npm|npx|pnpm|yarn|bun|tsx|vitest": ("node",),
    r"go|cargo|criterion|google-benchmark": (),
}
_NATIVE_SOURCE = re.compile(r".*\.(c|cc|cpp|cxx|h|hpp|pyx|pxd|rs|zig|f90)|(.*/)?Cargo\.(toml|lock)")


class DependencyChange(NamedTuple):
    """The `manifests` whose declarations are not the same in all of `trees`, by commit.

    `native_sources` are changed files that a compiled Python extension may be built from.
    """

    trees: dict[str, CommitTree]
    manifests: Sequence[str] = ()
    native_sources: Sequence[str] = ()

    @property
    def digests(self) -> set[tuple[str, str]]:
        """Equal for two changes that give a commit the same environments."""
        return {(p, compute_digest(t, p)) for p in self.manifests for t in self.trees.values()}

    def select_manifests(self, ecosystem: Ecosystem) -> list[str]:
        return [path for path in self.manifests if get_ecosystem(path) == ecosystem]


def get_ecosystems(suite: Benchmark) -> tuple[Ecosystem, ...]:
    """The ecosystems whose packages `suite` may use. An unknown program may use any."""
    for pattern, ecosystems in _ECOSYSTEMS_BY_PROGRAM.items():
        if any(
            re.fullmatch(pattern, PurePosixPath(n).name) for n in (suite.runner, suite.command[0])
        ):
            return ecosystems
    return ("python", "node")


def find_dependency_change(
    trees: Sequence[CommitTree], suite: Benchmark, all_suites: Collection[Benchmark]
) -> DependencyChange:
    ecosystems = get_ecosystems(suite)
    other_directories = [
        other.directory for other in all_suites if not is_within(suite.directory, [other.directory])
    ]

    words = re.findall(r"[\w./-]+", " ".join([*(suite.setup or ()), *suite.command]))

    def is_named(directory: str) -> bool:
        return any(is_within(join_path(suite.directory, word), [directory]) for word in words)

    def is_relevant(path: str) -> bool:
        directory = get_directory(path)
        if is_within(suite.directory, [directory]):
            return not _UNRELATED_PATH.fullmatch(PurePosixPath(path).name)
        if is_named(directory) and not is_within(directory, suite.harness):
            return True
        # A manifest inside a harness directory is part of the harness, which both sides share.
        return not (
            _UNRELATED_PATH.fullmatch(path.removeprefix(f"{suite.directory.rstrip('/')}/"))
            or is_within(directory, [*other_directories, *suite.harness])
        )

    paths = sorted({path for tree in trees for path in tree.object_ids})
    manifests = [path for path in paths if get_ecosystem(path) in ecosystems and is_relevant(path)]
    for tree in trees:
        tree.preload_files(manifests)
    changed_manifests = [
        path
        for path in manifests
        if any(list_inputs(tree, path) != list_inputs(trees[0], path) for tree in trees[1:])
        and len({compute_digest(tree, path) for tree in trees}) > 1
    ]
    native_sources = [
        path
        for path in (paths if "python" in ecosystems else ())
        if len({tree.object_ids.get(path) for tree in trees}) > 1 and _NATIVE_SOURCE.fullmatch(path)
    ]
    return DependencyChange({t.commit: t for t in trees}, changed_manifests, native_sources)


def is_used_by(suite: Benchmark, tools: Sequence[str]) -> bool:
    """Whether the suite's `setup` or `command` names one of `tools`."""
    words = re.findall(r"[\w-]+", " ".join([*(suite.setup or ()), *suite.command]))
    return any(tool in words for tool in tools)


def create_change_error(paths: Sequence[str], reason: str) -> ChangeNotMeasuredError:
    return ChangeNotMeasuredError(
        f"The change to {', '.join(paths[:5])} was not measured: {reason}"
    )
