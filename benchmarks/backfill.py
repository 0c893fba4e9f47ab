"""`guardian history backfill` beside `asv run`, on a history with three planted steps.

The project has an asv suite, and its commits only change a comment, except that three make one
benchmark 3%, 6% and 10% slower. A busy process runs throughout. asv gets its cheapest possible
build, a copy of one file. It takes the same time on each commit, so --asv-commits times it on a
few and extrapolates.

    uv run python benchmarks/backfill.py [--commits 200] [--benchmarks 5] [--asv-commits N]
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

from suite_peers import commit_all, create_asv_suite, run_command

GUARDIAN = (sys.executable, "-m", "guardian")
STEP_FACTORS = (1.03, 1.06, 1.10)
LIBRARY = """# Revision {revision}
ITERATIONS = {iterations}


def compute(size):
    total = 0
    for index in range(ITERATIONS[size]):
        total += index * index % 7
    return total
"""


def create_project(directory, commit_count, benchmark_count, rng):
    """Returns the commits, oldest first, and the (commit, benchmark size) of each step."""
    sizes = [20_000 + 100 * index for index in range(benchmark_count)]
    iterations = {size: size for size in sizes}
    (directory / "library.py").write_text(LIBRARY.format(revision=0, iterations=iterations))
    (directory / ".gitignore").write_text(".asv\n__pycache__\n")
    run_command(directory, "git", "init", "-b", "main")
    create_asv_suite(directory, sizes)
    commit_all(directory)
    factors = dict(zip(rng.sample(range(1, commit_count), 3), STEP_FACTORS, strict=True))
    steps = []
    for revision in range(1, commit_count):
        if revision in factors:
            size = rng.choice(sizes)
            iterations[size] = round(iterations[size] * factors[revision])
            steps.append((revision, size))
        source = LIBRARY.format(revision=revision, iterations=iterations)
        (directory / "library.py").write_text(source)
        commit_all(directory)
    run_command(directory, *GUARDIAN, "init")
    commits = run_command(directory, "git", "rev-list", "--reverse", "main").stdout.split()
    return commits, {(commits[revision], size) for revision, size in steps}


@contextmanager
def run_busy_process():
    process = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        yield
    finally:
        process.kill()
        process.wait()


def time_command(directory, *argv):
    start_time = time.perf_counter()
    process = run_command(directory, *argv)
    return time.perf_counter() - start_time, process.stdout


def time_asv(directory, commits):
    """The seconds that `asv run` takes on `commits`, once its environment exists."""
    (directory / ".asv").mkdir(exist_ok=True)
    asv = ("env", f"HOME={directory / '.asv'}", sys.executable, "-m", "asv")
    run_command(directory, *asv, "machine", "--yes")
    run_command(directory, *asv, "run", "--quick", "--dry-run", "main^!")
    (directory / ".asv/commits.txt").write_text("\n".join(commits))
    return time_command(directory, *asv, "run", "--no-pull", "HASHFILE:.asv/commits.txt")[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--commits", type=int, default=200)
    parser.add_argument("--benchmarks", type=int, default=5)
    parser.add_argument("--asv-commits", type=int, metavar="N", help="default: all; 0 skips asv")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--idle", action="store_true", help="run no busy process")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        rng = random.Random(options.seed)
        commits, planted = create_project(directory, options.commits, options.benchmarks, rng)
        sample = commits[: options.asv_commits]
        with nullcontext() if options.idle else run_busy_process():
            seconds, output = time_command(
                directory, *GUARDIAN, "history", "backfill", "main", "--json"
            )
            asv_seconds = (
                time_asv(directory, sample) * len(commits) / len(sample) if sample else None
            )
    result = json.loads(output)
    named = []
    for group in result["change_points"]:
        for step in group["metrics"]:
            size = int(re.search(r"size_(\d+)", step["name"])[1])
            is_planted = group["commits"] == 1 and (group["bad"], size) in planted
            named.append(is_planted)
            label = "planted" if is_planted else "WRONG"
            print(f"{group['bad'][:10]}  {step['name']}  {step['change_percent']:+.1f}%  {label}")
    print(
        f"Guardian: {sum(named)} of 3 steps named exactly, and {named.count(False)} others, from "
        f"{result['measured_commits']} of {len(commits)} commits in "
        f"{result['new_comparisons']} comparisons and {seconds:.0f} s"
    )
    for warning in result["warnings"]:
        print(f"Warning: {warning}")
    if asv_seconds:
        basis = f", extrapolated from {len(sample)} commits" if len(sample) < len(commits) else ""
        print(f"asv run: {asv_seconds:.0f} s{basis}: {asv_seconds / seconds:.1f} times as long")


if __name__ == "__main__":
    main()
