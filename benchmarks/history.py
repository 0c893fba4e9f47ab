"""From result files to change points, beside asv, Apache Otava and ruptures.

The history is 1,000 commits of 200 benchmarks with 3% noise and a few steps each, in a git
repository. Guardian runs `ingest` and then `history` on an empty lake, so its time includes storing
the samples and the original files. `asv publish` reads the same asv files, and also writes a
website. Otava reads the same numbers from a CSV file. ruptures runs its kernel detector with a
penalty of 10, in this process. All have their defaults otherwise. Otava is installed with uv into
an environment of its own. The tools take turns, and the figures are medians of the rounds.
--scale adds Guardian's figures for ten times the commits.

    uv run --group peers python benchmarks/history.py [--rounds 3] [--scale] [--without-peers]
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from timing import GUARDIAN, Cost, enable_bytecode_cache, measure_command

import guardian

NAMES = [f"suite_{n // 20}.Cases.time_case_{n}" for n in range(200)]
START, VERSION = 1_600_000_000, "0" * 64
COLUMNS = ["result", "params", "version", "started_at", "duration", "stats_ci_99_a"]
COLUMNS += ["stats_ci_99_b", "stats_q_25", "stats_q_75", "stats_number", "stats_repeat"]


def generate_values(commits: int) -> np.ndarray:
    """One row per commit, and one column per benchmark."""
    random = np.random.default_rng(0)
    shape = (commits, len(NAMES))
    steps = (random.random(shape) < 0.002) * random.normal(0, 0.2, shape)
    return np.exp(
        random.normal(-6, 2, len(NAMES)) + steps.cumsum(0) + random.normal(0, 0.03, shape)
    )


def write_project(directory: Path, values: np.ndarray) -> Path:
    """A repository with the history twice over: as asv's results, and as Otava's table."""
    (machine := directory / "results" / "runner").mkdir(parents=True)
    times = START + 3600 * np.arange(len(values))
    log = (f"commit refs/heads/main\ncommitter a <a@localhost> {t} +0000\ndata 0\n" for t in times)
    git = {"cwd": directory, "check": True, "text": True, "capture_output": True}
    subprocess.run(["git", "init", "-q", "-b", "main"], **git)
    subprocess.run(["git", "fast-import"], input="".join(log), **git)
    commits = subprocess.run(["git", "rev-list", "--reverse", "main"], **git).stdout.split()

    definition = {
        "type": "time",
        "unit": "seconds",
        "params": [],
        "param_names": [],
        "version": VERSION,
    }
    test = {"type": "csv", "file": "table.csv", "metrics": NAMES, "attributes": ["commit"]}
    files = {
        "asv.conf.json": {"version": 1, "project": "example", "repo": ".", "branches": ["main"]},
        "otava.yaml": {"tests": {"example": test}},
        "results/runner/machine.json": {"machine": "runner", "version": 1},
        "results/benchmarks.json": {n: definition | {"name": n} for n in NAMES} | {"version": 2},
    }
    for name, content in files.items():
        (directory / name).write_text(json.dumps(content))
    for commit, seconds, row in zip(commits, times.tolist(), values.tolist(), strict=True):
        results = {
            name: [[value], [], VERSION, seconds * 1000, 0.2]
            + [[float(f"{value * share:.5g}")] for share in (0.95, 1.05, 0.98, 1.02)]
            + [[100], [10]]
            for name, value in zip(NAMES, row, strict=True)
        }
        file = {"commit_hash": commit, "env_name": "py3.11", "date": seconds * 1000, "version": 2}
        file |= {"params": {"machine": "runner", "python": "3.11"}, "python": "3.11"}
        file |= {"requirements": {}, "env_vars": {}, "durations": {}}
        file |= {"result_columns": COLUMNS, "results": results}
        (machine / f"{commit[:8]}-py3.11.json").write_text(json.dumps(file))
    labels = pl.DataFrame({"time": pl.from_epoch(times.tolist()), "commit": commits})
    labels.hstack(pl.DataFrame(values, NAMES, orient="row")).write_csv(directory / "table.csv")
    return directory


def time_guardian(project: Path, source: str) -> Cost:
    shutil.rmtree(project / ".guardian", ignore_errors=True)
    first = measure_command(*GUARDIAN, "ingest", source, cwd=project)
    second = measure_command(*GUARDIAN, "history", cwd=project)
    peak = max(first.megabytes, second.megabytes)
    return Cost(first.wall + second.wall, first.cpu + second.cpu, peak)


def install_otava(directory: Path) -> list[object]:
    """Under Python 3.14, because the SciPy that Otava requires has no later build."""
    subprocess.run(["uv", "venv", "-q", "-p", "3.14", directory], check=True)
    subprocess.run(
        ["uv", "pip", "install", "-q", "-p", directory, "apache-otava==0.8.0"], check=True
    )
    options = ["--config-file", "otava.yaml", "--since", "2000-01-01", "--output", "json"]
    return [directory / "bin" / "otava", "analyze", "example", *options]


def measure_cpu_seconds(work) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def time_detection(values: np.ndarray) -> float:
    frame = pl.DataFrame(values, NAMES, orient="row").unpivot(variable_name="name")
    return min(measure_cpu_seconds(lambda: guardian.change_points(frame)) for _ in range(3))


def run_ruptures(values: np.ndarray) -> None:
    import ruptures

    for series in np.log(values.T):
        ruptures.KernelCPD("rbf").fit_predict(series, pen=10)


def print_row(title: str, measured: Cost, reference: Cost | None = None) -> None:
    ratios = [f"{a / b:8.1f}×" for a, b in zip(measured, reference or (), strict=False)]
    print(f"{title:32}{measured.wall:8.2f}{measured.cpu:8.2f}{measured.megabytes:8.0f}", *ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time history beside its peers.")
    parser.add_argument("--commits", type=int, default=1000)
    parser.add_argument("--without-peers", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", action="store_true")
    options = parser.parse_args()
    values = generate_values(options.commits)
    with tempfile.TemporaryDirectory() as name:
        enable_bytecode_cache(directory := Path(name))
        warm_up = write_project(directory / "warm-up", generate_values(20))
        project = write_project(directory / "project", values)
        peers = {}
        if not options.without_peers:
            peers["asv publish"] = [sys.executable, "-m", "asv", "publish", "--no-pull"]
            peers["otava analyze"] = install_otava(directory / "otava")
        print(f"{'':32}{'wall s':>8}{'CPU s':>8}{'MB':>8}   each, over the first row's")
        time_guardian(warm_up, "results")
        for command in peers.values():
            measure_command(*command, cwd=warm_up)
        tools = {
            "Guardian, from asv's files": partial(time_guardian, project, "results"),
            "Guardian, from the CSV file": partial(time_guardian, project, "table.csv"),
        } | {
            title: partial(measure_command, *command, cwd=project)
            for title, command in peers.items()
        }
        rounds = [[run() for run in tools.values()] for _ in range(options.rounds)]
        medians = [sorted(costs)[len(costs) // 2] for costs in zip(*rounds, strict=True)]
        for title, measured in zip(tools, medians, strict=True):
            print_row(title, measured, medians[0])
        if options.scale:
            large = write_project(directory / "large", generate_values(10 * options.commits))
            print_row(
                "Guardian, ten times the commits", time_guardian(large, "results"), medians[0]
            )

    seconds = time_detection(values)
    print(f"\nDetection alone, CPU s: Guardian {seconds:.3f}")
    if peers:
        run_ruptures(values[:20])
        ruptures_seconds = min(measure_cpu_seconds(lambda: run_ruptures(values)) for _ in range(3))
        print(f"  ruptures {ruptures_seconds:.2f} ({ruptures_seconds / seconds:.1f}×)")
    if options.scale:
        large_seconds = time_detection(generate_values(10 * options.commits))
        ratio = large_seconds / seconds
        print(f"  Guardian, ten times the commits {large_seconds:.2f} ({ratio:.1f}×)")


if __name__ == "__main__":
    main()
