"""Flat JSON, METRIC lines and tables."""

from datetime import UTC, datetime

import pytest

import guardian
from guardian import formats


def test_flat_json(data_directory, read_sample):
    assert read_sample("flat.json") == {
        "latency_ms": 1250.5,
        "throughput": 100,
        "memory.peak_mb": 38,
    }
    assert formats.load_results(data_directory / "flat.json").result_sets[0].commit == "abc123"


@pytest.mark.parametrize("bad", [None, "NaN", float("nan"), "", "N/A", "slow", True, [], [1, "x"]])
def test_a_metric_that_is_no_number_never_passes(parse, bad):
    good, broken = parse({"size": 1, "latency": 5}), parse({"size": 1, "latency": bad})
    for pair in ((good, broken), (broken, good), (broken, broken)):
        assert guardian.compare(*pair).readiness.label != "Ready"


def test_a_label_is_listed_but_not_judged(parse, parse_values):
    document = {"latency": "12 ms", "suite": "nightly", "time": "2025-01-01T10:00:00"}
    assert parse_values(document) == {"latency": 0.012, "suite": "skipped", "time": "skipped"}
    assert guardian.compare(parse(document), parse(document)).readiness.label == "Ready"


def test_a_repeated_key_is_refused(parse):
    with pytest.raises(formats.MalformedDataError, match="has `latency` twice"):
        parse('{"latency": 900, "latency": 1}')


def test_metric_lines(read_sample):
    assert read_sample("metric.txt") == {"latency_ms": 1251.5, "start": 0.012, "accuracy": 0.93}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("METRIC a = 1e-3  # best", 0.001),
        ("metric a=1,5", 1.5),
        ("METRIC a=1,234,567", 1234567),
        ("METRIC a=1.234,5", 1234.5),
        ("METRIC a=2 KiB", 2048),
        ("METRIC a=10k", "not a number"),
        ("METRIC a=", "not a number"),
        ("METRIC a=inf", "not finite"),
        ("METRIC a=5\nMETRIC a=5ms", "in mixed units"),
    ],
)
def test_a_metric_line_value(parse_values, line, expected):
    assert parse_values(line) == {"a": expected}


def test_a_long_table_has_a_run_a_commit(data_directory):
    assert guardian.read(data_directory / "long.csv").select("commit", "name", "unit").rows() == [
        (commit, *metric)
        for commit in ("aaa", "bbb")
        for metric in (("parse", "s"), ("render", "bytes"))
    ]


def test_a_wide_table(read_sample):
    assert read_sample("wide.tsv") == {
        "sort(size=10) [time]": 0.0015,
        "sort(size=10) [peak_bytes]": 2048,
        "sort(size=1000) [time]": 1.21025,
        "sort(size=1000) [peak_bytes]": 16384,
    }


@pytest.mark.parametrize(
    "text",
    [
        "name,value\na,1250.5\nb,3\n",
        "NAME;Value\na;1.250,5\nb;3\n",
        "sep=;\nName;Value;;\n;;\na;1 250,5;;\n\nb;3;;\n",
        'Results, March\n\nname, value, Checked by\na, "1,250.5", CI\nb, 3, CI\n',
        "benchmark\tresult\titerations\na\t1250.5\t7\nb\t3\t9\nTotal\t1253.5\t16\n",
        "name,value\na,1250\na,1251\nname,value\nb,3\n",
        "a,b\n1250.5,3\n",
        "run,a,b\n1,1250,3\n2,1251,3\n",
        "timestamp,name,value\n1700000001,a,1250.5\n1700000002,b,3\n",
    ],
)
def test_tables_as_people_save_them(parse_values, text):
    assert parse_values(text, "results.csv") == {"a": 1250.5, "b": 3}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("name,depth,value\na,1,5\na,2,50\n", {"a(depth=1)": 5, "a(depth=2)": 50}),
        ("name,value\na,1\ntotal,7\n", {"a": 1, "total": 7}),
        ("name,value\na,1\nb,\nc,#DIV/0!\n", {"a": 1, "b": "not a number", "c": "not a number"}),
        ("name,value,status\na,0,crash\nb,0,Skipped\n", {"a": "failed", "b": "skipped"}),
        ("test,metric,value,unit\na,rss,2,kB\n", {"a [rss]": 2000}),
        ("name,value\n,ms\na,5\n", {"a": 0.005}),
        ("name,time,rss\na,1.5,\n", {"a [time]": 1.5, "a [rss]": "skipped"}),
    ],
)
def test_column_roles(parse_values, text, expected):
    assert parse_values(text) == expected


