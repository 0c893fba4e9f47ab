"""Explore: read-only SQL over the lake, and its integrity."""

import polars as pl
import streamlit as st

from guardian import charts
from guardian.dashboard import data, navigation, url_state, widgets
from guardian.lake import Lake
from guardian.model.errors import GuardianError
from guardian.model.next_action import NextAction
from guardian.model.text import escape_control_characters, escape_multiline_text, format_count
from guardian.rendering import html
from guardian.rendering.downloads import to_csv, to_parquet

MAX_ROWS = 100_000
TIMEOUT_SECONDS = 20
MAX_LISTED_PROBLEMS = 20
CHART_PARAMETERS = ("x", "y", "color")
NO_COLUMN = "(none)"
EXAMPLES = {
    "Runs by kind": "SELECT kind, count(*) AS runs\nFROM runs\nGROUP BY kind\nORDER BY runs DESC",
    "Worst regressions": (
        "SELECT name, change_percent, severity, evidence, started_at, run_id\nFROM verdicts\n"
        "WHERE verdict = 'regressed'\nORDER BY abs(change_percent) DESC\nLIMIT 20"
    ),
    "Noisiest metrics": (
        "SELECT name, 100 * avg((q3 - q1) / abs(value)) AS spread_percent\nFROM summaries\n"
        "WHERE n > 1 AND value <> 0\nGROUP BY name\nORDER BY spread_percent DESC\nLIMIT 20"
    ),
    "One metric over time": (
        "SELECT a.started_at, median(value) AS value,\n"
        "  concat_ws(', ', name, unit, branch, machine) AS series\n"
        "FROM summaries JOIN attempts a USING (attempt_id)\n"
        "WHERE name = (SELECT mode(name) FROM summaries) AND role IN ('result', 'current')\n"
        "GROUP BY ALL\nORDER BY a.started_at"
    ),
    "Decisions": (
        "SELECT decision, count(*) AS attempts\nFROM attempts\nWHERE decision IS NOT NULL\n"
        "GROUP BY decision\nORDER BY attempts DESC"
    ),
}


@st.cache_resource(max_entries=2, show_spinner="Running the query")
def run_query(_lake: Lake, query: str, location: str, checkpoint: str | None) -> pl.DataFrame:
    """A result can be large, so few are cached. `location` and `checkpoint` are cache keys."""
    return _lake.sql(query, limit=MAX_ROWS + 1, timeout=TIMEOUT_SECONDS)


def enter_query() -> str:
    """The query that the URL holds. An example or the form replaces it."""
    query = st.query_params.get("sql", next(iter(EXAMPLES.values())))

    def store_query(new_query: str) -> None:
        url_state.set_parameters(sql=new_query, **dict.fromkeys(CHART_PARAMETERS))

    example_key = f"example {query}"
    st.pills(
        "Examples",
        list(EXAMPLES),
        default=next((name for name in EXAMPLES if EXAMPLES[name] == query), None),
        key=example_key,
        on_change=lambda: store_query(EXAMPLES.get(st.session_state[example_key], query)),
    )
    editor_key = f"editor {query}"
    with st.form("query", border=False):
        st.text_area("One SELECT, in DuckDB's SQL", query, height=170, key=editor_key)
        st.form_submit_button(
            "Run",
            type="primary",
            icon=":material/play_arrow:",
            on_click=lambda: store_query(st.session_state[editor_key]),
        )
    return query


def show_result(lake: Lake, query: str) -> None:
    try:
        rows = run_query(lake, query, lake.location, lake.checkpoint())
    except GuardianError as error:
        st.error("The query did not run.")
        st.code(escape_multiline_text(str(error)), language=None)
        return
    if rows.height > MAX_ROWS:
        rows = rows.head(MAX_ROWS)
        st.warning(f"This and its downloads stop at {MAX_ROWS:,} rows. The command has no limit.")
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**{format_count(rows.height, 'row')}**", width="stretch")
        widgets.offer_download("CSV", "query.csv", lambda: to_csv(rows))
        widgets.offer_download("Parquet", "query.parquet", lambda: to_parquet(rows))
    st.dataframe(rows, hide_index=True, lazy=True)
    show_chart(rows)
    # After `--`, a query that starts with a comment is not read as an option.
    separator = ("--",) if query.startswith("-") else ()
    command = ("guardian", "lake", "sql", "--json", *separator, query)
    widgets.show_next_actions(NextAction("Run it from a script", command))


def show_chart(rows: pl.DataFrame) -> None:
    numeric_columns = [name for name, dtype in rows.schema.items() if dtype.is_numeric()]
    scalar_columns = [name for name, dtype in rows.schema.items() if not dtype.is_nested()]
    if not numeric_columns or rows.is_empty():
        return
    x_column, y_column, color_column = st.columns(3)
    with x_column:
        x = url_state.select_option("Chart by", scalar_columns, "x")
    with y_column:
        y = url_state.select_option("Value", sorted(numeric_columns, key=x.__eq__), "y")
    # Dots and lines are grouped by the first text column, so that separate series stay apart.
    text_columns = [name for name, dtype in rows.schema.items() if dtype == pl.String]
    default = text_columns[0] if text_columns and x not in text_columns else NO_COLUMN
    options = [NO_COLUMN, *scalar_columns]
    with color_column:
        color = url_state.select_option(
            "Color", options, "color", escape_control_characters, (), options.index(default)
        )
    widgets.show_chart(charts.quick(rows, x, y, None if color == NO_COLUMN else color))


def show_integrity(lake: Lake) -> None:
    checkpoint = lake.checkpoint()
    if not checkpoint:
        st.markdown("The lake is empty.")
        return
    st.caption("Keep this checkpoint elsewhere, to prove later that nothing was dropped.")
    st.code(checkpoint, language=None, wrap_lines=True)
    if not st.button("Verify every file and row", icon=":material/verified_user:"):
        return
    with st.spinner("Verifying"):
        result = lake.verify()
    counts = f"{format_count(result.commits, 'commit')}, {format_count(result.rows, 'row')}"
    headline = "Intact" if result.ok else format_count(len(result.problems), "problem")
    problems = result.problems[:MAX_LISTED_PROBLEMS]
    widgets.show_html(
        html.render_banner("good" if result.ok else "bad", headline, counts),
        html.render_paragraphs(f"{problem.file} {problem.fault}" for problem in problems),
    )


navigation.ensure_navigation()
st.title("Explore", anchor=False)
query_column, side_column = st.columns([5, 2], gap="medium")
with side_column.card("Views", height="content"):
    widgets.show_fragment("schema", schema=data.call_cached(Lake.schema, data.get_lake()))
with side_column.card("Integrity", height="content"):
    show_integrity(data.get_lake())
with query_column:
    show_result(data.get_lake(), enter_query())
