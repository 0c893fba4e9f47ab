"""Tools' console reports and table exports, and the detection of reports that no parser reads."""

import json
import shutil
from pathlib import Path

import pytest

import guardian
from guardian.formats import detect_timing_report

LONG_NAME = "arrays > a very long benchmark name that goes on and on"
EXPECTED_VALUES = {
    "bencher1.json": {
        "parse(size=10)": 88e-9,
        "parse(size=10) [p99]": 120e-9,
        "parse(size=1000)": 7e-6,
        "parse(size=1000) [throughput]": 5,
    },
    "benchmarkdotnet.csv": {
        "Add(N=1000, Runtime=.NET 8.0)": 1950.4e-9,
        "Add(N=1000, Runtime=.NET 8.0) [Allocated]": 2048,
        "Add(N=1000, Runtime=.NET 9.0)": 1710e-9,
        "Add(N=1000, Runtime=.NET 9.0) [Allocated]": 1024,
    },
    "benchmarkdotnet.md": {
        "Add(N=10)": 20.15e-9,
        "Add(N=10) [Allocated]": 0,
        "Pay by card(N=10)": "failed",
        "Add(N=1000)": 1950.4e-9,
        "Add(N=1000) [Allocated]": 2048,
    },
    "codspeed.json": {"test_b.py::test_sum[1]": 95.433e-9, "test_b.py::test_sum[1000]": 5048.3e-9},
    "criterion.csv": {"index/lookup/64": 501e-9},
    "divan.txt": {
        "codec::checksum": 42.5e-9,
        "codec::decode::16": 1.25e-6,
        "codec::decode::16 [throughput]": 12.8e6,
        "codec::decode::4096": 320e-6,
        "codec::decode::4096 [item throughput]": 12.8e6,
        "codec::decode::4096 [allocations]": 3,
        "codec::decode::4096 [allocated]": 8192,
        "codec::encode::16": 2.25e-3,
    },
    "google.csv": {
        "BM_sum/8/repeats:2": 82.6905e-9,
        "BM_sum/8/repeats:2 [cpu_time]": 42.0507e-9,
        "BM_sum/8/repeats:2 [bytes_per_second]": 1.90247e8,
        "BM_sum/8/repeats:2 [hits]": 3,
        "BM_fails": "failed",
    },
    "hyperfine.csv": {"sleep 0.001(n=1)": 1.9902e-3, "sleep 0.002(n=2)": 3.0818e-3},
    "hyperfine.md": {"sleep 0.001": 2e-3, "sleep 0.002": 3.1e-3},
    "hyperfine_memory.json": {
        "sleep 0.001(n=1)": 1.9902e-3,
        "sleep 0.001(n=1) [memory]": 3072000,
        "sleep 0.002(n=2)": 3.0818e-3,
        "sleep 0.002(n=2) [memory]": 3235840,
    },
    "jmh.csv": {
        "org.example.Maps.get(size=10) thrpt": 83.333e6,
        "org.example.Maps.put sample 4 threads": 12.05e-9,
        "org.example.Maps.put sample 4 threads [p0.99]": 30e-9,
    },
    "mitata.txt": {
        "sort small": 131.13e-9,
        "arrays > fill 10": 71.37e-9,
        "arrays > fill 1000": 1.97e-6,
        LONG_NAME: 78.72e-9,
        "throws": "failed",
    },
    "node_bench.jsonl": {
        "arrays > fill(size=10)": 164.1e-9,
        "arrays > fill(size=1000)": 1710.91e-9,
        "sort small": 172.32e-9,
        "throws": "failed",
        "later": "skipped",
    },
    "node_bench.txt": {
        "fill [size=10]": 1 / 5.38e6,
        "fill [size=1000]": 1 / 584.62e3,
        "sort small": 1 / 6.18e6,
        "throws": "failed",
        "later": "skipped",
    },
    "pyperf.txt": {"sum": 153e-9},
    "pytest.csv": {"test_b.py::test_sum[1]": 70.43e-9, "test_b.py::test_sum[1000]": 4178e-9},
    "pytest.txt": {"test_sum[1]": 70.43e-9, "test_sum[1000]": 4178e-9},
    "records.json": {
        "cases.search(clients=1) [latency_ms.mean]": 4.5,
        "cases.search(clients=64) [latency_ms.mean]": 38.5,
    },
    "tinybench.json": {"sort small": 161e-9, "join": 7394e-9},
    "tinybench.txt": {"sort small": 160e-9, "join": 7705e-9},
    "tinybench2.txt": {"sort small": 307.21e-9, "join": 22814.4e-9},
    "vitest4.txt": {
        "a.bench.js > join > small": 1 / 6_477_063.4,
        "a.bench.js > top": 1 / 7_819_691.79,
        "a.bench.js > sort > throws": "failed",
    },
    "vitest5.txt": {
        "a.bench.js > sort > arrays > small": 1 / 5_972_189.53,
        "a.bench.js > sort > arrays > large one": 1 / 27_561.74,
        "a.bench.js > sort > single > small": 1 / 7_949_606.29,
        "a.bench.js > sort > throws": "failed",
    },
    "wrk.txt": {
        "/": 322.91e-6,
        "/ [p50]": 74e-6,
        "/ [p90]": 650e-6,
        "/ [p99]": 4.36e-3,
        "/ [throughput]": 20058.84,
        "/ [error rate]": 0,
    },
}


