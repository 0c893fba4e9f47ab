"""Lists and searches runs, and groups the latest ones by the attention that they need."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

from guardian.lake import Lake
from guardian.model.comparison import MetricComparison
from guardian.model.run import Run
from guardian.model.status import classify_status
from guardian.workflows.optimization.run_lock import get_effective_status

Group = Literal["blocked", "regressed", "undecided", "running", "improved", "other"]

TRAJECTORY_KINDS = ("repair", "loop", "cycle", "ledger", "audit")
MAX_OVERVIEW_RUNS = 200
_NEWEST_FIRST = "ORDER BY started_at DESC, run_id"
# Every query starts with this. Its one parameter lists the ids of the killed runs.
_WITH_OUTCOMES = """WITH outcomes AS (SELECT *, CASE
    WHEN status = 'running' AND list_contains(?::VARCHAR[], run_id) THEN 'interrupted'
    WHEN status = 'done' THEN coalesce(label, status) ELSE status END AS outcome FROM runs)"""
# A run replaces an earlier one of its kind and origin only if this is equal. The default titles
# of `compare` and `live` runs are file and function names, which unrelated runs share.
_SUBJECT = """CASE
    WHEN kind IN ('compare', 'live') THEN coalesce(detail ->> '$.subject', run_id)
    WHEN kind = 'gate'
        THEN concat_ws(' ', coalesce(branch, title), comparison ->> '$.change.policy_override')
    ELSE concat_ws(' ', title, branch) END"""


class RunSummary(NamedTuple):
    """A row in a list of runs. `outcome` is the readiness label, or else the status."""

    run_id: str
    kind: str
    title: str
    origin: str
    outcome: str
    started_at: datetime
    branch: str | None
    machine: str | None
    worst_metric: MetricComparison | None

    @property
    def location(self) -> str:
        return format_location(self.branch, self.machine)

    @property
    def page(self) -> str:
        """The dashboard's page for this kind of run."""
        if self.kind in TRAJECTORY_KINDS:
            return "trajectories"
        return "experiments" if self.kind == "experiment" else "runs"

    @property
    def group(self) -> Group:
        verdict = self.worst_metric.verdict if self.worst_metric else None
        status_class = classify_status(self.outcome)
        if status_class == "info":
            return "running"
        if status_class == "bad":
            return "blocked"
        if verdict == "regressed":
            return "regressed"
        if self.outcome in ("Needs Review", "inconclusive", "interrupted", "incomplete"):
            return "undecided"
        return "improved" if verdict == "improved" or self.outcome == "verified" else "other"


class Overview(NamedTuple):
    """The latest run of each recent subject, newest first, and the number of stored runs."""

    latest_runs: list[RunSummary]
    run_count: int

    def select_runs(self, *groups: Group) -> list[RunSummary]:
        """The runs in `groups`, ordered by group."""
        return [run for group in groups for run in self.latest_runs if run.group == group]


def format_location(branch: str | None, machine: str | None) -> str:
    """Such as `main on ci-1`, without the parts that are unknown."""
    return " on ".join(filter(None, (branch, machine)))


def list_running_runs(lake: Lake) -> list[Run]:
    """The runs that are stored as running, whether or not their process still exists."""
    rows = lake.sql("SELECT run_id FROM runs WHERE status = 'running'")
    return [lake.run(run_id) for run_id in rows["run_id"]]


def select_killed_run_ids(running_runs: Sequence[Run], project_root: Path) -> tuple[str, ...]:
    return tuple(
        run.run_id for run in running_runs if get_effective_status(run, project_root) != "running"
    )


def resolve_run_status(run: Run, project_root: Path) -> Run:
    """`run`, with the status `interrupted` if its process was killed."""
    return run.model_copy(update={"status": get_effective_status(run, project_root)})


def load_overview(lake: Lake, killed_run_ids: Sequence[str] = ()) -> Overview:
    condition = f"""kind NOT IN ('result', 'curation') QUALIFY outcome IN ('running', 'waiting')
        OR row_number() OVER (PARTITION BY kind, origin, {_SUBJECT} {_NEWEST_FIRST}) = 1"""
    runs, _ = _query_runs(lake, condition, [list(killed_run_ids)], MAX_OVERVIEW_RUNS)
    return Overview(runs, lake.sql("SELECT count(*) FROM runs").item())


def list_filter_values(lake: Lake, killed_run_ids: Sequence[str]) -> tuple[list[str], list[str]]:
    """The kinds and the outcomes that the lake's runs have."""
    query = f"{_WITH_OUTCOMES} SELECT DISTINCT kind, outcome FROM outcomes"
    rows = lake.sql(query, [list(killed_run_ids)])
    return sorted(set(rows["kind"])), sorted(set(rows["outcome"]))


def find_runs(
    lake: Lake,
    search: str = "",
    kinds: Sequence[str] = (),
    outcomes: Sequence[str] = (),
    killed_run_ids: Sequence[str] = (),
    limit: int = 25,
    offset: int = 0,
) -> tuple[list[RunSummary], int]:
    """One page of the matching runs, newest first, and the number of all matches.

    Each word of `search` must occur in a column that the list shows, the commit or a metric's name.
    """
    conditions = ["true"]
    parameters: list[Any] = [list(killed_run_ids)]
    for word in search.lower().split():
        conditions.append(
            """(contains(lower(concat_ws(' ', run_id, title, kind, origin, outcome, commit,
                concat_ws(' on ', branch, machine))), ?)
            OR run_id IN (SELECT run_id FROM summaries WHERE contains(lower(name), ?)))"""
        )
        parameters += [word, word]
    for column, allowed_values in (("kind", kinds), ("outcome", outcomes)):
        if allowed_values:
            conditions.append(f"list_contains(?, {column})")
            parameters.append(list(allowed_values))
    return _query_runs(lake, " AND ".join(conditions), parameters, limit, offset)


def _query_runs(
    lake: Lake, condition: str, parameters: Sequence[Any], limit: int, offset: int = 0
) -> tuple[list[RunSummary], int]:
    # A comparison can be megabytes of JSON, so it is read only for the rows that are returned.
    rows = lake.sql(
        f"""{_WITH_OUTCOMES}, page AS (
            SELECT run_id, sequence, stored_at, outcome, count(*) OVER () AS match_count
            FROM outcomes WHERE {condition} {_NEWEST_FIRST} LIMIT {limit:d} OFFSET {offset:d}
        )
        SELECT run_id, kind, title, origin, outcome, started_at, branch, machine,
            comparison ->> '$.metrics[0]', match_count
        FROM page JOIN run_events USING (run_id, sequence, stored_at) {_NEWEST_FIRST}""",
        parameters,
    )
    runs = [
        RunSummary._make((*fields, metric and MetricComparison.model_validate_json(metric)))
        for *fields, metric, _ in rows.rows()
    ]
    return runs, rows["match_count"][0] if runs else 0
