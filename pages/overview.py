"""Overview: what regressed, what improved, and what is running or blocked."""

import streamlit as st

from guardian.dashboard import data, navigation, widgets
from guardian.dashboard.next_actions import list_run_actions
from guardian.dashboard.overview_view import URGENT_GROUPS, render_overview
from guardian.dashboard.run_index import Overview, load_overview, resolve_run_status
from guardian.lake import Lake
from guardian.model.next_action import NextAction
from guardian.rendering.templating import format_code_span

FIRST_STEPS = {
    "Try the demo": NextAction("Gate a real slowdown in a small repository", ("guardian", "demo")),
    "Guard your project": NextAction("Find its benchmarks", ("guardian", "init")),
    "Bring your results": NextAction("Judge two result files", ("guardian", "compare", "--help")),
}


def show_welcome() -> None:
    st.title("Did this change really make it slower or faster?", anchor=False)
    st.markdown(f"No run is stored yet in {format_code_span(data.get_lake().location)}.")
    for column, (title, action) in zip(st.columns(3), FIRST_STEPS.items(), strict=True):
        with column.card(title):
            widgets.show_actions([action])
    if st.button("Replay a scenario here", type="primary", icon=":material/play_arrow:"):
        navigation.open_page("scenarios")


def show_most_urgent_actions(overview: Overview) -> None:
    urgent_runs = overview.select_runs(*URGENT_GROUPS)
    if not urgent_runs:
        export = ("guardian", "export", "--output", "overview.html")
        widgets.show_next_actions(NextAction("Share this page and the history as one file", export))
        return
    lake = data.get_lake()
    project_root = data.get_project_root()
    # A run with a measured regression has something to repair, so it goes first.
    run_id = min(urgent_runs, key=lambda summary: summary.worst_metric is None).run_id
    run = resolve_run_status(data.call_cached(Lake.run, lake, run_id), project_root)
    attempts = data.call_cached(Lake.attempts, lake, run_id)
    actions = list_run_actions(lake, run, attempts, project_root)
    widgets.show_next_actions(*actions, subject=run.title)


navigation.ensure_navigation()
data.watch_lake()
current_overview = data.call_cached(load_overview, data.get_lake(), data.list_killed_run_ids())
if current_overview.run_count:
    st.title("Overview", anchor=False)
    widgets.show_html(*render_overview(current_overview, data.load_history(), linked=True))
    show_most_urgent_actions(current_overview)
else:
    show_welcome()
