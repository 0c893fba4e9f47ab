"""Trajectories: repairs, loops, cycles and imported ledgers, attempt by attempt."""

import streamlit as st

from guardian.dashboard import data, navigation, run_widgets, widgets
from guardian.dashboard.run_index import TRAJECTORY_KINDS
from guardian.model.next_action import NextAction

navigation.ensure_navigation()
data.watch_lake()
if reference := st.query_params.get("run"):
    run_widgets.show_stored_run(reference, parent_page="trajectories")
else:
    st.title("Trajectories", anchor=False)
    st.caption(
        "Repairs, loops, cycles, imported ledgers and their audits. Open one to step through it."
    )
    if not run_widgets.show_run_list(kinds=TRAJECTORY_KINDS):
        widgets.show_next_actions(
            NextAction(
                "There is none yet. See how to start a loop", ("guardian", "loop", "--help")
            ),
            NextAction("Or how to import another tool's ledger", ("guardian", "ingest", "--help")),
        )
