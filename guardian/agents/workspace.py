"""An agent's own clone, and snapshots of what it changed there."""

import os
import shutil
from collections.abc import Sequence
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from guardian.config.supervision import matches_any_pattern
from guardian.execution.clone import create_checkout, open_clone
from guardian.execution.file_snapshot import remove_path
from guardian.execution.git import SUBMODULE_MODE, GitCommandError, Repository, encode_paths
from guardian.model.errors import GuardianError
from guardian.model.redaction import is_secret_file

_MAX_PATCH_BYTES = 50_000_000
# Files that test runs create. They are excluded even if no .gitignore lists them.
_CACHE_PATTERNS = (
    *("**/__pycache__", "**/.pytest_cache", "**/.mypy_cache", "**/.ruff_cache", "**/.hypothesis"),
    *("**/.benchmarks", "**/*.egg-info", "**/.coverage", "**/.DS_Store"),
)


class FileEdit(NamedTuple):
    """One changed path. `status` is git's: A, D, M or T. `mode` is the new one."""

    path: str
    status: str
    mode: str


class Patch(NamedTuple):
    """A snapshot as a commit in the source repository. With no edits, `commit` is `parent`."""

    parent: str
    commit: str
    edits: tuple[FileEdit, ...] = ()
    diff: bytes = b""

    @property
    def paths(self) -> list[str]:
        return [edit.path.encode(errors="replace").decode() for edit in self.edits]

    @classmethod
    def from_commits(cls, repository: Repository, parent: str, commit: str) -> Patch:
        """A rename is a deletion and an addition, so that it cannot hide the old path."""
        command = ("diff-tree", "-r", "--no-renames", "--ignore-submodules=none", parent, commit)
        fields = repository.list_entries(*command, "--raw", "-z")
        edits = tuple(
            FileEdit(path, status=entry.split()[4], mode=entry.split()[1])
            for entry, path in zip(fields[::2], fields[1::2], strict=True)
        )
        return cls(parent, commit, edits, repository.run_git_bytes(*command, "--patch", "--text"))


