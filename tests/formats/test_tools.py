"""Each tool's own output, read whole."""

import json
import shutil
from datetime import UTC, datetime

import pytest

import guardian
from guardian import formats

EPYC = "AMD EPYC, 2 cores, x86_64, Linux"


def test_pytest_benchmark(data_directory, read_sample):
    assert read_sample("pytest.json") == {
        "test_b.py::test_sum[1]": 280e-9,
        "test_b.py::test_sum[1] [peak_bytes]": 8,
        "test_b.py::test_sum[1000]": 11.026e-6,
        "test_b.py::test_sum[1000] [peak_bytes]": 8000,
    }
    (run,) = formats.load_results(data_directory / "pytest.json").result_sets
    assert (run.commit, run.branch, run.machine) == (None, None, EPYC)
    assert (len(run.measurements[0].samples), run.measurements[0].params) == (3, {"n": "1"})


def test_pytest_benchmark_without_all_samples_gives_the_median(parse):
    stats = {"median": 2.0, "rounds": 50, "data": [9.0]}
    commit = {"id": "abc", "branch": "main", "time": "2025-01-01T09:00:00+09:00"}
    document = {"benchmarks": [{"name": "t", "stats": stats}], "commit_info": commit}
    (run,) = parse(document).result_sets
    assert run.measurements[0].samples == [2.0]
    assert run[1:4] == ("abc", "main", datetime(2025, 1, 1, tzinfo=UTC))


def test_pyperf_leaves_out_warm_ups(data_directory, read_sample):
    assert read_sample("pyperf.json") == {"sum": 149.12e-9}
    (run,) = formats.load_results(data_directory / "pyperf.json").result_sets
    assert (len(run.measurements[0].samples), run.machine) == (4, EPYC)


def test_pyperf_metadata_is_inherited_and_overridden(parse):
    benchmarks = [
        {"metadata": {"name": "memory"}, "runs": [{"values": [4096]}]},
        {"metadata": {"name": "time", "unit": "second"}, "runs": [{"warmups": [[1, 9.0]]}]},
    ]
    (run,) = parse({"metadata": {"unit": "byte"}, "benchmarks": benchmarks}).result_sets
    assert [(measurement.unit, measurement.status) for measurement in run.measurements] == [
        ("bytes", "ok"),
        ("s", "failed"),
    ]


@pytest.mark.parametrize("pattern", ["asv", "asv/ci", "asv/ci/*-*.json"])
def test_asv_as_a_directory_a_machine_or_a_file(data_directory, read_sample, pattern):
    (path,) = data_directory.glob(pattern)
    assert read_sample(path) == {
        "b.time_fails": "failed",
        "b.Sum.time_sum(1, 'list')": 510.7e-9,
        "b.Sum.time_sum(1, 'set')": "skipped",
        "b.Sum.time_sum(1000, 'list')": 11.357e-6,
        "b.Sum.time_sum(1000, 'set')": "failed",
        "b.peakmem_list": 27156480,
        "b.track_rows": 42,
    }
    (run,) = formats.load_results(path).result_sets
    assert [measurement.unit for measurement in run.measurements[-3:]] == ["s", "bytes", "rows"]
    assert run.measurements[1].params == {"n": "1", "kind": "'list'"}
    assert len(run.measurements[1].samples) == 3
    assert run.machine == f"{EPYC}, environment existing-py"


def test_asv_version_1_is_ordered_by_date_and_not_by_file_name(data_directory, tmp_path):
    shutil.copytree(data_directory / "asv", "results")
    results = {"time_a": 1.5, "time_b": {"params": [["<A at 0x7f>", "2"]], "result": [1, None]}}
    old = {"commit_hash": "f" * 40, "date": 1378902176000, "python": "2.7", "results": results}
    (tmp_path / "results/ci/ffffffff-py2.7.json").write_text(json.dumps(old))
    rows = guardian.read("results").select("commit", "name", "value").rows()
    assert rows[:3] == [
        ("f" * 40, "time_a", 1.5),
        ("f" * 40, "time_b(<A>)", 1.0),
        ("f" * 40, "time_b(2)", None),
    ]


@pytest.mark.parametrize("name", ["go.txt", "go_verbose.txt", "go.jsonl"])
def test_go_gives_the_same_metrics_in_each_form(data_directory, name):
    (run,) = formats.load_results(data_directory / name).result_sets
    actual = {
        measurement.name.removeprefix("example.com/m/"): measurement
        for measurement in run.measurements
    }
    assert {
        n: len(measurement.samples) or measurement.status
        for n, measurement in actual.items()
        if "[" not in n
    } == {
        "a.BenchmarkCopy/size=1,kind=a-2-2": 2,
        "a.BenchmarkTalks-2": 2,
        "a.BenchmarkSame-2": 2,
        "a.BenchmarkFails": "failed",
        "b.BenchmarkSame-2": 2,
        # Go does not always get to print the name of a benchmark that panics.
        "b" if name == "go_verbose.txt" else "b.BenchmarkPanics-2": "failed",
    } | ({} if name == "go.txt" else {"a.BenchmarkSkips": "skipped"})
    assert "b.BenchmarkPanics-2 [allocs/op]" not in actual
    assert run.machine == "AMD EPYC, x86_64, Linux"


def test_a_go_package_that_does_not_build_is_not_left_out(parse_values):
    text = "pkg: m/a\nBenchmarkA 1 5 ns/op\nok  \tm/a\t1s\nFAIL\tm/b [build failed]\n"
    assert parse_values(text) == {"m/a.BenchmarkA": 5e-9, "m/b": "failed"}


def test_go_states_a_direction_for_its_own_units(parse):
    (run,) = parse("Unit hits better=higher\nBenchmarkA 1 5 ns/op 3 hits\n").result_sets
    assert run.measurements[1].direction == "lower_is_worse"


