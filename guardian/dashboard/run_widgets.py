"""Any stored run on a page, and the lists that lead to one."""

from collections.abc import Sequence
from functools import partial

import streamlit as st
from markupsafe import Markup

from guardian.config.run_configuration import RunConfiguration
from guardian.dashboard import data, experiment_view, run_view, url_state, widgets
from guardian.dashboard.comparison_widgets import show_comparison
from guardian.dashboard.next_actions import list_run_actions
from guardian.dashboard.run_index import RunSummary, find_runs, resolve_run_status
from guardian.dashboard.snapshot import export_snapshot
from guardian.dashboard.trajectory_widgets import read_attempt_files, show_trajectory
from guardian.lake import Lake
from guardian.model.run import Attempt, Run
from guardian.workflows.comparison.handoff import export_handoff_files

_TRIAL_PAGE_SIZE = 20


def show_run_list(search: str = "", kinds: Sequence[str] = (), outcomes: Sequence[str] = ()) -> int:
    """The matching runs, a page at a time. Returns the number of matches."""
    filters = (search, tuple(kinds), tuple(outcomes), data.list_killed_run_ids())

    def load_page(offset: int, size: int) -> tuple[list[RunSummary], int]:
        return data.call_cached(find_runs, data.get_lake(), *filters, size, offset)

    def show_rows(offset: int, size: int) -> None:
        widgets.show_fragment("runs", runs=load_page(offset, size)[0])

    _, match_count = load_page(0, url_state.PAGE_SIZE)
    if match_count:
        url_state.paginate(match_count, show_rows)
    return match_count


def show_stored_run(reference: str, parent_page: str = "") -> None:
    """A run of the dashboard's lake under its title, with its snapshot and its next actions."""
    lake = data.get_lake()
    project_root = data.get_project_root()
    run = resolve_run_status(data.call_cached(Lake.run, lake, reference), project_root)

    def build_snapshot() -> bytes:
        return export_snapshot(lake, run.run_id, project_root=project_root).encode()

    title_column, button_column = st.columns([3, 1], vertical_alignment="center")
    with title_column:
        widgets.show_fragment("run_title", run=run, parent_page=parent_page)
    with button_column.container(horizontal_alignment="right"):
        widgets.offer_download("Snapshot", f"guardian-{run.run_id[:8]}.html", build_snapshot)
    attempts = data.call_cached(Lake.attempts, lake, run.run_id)
    show_run(lake, run, attempts)
    widgets.show_next_actions(*list_run_actions(lake, run, attempts, project_root))


def show_run(lake: Lake, run: Run, attempts: list[Attempt], from_start: bool = False) -> None:
    """The contents of a run of any kind. `from_start` opens a trajectory at its first attempt."""
    if run_view.has_trajectory(run):
        if banner := data.call_cached(run_view.render_refutation, lake, run.run_id):
            widgets.show_html(banner)
        show_trajectory(lake, run, attempts, from_start)
    widgets.show_blocks(data.call_cached(_build_page_blocks, lake, run.run_id))
    if run.kind == "experiment" and attempts:
        _show_trials(lake, run, attempts)
    if comparison := run_view.get_verdict(run, attempts):
        show_comparison(
            comparison,
            RunConfiguration.from_run(run),
            partial(data.call_cached, run_view.load_samples, lake, run.run_id),
            partial(data.call_cached, export_handoff_files, lake, run.run_id),
            data.call_cached(run_view.render_profile, lake, run.run_id),
        )


def _build_page_blocks(lake: Lake, run_id: str) -> list[Markup | widgets.ChartSpec]:
    blocks = run_view.build_run_blocks(lake, lake.run(run_id), lake.attempts(run_id))
    return [b if isinstance(b, Markup) else widgets.build_chart_spec(b) for b in blocks]


def _show_trials(lake: Lake, run: Run, attempts: list[Attempt]) -> None:
    """An experiment's attempts in pairs, and the one that the URL names."""
    trials = experiment_view.sort_trials(run, attempts)
    requested_number = st.query_params.get("attempt")
    selected = next((a for a in trials if str(a.number) == requested_number), trials[0])
    measurements = data.call_cached(Lake.measurements, lake, run.run_id)

    def show_rows(offset: int, size: int) -> None:
        table = experiment_view.render_trial_table(
            trials[offset : offset + size],
            measurements,
            lambda number: url_state.build_url(attempt=number),
            selected.number,
        )
        widgets.show_html(table)

    st.subheader("Each attempt", anchor=False)
    url_state.paginate(len(trials), show_rows, _TRIAL_PAGE_SIZE)
    with st.container(border=True):
        files = read_attempt_files(lake, selected)
        widgets.show_html(*experiment_view.render_trial(selected, files))
