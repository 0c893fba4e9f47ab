"""The role that each number in a generic table or JSON document gets."""

import re

import pytest

import guardian
from guardian import formats


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        # Spreads, extremes and counts are not judged.
        ("name,mean,error,sd,max,rounds\na,5.5,0.1,0.2,9.5,31\n", {"a": 5.5}),
        ("name,time_ms,time_std_ms,max_time_ms\na,5.5,0.1,9\n", {"a [time_ms]": 5.5}),
        ("test,metric,value\na,mean,5.5\na,stddev,0.3\n", {"a [mean]": 5.5}),
        ("metric,value\na_ms,5.5\na_stddev_ms,0.3\nseed,4\nhost,ci\n", {"a_ms": 5.5}),
        # A maximum without a central value, and peak memory, are measurements.
        ("name,max_pause_ms\na,9.5\n", {"a [max_pause_ms]": 9.5}),
        ("name,rss_mb,max_rss_mb\na,3,9\n", {"a [rss_mb]": 3, "a [max_rss_mb]": 9}),
        ("parse_ms,parse_error_ms\n1.5,2.5\n", {"parse_ms": 1.5, "parse_error_ms": 2.5}),
        # Text is a setting, whatever its header.
        ("name,runtime,precision,time_ms\na,node 26,fp16,5\n", {"a [time_ms]": 5}),
        ("name,result,mean_ms\na,PASS,5\nb,FAIL,1\n", {"a [mean_ms]": 5, "b [mean_ms]": "failed"}),
        ("name,a_ms,error\na,5,\nb,0,OOM\n", {"a [a_ms]": 5, "b [a_ms]": "failed"}),
        ("name,a_ms,success\na,5,true\nb,0,false\n", {"a [a_ms]": 5, "b [a_ms]": "failed"}),
        ("date,a_ms,change\n2026-01-01,1,init\n2026-01-02,2,cache\n", {"a_ms": 2}),
        # A metric that cannot be parsed is not mistaken for text.
        ("name,a_ms,b_ms\na,12k,5\n", {"a [a_ms]": "not a number", "a [b_ms]": 5}),
        ("name,time\na,12.5 ± 0.3 ms\nb,1m2.5s\n", {"a [time]": 0.0125, "b [time]": 62.5}),
        # No number beside `value` is dropped.
        ("name,value,hits\na,1.5,7\n", {"a": 1.5, "a [hits]": 7}),
        ("name,result,mean\na,42,1.5\n", {"a": 42, "a [mean]": 1.5}),
        ("name,mean,heap\na,1.5,2 kB\na,1.5,4 kB\n", {"a": 1.5, "a [heap]": 3000}),
        # Workloads are never pooled.
        ("clients,time_ms\n1,4.5\n64,38\n", {"time_ms(clients=1)": 4.5, "time_ms(clients=64)": 38}),
        ("rows,time_ms\n10,1.5\n500,38\n", {"time_ms(rows=10)": 1.5, "time_ms(rows=500)": 38}),
        ("size,time_ms\n10,1.5\n500,38\n", {"time_ms(size=10)": 1.5, "time_ms(size=500)": 38}),
        ("in_kb,time_ms\n1,1.5\n64,38\n", {"time_ms(in_kb=1)": 1.5, "time_ms(in_kb=64)": 38}),
        ("fill,time_ms\n0.1,1.5\n0.9,38\n", {"time_ms(fill=0.1)": 1.5, "time_ms(fill=0.9)": 38}),
        ("label,time_ms\nread,1.5\nwrite,38\n", {"read [time_ms]": 1.5, "write [time_ms]": 38}),
        (
            "name,value,time_ms\na,8,1.5\na,64,38\n",
            {"a(value=8) [time_ms]": 1.5, "a(value=64) [time_ms]": 38},
        ),
        ("time_ms,step\n1.5,read\n38,write\n", {"read [time_ms]": 1.5, "write [time_ms]": 38}),
        ("name,version,value\na,3.9,1\na,3.15,2\n", {"a(version=3.9)": 1, "a(version=3.15)": 2}),
        # Repetitions are.
        ("trial,seed,time_ms\n1,10,4\n2,20,5\n3,30,9\n", {"time_ms": 5}),
        ("name,iterations,time_ms\na,1013,4\na,2481,6\n", {"a [time_ms]": 5}),
        ("commit,size,time_ms\na,10,4\nb,90,6\n", {"size": 90, "time_ms": 6}),
        # A row's unit applies to what it can describe.
        (
            "name,wall_time,p99,rows_per_s,unit\na,2,3,50,ms\n",
            {"a [wall_time]": 0.002, "a [p99]": 0.003, "a [rows_per_s]": 50},
        ),
        ("benchmark,time,memory\n,ms,MB\na,5,3\n", {"a [time]": 0.005, "a [memory]": 3e6}),
    ],
)
def test_table_columns(parse_values, text, expected):
    assert parse_values(text, "results.csv") == expected


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"a_ms": ["12.5", "13.5"]}, {"a_ms": 13}),
        ({"a_ms": {"mean": 5, "std": 1, "min": 3, "max": 9, "count": 7}}, {"a_ms.mean": 5}),
        ({"a": {"value": 5, "unit": "ms"}}, {"a.value": 0.005, "a.unit": "skipped"}),
        ({"a_ms": 1, "seed": 7, "schema_version": 2, "config": {"heap_mb": 64}}, {"a_ms": 1}),
        ({"a_ms": 1, "host": {"cpu": "", "memory": None}}, {"a_ms": 1}),
        ({"system": {"boot_ms": 5}}, {"system.boot_ms": 5}),
        ({"a_ms": 1, "error": None}, {"a_ms": 1, "error": "skipped"}),
        ({"a_ms": 1, "runtime": "node"}, {"a_ms": 1, "runtime": "skipped"}),
        ({"sort_ms": 1, "max_ms": 2}, {"sort_ms": 1, "max_ms": 2}),
        (
            {"a": {"t_ms": 1, "ok": False}, "b_ms": 2},
            {"a.t_ms": "failed", "a.ok": "skipped", "b_ms": 2},
        ),
        ({"a_ms": [[1, 2], [30, 40]]}, {"a_ms": "not a number"}),
        ({"seed": 1, "r": [{"case": "a", "times_s": [1, 2, 9]}]}, {"r.a [times_s]": 2}),
        (
            {"suites": [{"name": "s", "cases": [{"id": "a", "t_ms": 1}, {"id": "b", "t_ms": 2}]}]},
            {"suites.s(cases.id=a) [cases.t_ms]": 1, "suites.s(cases.id=b) [cases.t_ms]": 2},
        ),
        ([{"name": "a", "value": 1, "rss_mb": 5}], {"a": 1, "a [rss_mb]": 5}),
        ({"benchmarks": [{"name": "a", "stats": {"t_ms": 2}}]}, {"benchmarks.a [stats.t_ms]": 2}),
    ],
)
def test_json_keys(parse_values, document, expected):
    assert parse_values(document) == expected


