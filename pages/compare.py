"""Compare: any two commits or runs in the lake, and what moved since a release."""

import streamlit as st

from guardian import charts
from guardian.dashboard import data, navigation, url_state, widgets
from guardian.dashboard.comparison_widgets import show_metric_search
from guardian.dashboard.result_index import StoredResult, choose_default_pair, list_results
from guardian.model.errors import GuardianError
from guardian.model.next_action import NextAction
from guardian.model.text import escape_control_characters
from guardian.rendering import html
from guardian.workflows.history.release import build_release_sections, summarize_release
from guardian.workflows.history.stored_comparison import compare_stored

MAX_CHARTED_METRICS = 15


def select_reference(label: str, parameter: str, labels: dict[str, str], default: str) -> str:
    """A listed result, or any commit, tag or run id that the user types."""
    reference = st.query_params.get(parameter, default)
    key = f"{parameter} {reference}"
    st.selectbox(
        label,
        [reference, *(other for other in labels if other != reference)],
        format_func=lambda option: escape_control_characters(labels.get(option) or option),
        key=key,
        accept_new_options=True,
        on_change=lambda: url_state.set_parameters(**{parameter: st.session_state[key]}),
    )
    return reference


def show_stored_comparison(results: list[StoredResult]) -> None:
    st.caption("Choose two results, or type a commit, a tag or a run id. Nothing is stored.")
    labels = {result.reference: result.label for result in results}
    default_baseline, default_current = choose_default_pair(results)
    baseline_column, current_column, machine_column = st.columns([2, 2, 1])
    with baseline_column:
        baseline = select_reference("Baseline", "baseline", labels, default_baseline)
    with current_column:
        current = select_reference("Current", "current", labels, default_current)
    machine = machine_column.text_input(
        "Machine", placeholder="Any that has both", key="machine", bind="query-params"
    )
    comparison = data.call_for_project(
        compare_stored,
        baseline,
        current,
        machine=machine or None,
    )
    widgets.show_fragment("verdict", comparison=comparison)
    show_metric_search(comparison)
    if comparison.metrics:
        widgets.show_chart(charts.changes(comparison, MAX_CHARTED_METRICS))


def show_release_summary() -> None:
    since = st.text_input(
        "Since", placeholder="The latest tag", key="since", bind="query-params", width=420
    )
    summary = data.call_for_project(summarize_release, since or None)
    widgets.show_html(*map(html.render_section, build_release_sections(summary)))


navigation.ensure_navigation()
data.watch_lake()
st.title("Compare", anchor=False)
if stored_results := data.call_cached(list_results, data.get_lake()):
    commits_tab, release_tab = st.tabs(["Two results", "Release"], key="tab", bind="query-params")
    with release_tab if release_tab.open else commits_tab:
        try:
            if release_tab.open:
                show_release_summary()
            else:
                show_stored_comparison(stored_results)
        except GuardianError as error:
            widgets.show_error(error)
else:
    description = "There is no result yet. They come from gates, and from files that you import"
    widgets.show_next_actions(NextAction(description, ("guardian", "ingest", "--help")))
