"""These benchmarks state their own times, so that every figure is known."""

import subprocess

import pytest

from guardian import GuardianError
from guardian.workflows.comparison.gate import gate

GO_TESTS = """
package m

import ("fmt"; "os"; "testing")

var sink []byte

func BenchmarkWork(b *testing.B) {
    for _, name := range []string{"size", "size-2", "a (b)+"} {
        b.Run(name, func(b *testing.B) {
            fmt.Println("chatter")
            cost := 1e6
            if name == "size" { cost = Cost }
            if Cost < 0 { b.Fatal("broken") }
            b.ReportMetric(cost, "ns/op")
            b.ReportMetric(Cost, "extra-B/op")
        })
    }
}
func BenchmarkSkipped(b *testing.B) { b.Skip() }
func BenchmarkFiltered(b *testing.B) { b.Fatal("filtered") }
func TestNotRun(t *testing.T) { os.Exit(1) }
"""
GO_OTHER = """
//go:build extra
package other

import ("os"; "testing")

func BenchmarkWork(b *testing.B) {
    if _, err := os.Stat("testdata/input"); err != nil { b.Fatal(err) }
    b.ReportMetric(5e6, "ns/op")
}
"""
GO_FILES = {
    "go.mod": "module example.com/m\ngo 1.20\n",
    "m.go": "package m\nvar Cost = 1e6",
    "m_test.go": GO_TESTS,
    "other/o_test.go": GO_OTHER,
    "other/testdata/input": "",
}
GO = ["go", "test", "-tags", "extra", "-bench", "Work|Skipped", "-cpu=2", "-count=9", "./..."]


@pytest.mark.parametrize("isolation", ["sandbox", "no_sandbox"])
def test_go_names_the_slower_sub_benchmark(suite, need, get_verdicts, isolation, request):
    need("go")
    request.getfixturevalue(isolation)
    rule = '[policy.metrics."*extra*"]\nthreshold = 50'
    suite("go", GO, GO_FILES, rule).write({"m.go": "package m\nvar Cost = 1.3e6"})
    result = gate()
    names = [f"example.com/m.BenchmarkWork/{name}-2" for name in ("size", "size-2", "a_(b)+")]
    assert get_verdicts(result) == {
        **{name + measure: "ok" for name in names for measure in ("", " [extra-B/op]")},
        "example.com/m/other.BenchmarkWork-2": "ok",
        names[0]: "regressed",
    }
    assert (result.metrics[0].baseline, result.metrics[0].change_percent) == (0.001, 30)


@pytest.mark.parametrize(("cost", "message"), [("-1.0", "broken"), ("nothing", "undefined")])
def test_go_that_fails_on_the_head_blocks(suite, need, cost, message):
    need("go")
    suite("go", [*GO[:-1], "."], GO_FILES).write({"m.go": f"package m\nvar Cost = {cost}"})
    assert message in gate().failures[0]


GO_DEPENDENT = """
package m

import ("fmt"; "os"; "testing")

func BenchmarkCodec(b *testing.B) {
    if os.Getenv("MODE") != "full" { b.Skip() }
    cost := 1.0
    b.Run("encode", func(b *testing.B) {
        fmt.Print("."); cost = Cost; b.ReportMetric(1e6, "ns/op")
    })
    b.Run("decode", func(b *testing.B) { b.ReportMetric(cost, "ns/op") })
}
"""


def test_go_variables_unterminated_output_and_dependent_siblings(suite, need, get_verdicts):
    need("go")
    command = ["env", "MODE=full", "go", "test", "-bench=.", "-cpu=1", "-benchtime=1x", "."]
    project = suite("go", command, GO_FILES | {"m_test.go": GO_DEPENDENT})
    project.write({"m.go": "package m\nvar Cost = 2e6"})
    assert get_verdicts(gate()) == {
        "example.com/m.BenchmarkCodec/encode": "ok",
        "example.com/m.BenchmarkCodec/decode": "regressed",
    }


def test_a_filter_that_matches_nothing_is_an_error(suite, need):
    need("go")
    suite("go", ["go", "test", "-bench", "Absent"], GO_FILES)
    with pytest.raises(GuardianError, match="yielded no benchmark"):
        gate()


def test_go_test_works_as_a_plain_command(suite, need, sandbox):
    need("go")
    command = ["go", "test", "-tags=extra", "-bench=.", "-benchtime=1x", "./other"]
    suite("command", command, GO_FILES, max_pairs=1)
    assert gate().metrics[0].current == 0.005


@pytest.mark.parametrize("runner", ["go", "criterion"])
def test_another_tools_command_is_refused(suite, runner):
    suite(runner, ["make", "bench"], {})
    with pytest.raises(GuardianError, match="needs a command such as"):
        gate()


