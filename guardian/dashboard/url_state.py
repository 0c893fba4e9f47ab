"""Controls whose value is a URL parameter, so that links, Reload and Back restore a view."""

from collections.abc import Callable, Sequence
from urllib.parse import urlencode

import streamlit as st

from guardian.model.text import escape_control_characters

PAGE_SIZE = 25


def read_parameters() -> dict[str, list[str]]:
    return {name: st.query_params.get_all(name) for name in st.query_params}


def build_url(**changes: object) -> str:
    """A link to this page with some parameters changed. None removes one."""
    merged = read_parameters() | changes
    parameters = {name: value for name, value in merged.items() if value is not None}
    return f"?{urlencode(parameters, doseq=True)}"


def set_parameters(**changes: str | list[str] | None) -> None:
    """Change parameters that no bound control owns. None removes one."""
    for name, value in changes.items():
        if value is None:
            st.query_params.pop(name, None)
        else:
            st.query_params[name] = value


def select_option(
    label: str,
    options: Sequence[str],
    parameter: str,
    format_option: Callable[[str], str] = escape_control_characters,
    dependent_parameters: Sequence[str] = (),
    default_index: int = 0,
) -> str:
    """A select box for `parameter`. A new selection removes the `dependent_parameters`."""
    requested = st.query_params.get(parameter)
    if requested is not None and requested not in options:
        st.warning(f"The {parameter} in this link is not here. Showing another.")
    index = options.index(requested) if requested in options else default_index
    key = f"select {parameter} {requested} {index}"

    def store_selection() -> None:
        set_parameters(**dict.fromkeys(dependent_parameters) | {parameter: st.session_state[key]})

    return st.selectbox(label, options, index, format_option, key=key, on_change=store_selection)


def enter_search(label: str, parameter: str = "search", placeholder: str | None = None) -> str:
    """A search box that applies while the user types."""
    return st.text_input(
        label, key=parameter, type="search", placeholder=placeholder, live=True, bind="query-params"
    )


def matches_search(search: str, *texts: str | None) -> bool:
    """Whether each word of `search` occurs in one of `texts`, in any order and letter case."""
    searched_text = " ".join(filter(None, texts)).casefold()
    return all(word in searched_text for word in search.casefold().split())


def paginate(
    row_count: int,
    show_rows: Callable[[int, int], None],
    page_size: int = PAGE_SIZE,
    parameter: str = "page",
) -> None:
    """Call `show_rows(offset, page_size)` for the current page, and show the page buttons."""
    page_count = max(1, -(-row_count // page_size))
    requested = st.query_params.get(parameter, "")
    page = int(requested) if requested.isdecimal() and 1 <= int(requested) <= page_count else 1
    key = f"paginate {parameter} {page} {page_count}"

    def store_page() -> None:
        set_parameters(**{parameter: str(st.session_state[key])})

    show_rows((page - 1) * page_size, page_size)
    if page_count > 1:
        st.pagination(page_count, default=page, key=key, on_change=store_page)
