"""History: each metric's trend, worst first, with its noise and its change points."""

import polars as pl
import streamlit as st

from guardian.dashboard import data, history_view, navigation, url_state, widgets
from guardian.dashboard.history_view import RECENT_COMMIT_COUNT, SERIES_PARAMETERS, SeriesRow
from guardian.dashboard.run_index import format_location
from guardian.dashboard.series_widgets import show_series
from guardian.model.next_action import NextAction
from guardian.model.text import format_count
from guardian.rendering import html
from guardian.workflows.history.actions import list_exclusions
from guardian.workflows.history.records import History

MAX_EXCLUSIONS = 20


def select_series(recent: History) -> tuple[SeriesRow, str | None]:
    """The worst series that matches the URL, and the `branch` argument that loads it."""
    parameters = {key: st.query_params[key] for key in SERIES_PARAMETERS if key in st.query_params}
    name = parameters.pop("metric", None)
    # A merged or short branch has a history only when it is asked for by name.
    for branch in dict.fromkeys((None, parameters.get("branch"))):
        candidates = data.load_history(name, branch).series
        is_literal_name = name in candidates["name"]  # otherwise an alias or a pattern
        filters = parameters | {"metric": str(name)} if is_literal_name else parameters
        matches = history_view.filter_series(candidates, filters)
        if matches.height:
            return history_view.rank_series(matches).row(0, named=True), branch
    st.warning("No history matches this link. Showing the worst metric instead.")
    return history_view.rank_series(recent.series).row(0, named=True), None


def show_exclusions() -> None:
    if exclusions := data.call_cached(list_exclusions, data.get_lake()):
        with st.expander(f"{format_count(len(exclusions), 'run')} excluded from history"):
            for exclusion in exclusions[:MAX_EXCLUSIONS]:
                widgets.show_fragment("exclusion", exclusion=exclusion)
                widgets.show_actions([exclusion.undo])


def show_series_list(recent: History, selected: SeriesRow) -> None:
    st.subheader("All metrics, worst first", anchor=False)
    with st.container(width=420):
        search = url_state.enter_search("Find a metric, branch or machine")
    matches = history_view.rank_series(recent.series)
    if search:
        matches = matches.filter(
            pl.Series(
                url_state.matches_search(search, name, format_location(branch, machine))
                for name, branch, machine in matches.select("name", "branch", "machine").rows()
            )
        )
    list_state = {key: st.query_params[key] for key in ("search", "page") if key in st.query_params}

    def show_rows(offset: int, size: int) -> None:
        rows = matches.slice(offset, size)
        widgets.show_html(
            history_view.render_series_table(recent, rows, True, selected, list_state)
        )

    if matches.is_empty():
        st.caption("No metric matches.")
        return
    url_state.paginate(matches.height, show_rows)
    if max(matches["commits"]) >= RECENT_COMMIT_COUNT:
        st.caption(f"The list covers the last {RECENT_COMMIT_COUNT:,} commits. The chart has all.")


navigation.ensure_navigation()
data.watch_lake()
st.title("History", anchor=False)
recent_history = data.load_history()
if recent_history.series.is_empty():
    show_exclusions()
    description = "There is no history yet. It comes from gates, and from results that you import"
    widgets.show_next_actions(NextAction(description, ("guardian", "ingest", "--help")))
else:
    notes = html.render_paragraphs(recent_history.notes, muted=True)
    widgets.show_html(history_view.render_history_banner(recent_history), notes)
    selected_series, selected_branch = select_series(recent_history)
    with st.container(border=True):
        show_series(history_view.get_series_parameters(selected_series), selected_branch)
    show_exclusions()
    show_series_list(recent_history, selected_series)
    export = ("guardian", "export", "--output", "history.html")
    widgets.show_next_actions(NextAction("Share the history as one file", export))
