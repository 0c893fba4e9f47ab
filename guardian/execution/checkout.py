"""The working directory of one commit, and the commands that run in it."""

import copy
import errno
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from guardian.config.benchmark import SandboxPermissions
from guardian.execution.clone import restore_tracked_files
from guardian.execution.file_snapshot import FileSnapshot, remove_path
from guardian.execution.git import Repository
from guardian.execution.process import Launcher, ProcessResult
from guardian.execution.sandbox import Sandbox, get_sandbox_error
from guardian.execution.toolchains import filter_environment, prepare_writable_caches
from guardian.model.errors import GuardianError

# `setup` may download, and shares the user's build caches with `check`. `benchmark` has neither.
CommandPurpose = Literal["setup", "check", "benchmark"]

# For Guardian's own commands, such as installers. A suite's timeout may be much too short for them.
TOOL_TIMEOUT_SECONDS = 1800
_MIN_FREE_BYTES = 4_000_000
# A tool that runs out of space often deletes its temporary files before it exits.
_MIN_FREE_BYTES_AFTER_ENOSPC = 2_000_000_000


class CheckoutContext(NamedTuple):
    """What all checkouts of one run share. No command can access `hidden_directories`."""

    repository: Repository
    work_directory: Path
    permissions: SandboxPermissions
    timeout_seconds: float
    hidden_directories: Sequence[Path] = ()

    def require_disk_space(self, error_output: str = "") -> None:
        """Raise GuardianError if the work directory is full, since no commit is at fault then."""
        has_enospc = os.strerror(errno.ENOSPC).lower() in error_output.lower()
        free_bytes = shutil.disk_usage(self.work_directory).free
        if free_bytes < (_MIN_FREE_BYTES_AFTER_ENOSPC if has_enospc else _MIN_FREE_BYTES):
            raise GuardianError(
                f"The temporary directory {self.work_directory.parent} ran out of space "
                f"({free_bytes / 1e6:.0f} MB free). Free some, or set TMPDIR to a larger disk."
            )


