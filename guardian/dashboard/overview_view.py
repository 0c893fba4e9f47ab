"""The overview as HTML fragments."""

from collections.abc import Iterator

from markupsafe import Markup

from guardian.dashboard import history_view
from guardian.dashboard.run_index import MAX_OVERVIEW_RUNS, Group, Overview, RunSummary
from guardian.model.status import StatusClass
from guardian.model.text import format_count
from guardian.rendering import html
from guardian.workflows.history.records import History

URGENT_GROUPS: tuple[Group, ...] = ("blocked", "regressed", "undecided")
_MAX_TABLE_ROWS = 8
_TILES: dict[Group, tuple[StatusClass, str]] = {
    "blocked": ("bad", "failed, or judged Block"),
    "regressed": ("bad", "worse than the threshold"),
    "undecided": ("warn", "need more evidence"),
    "running": ("info", "loops and repairs at work"),
    "improved": ("good", "better, or repaired"),
}


def render_overview(overview: Overview, history: History, linked: bool = False) -> list[Markup]:
    """The headline, a count for each group, and the runs and metrics in them."""

    def render_runs(title: str, runs: list[RunSummary]) -> Iterator[Markup]:
        if runs:
            yield _render_table_heading(title, len(runs))
            yield html.render_fragment("runs", runs=runs[:_MAX_TABLE_ROWS], linked=linked)

    regressed_series = history_view.select_regressed_series(history)
    fragments = [
        _render_banner(overview, regressed_series.height),
        html.render_tiles(_create_tile(overview, group) for group in _TILES),
        *render_runs("Running", overview.select_runs("running")),
        *render_runs("Needs attention", overview.select_runs(*URGENT_GROUPS)),
    ]
    if regressed_series.height:
        fragments += [
            _render_table_heading("Worse in history", regressed_series.height),
            history_view.render_series_table(history, regressed_series[:_MAX_TABLE_ROWS], linked),
        ]
    fragments += render_runs("Improved", overview.select_runs("improved"))
    fragments += render_runs("Other recent runs", overview.select_runs("other"))
    return fragments


def _render_banner(overview: Overview, regressed_series_count: int) -> Markup:
    counts = {group: len(overview.select_runs(group)) for group in URGENT_GROUPS}
    findings = [f"{count} {group}" for group, count in counts.items() if count]
    if regressed_series_count:
        findings.append(f"{format_count(regressed_series_count, 'metric')} worse in history")
    status_class: StatusClass = "warn" if findings else "good"
    if counts["blocked"] or counts["regressed"]:
        status_class = "bad"
    is_truncated = len(overview.latest_runs) == MAX_OVERVIEW_RUNS
    scope = f", for the newest {MAX_OVERVIEW_RUNS} changes" if is_truncated else ""
    run_count = format_count(overview.run_count, "run")
    detail = f"{run_count} stored. Only the latest run of each change counts here{scope}."
    return html.render_banner(
        status_class, ", ".join(findings) or "Nothing needs attention", detail
    )


def _create_tile(overview: Overview, group: Group) -> html.Tile:
    status_class, caption = _TILES[group]
    count = len(overview.select_runs(group))
    return html.Tile(group.capitalize(), str(count), caption, status_class if count else "plain")


def _render_table_heading(title: str, row_count: int) -> Markup:
    is_truncated = row_count > _MAX_TABLE_ROWS
    suffix = f": the first {_MAX_TABLE_ROWS} of {row_count:,}" if is_truncated else ""
    return html.render_heading(title + suffix)
