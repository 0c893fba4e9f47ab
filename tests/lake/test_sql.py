from pathlib import Path

import pytest

import guardian
from guardian.lake import Batch, open_lake
from guardian.lake import query as query_module
from guardian.model.errors import GuardianError
from tests.lake.conftest import VIEWS, create_batch


def test_runs_shows_the_latest_event_and_run_events_all(populated_lake):
    populated_lake.append(Batch([populated_lake.run("aa1").create_next_event(status="failed")]))
    query = "SELECT status FROM {} WHERE run_id = ? ORDER BY sequence"
    assert populated_lake.sql(query.format("runs"), ["aa1"]).rows() == [("failed",)]
    assert populated_lake.sql(query.format("run_events"), ["aa1"]).rows() == [
        ("done",),
        ("failed",),
    ]


def test_verdicts_has_one_row_per_judged_metric_of_the_latest_event(populated_lake):
    guardian.compare({"a_ms": 10, "b_ms": 1}, {"a_ms": 12}, lake=populated_lake)
    populated_lake.append(Batch([populated_lake.run("latest").create_next_event(title="again")]))
    query = "SELECT kind, name, current, round(change_percent), verdict FROM verdicts ORDER BY name"
    assert populated_lake.sql(query).rows() == [
        ("compare", "a_ms", 12, 20, "regressed"),
        ("compare", "b_ms", None, None, "missing"),
    ]


def test_the_schema_is_the_same_in_an_empty_and_a_filled_lake(populated_lake):
    schema, empty = populated_lake.schema(), open_lake("nothing")
    assert tuple(schema) == VIEWS
    assert schema["measurements"]["value"] == "DOUBLE"
    for view, columns in schema.items():
        assert populated_lake.sql(f"FROM {view}").columns == list(columns)
        assert populated_lake.sql(f"FROM {view}").schema == empty.sql(f"FROM {view}").schema


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ('select count(*) from "RUNS";', [(3,)]),
        ("WITH r AS (FROM runs) SELECT count(*) FROM r JOIN summaries USING (run_id)", [(3,)]),
        ("SELECT 1 AS a, 2 AS a, INTERVAL 2 MINUTE, sum(n) FROM summaries", [(1, 2, 120, 9)]),
        ("SELECT count(*) FROM (SHOW TABLES)", [(7,)]),
        ("SELECT count(*) FROM (DESCRIBE summaries)", [(15,)]),
        ("SELECT 1 -- note", [(1,)]),
        ("SELECT 1; -- note", [(1,)]),
        ("PIVOT (SELECT kind FROM runs) ON kind IN ('result') USING count(*)", [(3,)]),
        ("SELECT DISTINCT key FROM runs, json_each(files)", [("input.txt",)]),
    ],
)
def test_common_query_forms(populated_lake, query, rows):
    assert populated_lake.sql(query).rows() == rows


@pytest.mark.parametrize(
    "query",
    [
        "",
        "DROP VIEW runs",
        "SELECT 1; SELECT 2",
        "COPY (FROM runs) TO '{file}'",
        "FROM read_text('private.csv')",
        "FROM 'private.csv'",
        "SELECT * FROM runs, enable_profiling(save_location = '{file}')",
        "SELECT nothing FROM runs",
        "SELEC",
    ],
)
def test_a_query_can_only_read_the_lake(populated_lake, query):
    Path("private.csv").write_text("a\n1\n")
    with pytest.raises(GuardianError):
        populated_lake.sql(query.format(file=populated_lake.files("runs")[0].replace("'", "''")))
    assert populated_lake.verify().ok


def test_limits_on_rows_and_time(populated_lake):
    query = "SELECT value FROM measurements ORDER BY value DESC"
    assert populated_lake.sql(query, limit=4, timeout=600)["value"].to_list() == [3, 3, 3, 2]
    with pytest.raises(GuardianError, match=r"stopped after 0\.05 s"):
        populated_lake.sql("SELECT sum(hash(range)) FROM range(1_000_000_000_000)", timeout=0.05)


def test_the_command_prints_a_table_or_json(lake, cli):
    lake.append(create_batch("r", [0.1234567891, 12345678.9], name="[b]é\x1b"))
    query = (
        "SELECT name, value, 1.5 AS d, 'nan'::DOUBLE AS x, unit, "
        "TIMESTAMPTZ '2026-01-02 03:04:05+01' AS at FROM measurements"
    )
    assert cli("lake", "sql", query, "--lake", lake.location).stdout == (
        "name         value    d    x  unit  at\n"
        "[b]é\\x1b  0.123457  1.5  nan  –     2026-01-02 02:04:05\n"
        "[b]é\\x1b  12345679  1.5  nan  –     2026-01-02 02:04:05\n"
        "(2 rows)\n"
    )
    assert cli("lake", "sql", query, "--lake", lake.location, "--json", "--limit", 1).json == [
        {"name": "[b]é\x1b", "value": 0.1234567891, "d": 1.5, "x": None, "unit": None}
        | {"at": "2026-01-02T02:04:05+00:00"}
    ]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("PIVOT runs ON kind USING count(*)", "must list its values"),
        ("SELECT kind,\ntitle,\nnothing FROM runs", "LINE 3: nothing FROM runs"),
        ("SELECT list(range) FROM range(10_000_000_000)", "memory limit of 50MB"),
    ],
)
def test_query_error_names_its_cause(populated_lake, monkeypatch, query, message):
    monkeypatch.setattr(query_module, "MEMORY_LIMIT", "50MB")
    with pytest.raises(GuardianError, match=message):
        populated_lake.sql(query, limit=10)
