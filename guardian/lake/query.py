"""SQL over the lake's files, in an in-memory DuckDB that has access to nothing else."""

import glob
import json
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import Any

import duckdb
import polars as pl

from guardian.lake.tables import TABLES
from guardian.model.errors import GuardianError

MEMORY_LIMIT = "2GB"
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
}
_SQL_TYPES = {
    pl.String: "VARCHAR",
    pl.Int32: "INTEGER",
    pl.Int64: "BIGINT",
    pl.Float64: "DOUBLE",
    pl.Boolean: "BOOLEAN",
    pl.Datetime: "TIMESTAMPTZ",
}
# An allowlist, because others have side effects: enable_profiling can write a file.
_TABLE_FUNCTIONS = ("range", "generate_series", "unnest", "json_each", "json_tree")
_METRIC_JSON_TYPES = {
    **dict.fromkeys(("name", "unit", "direction", "verdict", "severity", "evidence"), "VARCHAR"),
    **dict.fromkeys(("baseline", "current", "change_percent", "threshold_percent"), "DOUBLE"),
    **{"interval_percent": "DOUBLE[]", "pairs": "INTEGER", "note": "VARCHAR"},
}
_ALL_ROWS = "SELECT {columns} FROM {rows}"
# {view: (the table that it reads, its definition)}
VIEWS = {
    "runs": (
        "runs",
        """SELECT {columns} FROM {rows} QUALIFY row_number() OVER
        (PARTITION BY run_id ORDER BY sequence DESC, stored_at DESC, batch DESC) = 1""",
    ),
    "run_events": ("runs", _ALL_ROWS),
    "attempts": ("attempts", _ALL_ROWS),
    "measurements": ("measurements", _ALL_ROWS),
    "summaries": ("summaries", _ALL_ROWS),
    "verdicts": (
        "runs",
        """SELECT run_id, kind, started_at, commit, branch, machine, m.name, m.unit, m.direction,
        m.baseline, m.current, m.change_percent, m.interval_percent[1] AS low_percent,
        m.interval_percent[2] AS high_percent, m.threshold_percent, m.verdict, m.severity,
        m.evidence, m.pairs, m.note
        FROM (SELECT *, unnest(from_json(comparison, '{json_types}').metrics) AS m FROM runs)""",
    ),
    "profiles": ("profiles", _ALL_ROWS),
}
_READ_ONLY_MESSAGE = "The lake is read-only. Give a single SELECT statement."


def execute_query(
    get_paths: Callable[[str], list[str]],
    query: str,
    params: Sequence[Any] = (),
    limit: int | None = None,
    timeout: float | None = None,
) -> pl.DataFrame:
    """`get_paths` returns a table's files. It is called only for the tables that `query` reads."""
    with closing(duckdb.connect(config=_SETTINGS | {"memory_limit": MEMORY_LIMIT})) as connection:
        timer = threading.Timer(timeout or 0, connection.interrupt)
        try:
            views = _find_referenced_views(connection, query)
            _restrict_file_access(connection, _create_views(connection, views, get_paths))
            if timeout is not None:
                timer.start()
            try:
                rows = connection.sql(_strip_terminator(query), params=list(params) or None)
                return _convert_to_frame(rows if limit is None else rows.limit(limit))
            except duckdb.BinderException, duckdb.CatalogException:
                connection.execute(query, params)  # raises the same error with its line and column
                raise
        except (duckdb.Error, pl.exceptions.PolarsError, UnicodeError) as error:
            exceeded_timeout = timeout if timer.finished.is_set() else None
            raise GuardianError(_format_query_error(error, exceeded_timeout)) from None
        finally:
            timer.cancel()


def describe_views() -> dict[str, dict[str, str]]:
    """{view: {column: SQL type}}"""
    with closing(duckdb.connect(config=_SETTINGS)) as connection:
        _create_views(connection, VIEWS, lambda _: [])
        relations = {view: connection.view(view) for view in VIEWS}
        return {
            view: dict(zip(relation.columns, map(str, relation.types), strict=True))
            for view, relation in relations.items()
        }


