"""Selecting history from the lake: one value per commit, for each metric, machine and branch."""

from collections.abc import Collection
from os import PathLike
from typing import NamedTuple, Self

import polars as pl

from guardian.lake import Lake
from guardian.workflows.history.ancestry import Ancestry
from guardian.workflows.history.annotations import Annotations
from guardian.workflows.history.commit_order import order_attempts

RECENT_COMMIT_COUNT = 100  # enough for a benchmark that runs on one commit in five
MACHINE_BRANCH_COLUMNS = ("machine", "branch")
SERIES_COLUMNS = ("name", "unit", *MACHINE_BRANCH_COLUMNS)
HISTORY_RUN_KINDS = ("result", "gate", "backfill", "curation")

# What identifies a point to a user: its commit, or its run if it has none.
POINT_KEY = pl.coalesce("commit", "run_id")


def match_label(column: str, value: str | None) -> pl.Expr:
    """A filter on `machine` or `branch`. None matches any value, and "" matches an unknown one."""
    return pl.lit(True) if value is None else pl.col(column).fill_null("") == value


def read_first_events(lake: Lake, kinds: Collection[str]) -> pl.DataFrame:
    """The first event of each run of these kinds, oldest first."""
    return lake.collect(
        lake.scan("runs")
        .filter(pl.col("kind").is_in(kinds), sequence=0)
        .select("run_id", "kind", "detail", measured_at="started_at")
        .sort("measured_at")
        .unique("run_id", keep="first", maintain_order=True)  # merged lakes may share a run
    )


