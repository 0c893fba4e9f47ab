"""The result of comparing two sides: a verdict a metric, and one readiness."""

from typing import Literal

lazy import polars as pl

import guardian
from guardian.model.hotspot import Hotspot
from guardian.model.record import Record, omit_default
from guardian.model.units import Direction

Verdict = Literal["regressed", "missing", "inconclusive", "waived", "improved", "new", "ok"]
Severity = Literal["low", "medium", "high", "critical"]
EvidenceType = Literal["single", "samples", "history", "paired", "exact"]
ScheduleName = Literal["sequential", "parallel", "shared-core"]
SIDES = ("baseline", "current")


class MetricComparison(Record):
    """One metric's verdict.

    `change_percent` is (current − baseline) / |baseline|, and None from a baseline of zero. For
    paired evidence it is the median change within pairs, and `current` is the baseline's median
    moved by that change, which leaves the machine's drift out. `interval_percent` bounds the change
    with 95% confidence. `note` says why a verdict is not the plain one, or what would settle it.

    `statistic` is what was judged of the samples within a launch, if not their median.
    `decided_by` names the stored series that gave the change, if not the metric's own.
    """

    name: str
    unit: str | None = None
    direction: Direction | None = None
    baseline: float | None = None
    current: float | None = None
    change_percent: float | None = None
    interval_percent: tuple[float, float] | None = None
    threshold_percent: float
    verdict: Verdict
    severity: Severity | None = None
    evidence: EvidenceType
    pairs: int | None = None
    note: str | None = None
    schedule: ScheduleName | None = omit_default(None)
    statistic: str | None = omit_default(None)
    decided_by: str | None = omit_default(None)


class CheckResult(Record):
    """A correctness command that was run on the current side. `output` is the end of a failure."""

    command: tuple[str, ...]
    passed: bool
    output: str = ""


class Readiness(Record):
    label: Literal["Ready", "Needs Review", "Block"]
    score: int


class RevisionRange(Record):
    """What a gate measured, and under whose rules. All commits are full ids.

    `base` is the merge base. `rules` is the commit that supplied the policy and the harness.
    With `uncommitted`, `head` is a snapshot of the working tree that no branch holds, and
    `untracked_files` are a part of it. `merged` is the head's merge onto the base, if that was
    measured in its place. `policy_override` names the options that replaced the base's policy.
    """

    base: str
    head: str
    rules: str
    uncommitted: bool = False
    commits: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    harness: tuple[str, ...] = ()
    sandboxed: bool
    version: str = guardian.__version__
    hotspots: tuple[Hotspot, ...] = ()
    policy_override: str | None = omit_default(None)
    untracked_files: tuple[str, ...] = omit_default(())
    merged: str | None = omit_default(None)
    profile_notes: tuple[str, ...] = omit_default(())


class ScheduleChoice(Record):
    """How the pairs were run, and the evidence for that choice. `mixed` differs by benchmark."""

    name: ScheduleName | Literal["mixed"]
    reason: str


class Comparison(Record):
    """The decision. `metrics` are ordered worst first.

    `failures` block whatever the metrics say: a crash, a timeout or a broken absolute limit.
    `unmeasured` says which parts of the change took no part, so that it cannot be Ready.
    `skipped_suites` have `paths` that the change does not touch.
    """

    run_id: str | None = None
    readiness: Readiness
    repair_required: bool
    metrics: tuple[MetricComparison, ...]
    checks: tuple[CheckResult, ...] = ()
    failures: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    change: RevisionRange | None = None
    schedule: ScheduleChoice | None = omit_default(None)
    unmeasured: tuple[str, ...] = omit_default(())
    skipped_suites: tuple[str, ...] = omit_default(())

    @property
    def exit_code(self) -> int:
        """0 when Ready, 1 when a repair is required, 3 when evidence is lacking."""
        return 1 if self.repair_required else 0 if self.readiness.label == "Ready" else 3

    def get_metrics(self, *verdicts: Verdict) -> list[MetricComparison]:
        return [metric for metric in self.metrics if metric.verdict in verdicts]

    def to_frame(self) -> pl.DataFrame:
        """One row a metric, with the interval as `low_percent` and `high_percent`."""
        rows = []
        for metric in self.metrics:
            low, high = metric.interval_percent or (None, None)
            rows.append(dict(metric) | {"low_percent": low, "high_percent": high})
        numbers = ("baseline", "current", "change_percent", "low_percent", "high_percent")
        schema = {
            **dict.fromkeys(("name", "unit", "direction"), pl.String),
            **dict.fromkeys((*numbers, "threshold_percent"), pl.Float64),
            **dict.fromkeys(("verdict", "severity", "evidence"), pl.String),
            "pairs": pl.Int64,
            **dict.fromkeys(("schedule", "statistic", "note"), pl.String),
        }
        return pl.DataFrame(rows, schema)

    def __str__(self) -> str:
        return guardian.to_text(self)

    def __repr__(self) -> str:
        return f"<Comparison: {str(self).partition('\n')[0]}>"

    def _repr_html_(self) -> str:
        return str(guardian.to_html(self, page=False))