@pytest.mark.parametrize("name", EXPECTED_VALUES)
def test_sample_is_read_whole(read_sample, name):
    assert read_sample(name) == EXPECTED_VALUES[name]


def test_mitata_has_the_same_names_in_each_format(read_sample):
    for name, first_value in (("mitata.json", 117.89e-9), ("mitata.md", 130.5e-9)):
        values = read_sample(name)
        assert list(values) == list(EXPECTED_VALUES["mitata.txt"])
        assert (values["sort small"], values["throws"]) == (first_value, "failed")


@pytest.mark.parametrize(
    ("name", "duration"),
    [
        ("k6.txt", 249.61e-6),
        ("k6_legacy.txt", 271.28e-6),
        ("k6_export.json", 249.617e-6),
        ("k6_summary.json", 228.152e-6),
        ("k6_machine_readable.json", 228.152e-6),
    ],
)
def test_k6(data_directory, read_sample, name, duration):
    values = read_sample(name)
    assert (values["http_req_duration"], values["errors"], values["checks"]) == (
        duration,
        0.225,
        0.775,
    )
    assert "http_req_duration{expected_response:true} [p95]" in values
    assert not {"data_sent", "http_req_blocked", "checks_failed"} & values.keys()
    directions = dict(guardian.read(data_directory / name).select("name", "direction").rows())
    assert (directions["errors"], directions["checks"]) == ("higher_is_worse", "lower_is_worse")


def test_k6_summaries_of_one_run_have_the_same_metrics(read_sample):
    assert read_sample("k6_machine_readable.json") == read_sample("k6_summary.json")


def test_k6_summary_of_an_unknown_version_is_refused(data_directory, parse_values):
    text = (data_directory / "k6_machine_readable.json").read_text()
    with pytest.raises(guardian.GuardianError, match="only version 1"):
        parse_values(text.replace('"version": "1.0.0"', '"version": "2.0.0"'))


@pytest.mark.parametrize(
    ("error_count", "name", "expected"), [(5023, "/ [error rate]", 0.25), (20092, "/", "failed")]
)
def test_wrk_counts_error_responses(data_directory, parse_values, error_count, name, expected):
    report = (data_directory / "wrk.txt").read_text()
    assert parse_values(f"{report}  Non-2xx or 3xx responses: {error_count}\n")[name] == expected


