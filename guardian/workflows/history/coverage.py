"""Which series are listed, and which of them have ended or are failing."""

import polars as pl

from guardian.model.text import format_count, format_names
from guardian.stats.breakpoints import MIN_SEGMENT_LENGTH
from guardian.workflows.history.query import HistoryQuery, match_label

_MIN_BRANCH_COMMITS = 2 * MIN_SEGMENT_LENGTH  # a shorter series cannot show a step
_MIN_MISSED_COMMITS = 3


def add_series_status(
    series: pl.DataFrame, points: pl.DataFrame, attempts: pl.DataFrame
) -> pl.DataFrame:
    """Replace `failed_positions` with `status` and `status_note`.

    A series is `failing` if a later commit has a failure in place of a value. It has `ended` if
    the branch has gone on without it for more than twice its longest earlier gap.
    """
    position = pl.col("position").cast(pl.Int64)
    extents = points.group_by("series").agg(
        last_position=position.last(), max_gap=position.diff().max().fill_null(1)
    )
    tips = attempts.group_by("branch").agg(tip_position=position.max())
    failure_count = pl.col("failure_count")
    failures = (
        series.select("series", "failed_positions")
        .explode("failed_positions")
        .join(extents, on="series")
        .filter(pl.col("failed_positions") > pl.col("last_position"))
        .group_by("series")
        .len("failure_count")
    )
    missed_count = pl.col("tip_position") - pl.col("last_position")
    has_ended = (missed_count >= _MIN_MISSED_COMMITS) & (missed_count > 2 * pl.col("max_gap"))
    is_failing = failure_count.is_not_null()
    failing_note = (
        pl.when(failure_count == 1)
        .then(pl.lit("its latest result failed"))
        .otherwise(pl.format("its latest {} results failed", failure_count))
    )
    ended_note = pl.format("no result in the latest {} commits", missed_count)
    return (
        series.join(extents, on="series", maintain_order="left")
        .join(tips, on="branch", nulls_equal=True, maintain_order="left")
        .join(failures, on="series", how="left", maintain_order="left")
        .select(
            *series.drop("failed_positions").columns,
            status=pl.when(is_failing)
            .then(pl.lit("failing"))
            .when(has_ended)
            .then(pl.lit("ended")),
            status_note=pl.when(is_failing).then(failing_note).when(has_ended).then(ended_note),
        )
    )


def omit_branches(series: pl.DataFrame, paired: pl.DataFrame, query: HistoryQuery) -> pl.DataFrame:
    """Drop the series of merged and short branches, if the metric has a series on another.

    The base branch and the checked-out branch are always kept.
    """
    branches = (
        query.attempts.drop_nulls("branch")
        .group_by("branch", maintain_order=True)
        .agg(
            commit_count=pl.n_unique("position"),
            is_merged=pl.all("is_merged"),
            is_gate_only=(pl.col("kind") == "gate").all(),
        )
    )
    if branches.height < 2:
        return series
    ancestry = query.ancestry
    longest = branches.sort("commit_count", descending=True, maintain_order=True)["branch"][0]
    kept = [longest, "main", "master"]
    is_finished = pl.col("is_merged")
    if ancestry and ancestry.base_branch in branches["branch"].to_list():
        kept = [ancestry.base_branch, ancestry.current_branch or ancestry.base_branch]
        # A squash merge leaves no ancestry, but the branch is deleted afterward.
        is_deleted = ~pl.col("branch").is_in(list(ancestry.branch_tips))
        is_finished |= is_deleted & pl.col("is_gate_only")
    is_short = pl.col("commit_count") < _MIN_BRANCH_COMMITS
    omitted = branches.filter(is_finished | is_short, ~pl.col("branch").is_in(kept))["branch"]
    is_omitted = pl.col("branch").is_in(omitted.implode()).fill_null(False)
    listed_names = pl.concat([series.filter(~is_omitted)["name"], paired["name"]])
    return series.filter(~is_omitted | ~pl.col("name").is_in(listed_names.implode()))


def list_omissions(
    series: pl.DataFrame, listed: pl.DataFrame, query: HistoryQuery, branch: str | None
) -> tuple[str, ...]:
    """A sentence for each kind of stored result that history does not show."""
    notes = []
    omitted = series.join(listed, on="series", how="anti")["branch"].unique().sort()
    if len(omitted):
        count = f"{len(omitted):,} merged or short branch{'es' * (len(omitted) > 1)}"
        notes.append(f"Not listed: {count} ({format_names(omitted)}). Select one with --branch.")
    attempts = query.all_attempts.filter(match_label("branch", branch))
    if side_count := attempts.filter("is_side_commit")["full_commit"].n_unique():
        commits = format_count(side_count, "commit")
        notes.append(f"Not listed: {commits} of merged branches. History follows first parents.")
    is_excluded = pl.col("run_id").is_in(query.annotations.excluded_run_ids)
    if excluded_count := attempts.filter(is_excluded)["run_id"].n_unique():
        notes.append(f"Excluded: {format_count(excluded_count, 'run')}.")
    return tuple(notes)
