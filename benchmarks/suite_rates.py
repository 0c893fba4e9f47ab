"""How often a suite runner is wrong, on real timings, with the machine quiet and busy.

The suite has four benchmarks. The head changes a comment, or gives one of them more work: one
threshold's worth, or two. A gate on the comment is wrong if it asks for a repair. One on more work
is right only if it names that benchmark and no other. Checkouts are reused, and processes never.

    uv run python benchmarks/suite_rates.py [--runner go] [--case busy-slower] [--gates 40]
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from programs import run_neighbours
from suite_speed import create_repository

from guardian.execution.git import Repository
from guardian.workflows.comparison.gate import plan_gate

CHANGES = {"unchanged": 0, "threshold": 1, "slower": 2}  # in thresholds
CASES = [f"{load}-{change}" for load in ("quiet", "busy") for change in CHANGES]
SIZE = "2000"
PYTHON = {
    "size.py": f"SIZE = {SIZE}\n",
    "test_suite.py": """
import json, re
from size import SIZE
WORDS = [str(n * 7919 % 10007) for n in range(3000)]
def count(words):
    seen = {}
    for word in words:
        seen[word[0]] = seen.get(word[0], 0) + 1
def test_target(benchmark): benchmark(count, WORDS[:SIZE])
def test_sort(benchmark): benchmark(sorted, WORDS)
def test_json(benchmark): benchmark(lambda: json.loads(json.dumps(WORDS)))
def test_regex(benchmark): benchmark(re.findall, r"1\\d+", " ".join(WORDS))
""",
}
GO = {
    "size.go": f"package suite\nvar size = {SIZE}\n",
    "go.mod": "module suite\ngo 1.24\n",
    "suite_test.go": """package suite
import ("slices"; "strconv"; "strings"; "testing")
var words = strings.Fields(strings.Repeat("31415 92653 58979 ", 1000))
func BenchmarkTarget(b *testing.B) {
    for b.Loop() { for _, word := range words[:size] { strconv.ParseFloat(word, 64) } }
}
func BenchmarkSort(b *testing.B) { for b.Loop() { slices.Sort(slices.Clone(words)) } }
func BenchmarkJoin(b *testing.B) { for b.Loop() { strings.Join(words, " ") } }
func BenchmarkQuote(b *testing.B) { for b.Loop() { strconv.Quote(words[0]) } }
""",
}
CPP = {
    "size.h": f"volatile int size = {SIZE};\n",
    "suite.cc": """#include <benchmark/benchmark.h>
#include <string>
#include "size.h"
void digits(benchmark::State& state, int count) {
  for (auto _ : state)
    for (int n = 0; n < count; n++) benchmark::DoNotOptimize(std::to_string(10000 + n));
}
void Target(benchmark::State& state) { digits(state, size); }
void Other(benchmark::State& state) { digits(state, state.range(0)); }
BENCHMARK(Target);
BENCHMARK(Other)->Arg(10)->Arg(300)->Arg(9000);
BENCHMARK_MAIN();
""",
}
RUST = {
    "lib.rs": f"pub const SIZE: usize = {SIZE};\n",
    "Cargo.toml": """package = {name = "suite", version = "0.1.0", edition = "2021"}
lib = {path = "lib.rs"}
bench = [{name = "all", path = "all.rs", harness = false}]
dev-dependencies.criterion = {version = "0.5", default-features = false}
""",
    "all.rs": """use criterion::{black_box as hide, criterion_group, criterion_main, Criterion};
fn all(c: &mut Criterion) {
    let words: Vec<String> = (0..3000).map(|n| (10000 + n * 7919 % 10007).to_string()).collect();
    let sum = |some: &[String]| some.iter().map(|w| w.parse::<f64>().unwrap()).sum::<f64>();
    c.bench_function("target", |b| b.iter(|| sum(hide(&words[..suite::SIZE]))));
    c.bench_function("sort", |b| b.iter(|| hide(words.clone()).sort()));
    c.bench_function("join", |b| b.iter(|| hide(&words).join(" ")));
    c.bench_function("upper", |b| b.iter(|| hide(&words[0]).to_uppercase()));
}
criterion_group!(benches, all);
criterion_main!(benches);
""",
}
PYTEST = ["-m", "pytest", "--disable-plugin-autoload", "-p", "pytest_benchmark.plugin"]
BUILD = ["g++", "-O2", "suite.cc", "-lbenchmark", "-lpthread", "-o", "suite"]
SUITES = {
    "pytest-benchmark": (PYTHON, "#", [sys.executable, *PYTEST], {}),
    "go": (GO, "//", ["go", "test", "-bench", "."], {}),
    "criterion": (RUST, "//", ["cargo", "bench"], {}),
    "google-benchmark": (CPP, "//", ["./suite"], {"setup": BUILD}),
}


def classify_result(comparison, is_slower):
    is_target_by_regression = {
        "target" in metric.name.lower() for metric in comparison.get_metrics("regressed")
    }
    if comparison.repair_required:
        return "right" if is_slower and is_target_by_regression == {True} else "wrong"
    return "open" if comparison.exit_code else "wrong" if is_slower else "right"


def count_outcomes(runner, case, gate_count, threshold, root):
    files, comment, command, options = SUITES[runner]
    for name, text in files.items():
        (root / name).write_text(text)
    create_repository(root, runner, command, threshold, **options)
    name, text = next(iter(files.items()))
    is_slower = not case.endswith("unchanged")
    larger = str(round(int(SIZE) * (1 + threshold * CHANGES[case.partition("-")[2]] / 100)))
    (root / name).write_text(text.replace(SIZE, larger) if is_slower else f"{text}{comment} same\n")
    plan = plan_gate(Repository.discover(root))
    with plan.create_session(None) as session, run_neighbours(case.startswith("busy")):
        return Counter(
            classify_result(plan.measure_change(session).comparison, is_slower)
            for _ in range(gate_count)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runner", choices=SUITES, action="append")
    parser.add_argument("--case", choices=CASES, action="append")
    parser.add_argument("--gates", type=int, default=40)
    parser.add_argument("--threshold", type=float, default=3)
    options = parser.parse_args()
    print(f"{'Runner':<18}{'Case':<17}{'Right':>6}{'Wrong':>7}{'Inconclusive':>14}{'s a gate':>10}")
    for runner in options.runner or ["pytest-benchmark"]:
        for case in options.case or CASES:
            start = time.perf_counter()
            with tempfile.TemporaryDirectory() as directory:
                outcomes = count_outcomes(
                    runner, case, options.gates, options.threshold, Path(directory)
                )
            counts = f"{outcomes['right']:>6}{outcomes['wrong']:>7}{outcomes['open']:>14}"
            seconds_per_gate = (time.perf_counter() - start) / options.gates
            print(f"{runner:<18}{case:<17}{counts}{seconds_per_gate:>10.1f}", flush=True)


if __name__ == "__main__":
    main()