GOOGLE = """
#include <benchmark/benchmark.h>
#include <cstdio>
#include <fstream>
template <class T, int N> void BM_Work(benchmark::State& state) {
  double cost; std::ifstream("cost") >> cost;
  std::puts("chatter");
  if (cost < 0) state.SkipWithError("broken");
  for (auto _ : state) state.SetIterationTime(state.range(0) == 8 ? cost : 0.01);
  state.counters["size_bytes"] = 64;
}
BENCHMARK_TEMPLATE(BM_Work, int, 2)->Arg(8)->Arg(80)->Arg(9)->UseManualTime();
BENCHMARK_MAIN();
"""


def test_google_benchmark(suite, need, get_verdicts):
    setup = [need("g++"), "bench.cc", "-lbenchmark", "-lpthread", "-o", "bench"]
    mute = '[policy.metrics."*[cpu_time]"]\nmute = {reason = "timed", until = 2999-01-01}'
    files = {"bench.cc": GOOGLE, "cost": "0.01"}
    command = ["./bench", "--benchmark_filter=/8"]
    project = suite("google-benchmark", command, files, mute, setup=setup)
    project.write({"cost": "0.02"})
    assert get_verdicts(gate()) == {
        "BM_Work<int, 2>/8/manual_time": "regressed",
        "BM_Work<int, 2>/8/manual_time [size_bytes]": "ok",
        "BM_Work<int, 2>/80/manual_time": "ok",
        "BM_Work<int, 2>/80/manual_time [size_bytes]": "ok",
    }
    project.write({"cost": "-1"})
    assert "reported an error" in gate().failures[0]


# Criterion itself takes a minute to build. This has its options and writes its files.
FAKE_CRITERION = r"""
fn main() {
    let args: Vec<String> = std::env::args().collect();
    assert!(args.iter().any(|a| a == "--bench"));
    if args.iter().any(|a| a == "--list") {
        return println!("group/sum (big): benchmark\ntwice: benchmark\ntwice: benchmark");
    }
    assert_eq!(std::env::var("FROM_CARGO_CONFIG").unwrap(), "1");
    if args.last().unwrap() == "^twice$" {
        println!("twice   time:   [1.0 ns {}.0 ns 9.0 µs]", demo::cost());
        println!("twice   time:   [1.0 ns 5.0 ns 9.0 µs]");
    } else {
        assert_eq!(args.last().unwrap(), r"^group/sum \(big\)$");
        // The group sets its own measurement time, which only quick mode overrides.
        if !args.iter().any(|a| a == "--quick") {
            std::thread::sleep(std::time::Duration::from_millis(600));
        }
    }
    let new = std::env::var("CRITERION_HOME").unwrap() + "/group/sum/new";
    std::fs::create_dir_all(&new).unwrap();
    let metadata = r#"{"full_id": "group/sum (big)", "directory_name": "group/sum"}"#;
    std::fs::write(new.clone() + "/benchmark.json", metadata).unwrap();
    let factor = if args.iter().any(|a| a == "--quick") { 2 } else { 1 };
    let sample = format!(r#"{{"iters": [2], "times": [{}]}}"#, factor * demo::cost());
    std::fs::write(new + "/sample.json", sample).unwrap();
}
"""


def test_cargo_builds_each_side_from_its_own_source(suite, need, get_verdicts):
    need("cargo")
    manifest = 'package = {name = "demo", version = "0.1.0", edition = "2021"}\n'
    files = {
        "Cargo.toml": manifest + 'bench = [{name = "sums", harness = false}]',
        "benches/sums.rs": FAKE_CRITERION,
        "src/lib.rs": "pub fn cost() -> u32 { 1000 }",
        ".cargo/config.toml": 'env.FROM_CARGO_CONFIG = "1"',
        ".gitignore": "target",
    }
    project = suite("criterion", ["cargo", "bench"], files)
    project.write({"src/lib.rs": "pub fn cost() -> u32 { 1500 }"})
    subprocess.run(["cargo", "bench", "--no-run"], check=True)  # both sides start from this build
    result = gate()
    expected = {"group/sum (big)": "regressed", "twice": "regressed", "twice #2": "ok"}
    assert get_verdicts(result) == expected
    (metric,) = (metric for metric in result.metrics if metric.name == "group/sum (big)")
    assert (metric.baseline, metric.change_percent) == (pytest.approx(1e-6), 50)


def test_go_never_times_a_costly_first_call(suite, need):
    """The benchmark reports what b.Loop would: the first run of a process pays 120 ms once."""
    need("go")
    source = """
        package m
        import "testing"
        var oneOff = 120e6
        func BenchmarkOnce(b *testing.B) {
            for b.Loop() {}
            b.ReportMetric(Cost+oneOff/float64(b.N), "ns/op")
            oneOff = 0
        }
    """
    files = {
        "go.mod": "module m\ngo 1.24\n",
        "m.go": "package m\nvar Cost = 1e3",
        "m_test.go": source,
    }
    project = suite("go", ["go", "test", "-bench", "."], files, schedule="sequential")
    project.write({"m.go": "package m\nvar Cost = 8e3"})
    assert gate().metrics[0].change_percent == 700