def test_a_table_states_direction_and_dates(parse):
    text = "date,name,value,better\n13/02/2025,a,2,higher\n01/02/2025,a,1,higher\n"
    first, last = parse(text).result_sets
    assert (first.time, last.time.day) == (datetime(2025, 2, 1, tzinfo=UTC), 13)
    assert last.measurements[0].direction == "lower_is_worse"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('name,value\na,"1,234"\n', "line 2: `1,234` could have a decimal or a thousands"),
        ("name;value\na;1.234\n", "line 2: `1.234` could have a decimal or"),
        ("METRIC b=1\nMETRIC a=1,234\n", "line 2: `1,234` could have a decimal or"),
        ("name,value\na,1,5\n", "line 2: 3 cells under a header of 2"),
        ("name,value,date\na,1,01/02/2025\n", "line 2: `01/02/2025` could have the day or"),
        ("name,value,commit\na,1,abc\nb,2,\n", "line 3: the commit is empty"),
    ],
)
def test_ambiguity_is_refused_with_its_line(parse, text, message):
    with pytest.raises(guardian.GuardianError, match=f"^results, {message}"):
        parse(text)


@pytest.mark.parametrize(
    "written",
    [
        "2026-03-14T02:30:00Z",
        "2026/03/14 02:30",
        "2026.03.14 4:30:00 +0200",
        "14.03.2026 02:30",
        "3/14/2026 2:30 AM",
        "3/14/26 2:30",
        "14 Mar 2026 02:30",
        "Sat Mar 14 04:30:00 2026 +0200",
        "Sat Mar 14 2026 04:30:00 GMT+0200",
        "1773455400",
        "46095.1041667",
        "1773455400000000000",
    ],
)
def test_json_and_tables_parse_dates_alike(parse, written):
    for content in ({"date": written, "a_ms": 1}, f"date,a_ms\n{written},1\n"):
        assert parse(content).result_sets[0].time == datetime(2026, 3, 14, 2, 30, tzinfo=UTC)


@pytest.mark.parametrize("written", ["01/02/2026", "March 2026", "yesterday", "12:30"])
def test_an_unusable_json_date_is_refused(parse, written):
    with pytest.raises(guardian.GuardianError, match=f"date `{written}`"):
        parse({"date": written, "a_ms": 1})


def test_options_settle_dates_and_numbers(parse):
    text = 'date,a_ms\n01/02/2026,"1,234"\n'
    (run,) = parse(text, date_order="day-first", decimal_separator=",").result_sets
    assert (run.time.month, run.measurements[0].value) == (2, 1.234)
    (run,) = parse(text, date_order="month-first", decimal_separator=".").result_sets
    assert (run.time.month, run.measurements[0].value) == (1, 1234)


def test_a_history_with_gaps_and_units_keeps_every_value(parse):
    rows = ["a,1,10", "b,2,20", "c,nan,30", "d,4,40", "e,5,50", "e,7,70"]
    runs = parse("\n".join(["commit,time (ms),rss (kB)", *rows])).result_sets
    assert [[m.value for m in run.measurements] for run in runs] == [
        [0.001, 10_000],
        [0.002, 20_000],
        [None, 30_000],
        [0.004, 40_000],
        [0.006, 60_000],
    ]
