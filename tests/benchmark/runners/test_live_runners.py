"""asv, pyperf and Vitest, from `init`'s configuration. Most benchmarks supply their timings."""

import json
from pathlib import Path

import pytest

from guardian.config.loader import load_local_config
from guardian.workflows.comparison.gate import gate
from guardian.workflows.project.init import initialize_project

ASV_SUITE = """
    import library
    from asv_runner.benchmarks.mark import SkipNotImplemented

    class Clock:
        seconds = 0

    class Suite:
        params = [[1, 2], ["a"]]

        def setup_cache(self):
            open("marker", "w").close()
            return 10

        def setup(self, cached, size, letter):
            open("marker").close()
            self.items = [size]

        def timer(self):
            return Clock.seconds

        def time_pop(self, cached, size, letter):
            Clock.seconds += self.items.pop() * cached * (library.COST if size == 2 else 1)

    class Unavailable:
        def setup(self):
            raise NotImplementedError

        def time_skipped(self):
            pass

    def time_skipped_late():
        raise SkipNotImplemented

    def track_seconds():
        return library.COST

    def mem_list():
        return [0] * 1000 * library.COST

    def peakmem_buffer():
        return b"x" * 40_000_000 * library.COST
"""
PYPERF_SCRIPT = """
    import pyperf, library
    runner = pyperf.Runner()
    runner.argparser.add_argument("--factor", type=int, default=1)
    factor = runner.parse_args().factor
    for name, cost in library.COSTS.items():
        runner.bench_time_func(name, lambda loops: loops * cost * factor, inner_loops=2)
"""
VITEST_SUITES = {
    "4": """
        import { bench, describe } from "vitest";
        import { compute } from "./library.ts";
        describe("group", () => {
          bench("sync", () => compute());
          bench("async", async () => compute());
          bench.skip("skipped", () => {});
        });
    """,
    "5": """
        import { expect, test } from "vitest";
        import { compute } from "./library.ts";
        test("group", async ({ bench }) => {
          const items = [];
          const hooks = { beforeEach: () => items.push("item") };
          const sync = bench("sync", hooks, () => items.pop().length + compute());
          const results = await bench.compare(sync, bench("async", async () => compute()));
          expect(results.get("sync")).toBeFasterThan(results.get("async"));
        });
    """,
}


def set_up_project(project, files, **options):
    project.commit(files)
    initialize_project(project.root)
    config = Path("guardian.toml").read_text()
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in options.items())
    project.commit({"guardian.toml": config.replace("max_seconds =", f"{lines}max_seconds =")})
    return load_local_config(project.root).benchmark


def index_metrics(comparison):
    assert comparison.failures == ()
    return {metric.name: metric for metric in comparison.metrics}


def test_asv_parameters_caches_skips_and_all_types_of_benchmark(project):
    config = '{\n// A comment\n"benchmark_dir": "suite"}'
    files = {"asv/asv.conf.json": config, "asv/suite/__init__.py": "", "library.py": "COST = 1"}
    suite = set_up_project(project, files | {"asv/suite/all.py": ASV_SUITE})
    assert (suite.runner, suite.harness) == ("asv", ("asv/asv.conf.json", "asv/suite"))
    project.write({"library.py": "COST = 2"})
    metrics = index_metrics(gate())
    assert {name: metric.verdict for name, metric in metrics.items()} == {
        "all.Suite.time_pop(1, 'a')": "ok",
        "all.Suite.time_pop(2, 'a')": "regressed",
        "all.track_seconds": "regressed",
        "all.mem_list": "regressed",
        "all.peakmem_buffer": "regressed",
    }
    timing = metrics["all.Suite.time_pop(2, 'a')"]
    assert (timing.baseline, timing.current, timing.unit) == (20, 40, "s")


def test_an_asv_benchmark_that_raises_on_the_head_blocks(project):
    suite = """
        import library
        def time_call(): library.compute()
        def timeraw_import(): return "import json"
    """
    files = {"asv.conf.json": "{}", "benchmarks/__init__.py": "", "benchmarks/a.py": suite}
    set_up_project(project, files | {"library.py": "def compute(): pass"}, max_pairs=1)
    assert set(index_metrics(gate())) == {"a.time_call", "a.timeraw_import"}
    project.write({"library.py": "def compute(): raise ValueError('bad input')"})
    (failure,) = gate().failures
    assert "a.time_call failed" in failure
    assert "bad input" in failure


def test_pyperf_scripts_with_benchmarks_that_one_side_lacks(project):
    files = {
        "bench_costs.py": PYPERF_SCRIPT,
        "bench_more.py": "import pyperf\npyperf.Runner().bench_time_func('b', lambda n: n)",
        "bench_report.py": "import pyperf\npyperf.BenchmarkSuite.load('results.json')",
        "library.py": "COSTS = {'removed': 2, 'a': 2, 'b': 2}",
    }
    suite = set_up_project(project, files)
    assert suite.command == ("python3", "bench_costs.py", "bench_more.py")
    project.write({"library.py": "COSTS = {'added': 2, 'a': 2, 'b': 3}"})
    metrics = index_metrics(gate())
    assert {name: metric.verdict for name, metric in metrics.items()} == {
        "a": "ok",
        "b": "regressed",
        "b (bench_more.py)": "ok",
        "added": "new",
        "removed": "missing",
    }
    assert (metrics["b"].baseline, metrics["b"].current) == (1, 1.5)


def test_every_pyperf_registration_is_measured(project):
    script = """
        import asyncio, pyperf
        runner = pyperf.Runner()
        runner.bench_func("func", sum, range(100))
        runner.bench_async_func("async", asyncio.sleep, 0)
        runner.timeit("timeit", "sum(items)", setup="items = range(100)")
        runner.bench_command("command", ["true"])
    """
    set_up_project(project, {"bench.py": script}, max_pairs=1)
    metrics = index_metrics(gate())
    assert set(metrics) == {"func", "async", "timeit", "command"}
    assert all(metric.baseline > 0 for metric in metrics.values())


@pytest.mark.parametrize("version", VITEST_SUITES)
def test_vitest_benchmarks_have_the_names_of_its_result_files(project, need, version):
    need("node")
    installed = Path(need("pnpm")).parents[1]  # .ci/run installs both versions beside pnpm
    if not (installed / f"vitest{version}").is_dir():
        need(f"vitest{version}")
    link_vitest(installed, version)
    files = {
        "package.json": '{"type": "module", "devDependencies": {"vitest": "*"}}',
        ".gitignore": "node_modules",
        "test/a.bench.ts": VITEST_SUITES[version],
        "test/library.ts": "export const compute = (): number => Math.random();",
    }
    suite = set_up_project(project, files, max_pairs=1)
    assert (suite.runner, suite.harness) == ("vitest", ("test/a.bench.ts",))
    file = "test/a.bench.ts" if version == "4" else "a.bench.ts"
    metrics = index_metrics(gate())
    assert set(metrics) == {f"{file} > group > sync", f"{file} > group > async"}
    assert all(metric.baseline > 0 for metric in metrics.values())
    project.write({"test/library.ts": "export function compute() { throw Error('bad input') }"})
    assert "bad input" in gate().failures[0]


def link_vitest(installed, version):
    """A node_modules with that version. Links lead to `installed`, which the sandbox can read."""
    Path("node_modules").mkdir()
    Path("node_modules/vitest").symlink_to(installed / f"vitest{version}")
