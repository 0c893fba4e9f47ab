"""The list of pages, and the frame around them."""

from pathlib import Path

import streamlit as st

from guardian.bundled import BUNDLED
from guardian.dashboard import widgets
from guardian.model.errors import GuardianError

PAGES = {
    "overview": "Overview",
    "runs": "Runs",
    "history": "History",
    "compare": "Compare",
    "trajectories": "Trajectories",
    "experiments": "Experiments",
    "scenarios": "Scenario replay",
    "explore": "Explore",
}
_ASSET_DIRECTORY = Path(__file__).parent


def run_app() -> None:
    """Show the menu, and run the page that the URL names."""
    st.session_state["has_navigation"] = True
    st.set_page_config(page_icon=_ASSET_DIRECTORY / "logo.svg", layout="wide")
    st.logo(_ASSET_DIRECTORY / "logo.svg", size="large")
    st.html(_ASSET_DIRECTORY / "frame.css")
    pages = [st.Page(_get_script_path(name), title=title) for name, title in PAGES.items()]
    page = st.navigation(pages, position="top")
    st.set_page_config(page_title=f"{page.title} · Benchmark Guardian")
    try:
        page.run()
    except GuardianError as error:
        widgets.show_error(error)


def ensure_navigation() -> None:
    """Every page calls this first, because a deep link to a fresh server skips app.py."""
    if "has_navigation" not in st.session_state:
        run_app()
        st.stop()


def open_page(page: str, **parameters: str) -> None:
    st.switch_page(_get_script_path(page), query_params=parameters)


def _get_script_path(page: str) -> Path:
    return BUNDLED / "pages" / f"{page}.py"
