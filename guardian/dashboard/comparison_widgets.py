"""A comparison on a page: the verdict, then the evidence and the handoff files in tabs."""

from collections.abc import Callable
from functools import partial

import polars as pl
import streamlit as st
from markupsafe import Markup

from guardian import charts
from guardian.config.run_configuration import RunConfiguration
from guardian.dashboard import url_state, widgets
from guardian.model.comparison import Comparison
from guardian.rendering import comparison_text, html
from guardian.rendering.downloads import to_csv, to_zip
from guardian.workflows.comparison import markdown_report
from guardian.workflows.comparison.contract import build_contract
from guardian.workflows.samples import build_sample_charts, select_evidence

_TABS = ("Overview", "Metrics", "Triage", "Contract", "Goal", "Handoff")
_MAX_OVERVIEW_ROWS = 10
_MAX_PREVIEW_LENGTH = 100_000
_LANGUAGES = {"md": "markdown", "json": "json", "yml": "yaml", "html": "html"}


def show_comparison(
    comparison: Comparison,
    configuration: RunConfiguration,
    load_samples: Callable[[], pl.DataFrame],
    build_handoff: Callable[[], dict[str, bytes]],
    profile: Markup | None = None,
) -> None:
    """`load_samples` returns the comparison's measurements. Only the open tab is computed."""
    widgets.show_fragment("verdict", comparison=comparison)
    contents: tuple[Callable[[], None], ...] = (
        partial(_show_overview, comparison, configuration, load_samples, profile),
        partial(show_metric_search, comparison, _build_metric_url),
        lambda: widgets.show_html(html.render_triage(comparison)),
        partial(_show_document, "repair_contract.md", comparison, configuration),
        partial(_show_document, "codex_repair_goal.md", comparison, configuration),
        lambda: _show_handoff(build_handoff()),
    )
    tabs = st.tabs(_TABS, key="tab", bind="query-params")
    for tab, show_content in zip(tabs, contents, strict=True):
        if tab.open:
            with tab:
                show_content()


def show_metric_search(comparison: Comparison, get_url: Callable[[str], str] | None = None) -> None:
    """All metrics, with a search box and a CSV download."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        search = url_state.enter_search("Find a metric")
        widgets.offer_download("CSV", "metrics.csv", lambda: to_csv(comparison.to_frame()))
    matches = [m for m in comparison.metrics if url_state.matches_search(search, m.name, m.verdict)]

    def show_rows(offset: int, size: int) -> None:
        widgets.show_fragment(
            "metrics",
            comparison=comparison,
            metrics=matches[offset : offset + size],
            omitted_summary="" if matches else "No metric matches.",
            get_url=get_url,
        )

    url_state.paginate(len(matches), show_rows)


def _build_metric_url(name: str) -> str:
    return url_state.build_url(metric=name, tab=None, search=None, page=None)


def _show_overview(
    comparison: Comparison,
    configuration: RunConfiguration,
    load_samples: Callable[[], pl.DataFrame],
    profile: Markup | None,
) -> None:
    """The most important metrics, and the samples of the one that the URL names."""
    metrics, omitted_summary = comparison_text.select_metrics(comparison, _MAX_OVERVIEW_ROWS)
    requested_name = st.query_params.get("metric")
    selected = next((m for m in comparison.metrics if m.name == requested_name), None)
    if requested_name and not selected:
        st.warning("The metric in this link is not in this run.")
    if selected and selected not in metrics:
        metrics = [selected, *metrics]
    selected = selected or next(iter(comparison.metrics), None)
    widgets.show_fragment(
        "metrics",
        comparison=comparison,
        metrics=metrics,
        omitted_summary=omitted_summary and f"{omitted_summary} The Metrics tab has them all.",
        get_url=_build_metric_url,
        selected=selected and selected.name,
    )
    if profile:
        widgets.show_html(profile)
    if not selected:
        return
    samples = load_samples()
    if select_evidence(samples, selected)["value"].count() <= 2:
        widgets.show_chart(charts.changes(comparison, _MAX_OVERVIEW_ROWS))
        return
    caption = "Click another metric for its own." if len(comparison.metrics) > 1 else ""
    widgets.show_html(html.render_subheading(f"The samples of {selected.name}", caption))
    sample_charts = build_sample_charts(samples, selected, configuration.config.policy)
    columns = st.columns(len(sample_charts))
    for column, (title, chart) in zip(columns, sample_charts.items(), strict=True):
        with column.card(title):
            widgets.show_chart(chart)


def _show_document(name: str, comparison: Comparison, configuration: RunConfiguration) -> None:
    text = markdown_report.render_document(name, build_contract(comparison, configuration))
    widgets.offer_download(name, name, text.encode)
    widgets.show_html(html.render_markdown(text))


def _show_handoff(files: dict[str, bytes]) -> None:
    button_column, preview_column = st.columns([2, 5])
    with button_column.container(gap=None):
        widgets.offer_download("All as a zip", "handoff.zip", partial(to_zip, files), "primary")
        for name in files:
            widgets.offer_download(name, name, partial(files.__getitem__, name), "tertiary")
    with preview_column:
        name = url_state.select_option("Read or copy", list(files), "file")
        text = files[name].decode(errors="replace")
        if len(text) > _MAX_PREVIEW_LENGTH:
            st.caption("This file is too long to show. Download it.")
        else:
            st.code(text, _LANGUAGES.get(name.rpartition(".")[2]), wrap_lines=True, height=420)
