"""What git says about the order of measured commits."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from os import PathLike
from typing import Self

from guardian.execution.git import Repository
from guardian.model.errors import GuardianError


def get_commit_subject(repository: Repository, commit: str) -> str:
    output = repository.run_git_bytes("rev-list", "-1", "--format=%s", commit, "--")
    return output.decode(errors="replace").partition("\n")[2].strip()


def list_first_parents(repository: Repository, *revisions: str) -> list[str]:
    """The commits that first parents reach from `revisions`, oldest first."""
    return repository.run_git("rev-list", "--first-parent", "--reverse", *revisions, "--").split()


class Ancestry:
    """Read-only queries on a repository's branches. No query fetches from a promisor remote."""

    def __init__(self, repository: Repository) -> None:
        self.repository = repository

    @classmethod
    def discover(cls, directory: str | PathLike[str] | None) -> Self | None:
        """None if `directory`, by default the current one, is in no repository."""
        with suppress(GuardianError):
            return cls(Repository.discover(directory))
        return None

    @cached_property
    def base_branch(self) -> str | None:
        with suppress(GuardianError):
            revision = self.repository.find_default_base()
            return self.repository.get_branch_name(revision) or revision
        return None

    @cached_property
    def current_branch(self) -> str | None:
        return self.repository.get_branch_name()

    @cached_property
    def branch_tips(self) -> dict[str, set[str]]:
        """The local and remote tips of each branch, by its name without a remote."""
        tips: dict[str, set[str]] = {}
        arguments = ("--format=%(objectname) %(refname)", "refs/heads", "refs/remotes")
        for line in self.repository.run_git("for-each-ref", *arguments).splitlines():
            commit, _, ref = line.partition(" ")
            name = ref.split("/", 3 if ref.startswith("refs/remotes/") else 2)[-1]
            tips.setdefault(name, set()).add(commit)
        return tips

    def resolve_objects(self, ids: Iterable[str], kind: str = "commit") -> dict[str, str]:
        """The full id of the `commit` or `tree` of each full or abbreviated id that git has."""
        queries = [text for text in ids if text.isascii() and text.isalnum()]
        if not queries:
            return {}
        output = self.repository.run_git(
            "cat-file",
            "--batch-check",
            stdin="".join(f"{text}^{{{kind}}}\n" for text in queries).encode(),
            GIT_NO_LAZY_FETCH="1",
        )
        answers = zip(queries, map(str.split, output.splitlines()), strict=True)
        return {text: fields[0] for text, fields in answers if fields[1] == kind}

    def list_mainline(self, tips: Iterable[str], commits: Collection[str]) -> list[str]:
        """The first-parent path, oldest first, of the tip whose path has the most `commits`."""
        paths = [list_first_parents(self.repository, tip) for tip in sorted(tips)]
        return max(paths, key=lambda path: (len(set(path) & set(commits)), len(path)), default=[])

    def find_merged_commits(self, commits: Collection[str], tips: Iterable[str]) -> set[str]:
        """Those of `commits`, which are full ids, that one of `tips` reaches."""
        if not commits:
            return set()
        revisions = [*commits, *(f"^{tip}" for tip in tips)]
        stdin = "".join(f"{revision}\n" for revision in revisions).encode()
        return set(commits) - set(
            self.repository.run_git("rev-list", "--stdin", stdin=stdin).split()
        )

    def list_topologically(self, tip: str) -> list[str]:
        """All ancestors of `tip`, oldest first, with the commits of each merged branch together."""
        return self.repository.run_git("rev-list", "--topo-order", "--reverse", tip, "--").split()
