"""Ways in which other tools have misread result files."""

import pytest

import guardian


def create_catch2_output(mean, name="sort", wrapped_name=""):
    return (
        "benchmark name      samples   iterations   estimated\n"
        "                    mean      low mean     high mean\n"
        "                    std dev   low std dev  high std dev\n"
        f"{'-' * 60}\n{name:<20} 100 1 5 ms\n{wrapped_name:<20} {mean} {mean} {mean}\n"
        f"{'':<20} 1 ns 1 ns 1 ns\n"
    )


def create_google_output(*rows):
    entries = ", ".join(f'{{"time_unit": "ns", {row}}}' for row in rows)
    return f'{{"context": {{"num_cpus": 2}}, "benchmarks": [{entries}]}}'


def create_dotnet_output(*benchmarks):
    entries = [{"Type": kind, "Method": "Run", "Statistics": actual} for kind, actual in benchmarks]
    return {"Benchmarks": entries}


JMH = "Benchmark  Mode  Cnt  Score  Error  Units\n"
LIBTEST = "test {} ... bench:  {} ns/iter (+/- 5)\n"
CASES = {
    "Catch2 changes its unit": (create_catch2_output("1.001 ms"), {"sort": 1.001e-3}),
    "Catch2 counts minutes": (create_catch2_output("1.5 m"), {"sort": 90}),
    "Catch2 wraps a name": (
        create_catch2_output("5 ns", "sort a", "long list"),
        {"sort a long list": 5e-9},
    ),
    "Catch2 on Windows": (
        create_catch2_output("5 ns").replace("\n", "\r\n"),
        {"sort": 5e-9},
    ),
    "less than a nanosecond": (
        create_google_output('"name": "a", "real_time": 0.31'),
        {"a": 0.31e-9},
    ),
    "aggregates among observations": (
        create_google_output(
            '"name": "a_mean", "run_type": "iteration", "real_time": 1',
            '"name": "a_mean_stddev", "run_type": "aggregate", "real_time": 9',
        ),
        {"a_mean": 1e-9},
    ),
    "only aggregates, without run_type": (
        create_google_output(
            *(f'"name": "a_{k}", "real_time": {v}' for k, v in [("mean", 4), ("stddev", 1)])
        ),
        {"a": 4e-9},
    ),
    "bare nan and inf": (
        create_google_output('"name": "a", "real_time": 2, "ratio": -nan, "rate": inf'),
        {"a": 2e-9, "a [ratio]": "not finite", "a [rate]": "not finite"},
    ),
    "libtest with decimals": (LIBTEST.format("a", "13,967,756.30"), {"a": 0.0139677563}),
    "Rust names": (LIBTEST.format("For loop (run)/8", 7), {"For loop (run)/8": 7e-9}),
    "a name twice": (LIBTEST.format("a", 1) + LIBTEST.format("a", 99), {"a": 1e-9, "a #2": 99e-9}),
    "Criterion's own text": ("a/b  time:   [1.1 µs 1.2 µs 1.4 µs]\n", {"a/b": 1.2e-6}),
    "Criterion's changing prefix": (
        "a  time: [1 s 1 s 1 s]\n thrpt: [1 Kelem/s 999 Kelem/s 1 Melem/s]\n",
        {"a": 1, "a [throughput]": 999e3},
    ),
    "colour codes": ("\x1b[32ma\x1b[0m  time:   [1 ns \x1b[1m2 ns\x1b[0m 3 ns]\n", {"a": 2e-9}),
    "Go decimals": ("BenchmarkA 10 0.3733 ns/op\n", {"BenchmarkA": 0.3733e-9}),
    "several Go pairs": (
        "BenchmarkA 10 5 ns/op\t 2 MB/s\t 3 hits\n",
        {"BenchmarkA": 5e-9, "BenchmarkA [MB/s]": 2e6, "BenchmarkA [hits]": 3},
    ),
    "Go's suffix": (
        "BenchmarkA/n-10 1 5 ns/op\nBenchmarkA/n-10-4 1 2 ns/op\n",
        {"BenchmarkA/n-10": 5e-9, "BenchmarkA/n-10-4": 2e-9},
    ),
    "Go names": ("BenchmarkA/x=1,y=2 1 5 ns/op\n", {"BenchmarkA/x=1,y=2": 5e-9}),
    "two Go packages": (
        "pkg: a\nBenchmarkX 1 5 ns/op\npkg: b\nBenchmarkX 1 7 ns/op\n",
        {"a.BenchmarkX": 5e-9, "b.BenchmarkX": 7e-9},
    ),
    "output within a Go line": (
        "goos: linux\nBenchmarkA-2 \tloaded 3 rows\n    100\t 5 ns/op\n",
        {"BenchmarkA-2": 5e-9},
    ),
    "bare Go names": ("BenchmarkA\nBenchmarkA-2 \t1\t5 ns/op\n", {"BenchmarkA-2": 5e-9}),
    "PowerShell's UTF-16": (
        "BenchmarkA 1 5 ns/op\r\n".encode("utf-16"),
        {"BenchmarkA": 5e-9},
    ),
    "benchmark.js decimals": ("a x 81.61 ops/sec ±1.7% (69 runs sampled)\n", {"a": 81.61}),
    "one method in two classes": (
        create_dotnet_output(("A", {"Median": 1}), ("B", {"Median": 2})),
        {"A.Run": 1e-9, "B.Run": 2e-9},
    ),
    "a .NET benchmark without results": (create_dotnet_output(("A", None)), {"A.Run": "failed"}),
    "one command name for several parameters": (
        {"results": [{"command": "run", "mean": n, "parameters": {"n": str(n)}} for n in (1, 2)]},
        {"run(n=1)": 1, "run(n=2)": 2},
    ),
    "a decimal comma": (f"{JMH}A.b  thrpt  5  83,3333 ± 0,050  ops/us\n", {"A.b thrpt": 83.3333e6}),
    "a garbled ±": (f"{JMH}A.b  avgt  5  4.724 Â± 0.206  us/op\n", {"A.b avgt": 4.724e-6}),
}


@pytest.mark.parametrize("case", CASES)
def test_known_misread_is_parsed_correctly(parse_values, case):
    content, expected = CASES[case]
    assert parse_values(content) == expected


@pytest.mark.parametrize(
    ("mode", "unit", "verdict"), [("thrpt", "ops/s", "improved"), ("avgt", "s/op", "regressed")]
)
def test_jmh_direction_follows_the_mode(parse, mode, unit, verdict):
    baseline, current = (parse(f"{JMH}A.b  {mode}  5  {score}  {unit}\n") for score in (1.0, 2.0))
    assert guardian.compare(baseline, current).metrics[0].verdict == verdict


def test_a_zero_baseline_gives_no_ratio(parse):
    (metric,) = guardian.compare(
        parse(create_catch2_output("0 ns")), parse(create_catch2_output("5 ns"))
    ).metrics
    assert (metric.baseline, metric.change_percent, metric.verdict) == (0, None, "regressed")
