"""Restoring a checkout to its state after set-up, so that no launch leaves a cache for the next."""

import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

FileStats = dict[str, os.stat_result]


class FileSnapshot:
    """The state of the files under `root`. Create it directly after git has written them.

    `restore_originals` rewrites files that have not changed since then. Files that
    `update_snapshot` adds are copied to `backup_directory`. If `root` is a copy of a checkout,
    `template` is that checkout's snapshot, whose backups then serve both.
    """

    def __init__(
        self,
        root: Path,
        backup_directory: Path,
        restore_originals: Callable[[Sequence[str]], None],
        template: FileSnapshot | None = None,
    ) -> None:
        self._root = root
        self._backup_directories: list[Path] = [backup_directory]
        if template:
            self._backup_directories += template._backup_directories
        self._restore_originals = restore_originals
        self._stats = dict(self._walk_paths())
        self.git_directories = [".git", *(name for name in self._stats if name.endswith("/.git"))]
        self._watcher = _DirectoryWatcher()
        self._watcher.watch_directories(root, ["", *self._select_directories(self._stats)])

    @property
    def is_small(self) -> bool:
        """Whether a copy would take less than about a second."""
        return len(self._stats) < 5000 and sum(s.st_size for s in self._stats.values()) < 200e6

    def has_file_type(self, suffix: str) -> bool:
        return any(name.endswith(suffix) for name in self._stats)

    def update_snapshot(self) -> None:
        """Make the current state the one that `restore_files` restores."""
        if not self._watcher.has_events():
            return
        stats = dict(self._walk_paths())
        modified_paths = self._find_modified_paths(stats)
        self._stats = stats
        for name in modified_paths:
            if _is_copyable(stats[name]):
                _copy_file(self._root / name, self._backup_directories[0] / name)
        self._watcher.watch_directories(self._root, self._select_directories(stats))

    def restore_files(self) -> list[str]:
        """Undo all writes since the snapshot. Returns the paths that were added or modified."""
        if not self._watcher.has_events():
            return []
        stats = dict(self._walk_paths())
        modified_paths = self._find_modified_paths(stats)
        for name in reversed(modified_paths):
            remove_path(self._root / name)
        if any(name in self._stats for name in modified_paths):
            stats = dict(self._walk_paths())
        missing_paths = [name for name in self._stats if name not in stats]
        self._write_files(missing_paths)
        for name in missing_paths:
            if os.path.lexists(path := self._root / name):
                # Build tools and Python's bytecode cache compare modification times.
                times = (self._stats[name].st_atime_ns, self._stats[name].st_mtime_ns)
                os.utime(path, ns=times, follow_symlinks=False)
                self._stats[name] = path.lstat()
        self._watcher.watch_directories(self._root, self._select_directories(missing_paths))
        return modified_paths

    def close(self) -> None:
        self._watcher.close()
        remove_path(self._backup_directories[0])

    def _write_files(self, names: Sequence[str]) -> None:
        originals = []
        for name in names:
            mode = self._stats[name].st_mode
            backups = (directory / name for directory in self._backup_directories)
            if stat.S_ISDIR(mode):
                (self._root / name).mkdir(stat.S_IMODE(mode))
            elif backup := next(filter(os.path.lexists, backups), None):
                _copy_file(backup, self._root / name)
            elif _is_copyable(self._stats[name]):
                originals.append(name)
        if originals:
            self._restore_originals(originals)

    def _find_modified_paths(self, stats: FileStats) -> list[str]:
        return [
            name
            for name, status in stats.items()
            if name not in self._stats
            or _get_stat_signature(status) != _get_stat_signature(self._stats[name])
        ]

    def _select_directories(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if stat.S_ISDIR(self._stats[name].st_mode)]

    def _walk_paths(self, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
        """Every path except `.git`, in pre-order."""
        directory = f"{self._root}/{prefix}"
        if not os.access(directory, os.R_OK | os.X_OK):
            return
        for entry in list(os.scandir(directory)):
            name = prefix + entry.name
            if name != ".git":
                yield name, entry.stat(follow_symlinks=False)
                if entry.is_dir(follow_symlinks=False):
                    yield from self._walk_paths(name + "/")


def remove_path(path: Path) -> None:
    """Delete a file or a directory tree, even a read-only one. Symlinks are not followed."""
    if path.is_dir(follow_symlinks=False):
        shutil.rmtree(path, ignore_errors=True)
        if path.exists():
            path.chmod(0o700)
            for entry in path.iterdir():
                remove_path(entry)
            path.rmdir()
    elif os.path.lexists(path):
        if not os.access(path.parent, os.W_OK):
            path.parent.chmod(0o700)
        path.unlink()


def _get_stat_signature(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def _is_copyable(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)


def _copy_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    remove_path(target)
    shutil.copy2(source, target, follow_symlinks=False)


class _DirectoryWatcher:
    """Detects writes with inotify. Without inotify, `has_events` is always true."""

    def __init__(self) -> None:
        self._inotify = None
        if sys.platform == "linux":
            from inotify_simple import INotify, flags

            self._mask = flags.CREATE | flags.DELETE | flags.MODIFY | flags.ATTRIB
            self._mask |= flags.MOVED_FROM | flags.MOVED_TO | flags.CLOSE_WRITE
            try:
                self._inotify = INotify()
            except OSError:  # the system's limit on inotify instances
                return

    def watch_directories(self, root: Path, directories: Iterable[str]) -> None:
        """Add watches, and discard the pending events."""
        try:
            if self._inotify:
                for directory in directories:
                    self._inotify.add_watch(root / directory, self._mask)
        except OSError:  # the system's limit on watches
            self.close()
        self.has_events()

    def has_events(self) -> bool:
        """Whether anything was written since the previous call."""
        return self._inotify is None or bool(self._inotify.read(timeout=0))

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()
        self._inotify = None