class Checkout:
    """A commit's files at `root`. Commands see them at `mount_path`.

    In a sandbox that is the repository's own path, so both sides have the same path and an
    editable install imports the checkout's code. `shared_paths` are relative paths, such as
    `.venv`, whose content comes from outside the checkout. `read_only_mounts` has more
    directories for the sandbox, by mount point. `warnings` and `unmeasured` are messages from the
    set-up for the result of a comparison.
    """

    def __init__(
        self, context: CheckoutContext, commit: str, root: Path, template: Checkout | None = None
    ) -> None:
        self.context = context
        self.commit = commit
        self.root = root
        self.is_sandboxed = get_sandbox_error() is None
        self.mount_path = context.repository.root if self.is_sandboxed else root
        self.timeout_seconds = context.timeout_seconds
        self.variables: dict[str, str] = {}
        self.read_only_mounts: dict[Path, Path] = {}
        self.writable_directories: list[Path] = []
        self.warnings: list[str] = []
        self.unmeasured: list[str] = []
        self.file_snapshot: FileSnapshot = FileSnapshot(
            root,
            root.with_name(f"{root.name}-backup"),
            partial(restore_tracked_files, context.repository, root),
            template.file_snapshot if template else None,
        )
        self._shared_sources: dict[str, Path] = {}
        self._launchers: dict[CommandPurpose, Launcher] = {}

    @property
    def shared_paths(self) -> list[str]:
        return list(self._shared_sources)

    @property
    def is_isolated(self) -> bool:
        """Whether its benchmarks share no file and no port with those of other checkouts."""
        permissions = self.context.permissions
        return self.is_sandboxed and not permissions.network and not permissions.write

    def create_view(self, timeout_seconds: float) -> Checkout:
        """The same files, mounts and launchers, with separate variables and timeout."""
        view = copy.copy(self)
        view.variables = dict(self.variables)
        view.timeout_seconds = min(self.timeout_seconds, timeout_seconds)
        return view

    @contextmanager
    def copy(self) -> Iterator[Checkout]:
        """A second checkout with the same files. Only in a sandbox does it have the same path."""
        root = Path(tempfile.mkdtemp(dir=self.context.work_directory))
        try:
            # Several times faster than shutil, and GNU cp shares extents where it can.
            result = subprocess.run(["cp", "-a", f"{self.root}/.", root], capture_output=True)
            if result.returncode:
                message = result.stderr.decode(errors="replace")
                self.context.require_disk_space(message)
                raise GuardianError(f"Cannot copy the checkout of {self.commit[:10]}: {message}")
            with closing(Checkout(self.context, self.commit, root, self)) as duplicate:
                duplicate.variables = self.variables
                duplicate.timeout_seconds = self.timeout_seconds
                duplicate.read_only_mounts = self.read_only_mounts
                duplicate._shared_sources = self._shared_sources
                yield duplicate
        finally:
            remove_path(root)

    def mount_shared_paths(self, sources: Mapping[str, Path]) -> None:
        """Replace `shared_paths` by `sources`, except where the checkout has its own file."""
        if sources == self._shared_sources:
            self.file_snapshot.update_snapshot()
            return
        self.close_launchers()
        for name in self.shared_paths:
            self.unmount_shared_path(name)
        for name, source in sources.items():
            target = self.root / name
            if os.path.lexists(target) or not target.resolve().is_relative_to(self.root):
                continue
            self._shared_sources[name] = source
            target.parent.mkdir(parents=True, exist_ok=True)
            if not self.is_sandboxed:
                _link_shared_path(source, target, (self.context.repository.root, self.root))
            elif source.is_dir():
                target.mkdir()
            else:
                target.touch()
        self.file_snapshot.update_snapshot()

    def unmount_shared_path(self, name: str) -> None:
        self.close_launchers()
        if self._shared_sources.pop(name, None):
            remove_path(self.root / name)

    def run(
        self,
        argv: Sequence[str],
        purpose: CommandPurpose = "benchmark",
        *,
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        timeout_seconds: float | None = None,
    ) -> ProcessResult:
        """Run a command in `cwd`, relative to the root. `file_snapshot` can undo its writes."""
        if purpose not in self._launchers:
            self._launchers[purpose] = self.create_launcher(purpose)
        variables = self.build_environment(purpose) | dict(env or {})
        result = self._launchers[purpose].run(
            argv, self.mount_path / cwd, variables, timeout_seconds or self.timeout_seconds, stdin
        )
        self.context.require_disk_space("" if result.succeeded else result.describe_exit())
        return result

    def build_environment(self, purpose: CommandPurpose = "benchmark") -> dict[str, str]:
        permissions = self.context.permissions
        variables = filter_environment(permissions.env, permissions.network or purpose == "setup")
        sources = self._shared_sources.values()
        if purpose != "setup" or any((source / "pyvenv.cfg").exists() for source in sources):
            variables["UV_NO_SYNC"] = "1"  # otherwise `uv run` writes to the environment
        variables["pnpm_config_verify_deps_before_run"] = "false"  # likewise for `pnpm run`
        if purpose != "setup":  # pnpm would try to download the version that the project pins
            variables["pnpm_config_pm_on_fail"] = "ignore"
        if not self.is_sandboxed:
            for name in variables.keys() & {"PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "NODE_PATH"}:
                entries = map(self.map_working_tree_path, variables[name].split(os.pathsep))
                variables[name] = os.pathsep.join(entries)
        return variables | self.variables

    def prepend_search_path(self, name: str, directories: Sequence[str]) -> None:
        """Put `directories` first in the variable `name`, such as PATH."""
        existing = filter(None, [self.build_environment().get(name)])
        self.variables[name] = os.pathsep.join([*directories, *existing])

    def is_external(self, path: str | Path) -> bool:
        """Whether `path`, as commands see it, is not one of the checkout's own files."""
        return not Path(path).is_relative_to(self.mount_path) or any(
            Path(path).is_relative_to(self.mount_path / name) for name in self._shared_sources
        )

    def map_working_tree_path(self, path: str) -> str:
        """The checkout's equivalent of a path in the user's working tree. Others are unchanged."""
        working_tree = self.context.repository.root
        if not Path(path).is_relative_to(working_tree):
            return path
        return str(self.mount_path / Path(path).relative_to(working_tree))

    def create_launcher(self, purpose: CommandPurpose = "benchmark") -> Launcher:
        """A launcher that the caller owns, for a process that runs concurrently with others."""
        if not self.is_sandboxed:
            return Launcher()
        context = self.context
        permissions = context.permissions
        git_directory = context.repository.common_directory
        sandbox = Sandbox(network=permissions.network or purpose == "setup")
        if purpose != "benchmark":
            caches = prepare_writable_caches(Path.home(), self.root, downloads=purpose == "setup")
            sandbox.mount_writable(*caches)
        readable = [self.mount_path / Path(path).expanduser() for path in permissions.read]
        writable = [self.mount_path / Path(path).expanduser() for path in permissions.write]
        sandbox.mount_read_only(*readable).mount_writable(*writable)
        hidden = (context.work_directory, git_directory, *context.hidden_directories)
        sandbox.hide_directories(*(p for p in hidden if not p.is_relative_to(self.mount_path)))
        sandbox.mount_path(git_directory / "objects", context.work_directory / "objects")
        sandbox.mount_path(self.root, self.mount_path, writable=True)
        # Read-only, because Guardian runs git on these outside the sandbox.
        for name in self.file_snapshot.git_directories:
            sandbox.mount_path(self.root / name, self.mount_path / name)
        for name, source in self._shared_sources.items():
            sandbox.mount_path(source, self.mount_path / name, writable=source in writable)
        for target, source in self.read_only_mounts.items():
            sandbox.mount_path(source, target)
        return sandbox.mount_writable(*self.writable_directories).create_launcher()

    def close_launchers(self) -> None:
        """End the sandboxes of `run`, so that its next call applies the current mounts."""
        while self._launchers:
            self._launchers.popitem()[1].close()

    def close(self) -> None:
        self.close_launchers()
        self.file_snapshot.close()


def _link_shared_path(source: Path, target: Path, roots: tuple[Path, Path]) -> None:
    """Symlink `target` to `source`. `roots` are the working tree and the checkout.

    A package manager links workspace packages into node_modules. Such links must lead into the
    checkout, so there each entry is linked separately.
    """
    if "node_modules" not in source.parts:
        target.symlink_to(source)
    elif source.is_symlink() and source.name != "node_modules":
        destination = source.readlink()  # a relative link has the same meaning in the checkout
        if destination.is_relative_to(roots[0]):
            destination = roots[1] / destination.relative_to(roots[0])
        elif not Path(os.path.normpath(target.parent / destination)).is_relative_to(roots[1]):
            destination = source
        target.symlink_to(destination)
    elif source.name in ("node_modules", ".bin") or source.name.startswith("@"):
        target.mkdir()
        for entry in source.iterdir():
            _link_shared_path(entry, target / entry.name, roots)
    else:
        target.symlink_to(source)
