"""A repair, loop, cycle or ledger on a page, attempt by attempt."""

import polars as pl
import streamlit as st

from guardian import charts
from guardian.dashboard import url_state, widgets
from guardian.lake import Lake
from guardian.model.run import Attempt, Run
from guardian.workflows.optimization import html_report

_WINDOW_SIZE = 12  # attempts that are listed around the selected one


def show_trajectory(lake: Lake, run: Run, attempts: list[Attempt], from_start: bool) -> None:
    """The selected attempt is the one in the URL, else the last or, `from_start`, the first."""
    rows = html_report.build_attempt_table(run, attempts)
    if rows.is_empty():
        widgets.show_html(*html_report.render_summary(run, attempts))
        return
    numbers = rows["number"].to_list()
    indexes = {str(number): index for index, number in enumerate(numbers)}
    default_index = 0 if from_start else len(numbers) - 1
    index = indexes.get(st.query_params.get("attempt", ""), default_index)
    number = numbers[index]
    segment = rows["segment"][index]
    _show_segment_selector(run, rows, segment)
    widgets.show_html(*html_report.render_summary(run, attempts, segment))
    chart = charts.trajectory(run, attempts, segment, number)
    widgets.show_clickable_chart(chart, "attempt", f"trajectory {number}", _select_attempt)

    list_column, detail_column = st.columns([2, 3], gap="medium")
    with list_column:
        with st.container(horizontal=True):
            _show_step_button("Previous attempt", "arrow_back", numbers, index - 1)
            _show_step_button("Next attempt", "arrow_forward", numbers, index + 1)
        offset = max(0, min(index - _WINDOW_SIZE // 2, len(numbers) - _WINDOW_SIZE))
        widgets.show_fragment(
            "attempts",
            rows=rows.slice(offset, _WINDOW_SIZE).to_dicts(),
            get_url=lambda other: url_state.build_url(attempt=other),
            selected=number,
        )
    attempt = next(attempt for attempt in attempts if attempt.number == number)
    with detail_column.container(border=True):
        widgets.show_html(*html_report.render_attempt(attempt, read_attempt_files(lake, attempt)))


def read_attempt_files(lake: Lake, attempt: Attempt) -> dict[str, bytes]:
    return {name: lake.blob(digest) for name, digest in attempt.files.items()}


def _select_attempt(number: int) -> None:
    url_state.set_parameters(attempt=str(number))


def _show_step_button(label: str, icon: str, numbers: list[int], target_index: int) -> None:
    st.button(
        label,
        icon=f":material/{icon}:",
        disabled=not 0 <= target_index < len(numbers),
        on_click=lambda: _select_attempt(numbers[target_index]),
    )


def _show_segment_selector(run: Run, rows: pl.DataFrame, segment: int) -> None:
    """Values in different segments cannot be compared, so each has a chart of its own."""
    first_attempts = rows.group_by("segment", maintain_order=True).agg(pl.first("number"))
    first_numbers = dict(first_attempts.rows())
    if len(first_numbers) < 2:
        return
    key = f"segment {segment}"

    def format_segment(other: int) -> str:
        return f"{other}: {html_report.get_segment_goal(run, other).metric or 'no metric'}"

    st.selectbox(
        "Segment",
        first_numbers,
        list(first_numbers).index(segment),
        format_segment,
        key=key,
        on_change=lambda: _select_attempt(first_numbers[st.session_state[key]]),
    )
