"""A git repository, accessed through the `git` program."""

import os
import posixpath
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from guardian.model.errors import GuardianError
from guardian.model.redaction import is_secret_file

SUBMODULE_MODE = "160000"
# Inherited from a hook that calls Guardian, these would point git at the hook's repository.
REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
)
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "gc.auto=0",
    "commit.gpgSign=false",
)
_VARIABLES = {
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_DEFAULT_REF_FORMAT": "files",  # Guardian reads and writes the refs of its clones as files
    "GIT_AUTHOR_NAME": "Benchmark Guardian",
    "GIT_AUTHOR_EMAIL": "guardian@localhost",
    "GIT_COMMITTER_NAME": "Benchmark Guardian",
    "GIT_COMMITTER_EMAIL": "guardian@localhost",
}


class GitCommandError(GuardianError):
    """A git command exited with a non-zero code."""


class UntrackedFiles(NamedTuple):
    """The untracked files that a snapshot includes, and those that it excludes as secrets."""

    included: list[str]
    secrets: list[str]


def encode_paths(paths: Iterable[str]) -> bytes:
    """Standard input for a git command that is given `-z --stdin`."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def is_within(path: str, directories: Iterable[str]) -> bool:
    """Whether the relative `path` is one of `directories`, or is inside one. The root is "."."""
    path = f"{posixpath.normpath(path)}/"
    normalized = map(posixpath.normpath, directories)
    return any(directory == "." or path.startswith(f"{directory}/") for directory in normalized)


class Repository:
    """The repository at `root`. `settings` are `name=value` overrides of its configuration."""

    def __init__(self, root: Path, settings: Sequence[str] = ()) -> None:
        self.root = root
        self._options = [part for setting in (*_SETTINGS, *settings) for part in ("-c", setting)]

    @classmethod
    def discover(cls, start: str | os.PathLike[str] | None = None) -> Self:
        """The repository that contains the directory `start`, by default the current one."""
        directory = Path(start or ".").resolve()
        try:
            return cls(Path(cls(directory).run_git("rev-parse", "--show-toplevel")))
        except GitCommandError as error:
            raise GuardianError(
                f"{directory} is not in a git repository that can be used ({error}). Run this in "
                "one, or compare two commands with `guardian ab`."
            ) from None

    def run_git_bytes(self, *arguments: str, stdin: bytes = b"", **env: str) -> bytes:
        """A git command's stdout. Hooks never run, and pathspecs are literal."""
        inherited = {k: v for k, v in os.environ.items() if k not in REPOSITORY_VARIABLES}
        try:
            result = subprocess.run(
                ["git", "-C", self.root, *self._options, *arguments],
                input=stdin,
                capture_output=True,
                env=inherited | _VARIABLES | env,
            )
        except FileNotFoundError:
            raise GuardianError("The program `git` was not found. Install it.") from None
        if result.returncode:
            raise GitCommandError(f"git failed: {result.stderr.decode(errors='replace').strip()}")
        return result.stdout

    def run_git(self, *arguments: str, stdin: bytes = b"", **env: str) -> str:
        return os.fsdecode(self.run_git_bytes(*arguments, stdin=stdin, **env)).removesuffix("\n")

    def try_git(self, *arguments: str) -> str | None:
        """Like `run_git`, but returns None for a non-zero exit code."""
        try:
            return self.run_git(*arguments)
        except GitCommandError:
            return None

    def list_entries(self, *arguments: str, **env: str) -> list[str]:
        """The NUL-terminated entries that a command prints when it is given `-z`."""
        return os.fsdecode(self.run_git_bytes(*arguments, stdin=b"", **env)).split("\0")[:-1]

    @cached_property
    def common_directory(self) -> Path:
        """The `.git` directory that holds the objects, also for a linked worktree."""
        return (self.root / self.run_git("rev-parse", "--git-common-dir")).resolve()

    @cached_property
    def conversion_settings(self) -> dict[str, str]:
        """The configuration of filters and line endings, which convert blobs into files."""
        output = self.try_git("config", "-z", "--get-regexp", r"^(filter\.|core\.(autocrlf|eol)$)")
        entries = (entry.partition("\n") for entry in (output or "").split("\0")[:-1])
        return {name: value if separator else "true" for name, separator, value in entries}

    def find_commit(self, revision: str) -> str | None:
        return self.try_git(
            "rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}"
        )

    def resolve_commit(self, revision: str) -> str:
        """The full commit id of `revision`, which must exist."""
        if commit := self.find_commit(revision):
            return commit
        raise GuardianError(
            f"The revision {revision!r} is unknown in {self.root}. Check its name, commit "
            "something, or fetch it (in GitHub Actions, set `fetch-depth: 0`)."
        )

    def get_branch_name(self, revision: str = "HEAD") -> str | None:
        """The branch that `revision` names, without its remote."""
        ref = self.try_git(
            "rev-parse", "--symbolic-full-name", "--verify", "--end-of-options", revision
        )
        if ref and ref.startswith("refs/remotes/"):
            return ref.split("/", 3)[3]
        return ref.removeprefix("refs/heads/") if ref and ref.startswith("refs/heads/") else None

    def find_default_base(self) -> str:
        """The remote's default branch, else main, else master."""
        remote_head = self.try_git("symbolic-ref", "-q", "--short", "refs/remotes/origin/HEAD")
        for name in (remote_head, "main", "master", "origin/main", "origin/master"):
            if name and self.find_commit(name):
                return name
        raise GuardianError("There is no branch main or master. Name the base with --base.")

    def find_merge_base(self, first: str, second: str) -> str:
        if commit := self.try_git("merge-base", first, second):
            return commit
        if (self.common_directory / "shallow").exists():
            raise GuardianError(
                "This shallow clone does not reach the merge base. Run `git fetch --unshallow` "
                "(in GitHub Actions, set `fetch-depth: 0`)."
            )
        raise GuardianError(f"{first[:10]} and {second[:10]} share no history. Check --base.")

    def merge_commits(self, head: str, base: str) -> str | None:
        """An unreferenced merge commit, whose id depends only on its parents.

        None if they conflict, or if git is older than 2.38.
        """
        tree = self.try_git("merge-tree", "--write-tree", "--no-messages", head, base)
        if tree is None:
            return None
        date = max(self.get_commit_time(head), self.get_commit_time(base)).isoformat()
        arguments = ("commit-tree", "-p", head, "-p", base, "-m", f"Merge {base[:10]}", tree)
        return self.run_git(*arguments, GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)

    def read_file(self, commit: str, path: str) -> bytes | None:
        """None if `commit` has no file at `path`. A file that cannot be fetched is an error."""
        try:
            return self.run_git_bytes("cat-file", "blob", f"{commit}:{path}")
        except GitCommandError as error:
            entry = self.try_git("ls-tree", "--full-tree", commit, "--", path)
            if entry is not None and entry.split()[1:2] != ["blob"]:
                return None
            raise GuardianError(
                f"Cannot read {path} in commit {commit[:10]}: {error}\n"
                "In a partial clone, restore access to the remote or clone without --filter."
            ) from None

    def get_commit_time(self, commit: str) -> datetime:
        seconds = self.run_git("rev-list", "-1", "--timestamp", commit, "--").split()[0]
        return datetime.fromtimestamp(int(seconds), UTC)

    def list_changed_paths(self, old: str, new: str) -> list[str]:
        options = ("-r", "--no-renames", "--ignore-submodules=none", "--name-only", "-z")
        return self.list_entries("diff-tree", *options, old, new)

    def list_submodules(self) -> dict[str, str]:
        """The commit that the index pins for each submodule, by path."""
        if not (self.root / ".gitmodules").exists():
            return {}
        entries = (entry.partition("\t") for entry in self.list_entries("ls-files", "-sz"))
        return {path: info.split()[1] for info, _, path in entries if info[:6] == SUBMODULE_MODE}

    def find_environments(self) -> list[str]:
        """The virtual environments and node_modules directories in the working tree."""
        environments = []
        directories = [self.root]
        for _ in range(4):
            children = [
                path
                for directory in directories
                for path in directory.glob("*/")
                if path.name != ".git"
            ]
            directories = []
            for path in children:
                if path.name == "node_modules" or (path / "pyvenv.cfg").exists():
                    environments.append(str(path.relative_to(self.root)))
                elif not path.name.startswith(".") and not path.is_symlink():
                    directories.append(path)
        return sorted(environments)

    def list_untracked_files(self) -> UntrackedFiles:
        """Without ignored files, environments, bytecode and nested repositories."""
        paths = self.list_entries("ls-files", "-zo", "--exclude-standard")
        environments = tuple(f"{name}/" for name in self.find_environments()) if paths else ()
        files = UntrackedFiles([], [])
        for path in paths:
            is_generated = f"{path}/".startswith(environments) or "__pycache__/" in path
            if not is_generated and not path.endswith("/"):
                (files.secrets if is_secret_file(path) else files.included).append(path)
        return files

    def snapshot_working_tree(self, untracked_files: UntrackedFiles | None = None) -> str:
        """HEAD, or an unreferenced commit on top of it that has the uncommitted changes.

        The user's index is not modified, and its flags hide no change. `untracked_files` saves
        a second call of `list_untracked_files`.
        """
        head = self.resolve_commit("HEAD")
        entries = [(entry[0], entry[2:]) for entry in self.list_entries("ls-files", "-vz")]
        if unmerged := next((path for tag, path in entries if tag in "Mm"), None):
            raise GuardianError(
                f"{unmerged} has an unresolved merge conflict. Resolve it and run `git add`, or "
                "abort the merge."
            )
        # A sparse checkout omits files without deleting them, so these keep their flag.
        flagged_paths = {
            "--no-assume-unchanged": [path for tag, path in entries if tag.islower()],
            "--no-skip-worktree": [
                path for tag, path in entries if tag in "Ss" and os.path.lexists(self.root / path)
            ],
            "--add": (untracked_files or self.list_untracked_files()).included,
        }
        output = self.run_git("rev-parse", f"{head}^{{tree}}", "--absolute-git-dir")
        head_tree, _, git_directory = output.partition("\n")
        with tempfile.TemporaryDirectory() as directory:
            index = f"{directory}/index"
            if entries:  # the copy's stat cache saves hashing every file
                shutil.copy2(f"{git_directory}/index", index)
            for flag, paths in flagged_paths.items():
                if paths:
                    arguments = ("update-index", "-z", flag, "--stdin")
                    self.run_git(*arguments, stdin=encode_paths(paths), GIT_INDEX_FILE=index)
            self.run_git("add", "--update", "--sparse", GIT_INDEX_FILE=index)
            tree = self.run_git("write-tree", GIT_INDEX_FILE=index)
        if tree == head_tree:
            return head
        merge_head = self.find_commit("MERGE_HEAD")
        parents = ["-p", head, *(["-p", merge_head] if merge_head else [])]
        return self.run_git("commit-tree", *parents, "-m", "Uncommitted work", tree)
