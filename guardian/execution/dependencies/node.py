"""A node_modules tree for each side."""

import os
import shutil
from collections.abc import Sequence
from datetime import date
from pathlib import Path, PurePosixPath

from guardian.config.benchmark import Benchmark
from guardian.execution.checkout import Checkout
from guardian.execution.dependencies.cache import (
    get_cached_directory,
    open_install_checkout,
    run_installer,
)
from guardian.execution.dependencies.changes import (
    DependencyChange,
    create_change_error,
    get_ecosystems,
    is_used_by,
)
from guardian.execution.dependencies.commit_tree import CommitTree, get_directory, join_path
from guardian.execution.dependencies.manifests import NODE_LOCK_FILES, compute_digest, get_ecosystem
from guardian.execution.git import Repository, is_within
from guardian.execution.installers import INSTALL_COMMANDS

_VERSION_FILES = (".nvmrc", ".node-version")
_VERSION_MANAGERS = ("nvm", "fnm", "mise", "asdf", "nodenv")


def provide_node_modules(
    checkout: Checkout, suite: Benchmark, change: DependencyChange, environments: Sequence[str]
) -> dict[str, Path | None]:
    """The shared paths that replace the user's `environments`, where None withholds one."""
    tree = change.trees[checkout.commit]
    manifests_by_project: dict[str, list[str]] = {}
    for path in change.select_manifests("node"):
        if PurePosixPath(path).name not in _VERSION_FILES:
            manifests_by_project.setdefault(_find_project(tree, path), []).append(path)
        elif get_ecosystems(suite) == ("node",) and not is_used_by(suite, _VERSION_MANAGERS):
            raise create_change_error(
                [path], "both sides would run the same Node.js. Start `command` with fnm or mise."
            )
    replacements: dict[str, Path | None] = {}
    for project, manifests in manifests_by_project.items():
        user_directories = [
            name
            for name in environments
            if name.endswith("node_modules") and _find_project(tree, name) == project
        ]
        is_required = get_ecosystems(suite) == ("node",) and is_within(suite.directory, [project])
        if not user_directories and not is_required:  # the suite has no packages from there
            continue
        replacements |= dict.fromkeys(user_directories)
        name = join_path(project, "node_modules")
        is_installed = os.path.lexists(checkout.root / name) and name not in checkout.shared_paths
        if not is_installed and join_path(project, "package.json") in tree:
            entry = _install_packages(checkout, tree, project, manifests)
            replacements |= {name: entry / name for name in Repository(entry).find_environments()}
    return replacements


def _find_project(tree: CommitTree, path: str) -> str:
    """The directory whose installation covers `path`: that of its lock file or its workspace."""
    for directory in map(str, PurePosixPath(path).parents):
        if any(join_path(directory, name) in tree for name in NODE_LOCK_FILES):
            return directory
        if '"workspaces"' in tree.read_text(join_path(directory, "package.json")):
            return directory
    return get_directory(path)


def _install_packages(
    checkout: Checkout, tree: CommitTree, project: str, manifests: Sequence[str]
) -> Path:
    """The cache entry with the project's node_modules directories, at their repository paths."""
    lock_file = next((n for n in NODE_LOCK_FILES if join_path(project, n) in tree), "package.json")
    command = INSTALL_COMMANDS[lock_file]
    if command[0] not in ("npm", "pnpm"):
        raise create_change_error(
            manifests, f"set `setup` to {command}, so that each side installs its own packages."
        )

    def build_entry(entry: Path) -> None:
        with open_install_checkout(checkout.context, tree.commit) as install_checkout:
            run_installer(install_checkout, command, manifests, project)
            for name in Repository(install_checkout.root).find_environments():
                if name.endswith("node_modules") and name not in tree:
                    (entry / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(install_checkout.root / name, entry / name)

    inputs = [*filter(lambda path: get_ecosystem(path) == "node", tree.object_ids)]
    key = {
        "manifests": {p: compute_digest(tree, p) for p in inputs if is_within(p, [project])},
        "node": checkout.run(["node", "--version"]).stdout.decode(errors="replace"),
        "repository": str(checkout.context.repository.root),  # pnpm's shims contain it
        # Without a lock file, both sides must resolve versions against the same registry state.
        "date": str(date.today()) if lock_file == "package.json" else None,
    }
    return get_cached_directory(key, build_entry)
