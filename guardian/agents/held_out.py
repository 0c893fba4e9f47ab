"""Keeping the content of `hidden` files out of everything that an agent is told."""

import shlex
import tempfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from guardian.config.supervision import matches_any_pattern
from guardian.execution.checkout_manager import CheckoutManager
from guardian.execution.file_snapshot import remove_path
from guardian.execution.git import Repository, encode_paths
from guardian.model.errors import GuardianError


def describe_command_failure(
    session: CheckoutManager, commit: str, argv: Sequence[str], output: str
) -> str:
    """`output`, or where `scope.hidden` is set, a description that no hidden file contributed to.

    Filtering the output would miss values that a test computes. Instead, the command runs again
    on `commit` without the hidden files, and only that run's output is shown.
    """
    hidden_paths = _list_hidden_paths(session, commit)
    if not hidden_paths:
        return output
    summary = f"`{shlex.join(argv)}` failed on held-out files. Its output is withheld."
    if any(matches_any_pattern(argument, session.config.scope.hidden) for argument in argv):
        return summary
    visible_commit = _commit_without_paths(session, commit, hidden_paths)
    try:
        checkout = session.get_checkout(visible_commit)
        for path in hidden_paths:  # the harness comes from another commit
            remove_path(checkout.root / path)
        result = checkout.run(argv, "check")
    except GuardianError:  # such as a set-up that needs the hidden files
        return summary
    finally:
        session.release_checkout(visible_commit)
    if result.succeeded:
        return summary
    return f"{result.describe_exit()}\n(This is its output without the held-out files.)"


def is_hidden_test(session: CheckoutManager, commit: str, test_id: str) -> bool:
    """Whether a JUnit id such as `tests.test_x.Class::test` may belong to a hidden file.

    The id is relative to pytest's rootdir, so only the file's own name is compared.
    """
    components = set(test_id.partition("[")[0].replace("::", ".").replace("/", ".").split("."))
    return any(Path(path).stem in components for path in _list_hidden_paths(session, commit))


def _list_hidden_paths(session: CheckoutManager, commit: str) -> tuple[str, ...]:
    patterns = session.config.scope.hidden
    return _list_matching_paths(session.repository.root, commit, patterns) if patterns else ()


@lru_cache(maxsize=8)
def _list_matching_paths(root: Path, commit: str, patterns: tuple[str, ...]) -> tuple[str, ...]:
    paths = Repository(root).list_entries("ls-tree", "-r", "-z", "--name-only", commit)
    return tuple(path for path in paths if matches_any_pattern(path, patterns))


def _commit_without_paths(session: CheckoutManager, commit: str, paths: Sequence[str]) -> str:
    run_git = session.repository.run_git
    removals = encode_paths(f"0 {'0' * len(commit)}\t{path}" for path in paths)
    with tempfile.TemporaryDirectory() as directory:
        index_path = str(Path(directory, "index"))
        run_git("read-tree", commit, GIT_INDEX_FILE=index_path)
        run_git("update-index", "-z", "--index-info", stdin=removals, GIT_INDEX_FILE=index_path)
        tree = run_git("write-tree", GIT_INDEX_FILE=index_path)
    return run_git("commit-tree", "-p", commit, "-m", "Without held-out files", tree)
