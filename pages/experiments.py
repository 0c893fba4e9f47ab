"""Experiments: agents on the same tasks under several conditions, in pairs."""

import streamlit as st

from guardian.dashboard import data, navigation, run_widgets, url_state, widgets
from guardian.dashboard.run_index import find_runs
from guardian.lake import Lake
from guardian.model.next_action import NextAction
from guardian.model.text import escape_control_characters

MAX_EXPERIMENTS = 1000

navigation.ensure_navigation()
data.watch_lake()
lake = data.get_lake()
experiments, _ = data.call_cached(find_runs, lake, kinds=("experiment",), limit=MAX_EXPERIMENTS)
if experiments:
    reference = st.query_params.get("run", experiments[0].run_id)
    run_id = data.call_cached(Lake.run, lake, reference).run_id
    titles = {
        run.run_id: escape_control_characters(f"{run.title} ({run.run_id[:8]})")
        for run in experiments
    }
    if len(titles) > 1 and run_id in titles:
        if reference != run_id:
            url_state.set_parameters(run=run_id)
        with st.container(width=520):
            dependents = ("attempt", "page")
            url_state.select_option(
                "Experiment", list(titles), "run", titles.__getitem__, dependents
            )
    run_widgets.show_stored_run(run_id)
else:
    st.title("Experiments", anchor=False)
    description = (
        "There is none yet. An experiment gives an agent the same tasks under several conditions"
    )
    widgets.show_next_actions(NextAction(description, ("guardian", "experiment", "--help")))