def test_json_lines_are_a_table(parse_values):
    text = '{"name": "a", "t_ms": 1}\n{"name": "b", "t_ms": 2}\n'
    assert parse_values(text, "results.jsonl") == {"a [t_ms]": 1, "b [t_ms]": 2}


def test_a_repeated_column_is_not_pooled(parse):
    with pytest.raises(formats.MalformedDataError, match="column `time` twice"):
        parse("name,time,time\na,1.5,9.5\n")


def create_timed_table(*rows):
    return "timestamp,endpoint,time_ms\n" + "".join(f"2026-04-{row},1.5\n" for row in rows)


@pytest.mark.parametrize(
    ("text", "metric_counts"),
    [
        (create_timed_table("01 09:00,a", "01 09:05,b", "01 09:10,c"), [3]),
        (create_timed_table("01 09:00:01,a", "01 09:00:02,a"), [1]),
        (create_timed_table("01 09:00,a", "01 09:05,b", "02 09:00,a", "02 09:05,b"), [2, 2]),
        (create_timed_table("01,a", "01,b", "02,a", "02,b"), [2, 2]),
        ("time,a_ms\n" + "".join(f"177{day}000000,5\n" for day in range(4)), [1] * 4),
    ],
)
def test_timestamps_divide_rows_into_runs(parse, text, metric_counts):
    assert [len(run.measurements) for run in parse(text).result_sets] == metric_counts


@pytest.mark.parametrize(
    ("text", "column", "metric_count_by_role"),
    [
        ("name,hops,a_ms\na,11,1.5\na,14,9.5\n", "hops", {"parameter": 2, "measurement": 2}),
        ("id,a_ms\n1,1.5\n2,90.5\n", "id", {"parameter": 2, "metadata": 1}),
        ("name,time,a_ms\na,1700000000,5\n", "time", {"date": 1, "measurement": 2}),
        (
            create_timed_table("01 09:00,a", "01 09:05,a", "01 09:10,b", "01 09:15,b"),
            "timestamp",
            {"metadata": 2, "date": 1},
        ),
    ],
)
def test_an_ambiguous_column_is_refused_with_options_that_work(
    parse, parse_values, text, column, metric_count_by_role
):
    with pytest.raises(formats.MalformedDataError, match=f"column `{column}`") as caught:
        parse(text)
    assert re.findall(rf"--column {column}=(\w+)", str(caught.value)) == [*metric_count_by_role]
    for role, metric_count in metric_count_by_role.items():
        assert len(parse_values(text, columns={column: role})) == metric_count


def test_options_assign_roles_to_json_keys(parse_values):
    document = {"a": {"mean_ms": 1, "max_ms": 9}, "rows": 10, "debug_ms": 3}
    columns = {"*.max_ms": "measurement", "rows": "parameter", "debug*": "metadata"}
    assert parse_values(document, columns=columns) == {
        "a.mean_ms(rows=10)": 1,
        "a.max_ms(rows=10)": 9,
    }


def test_several_machines_in_one_run_are_not_reduced_to_the_last(parse):
    text = "host,machine,a_ms\nx,arm,{}\ny,x86,1\n"
    baseline, current = parse(text.format(1)), parse(text.format(9))
    with pytest.raises(guardian.GuardianError, match="--column machine=parameter"):
        guardian.compare(baseline, current)
    assert guardian.compare(baseline, current, machine="arm").exit_code == 1
