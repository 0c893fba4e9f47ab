"""Clones that share a repository's objects and filters, but none of its refs."""

import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from guardian.execution.file_snapshot import remove_path
from guardian.execution.git import REPOSITORY_VARIABLES, Repository, encode_paths, is_within
from guardian.model.errors import GuardianError

_LFS_POINTER_PREFIX = b"version https://git-lfs.github.com/spec/"
# An object that cannot be downloaded stays a pointer, which `find_lfs_pointers` reports.
_LFS_FILTER = (
    "GIT_LFS_SKIP_SMUDGE=0 GIT_LFS_SKIP_DOWNLOAD_ERRORS=1 "
    "git -c lfs.transfer.maxretries=1 lfs filter-process"
)


class Overlay(NamedTuple):
    """Paths that a checkout takes from `commit` in place of its own."""

    commit: str
    paths: Sequence[str]


def open_clone(source: Repository, root: Path) -> Repository:
    """The clone of `source` at `root`, with the filters of `source`.

    Filters run in `source`, because that has their keys, remotes and storage, and because a
    filter with a relative path must not run a script that the checked-out commit supplies.
    """
    settings = dict(source.conversion_settings)
    if shutil.which("git-lfs"):
        settings["filter.lfs.process"] = _LFS_FILTER
    variables = " ".join([*REPOSITORY_VARIABLES, "GIT_OBJECT_DIRECTORY"])
    prefix = f"unset {variables}; cd {shlex.quote(str(source.root))} || exit; "
    for name, command in settings.items():
        if command and name.endswith(".process"):
            settings[name] = prefix + command
        elif command and name.endswith((".smudge", ".clean")):  # git expands %f in these
            settings[name] = prefix.replace("%", "%%") + command
    return Repository(root, [f"{name}={value}" for name, value in settings.items()])


def create_checkout(
    source: Repository,
    commit: str,
    target: Path,
    objects_directory: Path | None = None,
    overlay: Overlay | None = None,
) -> None:
    """Make `target` a clean checkout of `commit` with its submodules. An earlier one is reused.

    `objects_directory` is another path to the objects of `source`.
    """
    clone = open_clone(source, target)
    if (target / ".git").exists():
        clone.run_git("clean", "-qffdx")
    else:
        _initialize_clone(source, clone, commit, objects_directory)
    _fetch_missing_blobs(source, commit)
    clone.run_git("checkout", "-qf", "--no-recurse-submodules", "--detach", commit)
    submodule_overlays = {}
    if overlay and _changes_commit(source, commit, overlay):
        submodule_overlays = _apply_overlay(source, clone, overlay)
    for path, pinned_commit in clone.list_submodules().items():
        if not (source.root / path / ".git").exists():
            continue
        submodule = Repository(source.root / path)
        if not submodule.find_commit(pinned_commit):
            raise GuardianError(
                f"Submodule {path} lacks commit {pinned_commit[:10]}. Run `git fetch` in it."
            )
        remove_path(target / path)
        create_checkout(submodule, pinned_commit, target / path, None, submodule_overlays.get(path))


def restore_tracked_files(source: Repository, root: Path, paths: Sequence[str]) -> None:
    """Rewrite `paths` in the checkout at `root` from the index, with one process a repository."""
    paths_by_clone: dict[Path, list[str]] = {}
    for path in map(Path, paths):
        directory = next(parent for parent in path.parents if (root / parent / ".git").exists())
        paths_by_clone.setdefault(directory, []).append(str(path.relative_to(directory)))
    for directory, names in paths_by_clone.items():
        clone_source = Repository(source.root / directory) if directory.name else source
        clone = open_clone(clone_source, root / directory)
        clone.run_git("checkout-index", "-fz", "--stdin", stdin=encode_paths(names))


def find_lfs_pointers(root: Path) -> list[str]:
    """The Git LFS files of the checkout at `root` whose content is not available."""
    paths = Repository(root).list_entries(
        "ls-files", "-z", "--recurse-submodules", ":(attr:filter=lfs)", GIT_LITERAL_PATHSPECS="0"
    )
    return [path for path in paths if _is_lfs_pointer(root / path)]


def _is_lfs_pointer(path: Path) -> bool:
    if not path.is_file(follow_symlinks=False):
        return False
    with path.open("rb") as file:
        return file.read(len(_LFS_POINTER_PREFIX)) == _LFS_POINTER_PREFIX


def _initialize_clone(
    source: Repository, clone: Repository, commit: str, objects_directory: Path | None
) -> None:
    git_directory = clone.root / ".git"
    clone.root.mkdir(parents=True, exist_ok=True)
    object_format = "sha1" if len(commit) == 40 else "sha256"
    clone.run_git("init", "-q", "--template=", f"--object-format={object_format}")
    alternate = objects_directory or source.common_directory / "objects"
    (git_directory / "objects/info/alternates").write_bytes(os.fsencode(alternate) + b"\n")
    # Builds that take their version from git need the tags.
    tags = source.run_git_bytes("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (git_directory / "packed-refs").write_bytes(tags)
    (git_directory / "info").mkdir(exist_ok=True)
    for name in ("shallow", "info/attributes"):
        if (source.common_directory / name).exists():
            shutil.copyfile(source.common_directory / name, git_directory / name)


def _fetch_missing_blobs(source: Repository, commit: str, paths: Sequence[str] = ()) -> None:
    """Only a partial clone itself can fetch what it lacks. A diff makes it do so in one batch."""
    if any((source.common_directory / "objects/pack").glob("*.promisor")):
        empty_tree = source.run_git("hash-object", "-t", "tree", "--stdin")
        source.run_git("diff-tree", "-r", "--shortstat", empty_tree, commit, "--", *paths)


def _changes_commit(source: Repository, commit: str, overlay: Overlay) -> bool:
    if not overlay.paths or overlay.commit == commit:
        return False
    return any(
        is_within(changed_path, [path]) or is_within(path, [changed_path])  # a submodule
        for changed_path in source.list_changed_paths(overlay.commit, commit)
        for path in overlay.paths
    )


def _apply_overlay(source: Repository, clone: Repository, overlay: Overlay) -> dict[str, Overlay]:
    """Returns the parts of `overlay` that are inside submodules, by submodule path."""
    submodule_overlays = {}
    paths = list(overlay.paths)
    for submodule in clone.list_submodules():
        inner_paths = [path for path in paths if submodule in map(str, PurePosixPath(path).parents)]
        if inner_paths:
            pinned_commit = source.run_git("rev-parse", f"{overlay.commit}:{submodule}")
            relative_paths = [os.path.relpath(path, submodule) for path in inner_paths]
            submodule_overlays[submodule] = Overlay(pinned_commit, relative_paths)
            paths = [path for path in paths if path not in inner_paths]
    if paths:
        _fetch_missing_blobs(source, overlay.commit, paths)
        options = ("-qf", "--no-overlay", "--no-recurse-submodules")
        clone.run_git("checkout", *options, overlay.commit, "--", *paths)
    return submodule_overlays
