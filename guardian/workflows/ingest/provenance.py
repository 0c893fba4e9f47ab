"""Provenance from git for results whose files lack it: the commit, its time and its branch."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from os import PathLike

from guardian.execution.git import Repository
from guardian.model.errors import GuardianError
from guardian.model.measurement import ResultSet

_DETACHED = "(detached)"
# A result may predate its commit: people measure first, and some tools state no time zone.
_UNCOMMITTED_PERIOD = timedelta(days=1)


def find_current_repository(directory: str | PathLike[str] | None = None) -> Repository | None:
    """The repository that contains `directory`, by default the working directory."""
    with suppress(GuardianError):
        return Repository.discover(directory)
    return None


def find_base_revision(repository: Repository) -> str | None:
    with suppress(GuardianError):
        return repository.find_default_base()
    return None


def assign_head_commit(repository: Repository, result_sets: Sequence[ResultSet]) -> list[ResultSet]:
    """Assign HEAD to the result sets that name no commit and are not dated long before it."""
    if not (head := repository.find_commit("HEAD")):
        return list(result_sets)
    earliest = repository.get_commit_time(head) - _UNCOMMITTED_PERIOD
    return [
        item if item.commit or (item.time and item.time < earliest) else item._replace(commit=head)
        for item in result_sets
    ]


def add_git_provenance(repository: Repository, result_sets: Sequence[ResultSet]) -> list[ResultSet]:
    """Expand commit ids, and add commit times and missing branches.

    Commits that git lacks, as in a shallow clone, are assigned to the base branch.
    """
    commits = _resolve_commits(repository, {item.commit for item in result_sets if item.commit})
    branches = _find_branches(repository, {commit for commit, _ in commits.values()})
    updated = []
    for result_set in result_sets:
        if result_set.commit:
            commit, time = commits.get(result_set.commit, (result_set.commit, result_set.time))
            branch = result_set.branch or branches.get(commit, branches.get(None))
            result_set = result_set._replace(commit=commit, time=time, branch=branch)
        updated.append(result_set)
    return updated


def _resolve_commits(repository: Repository, ids: Iterable[str]) -> dict[str, tuple[str, datetime]]:
    """The full id and the time of each of `ids`, possibly abbreviated, that the repository has."""
    prefixes = [prefix for prefix in ids if prefix.isalnum()]
    output = repository.run_git("cat-file", "--batch-check", stdin=_encode_lines(prefixes))
    full_ids = {
        prefix: fields[0]
        for prefix, fields in zip(prefixes, map(str.split, output.splitlines()), strict=True)
        if fields[1] == "commit" and fields[0].startswith(prefix.lower())
    }
    times = _read_commit_times(repository, full_ids.values()) if full_ids else {}
    return {prefix: (commit, times[commit]) for prefix, commit in full_ids.items()}


def _read_commit_times(repository: Repository, commits: Collection[str]) -> dict[str, datetime]:
    """A commit with the same timestamp as its parent, as after a rebase, is a microsecond later."""
    lines = _list_revisions(repository, commits, "--no-walk", "--timestamp")
    timestamps = {commit: (int(seconds), 0) for seconds, commit in map(str.split, lines)}
    oldest, _ = min(timestamps.values())
    options = ("--timestamp", "--parents", "--topo-order", "--reverse", f"--max-age={oldest}")
    for text, commit, *parents in map(str.split, _list_revisions(repository, commits, *options)):
        seconds = int(text)
        parent_times = (timestamps[parent] for parent in parents if parent in timestamps)
        offsets = [offset + 1 for second, offset in parent_times if second == seconds]
        timestamps[commit] = seconds, max(offsets, default=0)
    return {
        commit: datetime.fromtimestamp(seconds, UTC) + timedelta(microseconds=offset)
        for commit, (seconds, offset) in timestamps.items()
    }


def _find_branches(repository: Repository, commits: set[str]) -> dict[str | None, str | None]:
    """The branch of each commit, and under None the branch for commits that git lacks."""
    base = find_base_revision(repository)
    current_branch = repository.get_branch_name()
    head = repository.find_commit("HEAD")
    if not base or not head:
        return dict.fromkeys(commits, current_branch)
    base_branch = repository.get_branch_name(base)
    unmerged = set(_list_revisions(repository, [*commits, f"^{base}"]))
    unreachable = set(_list_revisions(repository, [*commits, f"^{head}"]))
    branches: dict[str | None, str | None] = {None: base_branch} if commits - unmerged else {}
    for commit in commits:
        branch = current_branch if current_branch and commit not in unreachable else _DETACHED
        branches[commit] = branch if commit in unmerged else base_branch
    return branches


def _list_revisions(repository: Repository, revisions: Iterable[str], *options: str) -> list[str]:
    return repository.run_git(
        "rev-list", *options, "--stdin", stdin=_encode_lines(revisions)
    ).splitlines()


def _encode_lines(texts: Iterable[str]) -> bytes:
    return "".join(f"{text}\n" for text in texts).encode()
