"""Bubblewrap: a read-only file system, private temporary directories, no network or credentials."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Self

from guardian.execution.process import Launcher
from guardian.execution.toolchains import find_credential_directories, find_toolchain_paths

_BASE_ARGUMENTS = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-all"),
    *("--cap-drop", "ALL", "--die-with-parent", "--new-session", "--as-pid-1"),
)
_TEMPORARY_DIRECTORIES = (Path("/tmp"), Path("/var/tmp"), Path("/run"))


@cache
def get_sandbox_error() -> str | None:
    """Why bubblewrap cannot be used on this machine, or None if it can."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    probe = subprocess.run(["bwrap", *_BASE_ARGUMENTS, "true"], capture_output=True, text=True)
    return f"bubblewrap fails here ({probe.stderr.strip()})" if probe.returncode else None


class Sandbox:
    """The mounts of a sandbox. They apply in order, so a later one covers an earlier one.

    Initially the temporary directories are empty, and the home directory lacks its dotfiles,
    which hold credentials. Toolchains are mounted read-only.
    """

    def __init__(self, network: bool = False) -> None:
        self._arguments = ["bwrap", *_BASE_ARGUMENTS, *(["--share-net"] if network else [])]
        self._tmpfs_directories = ["/dev"]
        home = Path.home()
        hidden = [*_TEMPORARY_DIRECTORIES, *([home] if home.name else [])]
        self.hide_directories(*hidden)
        if home.name and home.is_dir() and home not in _TEMPORARY_DIRECTORIES:
            visible = (p for p in home.iterdir() if p.name[0] != "." and not p.is_symlink())
            self.mount_read_only(*visible)
        credential_directories = find_credential_directories(home)
        self.hide_directories(*credential_directories)
        hidden += credential_directories
        required = find_toolchain_paths(home)
        if network:
            required.append(Path("/etc/resolv.conf").resolve())
        prefixes = tuple(f"{directory}/" for directory in hidden)
        covered = {path for path in required if str(path).startswith(prefixes)}
        self.mount_read_only(*(p for p in _select_outermost_paths(covered) if p not in hidden))

    def hide_directories(self, *paths: Path) -> Self:
        """Mount an empty tmpfs over each directory."""
        for path in paths:
            if path.is_dir():
                real_path = os.path.realpath(path)
                self._arguments += ["--tmpfs", real_path]
                self._tmpfs_directories.append(real_path)
        return self

    def mount_read_only(self, *paths: Path) -> Self:
        for path in paths:
            self.mount_path(path, path)
        return self

    def mount_writable(self, *paths: Path) -> Self:
        for path in paths:
            self.mount_path(path, path, writable=True)
        return self

    def mount_path(self, source: Path, target: Path, writable: bool = False) -> Self:
        """Bind-mount `source` at `target`. A source that does not exist is skipped."""
        if source.exists():
            self._arguments += ["--bind" if writable else "--ro-bind", str(source), str(target)]
            self._tmpfs_directories = [
                path for path in self._tmpfs_directories if not f"{path}/".startswith(f"{target}/")
            ]
        return self

    def create_launcher(self, keep_scratch: bool = False) -> Launcher:
        """With `keep_scratch`, files in the tmpfs mounts persist from one command to the next."""
        monitored_directories = () if keep_scratch else self._tmpfs_directories
        return Launcher([*self._arguments, "--chdir", "/", "--"], monitored_directories)


def _select_outermost_paths(paths: Iterable[Path]) -> list[Path]:
    outermost: list[Path] = []
    for path in sorted(filter(os.path.exists, paths)):
        if not (outermost and path.is_relative_to(outermost[-1])):
            outermost.append(path)
    return outermost