def test_a_benchmark_that_aborts_its_report_has_failed(data_directory, parse_values):
    tree = (data_directory / "divan.txt").read_text()
    assert parse_values(f"{tree}   ╰─ panics   \n")["codec::encode::panics"] == "failed"
    table = (data_directory / "pytest.txt").read_text()
    assert parse_values(f"{table}FAILED a.py::test_x - KeyError\n")["test_x"] == "failed"
    events = (data_directory / "node_bench.jsonl").read_text().splitlines()
    plans = "\n".join(event for event in events if "bench:complete" not in event)
    assert parse_values(plans)["sort small"] == "failed"
    rows = "│ (index) │ Task name │ Latency avg (ns) │ Error │\n│ 0 │ 'a' │   │ 'x' │\n"
    assert parse_values(rows) == {"a": "failed"}


def test_a_jmh_order_of_magnitude_is_not_a_value(parse):
    parsed = parse("Benchmark  Mode  Cnt  Score  Error  Units\nA.b  avgt  5  ≈ 10⁻⁸   s/op\n")
    assert guardian.compare(parsed, parsed).exit_code == 3


def test_criterion_baselines_are_compared_by_name_or_by_path(data_directory):
    shutil.copytree(data_directory / "criterion", "criterion")
    for latest in sorted(Path("criterion").rglob("new")):
        saved = shutil.copytree(latest, latest.with_name("main")) / "sample.json"
        sample = json.loads(saved.read_text())
        saved.write_text(json.dumps(sample | {"iters": [3 * count for count in sample["iters"]]}))
    assert len(guardian.compare("criterion@main", "criterion").get_metrics("regressed")) == 3
    assert guardian.compare(saved.parent, latest).exit_code == 1
    with pytest.raises(guardian.GuardianError, match="with one of: main, new"):
        guardian.read("criterion@absent")


def test_criterion_elements_and_bytes():
    Path("a").mkdir()
    throughput = {"ElementsAndBytes": {"elements": 2, "bytes": 16}}
    description = {"full_id": "a", "directory_name": "a", "throughput": throughput}
    Path("a/benchmark.json").write_text(json.dumps(description))
    Path("a/sample.json").write_text('{"iters": [1], "times": [1e9]}')
    assert guardian.read("a").select("name", "value", "unit").rows()[1:] == [
        ("a [throughput]", 2, "elem/s"),
        ("a [byte throughput]", 16, "bytes/s"),
    ]


@pytest.mark.parametrize(
    ("output", "tool"),
    [
        ("┃ Benchmark ┃ Time (best) ┃ Rel. StdDev ┃", "pytest-codspeed"),
        ("200000 loops, best of 5: 1.2 usec per loop", "timeit"),
        ("# JMH version: 1.37", "JMH"),
        ("sort: 12.345ms", None),
        ("parsing took 1.5 seconds", None),
        ("encode   1,204,117 ops/s", None),
        ("| encode | 41 ns |", None),
        ("Requests/sec:\t1234.5", None),
        ('{"latency_ms": 12.5, "memory', None),
        ("name,time_ms\na,1,5", None),
    ],
)
def test_an_unread_timing_report_is_detected(output, tool):
    report = detect_timing_report(f"Starting\n{output}\n".encode())
    assert report.tool == tool
    assert report.line in str(report)


@pytest.mark.parametrize(
    "output",
    [
        b"",
        b"checksum 8f3a, 1000 rows\n",
        b"3 passed in 0.12s\n",
        b"    Finished `release` profile [optimized] target(s) in 0.31s\n",
        b"ok  \texample.com/m\t0.214s\n",
        b"Done in 1.2s\n   Duration  469ms\nTime:        1.2 s\n",
        b'{"id": 1, "title": "the 1990s"}',
        b"PK\x03\x04",
    ],
)
def test_ordinary_output_is_not_a_timing_report(output):
    assert detect_timing_report(output) is None
