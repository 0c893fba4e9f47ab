"""Reading the files of a commit without checking it out."""

import io
import posixpath
from collections.abc import Iterable

from guardian.execution.git import Repository
from guardian.model.errors import GuardianError
from guardian.model.text import decode_text


class CommitTree:
    """`object_ids` has the id of every file, directory and submodule of `commit`, by path."""

    def __init__(self, repository: Repository, commit: str) -> None:
        self.commit = commit
        self._repository = repository
        entries = (e.partition("\t") for e in repository.list_entries("ls-tree", "-rtz", commit))
        self.object_ids = {path: info.rpartition(" ")[2] for info, _, path in entries}
        self._texts: dict[str, str] = {}

    def __contains__(self, path: str) -> bool:
        return path in self.object_ids

    def preload_files(self, paths: Iterable[str]) -> None:
        """Read many files with one git process."""
        pending = [path for path in paths if path in self and path not in self._texts]
        if not pending:
            return
        request = "".join(f"{self.object_ids[path]}\n" for path in pending).encode()
        output = io.BytesIO(self._repository.run_git_bytes("cat-file", "--batch", stdin=request))
        for path in pending:
            _, object_type, *size = output.readline().split()
            if not size:
                raise GuardianError(f"Cannot read {path} in commit {self.commit[:10]}. Fetch it.")
            content = output.read(int(size[0]) + 1)[:-1]
            self._texts[path] = decode_text(content) if object_type == b"blob" else ""

    def read_text(self, path: str) -> str:
        """The file's text, which is empty if there is no such file."""
        self.preload_files([path])
        return self._texts.get(path, "")


def join_path(directory: str, name: str) -> str:
    """A normalized repository path. The root directory is "."."""
    return posixpath.normpath(posixpath.join(directory, name))


def get_directory(path: str) -> str:
    return posixpath.dirname(path) or "."
