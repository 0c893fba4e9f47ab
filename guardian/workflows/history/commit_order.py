"""The order of measured commits: by first-parent ancestry where git has them, else by time."""

import polars as pl

from guardian.stats.breakpoints import MIN_SEGMENT_LENGTH
from guardian.workflows.history.ancestry import Ancestry

_TIME_ORDER = ("time", "measured_at", "stored_at", "attempt_id")


def order_attempts(
    attempts: pl.DataFrame, ancestry: Ancestry | None, keep_branches: bool = False
) -> pl.DataFrame:
    """Sort attempts, oldest first, and add the columns that depend on ancestry.

    - `full_commit`: the commit's full id, or null if git does not have it.
    - `is_merged`: the base branch reaches the commit.
    - `is_side_commit`: its own branch reaches it, but not by first parents. Such a commit lacks
      the changes that were made meanwhile, so it is no point of that branch's series.

    Unless `keep_branches` is set, a first parent of the base branch is assigned to that branch.
    """
    full_ids = (
        ancestry.resolve_objects(attempts["commit"].drop_nulls().unique()) if ancestry else {}
    )
    full_commit = pl.col("full_commit")
    attempts = attempts.with_columns(
        full_commit=pl.col("commit").replace_strict(full_ids, default=None, return_dtype=pl.String),
        is_merged=False,
        is_side_commit=False,
    )
    if not ancestry or not full_ids:
        return attempts.sort(*_TIME_ORDER)
    tips = ancestry.branch_tips
    base = ancestry.base_branch
    mainlines = {}
    if base in tips:
        commits = set(full_ids.values())
        mainlines[base] = ancestry.list_mainline(tips[base], commits)
        on_mainline = commits.intersection(mainlines[base])
        merged = on_mainline | ancestry.find_merged_commits(commits - on_mainline, tips[base])
        moves_to_base = full_commit.is_in(list(on_mainline)) & pl.lit(not keep_branches)
        attempts = attempts.with_columns(
            branch=pl.when(moves_to_base).then(pl.lit(base)).otherwise("branch"),
            is_merged=full_commit.is_in(list(merged)).fill_null(False),
        )
    known = attempts.drop_nulls("full_commit").group_by("branch").agg(full_commit.unique())
    positions = []
    for branch, branch_commits in known.rows():
        if branch in tips and len(branch_commits) > 1:
            commits = set(branch_commits)
            path = mainlines.get(branch) or ancestry.list_mainline(tips[branch], commits)
            positions += [(branch, *row) for row in _locate_commits(ancestry, path, commits)]
    schema = {"branch": pl.String, "full_commit": pl.String, "depth": pl.Int64, "side": pl.Boolean}
    attempts = attempts.join(
        pl.DataFrame(positions, schema, orient="row"), on=["branch", "full_commit"], how="left"
    )
    # Other commits are interleaved by time, so the times along a path are made monotonic.
    path_time = pl.col("time").cum_max().over("branch", pl.col("depth").is_null(), order_by="depth")
    sort_time = pl.when(pl.col("depth").is_null()).then("time").otherwise(path_time)
    return (
        attempts.with_columns(is_side_commit=pl.col("side").fill_null(False))
        .sort(sort_time, "depth", *_TIME_ORDER)
        .drop("depth", "side")
    )


def _locate_commits(
    ancestry: Ancestry, mainline: list[str], commits: set[str]
) -> list[tuple[str, int | None, bool]]:
    """Rows of (commit, position on the path, is a side commit), for the commits of a branch."""
    side_commits = ancestry.find_merged_commits(commits - set(mainline), mainline[-1:])
    mainline_count = len(commits.intersection(mainline))
    if mainline_count < min(MIN_SEGMENT_LENGTH, len(side_commits)):
        # Only the merged commits were measured, so there is no first-parent series to show.
        mainline = ancestry.list_topologically(mainline[-1])
        side_commits = set()
    return [
        *((commit, depth, False) for depth, commit in enumerate(mainline) if commit in commits),
        *((commit, None, True) for commit in side_commits),
    ]
