"""The object store protocol, and its implementation on a local directory."""

import fcntl
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from guardian.model.errors import GuardianError
from guardian.model.run import compute_sha256

# A lake may share its directory with other files, so git ignores only the lake's own names.
_GITIGNORE_CONTENT = f"""\
/.gitignore
/.guardian-*
/{"[0-9]" * 12}.json
/{"[0-9a-f]" * 24}.parquet
/{"[0-9a-f]" * 64}
"""


class CorruptLakeError(GuardianError):
    """The file `name` is missing or differs from the log. `problem` completes the sentence."""

    def __init__(self, location: str, name: str, problem: str) -> None:
        super().__init__(
            f"The lake at {location} is corrupt: {name} {problem}. "
            "Run `guardian lake verify`, and restore the files that it names from a copy."
        )
        self.name = name
        self.problem = problem


class StoreUnavailableError(GuardianError):
    """A request to a remote store failed. A write may still have taken effect."""


class ObjectStore(Protocol):
    """Files that are written atomically. A name is `directory/file`."""

    location: str

    def create(self, name: str, content: bytes) -> bool:
        """Write a new file durably. Returns False, and writes nothing, if `name` exists."""

    def create_all(self, files: Mapping[str, bytes]) -> None:
        """Write durably those of `files` that do not exist yet."""

    def replace(self, name: str, content: bytes) -> None:
        """Overwrite a file that is only a cache."""

    def read(self, name: str) -> bytes | None:
        """The file's content, or None if it does not exist."""

    def delete(self, name: str) -> None:
        """Delete a file if it exists."""

    def list_names(self, directory: str) -> list[str]: ...

    def get_local_paths(self, files: Mapping[str, str]) -> list[str]:
        """Local paths at which a query can read `files`, which is {name: SHA-256}."""


def read_required(store: ObjectStore, name: str) -> bytes:
    if (content := store.read(name)) is None:
        raise CorruptLakeError(store.location, name, "is missing")
    return content


def read_verified(store: ObjectStore, name: str, sha256: str) -> bytes:
    content = read_required(store, name)
    if compute_sha256(content) != sha256:
        raise CorruptLakeError(store.location, name, "does not match its hash")
    return content


class LocalStore:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.location = str(root)

    def create(self, name: str, content: bytes) -> bool:
        with self._translate_errors("write to"):
            is_created = _link_new_file(self.root / name, content)
            _sync_directory((self.root / name).parent)
        return is_created

    def create_all(self, files: Mapping[str, bytes]) -> None:
        with self._translate_errors("write to"):
            for name, content in files.items():
                if not (self.root / name).exists():
                    _link_new_file(self.root / name, content)
            for directory in {name.partition("/")[0] for name in files}:
                _sync_directory(self.root / directory)

    def replace(self, name: str, content: bytes) -> None:
        path = self.root / name
        with self._translate_errors("write to"), _write_temporary_file(path, content) as temporary:
            temporary.replace(path)

    def read(self, name: str) -> bytes | None:
        with self._translate_errors("read"), suppress(FileNotFoundError):
            return (self.root / name).read_bytes()
        return None

    def delete(self, name: str) -> None:
        with self._translate_errors("write to"):
            (self.root / name).unlink(missing_ok=True)

    def list_names(self, directory: str) -> list[str]:
        with self._translate_errors("read"), suppress(FileNotFoundError):
            return sorted(f"{directory}/{path.name}" for path in (self.root / directory).iterdir())
        return []

    def get_local_paths(self, files: Mapping[str, str]) -> list[str]:
        return [f"{self.root}/{name}" for name in files]

    @contextmanager
    def _translate_errors(self, operation: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise GuardianError(
                f"Cannot {operation} the lake at {self.location}: {error.strerror}. "
                "Correct that, or choose another location with --lake."
            ) from None


def _link_new_file(path: Path, content: bytes) -> bool:
    """Create `path` atomically. Returns False if it exists."""
    with _write_temporary_file(path, content) as temporary, suppress(FileExistsError):
        os.link(temporary, path)
        return True
    return False


@contextmanager
def _write_temporary_file(path: Path, content: bytes) -> Iterator[Path]:
    """A temporary file in the directory of `path`, with `content` synced to disk."""
    gitignore = path.with_name(".gitignore")
    if path != gitignore and not os.path.lexists(gitignore):
        _create_directory(path.parent)
        _link_new_file(gitignore, _GITIGNORE_CONTENT.encode())
    temporary = path.with_name(f".guardian-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            _sync_descriptor(file.fileno())
        yield temporary
    finally:
        with suppress(OSError):
            temporary.unlink()


def _create_directory(directory: Path) -> None:
    """Create a directory and its parents durably."""
    if not directory.exists():
        _create_directory(directory.parent)
        directory.mkdir(exist_ok=True)
        _sync_directory(directory.parent)


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        _sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def _sync_descriptor(descriptor: int) -> None:
    """On macOS, only F_FULLFSYNC flushes the drive's cache. Some file systems refuse it."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)
