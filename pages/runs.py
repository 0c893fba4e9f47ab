"""Runs: find a run, and see its verdict, its samples and its handoff files."""

import streamlit as st

from guardian.dashboard import data, navigation, run_widgets, url_state, widgets
from guardian.dashboard.run_index import list_filter_values
from guardian.model.next_action import NextAction


def show_search() -> None:
    st.title("Runs", anchor=False)
    killed_run_ids = data.list_killed_run_ids()
    all_kinds, all_outcomes = data.call_cached(list_filter_values, data.get_lake(), killed_run_ids)
    if not all_kinds:
        description = "No run is stored yet. See how to measure your branch"
        widgets.show_next_actions(NextAction(description, ("guardian", "gate", "--help")))
        return
    search_column, kind_column, outcome_column = st.columns([2, 1, 1])
    with search_column:
        placeholder = "Title, metric, commit, branch, machine or id"
        search = url_state.enter_search("Search", placeholder=placeholder)
    kinds = kind_column.multiselect("Kind", all_kinds, key="kind", bind="query-params")
    outcomes = outcome_column.multiselect(
        "Outcome", all_outcomes, key="outcome", bind="query-params"
    )
    if not run_widgets.show_run_list(search, kinds, outcomes):
        st.info("No run matches. Try fewer words, or clear a filter.")


navigation.ensure_navigation()
data.watch_lake()
if reference := st.query_params.get("run"):
    run_widgets.show_stored_run(reference, parent_page="runs")
else:
    show_search()
