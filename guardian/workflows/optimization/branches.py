"""The git operations that turn candidates into commits and branches."""

import tempfile
from pathlib import Path

from guardian.execution.git import GitCommandError, Repository


def update_branch(repository: Repository, name: str, commit: str) -> str:
    """Create or fast-forward the branch `name`, and return the name that now has `commit`.

    If the user has checked the branch out or committed to it, another branch is created.
    """
    tip = repository.find_commit(f"refs/heads/{name}")
    if tip == commit:
        return name
    is_fast_forward = (
        tip is None or repository.try_git("merge-base", "--is-ancestor", tip, commit) is not None
    )
    if is_fast_forward and repository.try_git("branch", "--force", name, commit) is not None:
        return name
    name = f"{name}-{commit[:7]}"
    repository.run_git("branch", "--force", name, commit)
    return name


def get_tree(repository: Repository, revision: str) -> str:
    return repository.run_git("rev-parse", f"{revision}^{{tree}}")


def create_commit(repository: Repository, tree: str, parent: str, message: str) -> str:
    return repository.run_git("commit-tree", "-p", parent, tree, stdin=message.encode())


def apply_change(repository: Repository, old: str, new: str, onto: str) -> str | None:
    """The tree of `onto` with the change from `old` to `new` merged in. None on a conflict."""
    if get_tree(repository, old) == get_tree(repository, onto):
        return get_tree(repository, new)
    diff = repository.run_git_bytes("diff-tree", "--patch", "--binary", "--full-index", old, new)
    with tempfile.TemporaryDirectory() as directory:
        index_variables = {"GIT_INDEX_FILE": str(Path(directory) / "index")}
        repository.run_git("read-tree", onto, stdin=b"", **index_variables)
        try:
            arguments = ("apply", "--cached", "--3way", "--whitespace=nowarn", "--allow-empty")
            repository.run_git(*arguments, stdin=diff, **index_variables)
        except GitCommandError:
            return None
        return repository.run_git("write-tree", stdin=b"", **index_variables)