def test_libtest(read_sample):
    assert read_sample("libtest.txt") == {
        "copies": 4.6301e-6,
        "copies [throughput]": 884e6,
        "fails": "failed",
    }


def test_criterion_has_the_same_names_in_its_text_and_its_directory(read_sample):
    long = "a group with a long name/fill/64"
    text = {"add (u64)": 21.649e-9, long: 40.805e-9, f"{long} [throughput]": 1.4607 * 2**30}
    assert read_sample("criterion.txt") == text
    directory = {"add (u64)": 15.389e-9, long: 31.912e-9, f"{long} [throughput]": 64 / 31.912e-9}
    assert read_sample("criterion") == directory


def test_a_criterion_benchmark_that_never_finishes_failed(parse_values):
    started = "Benchmarking a: Warming up for 3 s\nBenchmarking b: Warming up for 3 s\n"
    assert parse_values(f"{started}a  time:   [1 ns 2 ns 3 ns]") == {"a": 2e-9, "b": "failed"}


def test_google_benchmark_as_json_and_as_text(read_sample):
    actual, console = read_sample("google.json"), read_sample("google.txt")
    assert list(actual) == list(console)
    assert (actual["BM_sum/8"], console["BM_sum/8"]) == (54.935e-9, 55e-9)
    rate = "BM_sum/8 [bytes_per_second]"
    assert (actual[rate], console[rate]) == (268214215, 268214215)
    assert actual["BM_fails"] == console["BM_fails"] == "failed"


def test_catch2_gives_the_same_names_from_each_reporter(read_sample):
    actual = read_sample("catch2.txt")
    assert actual["Fibonacci / fib 10"] == 255.996e-9
    assert actual["Fibonacci / deep / fib 10"] == 267.035e-9
    assert actual["Failing / throws"] == "failed"
    assert (
        list(actual)
        == list(read_sample("catch2.xml"))
        == list(read_sample("catch2_no_analysis.txt"))
    )
    assert read_sample("catch2.xml")["Fibonacci / fib 10"] == 375.931e-9
    assert read_sample("catch2_no_analysis.txt")["Fibonacci / fib 10"] == 279.021e-9


def test_jmh(read_sample):
    assert read_sample("jmh.json") == {
        "org.example.Maps.get(size=10) thrpt": 5e6,
        "org.example.Maps.get(size=10) thrpt [gc.alloc.rate.norm]": 24,
        "org.example.Maps.get(size=10) sample 4 threads": 0.25e-6,
        "org.example.Maps.get(size=10) sample 4 threads [p0.99]": 0.3e-6,
    }
    assert read_sample("jmh.txt") == {
        "Maps.get(kind=hash map, size=10) thrpt": 83.333e6,
        "Maps.get(kind=hash map, size=10) thrpt [gc.alloc.rate.norm]": 0,
        "Maps.put(size=1000) avgt": 12.05e-9,
    }


def test_benchmarkdotnet(read_sample):
    assert read_sample("benchmarkdotnet.json") == {
        "Shop.Cart.Add(N: 10)": 20e-9,
        "Shop.Cart.Add(N: 10) [allocated]": 32,
        "Shop.Order.Add (Runtime=.NET 9.0)": 1.5e-6,
        "Shop.Order.Pay": "failed",
    }


def test_hyperfine_takes_no_time_from_a_command_that_failed(read_sample):
    assert read_sample("hyperfine.json") == {"exit(code=0)": 4.7956e-3, "exit(code=1)": "failed"}
    assert read_sample("hyperfine.txt") == {"true": 8.8e-3, "false": "failed"}


def test_benchmarkjs(read_sample):
    assert read_sample("benchmarkjs.txt") == {
        "join x 2": 3858921,
        "slow": 51.73,
        "throws": "failed",
    }


def test_vitest(read_sample, parse_values):
    assert read_sample("vitest.json") == {
        "a.bench.js > sort > small": 641e-9,
        "a.bench.js > sort > throws": "failed",
        "a.bench.js > join > small": 430e-9,
    }
    assert read_sample("vitest5.json") == {
        "a.bench.js > sort > arrays > large": 210e-9,
        "a.bench.js > sort > arrays > small": 220e-9,
        "a.bench.js > sort > later": "skipped",
        "a.bench.js > sort > throws": "failed",
    }
    early = {"testResults": {"sort": [{"name": "small", "mean": 4, "samples": [1, 2, 9]}]}}
    assert parse_values(early) == {"sort > small": 2e-3}


def test_bencher_and_custom_json(read_sample):
    assert read_sample("bencher.json") == {"parse": 88e-9, "parse [file-size]": 2048}
    assert read_sample("custom.json") == {"Start": 0.0125, "Requests": 10}


def test_data_js_joins_the_suites_of_a_commit_oldest_first(data_directory):
    frame = guardian.read(data_directory / "data.js")
    assert frame.select("commit", "name", "unit", "direction").rows() == [
        ("aaa", "Go/BenchmarkAdd", "s", "higher_is_worse"),
        ("bbb", "Go/BenchmarkAdd", "s", "higher_is_worse"),
        ("bbb", "Go/BenchmarkAdd - B/op", "bytes", "higher_is_worse"),
        ("bbb", "Quality/Headroom", "bytes", "lower_is_worse"),
    ]
    assert frame["time"][-1] == datetime(2025, 1, 2, 10, tzinfo=UTC)


def test_an_aborted_cargo_bench_has_failed(parse_values):
    output = "a  time:   [1 ns 2 ns 3 ns]\nerror: bench failed\n"
    assert parse_values(output) == {"a": 2e-9, "cargo bench": "failed"}
