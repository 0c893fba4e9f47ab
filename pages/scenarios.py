"""Scenario replay: judge bundled or uploaded inputs again, or step through a recorded run."""

from functools import partial
from tempfile import TemporaryDirectory

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from guardian.config.loader import Config
from guardian.dashboard import data, input_widgets, navigation, run_widgets, url_state, widgets
from guardian.dashboard.comparison_widgets import show_comparison
from guardian.dashboard.input_widgets import EnteredResult
from guardian.lake import Lake, open_lake
from guardian.model.errors import GuardianError
from guardian.model.next_action import NextAction
from guardian.rendering import html
from guardian.workflows.comparison.compare import PreparedComparison, prepare_comparison
from guardian.workflows.comparison.compare_inputs import UploadedFile
from guardian.workflows.comparison.handoff_files import build_handoff_files
from guardian.workflows.demo.scenarios import Scenario, list_scenarios

SCENARIO_PARAMETERS = ("metric", "attempt", "threshold", "direction", "page")


@st.cache_resource(show_spinner=False)
def replay_once(_scenario: Scenario, name: str) -> tuple[Lake, str, TemporaryDirectory[str]]:
    """A recorded scenario in a lake of its own, which is deleted when the server stops."""
    directory = TemporaryDirectory(prefix="guardian-scenario-")
    lake = open_lake(directory.name)
    return lake, _scenario.replay(lake), directory


def show_description(scenario: Scenario) -> None:
    credit = html.render_paragraphs([scenario.credit], muted=True)
    widgets.show_html(html.render_paragraphs([scenario.summary]), credit)


def click_store_button() -> bool:
    return st.button("Store as a run", icon=":material/save:", help="Nothing is stored until then.")


def prepare_once(
    inputs: list[EnteredResult], config: Config, threshold: float, title: str | None
) -> PreparedComparison:
    """Equal inputs give the same record, so what is stored is what was shown, and only once."""
    directions = input_widgets.read_directions()
    key = (inputs, config, threshold, directions, title)
    if st.session_state.get("prepared_key") != key:
        baseline, current = (UploadedFile(side.content, side.name) for side in inputs)
        st.session_state["prepared"] = prepare_comparison(
            baseline,
            current,
            config,
            threshold=threshold,
            directions=directions,
            title=title,
            lake=data.get_lake(),
            directory=data.get_project_root(),
        )
        st.session_state["prepared_key"] = key
    prepared: PreparedComparison = st.session_state["prepared"]
    return prepared


def enter_inputs(scenario: Scenario, description: DeltaGenerator) -> PreparedComparison:
    """Uploads are judged under the project's policy, and the scenario's files under its own."""
    threshold_container = st.container()
    current_tab, baseline_tab, directions_tab = st.tabs(["Current", "Baseline", "Directions"])
    with baseline_tab:
        baseline = input_widgets.enter_result(scenario, "baseline")
    with current_tab:
        current = input_widgets.enter_result(scenario, "current")
    is_uploaded = baseline.is_uploaded or current.is_uploaded
    config = data.load_config() if is_uploaded else Config(policy=scenario.policy)
    default_threshold = config.policy.threshold
    with threshold_container:
        threshold = input_widgets.enter_threshold(default_threshold)
    is_edited = baseline.is_edited or current.is_edited or threshold != default_threshold
    is_original = not (is_uploaded or is_edited or input_widgets.read_directions())
    with description:
        if is_original:
            show_description(scenario)
        elif is_uploaded:
            st.markdown("Your own results, judged as `guardian compare` would in this project.")
        else:
            st.markdown("The scenario, with your changes.")
    default_title = scenario.title if is_original else None
    title = st.text_input("Title of the run", placeholder=default_title or "Optional")
    prepared = prepare_once([baseline, current], config, threshold, title.strip() or default_title)
    with directions_tab:
        input_widgets.show_direction_controls(prepared.comparison.metrics)
    return prepared


def show_editable_scenario(scenario: Scenario) -> None:
    description = st.container()
    result_column, input_column = st.columns([5, 2], gap="medium")
    try:
        with input_column.container(border=True):
            prepared = enter_inputs(scenario, description)
            is_store_requested = click_store_button()
    except GuardianError as error:
        with result_column:
            widgets.show_error(error)
        return
    comparison = prepared.comparison
    displayed_metrics = st.session_state.get("displayed_metrics")
    st.session_state["displayed_metrics"] = comparison.metrics
    if is_store_requested and displayed_metrics == comparison.metrics:
        with data.STORE_LOCK:
            run_id = prepared.store().run_id
        navigation.open_page("runs", run=str(run_id))
    if is_store_requested:
        input_column.warning("That click also changed the result. Check it, then store it.")
    with result_column:
        build_handoff = partial(build_handoff_files, comparison, prepared.configuration)
        show_comparison(
            comparison, prepared.configuration, lambda: prepared.measurements, build_handoff
        )
    command = ("guardian", "compare", "--help")
    widgets.show_next_actions(NextAction("See how to do this from the command line", command))


def show_recorded_scenario(scenario: Scenario) -> None:
    show_description(scenario)
    lake, run_id, _ = replay_once(scenario, scenario.name)
    run = lake.run(run_id)
    run_widgets.show_run(lake, run, lake.attempts(run_id), from_start=True)
    if click_store_button():
        navigation.open_page("runs", run=scenario.replay(data.get_lake()))
    command = ("guardian", run.kind, "--help")
    widgets.show_next_actions(NextAction("See how to run one of your own", command))


navigation.ensure_navigation()
scenarios = {scenario.name: scenario for scenario in list_scenarios()}
title_column, selector_column = st.columns([5, 2], gap="medium", vertical_alignment="bottom")
title_column.title("Scenario replay", anchor=False)
with selector_column:
    selected_name = url_state.select_option(
        "Scenario",
        list(scenarios),
        "scenario",
        lambda name: scenarios[name].title,
        SCENARIO_PARAMETERS,
    )
if scenarios[selected_name].is_recorded:
    show_recorded_scenario(scenarios[selected_name])
else:
    show_editable_scenario(scenarios[selected_name])