def _find_referenced_views(connection: duckdb.DuckDBPyConnection, query: str) -> list[str]:
    """The views that `query` reads. Refuses anything but one SELECT without side effects."""
    statements = connection.extract_statements(query)
    if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
        # DuckDB expands a PIVOT without values to a CREATE TYPE and a SELECT.
        if statements and statements[0].type == duckdb.StatementType.MULTI:
            raise GuardianError("A PIVOT must list its values, as in: ON kind IN ('gate', 'ab').")
        raise GuardianError(_READ_ONLY_MESSAGE)
    table_names: set[str] = set()

    def visit_node(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("error"):  # a PRAGMA has the type SELECT, but no syntax tree
            raise GuardianError(_READ_ONLY_MESSAGE)
        if node.get("type") == "BASE_TABLE":
            table_names.add(node["table_name"].lower())
        if node.get("type") == "TABLE_FUNCTION":
            name = node["function"]["function_name"]
            if name.lower() not in _TABLE_FUNCTIONS:
                raise GuardianError(f"A query cannot use {name}(). Select from {', '.join(VIEWS)}.")
        return node

    [(syntax_tree,)] = connection.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
    json.loads(syntax_tree, object_hook=visit_node)
    if "verdicts" in table_names:
        table_names.add("runs")
    # A query that names no view may be SHOW TABLES.
    return [view for view in VIEWS if view in table_names] or list(VIEWS)


def _strip_terminator(query: str) -> str:
    """Remove a single statement's final semicolon and what follows, so that it can be nested."""
    encoded = query.encode()
    offsets = (
        offset for offset, _ in duckdb.tokenize(query) if offset and encoded[offset] == ord(";")
    )
    return encoded[: next(offsets, None)].decode()


def _create_views(
    connection: duckdb.DuckDBPyConnection,
    views: Iterable[str],
    get_paths: Callable[[str], list[str]],
) -> list[str]:
    """Returns the paths and patterns that the views read."""
    allowed_paths: list[str] = []
    for view in views:
        table, definition = VIEWS[view]
        paths = get_paths(table)
        patterns = [glob.escape(path) for path in paths]
        allowed_paths += paths + patterns
        query = definition.format(
            columns=", ".join(f'"{name}"' for name in TABLES[table].columns),
            rows=_format_table_source(table, patterns),
            json_types=json.dumps({"metrics": [_METRIC_JSON_TYPES]}),
        )
        connection.execute(f"CREATE VIEW {view} AS {query}")
    return allowed_paths


def _format_table_source(table: str, patterns: Sequence[str]) -> str:
    """A FROM clause with every column of `table`. One that an older file lacks is null."""
    types = {name: _SQL_TYPES[dtype.base_type()] for name, dtype in TABLES[table].schema.items()}
    if not patterns:
        nulls = ", ".join(f'NULL::{sql_type} AS "{name}"' for name, sql_type in types.items())
        return f"(SELECT {nulls} LIMIT 0)"
    fields = ", ".join(
        f"'{name}': {{name: '{name}', type: '{sql_type}', default_value: NULL}}"
        for name, sql_type in types.items()
    )
    options = f"schema = MAP {{{fields}}}, hive_partitioning = false"
    return f"read_parquet({_format_list_literal(patterns)}, {options})"


def _restrict_file_access(connection: duckdb.DuckDBPyConnection, paths: list[str]) -> None:
    connection.execute(
        f"SET TimeZone = 'UTC'; SET allowed_paths = {_format_list_literal(dict.fromkeys(paths))};"
        "SET enable_external_access = false; SET lock_configuration = true"
    )


def _format_list_literal(texts: Iterable[str]) -> str:
    return "[" + ", ".join("'" + text.replace("'", "''") + "'" for text in texts) + "]"


def _convert_to_frame(rows: duckdb.DuckDBPyRelation) -> pl.DataFrame:
    """Polars accepts neither duplicate names nor intervals, and sums should be integers."""
    names: list[str] = []
    expressions = []
    for position, (name, sql_type) in enumerate(zip(rows.columns, rows.types, strict=True), 1):
        while name in names:
            name += "_1"
        names.append(name)
        template = {"INTERVAL": "epoch({})", "HUGEINT": "{}::BIGINT"}.get(str(sql_type), "{}")
        quoted_name = name.replace('"', '""')
        expressions.append(f'{template.format(f"#{position}")} AS "{quoted_name}"')
    return pl.DataFrame(rows.project(", ".join(expressions)))


def _format_query_error(error: Exception, exceeded_timeout: float | None) -> str:
    if exceeded_timeout is not None:
        return f"The query was stopped after {exceeded_timeout:g} s. Narrow it with WHERE or LIMIT."
    if "Out of Memory" in str(error):
        return (
            f"The query exceeds the memory limit of {MEMORY_LIMIT}. Narrow it with WHERE or LIMIT."
        )
    if isinstance(error, duckdb.IOException) or ".parquet" in str(error):
        return f"The query failed: {error}\nCheck the lake with `guardian lake verify`."
    return f"The query failed: {error}\nList the views and columns with `guardian lake schema`."
