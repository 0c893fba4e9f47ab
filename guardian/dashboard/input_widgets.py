"""The editor of a scenario's inputs: two results, a threshold and each metric's direction."""

import re
from typing import NamedTuple, get_args

import streamlit as st

from guardian.dashboard import url_state
from guardian.model.comparison import MetricComparison
from guardian.model.units import Direction
from guardian.rendering.templating import escape_markdown
from guardian.workflows.demo.scenarios import Scenario

_DIRECTION_LABELS = {"higher_is_worse": "Higher is worse", "lower_is_worse": "Lower is worse"}
_DIRECTION_PAGE_SIZE = 8
_NUMBER = re.compile(r"\d{1,15}(\.\d+)?(e[+-]\d\d)?")


class EnteredResult(NamedTuple):
    """One side's file, which is the scenario's own, an edit of it, or an upload."""

    content: bytes
    name: str
    is_edited: bool = False
    is_uploaded: bool = False


def enter_result(scenario: Scenario, side: str) -> EnteredResult:
    """An upload, or else the text of the scenario's `side`.json as the user has edited it."""
    name = f"{side}.json"
    key = f"{scenario.name} {side}"
    editor = st.container()
    upload = st.file_uploader(f"Or upload a {side} result, in any known format", key=f"{key} file")
    if upload:
        return EnteredResult(upload.getvalue(), upload.name, is_uploaded=True)
    original = (scenario.directory / name).read_text("utf-8")
    text = editor.text_area(
        name, original, height=170, key=key, label_visibility="collapsed", persist_state="session"
    )
    return EnteredResult(text.encode(errors="replace"), name, is_edited=text != original)


def enter_threshold(default: float) -> float:
    """The threshold in the URL, or else `default`."""
    requested = st.query_params.get("threshold", "")
    threshold = float(requested) if _NUMBER.fullmatch(requested) else float(default)
    key = f"threshold {threshold}"

    def store_threshold() -> None:
        url_state.set_parameters(threshold=f"{st.session_state[key]:.15g}")

    label = "Threshold, in percent"
    st.number_input(label, 0.0, None, threshold, 1.0, "%g", key, on_change=store_threshold)
    return threshold


def read_directions() -> dict[str, Direction]:
    """The directions in the URL, each written NAME=DIRECTION as for `compare --direction`."""
    pairs = (text.rpartition("=") for text in st.query_params.get_all("direction"))
    known = {direction: direction for direction in get_args(Direction)}
    return {name: known[direction] for name, _, direction in pairs if direction in known}


def show_direction_controls(metrics: tuple[MetricComparison, ...]) -> None:
    """A control for each metric. A change goes to the URL, where it outlives an invalid input."""
    matches = sorted(metrics, key=lambda metric: metric.name)
    if len(metrics) > _DIRECTION_PAGE_SIZE:
        search = url_state.enter_search("Find a metric's direction", "direction_search")
        matches = [metric for metric in matches if url_state.matches_search(search, metric.name)]

    def show_controls(offset: int, size: int) -> None:
        for metric in matches[offset : offset + size]:
            key = f"direction {metric.name} {metric.direction}"
            st.segmented_control(
                escape_markdown(metric.name),
                _DIRECTION_LABELS,
                default=metric.direction,
                required=True,
                format_func=_DIRECTION_LABELS.__getitem__,
                key=key,
                on_change=_store_direction,
                args=(metric.name, key),
            )

    url_state.paginate(len(matches), show_controls, _DIRECTION_PAGE_SIZE, "direction_page")


def _store_direction(name: str, key: str) -> None:
    directions = read_directions() | {name: st.session_state[key]}
    url_state.set_parameters(direction=["=".join(pair) for pair in directions.items()])