class HistoryQuery(NamedTuple):
    """The attempts that make up history, oldest first, and the annotations in force.

    `all_attempts` also has the excluded attempts and the side commits. In both, `row` is the order
    of the attempts, and `position` is that of their commits on a branch. `runs` has the first event
    of every run of the kinds in HISTORY_RUN_KINDS that is not excluded.
    """

    lake: Lake
    ancestry: Ancestry | None
    annotations: Annotations
    runs: pl.DataFrame
    all_attempts: pl.DataFrame
    attempts: pl.DataFrame

    @classmethod
    def from_lake(
        cls, lake: Lake, repository: str | PathLike[str] | None = None, branch: str | None = None
    ) -> Self:
        """With a `branch` other than the base, commits keep the branch that they were stored on."""
        runs = read_first_events(lake, HISTORY_RUN_KINDS)
        annotations = Annotations.replay(runs)
        kind = pl.col("kind")
        # A gate's side without a branch is uncommitted work, or an arbitrary commit.
        is_point = (kind == "result") | ((kind == "gate") & pl.col("branch").is_not_null())
        attempts = (
            lake.scan("attempts")
            .select(
                "attempt_id", "run_id", "commit", "machine", "branch", "stored_at", "started_at"
            )
            .rename({"started_at": "time"})
            .join(runs.lazy(), on="run_id")
            .filter(is_point)
        )
        ancestry = Ancestry.discover(repository) if runs.height else None
        keep_branches = branch is not None and branch != (ancestry and ancestry.base_branch)
        commit_key = pl.coalesce("full_commit", "commit", "attempt_id")
        is_excluded = pl.col("run_id").is_in(annotations.excluded_run_ids)
        unordered = lake.collect(attempts if runs.height else attempts.clear())
        ordered = (
            order_attempts(unordered, ancestry, keep_branches)
            .with_row_index("row")
            .with_columns(first_row=pl.min("row").over("branch", commit_key))
            .with_columns(
                position=pl.col("first_row").rank("dense").over("branch", "is_side_commit"),
                machine_branch_id=pl.min("row").over(MACHINE_BRANCH_COLUMNS),
            )
            .drop("first_row")
        )
        active = ordered.filter(~is_excluded, ~pl.col("is_side_commit"))
        return cls(lake, ancestry, annotations, runs.filter(~is_excluded), ordered, active)

    def filter_attempts(self, *conditions: pl.Expr) -> Self:
        return self._replace(attempts=self.attempts.filter(*conditions))

    def list_metric_names(self) -> list[str]:
        """The name of every metric that has a value, after aliases."""
        names = self.scan_values(self.attempts).drop_nulls("value").select("name").unique()
        return sorted(self.lake.collect(names)["name"])

    def list_related_metrics(self, names: Collection[str]) -> list[str]:
        """The metrics of the latest ingested result that has any of `names`."""
        results = self._select_recent_attempts(RECENT_COMMIT_COUNT).filter(kind="result")
        matching = self.scan_values(results, names).drop_nulls("value").select(pl.max("row"))
        latest = results.filter(pl.col("row").eq_missing(self.lake.collect(matching).item()))
        related = self.scan_values(latest).drop_nulls("value").select("name")
        return self.lake.collect(related)["name"].to_list()

    def select_series(
        self, names: Collection[str] | None = None, last: int | None = None
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The series and their points, from the `last` commits of each machine and branch.

        Series have the id `series`, SERIES_COLUMNS, the `direction` that their source states, and
        `failed_positions`. Points have `series`, `index`, `position`, `commit`, `time`, `run_id`
        and `value`, in order. A commit with several results has their median, and the latest run.
        """
        attempts = self._select_recent_attempts(last)
        values = self.lake.collect(self.scan_values(attempts, names))
        keys = ["name", "machine_branch_id"]
        failures = (
            values.filter(pl.col("value").is_null(), pl.col("status") != "skipped")
            .group_by(keys)
            .agg(failed_positions=pl.col("position").unique())
        )
        labels = attempts.select("machine_branch_id", *MACHINE_BRANCH_COLUMNS).unique()
        grouped = (
            values.drop_nulls("value")
            .group_by(*keys, "unit")
            .agg("position", "row", "value", pl.max("direction"))
            .join(labels, on="machine_branch_id")
            .join(failures, on=keys, how="left")
            .sort(*keys, "unit")
            .with_row_index("series")
        )
        point_id = pl.col("series").cast(pl.UInt64) * 2**32 + pl.col("position")
        points = (
            grouped.select("series", "position", "row", "value")
            .explode("position", "row", "value")
            .with_columns(point_id=point_id)
        )
        if not points["point_id"].is_sorted():
            points = points.sort("point_id")
        if (points["point_id"].diff() == 0).any():
            points = points.group_by("point_id", maintain_order=True).agg(
                pl.first("series", "position"), pl.max("row"), pl.median("value")
            )
        labels = self.all_attempts.select("commit", "time", "run_id")[points["row"]]
        points = points.select(
            "series",
            pl.int_range(pl.len()).over("series").alias("index"),
            "position",
            *labels,
            "value",
        )
        return grouped.select("series", *SERIES_COLUMNS, "direction", "failed_positions"), points

    def scan_values(
        self, attempts: pl.DataFrame, names: Collection[str] | None = None
    ) -> pl.LazyFrame:
        """The summary of each metric of `attempts`, by its newest name. A failure has no value."""
        aliases = self.annotations.aliases
        values = self.lake.scan("summaries")
        if attempts.is_empty():
            values = values.clear()
        else:  # summaries are sorted by name and time, so these filters skip most row groups
            times = attempts["time"]
            values = values.filter(pl.col("started_at").is_between(times.min(), times.max()))
        if names is not None:
            name_set = set(names)
            former_names = [old for old, new in aliases.items() if new in name_set]
            values = values.filter(pl.col("name").is_in([*names, *former_names]))
        if "gate" in attempts["kind"]:  # a gate's drift rows compare other commits than its sides
            values = values.filter(~pl.col("name").str.contains(" [since ", literal=True))
        if aliases:
            values = values.with_columns(pl.col("name").replace(aliases))
        keys = attempts.lazy().select("attempt_id", "row", "position", "machine_branch_id")
        values = values.select("attempt_id", "name", "unit", "direction", "status", "value")
        return values.join(keys, on="attempt_id").drop("attempt_id")

    def _select_recent_attempts(self, commit_count: int | None) -> pl.DataFrame:
        if commit_count is None:
            return self.attempts
        age = pl.col("position").rank("dense", descending=True).over("machine_branch_id")
        return self.attempts.filter(age <= commit_count)
