"""Lists the commits and runs whose stored results can be compared."""

from typing import NamedTuple

from guardian.dashboard.run_index import format_location
from guardian.lake import Lake

_MAX_RESULTS = 500


class StoredResult(NamedTuple):
    """`reference` is a commit, or a run id where the result has no commit."""

    reference: str
    label: str
    location: str


def list_results(lake: Lake) -> list[StoredResult]:
    """The newest results, with those of a commit first."""
    rows = lake.sql(
        """SELECT coalesce(a.commit, run_id) AS reference, max(a.started_at) AS time,
            max(a.branch), max(a.machine), max(title) FILTER (a.commit IS NULL) AS run_title
        FROM attempts a JOIN runs USING (run_id)
        WHERE role IN ('result', 'current')
        GROUP BY ALL ORDER BY run_title IS NOT NULL, time DESC""",
        limit=_MAX_RESULTS,
    )
    return [
        StoredResult(
            reference,
            ", ".join(filter(None, (reference[:10], title or branch, f"{time:%Y-%m-%d}"))),
            format_location(branch, machine),
        )
        for reference, time, branch, machine, title in rows.rows()
    ]


def choose_default_pair(results: list[StoredResult]) -> tuple[str, str]:
    """The first result that has an earlier one from its branch and machine, and that one."""
    latest_by_location: dict[str, str] = {}
    for result in results:
        if result.location in latest_by_location:
            return result.reference, latest_by_location[result.location]
        latest_by_location[result.location] = result.reference
    return results[-1].reference, results[0].reference