class Workspace:
    """The clone at `root`, which shares no refs with `source`.

    The agent may do anything to the clone's `.git`, so Guardian never uses it. It keeps a git
    directory and an index of its own beside the clone.

    `shared_paths` of the user's tree, such as `.venv`, are linked into the clone. Files that match
    `hidden_patterns` are absent from the clone, which then has no history. No snapshot contains a
    change to either, or to `output_paths`. An untracked file that looks like a secret is neither
    linked nor snapshotted.
    """

    def __init__(
        self,
        source: Repository,
        directory: Path,
        *,
        history: bool = True,
        shared_paths: Sequence[str] = (),
        hidden_patterns: Sequence[str] = (),
        output_paths: Sequence[str] = (),
    ) -> None:
        self.source = source
        self.directory = directory
        self.root = directory / "clone"
        self.objects_directory = directory / "objects"
        self.has_history = history and not hidden_patterns
        self.shared_paths = [path for path in shared_paths if not is_secret_file(path)]
        self._hidden_patterns = hidden_patterns
        self._excluded_patterns = (*_CACHE_PATTERNS, *shared_paths, *hidden_patterns, *output_paths)
        self._git_directory = directory / "git"
        self.root.mkdir(parents=True, exist_ok=True)
        if not self.objects_directory.is_symlink():
            self.objects_directory.symlink_to(source.common_directory / "objects")

    @property
    def commit(self) -> str | None:
        """The commit of the last `reset`. None before the first, and after an interrupted one."""
        head = self._git_directory / "HEAD"
        return head.read_text().strip() if head.exists() else None

    def reset(self, commit: str) -> None:
        """Make the clone a clean checkout of `commit`, whatever its present state."""
        clone = open_clone(self.source, self.root)
        dot_git = self.root / ".git"
        remove_path(dot_git)
        if self.commit:
            self._git_directory.rename(dot_git)
            for submodule in self._list_submodules():
                if (self.root / submodule).parent.resolve().is_relative_to(self.root):
                    remove_path(self.root / submodule)
        try:
            create_checkout(self.source, commit, self.root, self.objects_directory)
        except GitCommandError:  # git cannot clean a directory that the agent made read-only
            for entry in self.root.iterdir():
                remove_path(entry)
            create_checkout(self.source, commit, self.root, self.objects_directory)
        (dot_git / "info").mkdir(exist_ok=True)
        if (exclude_file := self.source.common_directory / "info/exclude").exists():
            shutil.copyfile(exclude_file, dot_git / "info/exclude")
        for path in clone.list_entries("ls-files", "-z") if self._hidden_patterns else ():
            if matches_any_pattern(path, self._hidden_patterns):
                remove_path(self.root / path)
        dot_git.rename(self._git_directory)
        if self.has_history:
            shutil.copytree(self._git_directory, dot_git)
        else:
            clone.run_git_bytes("init", "-q", "--template=")
            # The low threshold makes git write one pack instead of many loose objects.
            clone.run_git_bytes("-c", "core.bigFileThreshold=1", "add", "--all", "--force")
            clone.run_git_bytes("commit", "-q", "--allow-empty", "-m", "Start")
        for name in self.shared_paths:
            if not os.path.lexists(link := self.root / name):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(self.source.root / name)

    def create_snapshot(self, message: str, parent: str | None = None) -> Patch:
        """Commit the clone's files, without ignored ones, on top of `parent` or else `commit`."""
        parent = parent or self.commit
        assert parent, "reset() must be called first"
        changed_paths = self._list_changed_paths()
        if not changed_paths:
            return Patch(parent, parent)
        nested_repositories = [path for path in changed_paths if path.endswith("/")]
        file_paths = [path for path in changed_paths if not path.endswith("/")]
        existing_paths = [path for path in file_paths if self._is_file(path)]
        self._require_size_limit(existing_paths)
        index_path = self.directory / "snapshot-index"
        shutil.copy2(self._git_directory / "index", index_path)
        env = {"GIT_INDEX_FILE": str(index_path)}
        # A nested repository is recorded as a submodule, which the scope check rejects.
        entries = [f"0 {'0' * len(parent)}\t{path}" for path in file_paths]
        entries += [f"{SUBMODULE_MODE} {parent}\t{path[:-1]}" for path in nested_repositories]
        self._run_git("update-index", "-z", "--index-info", records=entries, **env)
        self._run_git(
            "update-index", "-z", "--add", "--replace", "--stdin", records=existing_paths, **env
        )
        tree = self._run_git("write-tree", **env)
        commit = self.source.run_git("commit-tree", "-p", parent, tree, stdin=message.encode())
        patch = Patch.from_commits(self.source, parent, commit)
        return patch if patch.edits else Patch(parent, parent)

    def _list_changed_paths(self) -> list[str]:
        # Not `git add`, which would run git in any repository that the agent has created.
        modified_paths = self._run_git("ls-files", "-z", "--modified").split("\0")
        new_paths = self._run_git("ls-files", "-z", "--others", "--exclude-standard").split("\0")
        return sorted(
            path
            for path in (*modified_paths, *filterfalse(is_secret_file, new_paths))
            if path and not matches_any_pattern(path, self._excluded_patterns)
        )

    def _require_size_limit(self, paths: Sequence[str]) -> None:
        sizes = {path: (self.root / path).lstat().st_size for path in paths}
        if (total_bytes := sum(sizes.values())) > _MAX_PATCH_BYTES:
            raise GuardianError(
                f"Changed files total {total_bytes / 1e6:.0f} MB; the limit is "
                f"{_MAX_PATCH_BYTES / 1e6:.0f} MB. Delete or ignore the largest, "
                f"{max(sizes, key=sizes.__getitem__)}."
            )

    def _run_git(self, *arguments: str, records: Sequence[str] = (), **env: str) -> str:
        """Git on the clone's files, with Guardian's git directory and the source's objects."""
        return open_clone(self.source, self.root).run_git(
            *arguments,
            stdin=encode_paths(records),
            GIT_DIR=str(self._git_directory),
            GIT_WORK_TREE=str(self.root),
            GIT_OBJECT_DIRECTORY=str(self.objects_directory),
            **env,
        )

    def _is_file(self, name: str) -> bool:
        path = self.root / name
        is_behind_link = path.parent.resolve() != path.parent
        return not is_behind_link and (path.is_symlink() or path.is_file())

    def _list_submodules(self) -> list[str]:
        entries = Repository(self.root).list_entries("ls-files", "--stage", "-z")
        return [entry.partition("\t")[2] for entry in entries if entry.startswith(SUBMODULE_MODE)]
