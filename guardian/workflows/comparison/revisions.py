"""Which commits a gate compares, and what in the change they cannot represent."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from guardian.config.loader import CONFIG_FILE_NAME, Config
from guardian.execution.git import Repository, UntrackedFiles, is_within

_SOURCE_FILE = re.compile(r".*\.(py|pyx|go|rs|c|cc|cpp|h|hpp|[cm]?[jt]sx?|java|kt|cs|rb|zig|swift)")
_HARNESS_NAME = re.compile(r"bench|perf|test|spec|fixture|harness|workload|asv", re.I)


class GateRevisions(NamedTuple):
    """Full commit ids. `baseline` is compared with `merged` if there is one, else with `head`.

    `head` is `committed_head` plus any uncommitted work.
    """

    base_tip: str
    baseline: str
    committed_head: str
    head: str
    merged: str | None
    untracked_files: list[str]
    warnings: list[str]
    unmeasured: list[str]


def resolve_revisions(repository: Repository, base: str, head: str | None) -> GateRevisions:
    """`head=None` is the working tree."""
    base_tip = repository.resolve_commit(base)
    committed_head = repository.resolve_commit(head or "HEAD")
    untracked = UntrackedFiles([], []) if head else repository.list_untracked_files()
    head_commit = committed_head if head else repository.snapshot_working_tree(untracked)
    warnings = ["Uncommitted work is included."] if head_commit != committed_head else []
    if untracked.secrets:
        names = format_paths(untracked.secrets)
        warnings.append(f"Untracked files that look like secrets are excluded: {names}.")
    baseline = repository.find_merge_base(base_tip, head_commit)
    merged = None
    if baseline == head_commit != base_tip and head:
        baseline = base_tip
        warnings.append(f"{head} is an ancestor of {base}, so they were compared directly.")
    elif baseline not in (base_tip, head_commit):
        if merged := repository.merge_commits(head_commit, base_tip):
            baseline = base_tip
        else:
            warnings.append(
                f"The head cannot be merged onto {base} automatically, so it was compared with "
                f"their merge base {baseline[:10]}."
            )
    unmeasured = [
        f"The uncommitted work in the submodule {path} was not measured. Commit it there."
        for path in ([] if head else repository.list_submodules())
        if (repository.root / path / ".git").exists()
        and Repository(repository.root / path).run_git("status", "--porcelain", "-uno")
    ]
    return GateRevisions(
        base_tip,
        baseline,
        committed_head,
        head_commit,
        merged,
        untracked.included,
        warnings,
        unmeasured,
    )


def find_overridden_paths(config: Config, changed_paths: list[str]) -> list[str]:
    """The changed paths that the policy's and the harness's versions replace."""
    return [path for path in changed_paths if is_within(path, (CONFIG_FILE_NAME, *config.harness))]


def find_overridden_sources(config: Config, changed_paths: list[str]) -> list[str]:
    """The changed paths that a harness directory covers, but that look like code under test."""
    arguments = " ".join(word for suite in config.suites.values() for word in suite.command)
    directories = [path for path in config.harness if not _HARNESS_NAME.search(path)]
    return [
        path
        for path in changed_paths
        if is_within(path, directories)
        and _SOURCE_FILE.fullmatch(path)
        and not _HARNESS_NAME.search(path)
        and path not in config.harness
        and PurePosixPath(path).name not in arguments
    ]


def format_paths(paths: list[str]) -> str:
    names = ", ".join(paths[:5]).encode(errors="replace").decode()
    return f"{names} and {len(paths) - 5} more" if len(paths) > 5 else names
