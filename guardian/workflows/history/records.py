"""What history consists of: series, their points, and their steps."""

import re
import shlex
from typing import Any, NamedTuple

import polars as pl


class History(NamedTuple):
    """Three frames that share the column `series`. `series` and `steps` are sorted worst first.

    Changes are in percent, and null from a level of zero. `worse` is null if the direction is
    unknown. A series' `harm` is the size of its worst step or drift that is not accepted, and its
    `status` is `failing`, `ended` or null. `notes` say what is not listed.
    """

    series: pl.DataFrame
    points: pl.DataFrame
    steps: pl.DataFrame
    notes: tuple[str, ...] = ()

    def group_change_points(self) -> list[dict[str, Any]]:
        """The steps grouped by commit, worst first.

        `commits` is the length of the range `good..bad`, which only a paired series knows.
        """
        key = pl.coalesce("bad", "run_id").alias("key")
        metric = pl.struct(
            *("name", "unit", "index", "before", "after", "change_percent", "interval_percent"),
            *("threshold_percent", "worse", "accepted", "accepted_by"),
        )
        groups = self.steps.group_by("machine", "branch", "good", key, maintain_order=True).agg(
            pl.first("bad", "run_id", "time", "commits"), metrics=metric
        )
        return groups.drop("key").to_dicts()

    def to_dict(self) -> dict[str, Any]:
        change_points = [
            group | {"bisect": format_bisect_command(group)} for group in self.group_change_points()
        ]
        document = {"series": self.series.drop("series").to_dicts(), "change_points": change_points}
        return document | ({"notes": self.notes} if self.notes else {})


def is_open_step(step: dict[str, Any]) -> bool:
    """Whether a step may be harmful, and is not accepted."""
    return step["worse"] is not False and not step["accepted"]


def build_bisect_command(group: dict[str, Any]) -> tuple[str, ...] | None:
    """The command that finds the commit behind a group's worst step, if that step is open."""
    step = group["metrics"][0]
    revisions = (group["good"] or "", group["bad"] or "")
    if not is_open_step(step) or not all(re.fullmatch(r"\w[\w.]*", item) for item in revisions):
        return None
    command = [
        "guardian",
        "bisect",
        *(item[:12] if len(item) >= 40 else item for item in revisions),
    ]
    command += ["--metric", step["name"]]
    # With a threshold near the step's size, a bisection's verdicts would be inconclusive.
    half_size = abs(step["change_percent"] or 0) / 2
    if 0 < half_size < step["threshold_percent"]:
        command += ["--threshold", f"{half_size:.2g}"]
    return tuple(command)


def format_bisect_command(group: dict[str, Any]) -> str | None:
    command = build_bisect_command(group)
    return shlex.join(command) if command else None
