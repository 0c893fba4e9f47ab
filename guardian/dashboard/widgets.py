"""The elements that pages are made of. A user's text reaches the browser only through these."""

import base64
import secrets
import shlex
from collections.abc import Callable, Iterable
from itertools import cycle, groupby
from pathlib import Path
from typing import Any, Literal

import streamlit as st
from markupsafe import Markup

from guardian.dashboard import data
from guardian.model.next_action import NextAction
from guardian.model.text import escape_multiline_text
from guardian.rendering import chart_theme, html
from guardian.rendering.chart_theme import Chart
from guardian.rendering.templating import escape_markdown, format_markdown_message

ChartSpec = dict[str, Any]

_FRAGMENT_SCRIPT = Path(__file__).with_name("fragment.js").read_text("utf-8")
_DOWNLOAD_SCRIPT = Path(__file__).with_name("download.js").read_text("utf-8")
_CHART_CONFIG = {
    "axisX": {"labelOverlap": "greedy", "labelSeparation": 8},
    "axisY": {"labelLimit": {"expr": f"containerSize()[0] * {chart_theme.MAX_LABEL_FRACTION}"}},
    "legend": {
        "columns": {"expr": f"floor(containerSize()[0] / {chart_theme.LEGEND_COLUMN_WIDTH})"}
    },
}


def show_html(*fragments: Markup) -> None:
    """Show fragments from `rendering.html`. They need a component, because st.html drops SVG."""
    mount = st.components.v2.component(
        "guardian_fragment",
        html='<div class="guardian"></div>',
        css=html.read_stylesheet(),
        js=_FRAGMENT_SCRIPT,
    )
    mount(data="".join(fragments))


def show_fragment(name: str, /, **values: Any) -> None:
    show_html(html.render_fragment(name, linked=True, **values))


def build_chart_spec(chart: Chart) -> ChartSpec:
    """The form of a chart that is worth caching: Altair takes long to produce it."""
    return chart.to_dict(validate=False) | {"config": _CHART_CONFIG}


def show_chart(chart: Chart | ChartSpec, **options: Any) -> Any:
    spec = dict(chart) if isinstance(chart, dict) else build_chart_spec(chart)
    return st.vega_lite_chart(spec, width="stretch", **options)


def show_clickable_chart(
    chart: Chart | ChartSpec, field: str, key: str, handle_click: Callable[[Any], None]
) -> None:
    """Call `handle_click` with the `field` of a mark that is clicked, before the next rerun."""

    def handle_selection() -> None:
        if points := st.session_state[key]["selection"].get("clicked"):
            handle_click(points[0][field])

    show_chart(chart, key=key, on_select=handle_selection)


def show_blocks(blocks: Iterable[Markup | ChartSpec]) -> None:
    """Fragments and charts in order. Consecutive charts fill two columns."""
    for is_fragment, group in groupby(blocks, lambda block: isinstance(block, Markup)):
        items: list[Any] = list(group)
        if is_fragment:
            show_html(*items)
            continue
        for column, spec in zip(cycle(st.columns(min(2, len(items)), gap="large")), items):
            with column:
                show_chart(spec)


def show_error(error: Exception) -> None:
    st.error(format_markdown_message(str(error)))


def show_actions(actions: Iterable[NextAction]) -> None:
    """Each action's description, and its command with the --lake that it needs."""
    for action in actions:
        description, command = action.with_lake(data.get_lake_option())
        with st.container(gap="xsmall"):
            st.markdown(format_markdown_message(description + (":" if command else "")))
            if command:
                st.code(escape_multiline_text(shlex.join(command)), language=None, wrap_lines=True)


def show_next_actions(*actions: NextAction, subject: str | None = None) -> None:
    """The section that ends a page. `subject` names the run that the actions are for."""
    heading = f"Next, for {subject}" if subject else "Next"
    needs_directory = any(action.command and "--help" not in action.command for action in actions)
    caption = f"in {data.get_project_root()}" if needs_directory else ""
    show_html(html.render_subheading(heading, caption))
    show_actions(actions)


def offer_download(
    label: str,
    file_name: str,
    build_content: Callable[[], bytes],
    button_type: Literal["primary", "secondary", "tertiary"] = "secondary",
) -> None:
    """A button whose click reruns the page and saves what `build_content` returns in that run.

    st.download_button would serve the previous run's content, and so ignore an input that was
    committed by the same click.
    """
    icon = ":material/download:"
    if st.button(escape_markdown(label), f"download {file_name}", icon=icon, type=button_type):
        content = base64.b64encode(build_content()).decode()
        mount = st.components.v2.component("guardian_download", js=_DOWNLOAD_SCRIPT)
        with st.container(key="hidden-download"):
            mount(data={"id": secrets.token_hex(), "name": file_name, "content": content})
