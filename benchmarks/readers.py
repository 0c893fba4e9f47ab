"""How long each parser takes on a large file, beside the least that reading it could cost.

That floor is `json.loads` for JSON, and splitting into lines and words for text. Times are CPU
seconds, the best of three. Each input has 10,000 benchmarks, with ten samples each where the format
keeps samples; the histories have 1,000 commits of 200 benchmarks. `growth` is the time for that
input over the time for one a tenth of its size, so 10 means that time grows in proportion.

    uv run python benchmarks/readers.py [--benchmarks 10000]
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

from guardian import formats

RNG = random.Random(0)
SAMPLE_COUNT = 10


def draw_value():
    return round(RNG.uniform(1, 900), 4)


def draw_samples():
    return [draw_value() for _ in range(SAMPLE_COUNT)]


def format_lines(names, line, header="", repeats=1):
    return header + "".join(line.format(n, draw_value()) for n in names for _ in range(repeats))


def generate_pytest_benchmark(names):
    stats = (
        {"median": draw_value(), "rounds": SAMPLE_COUNT, "data": draw_samples()} for _ in names
    )
    rows = [{"name": n, "fullname": n, "stats": s} for n, s in zip(names, stats, strict=True)]
    return {"machine_info": {}, "benchmarks": rows}


def generate_pyperf(names):
    return {
        "benchmarks": [
            {"metadata": {"name": n}, "runs": [{"values": draw_samples()}]} for n in names
        ]
    }


def generate_google(names):
    row = {"run_type": "iteration", "iterations": 1000, "time_unit": "ns"}
    rows = [row | {"name": n, "real_time": v, "cpu_time": v} for n in names for v in draw_samples()]
    return {"context": {"num_cpus": 8}, "benchmarks": rows}


def generate_jmh(names):
    metrics = (
        {"score": draw_value(), "scoreUnit": "ns/op", "rawData": [draw_samples()]} for _ in names
    )
    pairs = zip(names, metrics, strict=True)
    return [{"benchmark": n, "mode": "avgt", "primaryMetric": m} for n, m in pairs]


def generate_benchmarkdotnet(names):
    statistics = (
        {"N": SAMPLE_COUNT, "Median": draw_value(), "OriginalValues": draw_samples()} for _ in names
    )
    pairs = zip(names, statistics, strict=True)
    return {"Benchmarks": [{"Type": "T", "Method": n, "Statistics": s} for n, s in pairs]}


def generate_vitest(names):
    tasks = [{"name": n, "samples": draw_samples()} for n in names]
    return {"files": [{"groups": [{"fullName": "a.bench.js", "benchmarks": tasks}]}]}


def generate_go_events(names):
    events = (
        {"Action": "output", "Package": "m", "Output": line}
        for line in format_lines(names, GO, repeats=SAMPLE_COUNT).splitlines(keepends=True)
    )
    return "\n".join(map(json.dumps, events))


def generate_data_js(names):
    entries = [
        {
            "commit": {"id": f"{n:040x}"},
            "date": 1_700_000_000_000 + n,
            "benches": [{"name": f"b{b}", "value": draw_value(), "unit": "ns"} for b in range(200)],
        }
        for n in range(len(names) // 10)
    ]
    return "window.BENCHMARK_DATA = " + json.dumps({"entries": {"suite": entries}})


def generate_asv(names):
    files = {"benchmarks.json": {"version": 2}, "ci/machine.json": {"machine": "ci"}}
    for n in range(len(names) // 10):
        files[f"ci/{n:08x}-py3.json"] = {
            "commit_hash": f"{n:040x}",
            "date": 1_700_000_000_000 + n,
            "result_columns": ["result", "params", "version", "started_at", "duration"],
            "results": {f"s.time_{b}": [[draw_value()], [], "0" * 64, n, 0.1] for b in range(200)},
        }
    return files


def generate_criterion(names):
    files = {}
    for n in names:
        files[f"{n}/new/benchmark.json"] = {"full_id": n, "directory_name": n}
        files[f"{n}/new/sample.json"] = {"iters": draw_samples(), "times": draw_samples()}
    return files


GO = "Benchmark_{}-8 \t 1000\t {} ns/op\t 64 B/op\t 1 allocs/op\n"
CATCH2 = "{0}    100    5    7 ms\n      {1} ns    {1} ns    {1} ns\n      1 ns    1 ns    1 ns\n\n"
FILES = {
    "pytest-benchmark": generate_pytest_benchmark,
    "pyperf": generate_pyperf,
    "Go": lambda names: format_lines(names, GO, repeats=SAMPLE_COUNT),
    "Go -json": generate_go_events,
    "libtest": lambda names: format_lines(names, "test {} ... bench:  {} ns/iter (+/- 3)\n"),
    "Criterion text": lambda names: format_lines(names, "{0}   time:   [{1} ns {1} ns {1} ns]\n"),
    "Google Benchmark": generate_google,
    "Google Benchmark text": lambda names: format_lines(
        names, "{0}   {1} ns   {1} ns   1000\n", "Benchmark  Time  CPU  Iterations\n", SAMPLE_COUNT
    ),
    "Catch2": lambda names: format_lines(
        names, CATCH2, "benchmark name  samples  iterations  est\n---\n"
    ),
    "Catch2 XML": lambda names: (
        format_lines(
            names, '<BenchmarkResults name="{}"><mean value="{}"/></BenchmarkResults>\n', "<Run>"
        )
        + "</Run>"
    ),
    "JMH": generate_jmh,
    "JMH text": lambda names: format_lines(
        names, "{}  avgt  5  {} ± 0.1  ns/op\n", "Benchmark  Mode  Cnt  Score  Error  Units\n"
    ),
    "BenchmarkDotNet": generate_benchmarkdotnet,
    "hyperfine": lambda names: {
        "results": [{"command": n, "mean": draw_value(), "times": draw_samples()} for n in names]
    },
    "hyperfine text": lambda names: format_lines(
        names, "Benchmark 1: {}\n  Time (mean ± σ):  {} ms\n"
    ),
    "benchmark.js": lambda names: format_lines(names, "{} x {} ops/sec ±0.5% (90 runs sampled)\n"),
    "Vitest": generate_vitest,
    "Bencher": lambda names: {n: {"latency": {"value": draw_value()}} for n in names},
    "action JSON": lambda names: [{"name": n, "unit": "ms", "value": draw_value()} for n in names],
    "data.js": generate_data_js,
    "JSON records": lambda names: [{"case": n, "time_ms": draw_samples()} for n in names],
    "flat JSON": lambda names: {n: draw_value() for n in names},
    "METRIC lines": lambda names: format_lines(names, "METRIC {}={}\n", repeats=SAMPLE_COUNT),
    "CSV": lambda names: format_lines(names, "{},{},ms\n", "name,value,unit\n", SAMPLE_COUNT),
    "a log, refused": lambda names: format_lines(
        names, "INFO {} took {} ms, fine\n", repeats=SAMPLE_COUNT
    ),
}
DIRECTORIES = {"asv directory": generate_asv, "Criterion directory": generate_criterion}


def write_input(case, count, directory):
    """Return the path to read, and the files under it."""
    names = [f"case_{n}" for n in range(count)]
    files = DIRECTORIES[case](names) if case in DIRECTORIES else {"results": FILES[case](names)}
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return directory if case in DIRECTORIES else directory / "results", [
        directory / name for name in files
    ]


def split_files(files):
    for file in files:
        text = file.read_text()
        try:
            json.loads(text.removeprefix("window.BENCHMARK_DATA = "))
        except ValueError:
            [line.split() for line in text.split("\n")]


def load_input(case, path):
    try:
        formats.load_results(path)
    except formats.UnknownFormatError:
        if not case.endswith("refused"):
            raise


def measure_cpu_seconds(function, *arguments):
    times = []
    for _ in range(3):
        start_time = time.process_time()
        function(*arguments)
        times.append(time.process_time() - start_time)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--benchmarks", type=int, default=10_000)
    count = parser.parse_args().benchmarks
    print(f"{'format':<24}{'MB':>6}{'seconds':>9}{'× floor':>9}{'growth':>8}")
    for case in (*FILES, *DIRECTORIES):
        with tempfile.TemporaryDirectory() as temporary_directory:
            small, _ = write_input(case, count // 10, Path(temporary_directory, "small"))
            large, files = write_input(case, count, Path(temporary_directory, "large"))
            size = sum(file.stat().st_size for file in files) / 1e6
            small_seconds = measure_cpu_seconds(load_input, case, small)
            seconds = measure_cpu_seconds(load_input, case, large)
            ratio = seconds / measure_cpu_seconds(split_files, files)
        print(f"{case:<24}{size:>6.1f}{seconds:>9.3f}{ratio:>9.1f}{seconds / small_seconds:>8.1f}")


if __name__ == "__main__":
    main()
