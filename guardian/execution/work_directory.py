"""The temporary directory of a run."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from guardian.execution.file_snapshot import remove_path

_PREFIX = "guardian-work-"


@contextmanager
def create_work_directory() -> Iterator[Path]:
    """A temporary directory. Those that killed processes left behind are removed first."""
    for lock_path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/lock"):
        with suppress(OSError), lock_path.open() as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if lock_path.parent.lstat().st_uid == os.getuid():
                _remove_work_directory(lock_path.parent)
    directory = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
    # The lock file gets its name once it is locked, so that no other process sees it unlocked.
    with (directory / "unlocked").open("w") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            (directory / "unlocked").rename(directory / "lock")
            yield directory
        finally:
            try:
                _remove_work_directory(directory)
            except KeyboardInterrupt:
                _remove_work_directory(directory)
                raise


def _remove_work_directory(directory: Path) -> None:
    """The lock file goes last, so that the next run finishes an interrupted removal."""
    for path in directory.glob("*"):
        if path.name != "lock":
            remove_path(path)
    remove_path(directory)
