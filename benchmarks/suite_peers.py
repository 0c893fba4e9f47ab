"""`guardian gate` beside `asv continuous`, pyperf and `vitest bench --compare`.

Each tool gets a generated project whose benchmarks call one library function with different sizes.
Guardian uses the configuration that `guardian init` writes, and each peer its own defaults. Both
judge at 10%, and they take turns. The change is a comment, so a block is false; with --slowdown
the first benchmark does that much more work, and a block is correct. Installation is not timed.

    uv run python benchmarks/suite_peers.py [--tool asv] [--benchmarks 50] [--runs 20]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

THRESHOLD_PERCENT = 10
FIRST_SIZE = 2000
PYTHON_LIBRARY = """
def compute(size):
    total = 0
    for index in range(size + ({extra} if size == {first_size} else 0)):
        total += index * index % 7
    return total
"""
JAVASCRIPT_LIBRARY = """
export function compute(size) {{
  let total = 0
  const end = 20 * (size + (size === {first_size} ? {extra} : 0))
  for (let index = 0; index < end; index++) total = (total * 31 + index) % 1000003
  return total
}}
"""


def run_command(directory, *argv, exit_codes=(0,)):
    process = subprocess.run(argv, cwd=directory, capture_output=True, text=True)
    if process.returncode not in exit_codes:
        sys.exit(f"{argv} failed:\n{process.stdout[-2000:]}{process.stderr[-2000:]}")
    return process


def commit_all(directory):
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@localhost"]
    run_command(directory, "git", "add", "-A")
    run_command(directory, "git", *identity, "commit", "-m", "Change")


def create_asv_suite(directory, sizes):
    copy_library = "import shutil, site; shutil.copy('library.py', site.getsitepackages()[0])"
    config = {
        "version": 1,
        "project": "library",
        "repo": ".",
        "branches": ["main"],
        "environment_type": "virtualenv",
        "env_dir": ".asv/env",
        "results_dir": ".asv/results",
        # Copying one file is the cheapest build that asv can be given.
        "build_command": [],
        "uninstall_command": [],
        "install_command": [f'in-dir={{build_dir}} python -c "{copy_library}"'],
    }
    functions = [f"def time_size_{size}():\n    compute({size})\n" for size in sizes]
    (directory / "asv.conf.json").write_text(json.dumps(config))
    (directory / "benchmarks").mkdir()
    (directory / "benchmarks/__init__.py").touch()
    (directory / "benchmarks/suite.py").write_text(
        "\n".join(["from library import compute\n", *functions])
    )


def run_asv(directory, *options):
    # The machine file and the environment stay inside the project.
    asv = ["env", f"HOME={directory / '.asv'}", sys.executable, "-m", "asv"]
    (directory / ".asv").mkdir(exist_ok=True)
    if options:
        run_command(directory, *asv, "machine", "--yes")
    factor = f"--factor={1 + THRESHOLD_PERCENT / 100}"
    command = [*asv, "continuous", factor, *options, "main", "change"]
    return run_command(directory, *command, exit_codes=(0, 1)).returncode == 1


def create_pyperf_suite(directory, sizes):
    (directory / "bench.py").write_text(
        "import pyperf\nfrom library import compute\nrunner = pyperf.Runner()\n"
        f"for size in {sizes}:\n    runner.bench_func(f'size_{{size}}', compute, size)\n"
    )


def run_pyperf(directory):
    with tempfile.TemporaryDirectory() as results:
        for branch in ("main", "change"):
            run_command(directory, "git", "switch", branch)
            run_command(directory, sys.executable, "bench.py", "-o", f"{results}/{branch}.json")
        compare = ["compare_to", f"--min-speed={THRESHOLD_PERCENT}", "main.json", "change.json"]
        lines = run_command(results, sys.executable, "-m", "pyperf", *compare).stdout.splitlines()
    return any("slower" in line and "Geometric" not in line for line in lines)


def create_vitest_suite(directory, sizes):
    (directory / "package.json").write_text('{"type": "module"}')
    run_command(directory, "npm", "install", "--save-dev", "vitest@4")  # 5 has no --compare
    (directory / "suite.bench.js").write_text(
        "import { bench } from 'vitest'\nimport { compute } from './library.js'\n"
        f"for (const size of {sizes}) bench(`size ${{size}}`, () => compute(size))\n"
    )


def run_vitest(directory):
    means = []
    with tempfile.TemporaryDirectory() as results:
        for branch, options in (("main", []), ("change", [f"--compare={results}/main.json"])):
            output = Path(results, f"{branch}.json")
            run_command(directory, "git", "switch", branch)
            vitest = ["node_modules/.bin/vitest", "bench", "--run", f"--outputJson={output}"]
            run_command(directory, *vitest, *options)
            (group,) = json.loads(output.read_text())["files"][0]["groups"]
            means.append({entry["name"]: entry["mean"] for entry in group["benchmarks"]})
    # Vitest prints the ratio of the means, and leaves the verdict to the reader.
    return any(means[1][name] > means[0][name] * (1 + THRESHOLD_PERCENT / 100) for name in means[0])


def run_guardian(directory):
    gate = [sys.executable, "-m", "guardian", "gate", "--base", "main"]
    return run_command(directory, *gate, exit_codes=(0, 1, 3)).returncode != 0


TOOLS = {
    "asv": (create_asv_suite, run_asv),
    "pyperf": (create_pyperf_suite, run_pyperf),
    "vitest": (create_vitest_suite, run_vitest),
}


def create_project(directory, tool, benchmark_count, slowdown_percent):
    is_javascript = tool == "vitest"
    library = directory / ("library.js" if is_javascript else "library.py")
    template = JAVASCRIPT_LIBRARY if is_javascript else PYTHON_LIBRARY
    library.write_text(template.format(first_size=FIRST_SIZE, extra=0))
    (directory / ".gitignore").write_text(".asv\nnode_modules\n__pycache__\n")
    run_command(directory, "git", "init", "-b", "main")
    create_suite, _ = TOOLS[tool]
    create_suite(directory, [FIRST_SIZE + 100 * index for index in range(benchmark_count)])
    run_command(directory, sys.executable, "-m", "guardian", "init")
    commit_all(directory)
    run_command(directory, "git", "switch", "-c", "change")
    source = template.format(first_size=FIRST_SIZE, extra=FIRST_SIZE * slowdown_percent // 100)
    library.write_text(source + ("// A comment\n" if is_javascript else "# A comment\n"))
    commit_all(directory)
    if tool == "asv":
        run_asv(directory, "--quick", f"--bench=size_{FIRST_SIZE}$")  # creates its environment


def time_verdict(run_tool, directory):
    """The seconds until the verdict, and whether it blocks the change."""
    start_time = time.perf_counter()
    is_blocked = run_tool(directory)
    return time.perf_counter() - start_time, is_blocked


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tool", choices=TOOLS, action="append")
    parser.add_argument("--benchmarks", type=int, default=50, help="benchmarks in the suite")
    parser.add_argument("--runs", type=int, default=1, help="verdicts of each tool")
    parser.add_argument("--slowdown", type=int, default=0, metavar="PERCENT")
    options = parser.parse_args()
    print(
        f"{'Tool':<8}{'Peer s':>9}{'Guardian s':>12}{'Sooner':>8}"
        f"{'Peer blocks':>13}{'Guardian':>10}"
    )
    for tool in options.tool or TOOLS:
        peer_verdicts = []
        guardian_verdicts = []
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            create_project(directory, tool, options.benchmarks, options.slowdown)
            for _ in range(options.runs):
                peer_verdicts.append(time_verdict(TOOLS[tool][1], directory))
                guardian_verdicts.append(time_verdict(run_guardian, directory))
        sides = (peer_verdicts, guardian_verdicts)
        peer_seconds, guardian_seconds = (median(seconds for seconds, _ in side) for side in sides)
        peer_blocks, guardian_blocks = (
            f"{sum(is_blocked for _, is_blocked in side)}/{options.runs}" for side in sides
        )
        print(
            f"{tool:<8}{peer_seconds:>9.1f}{guardian_seconds:>12.1f}"
            f"{peer_seconds / guardian_seconds:>7.1f}x{peer_blocks:>13}{guardian_blocks:>10}"
        )


if __name__ == "__main__":
    main()
