"""What `guardian compare` costs beside its imports, and what a large lake adds to it.

The reference is a Python that only imports the libraries that `compare` uses. Each `compare` stores
its run. The lakes come from big_lake.py: the large one has 10 million measurements, and the small
one 30 commits, so that both supply the noise of the four metrics that are compared. Whole commands
are interleaved, and the figures are medians.

    uv run python benchmarks/compare.py [--rounds 9] [--copy LAKE]
"""

import argparse
import json
import random
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from big_lake import MACHINE, build, metric_name
from timing import GUARDIAN, enable_bytecode_cache, measure_command

IMPORTS = "import charset_normalizer, polars, pydantic.main, rich.console, rich.table, typer"
# Each row, the row that it is divided by, and the target ratio.
RATIOS = [
    ("compare, 4 metrics", "imports", 1.5),
    ("compare, 10,000 metrics", "imports", 3),
    ("compare, large lake", "compare, small lake", 1.5),
    ("one history, large lake", "one history, small lake", 1.5),
    ("check, large lake", "check, small lake", 1.5),
]


def write_pair(directory: Path, count: int) -> list[str]:
    rng = random.Random(0)
    names = [f"old-{count}.txt", f"new-{count}.txt"]
    for name in names:
        numbers = {metric_name(n): f"{rng.gauss(100, 4)} ms" for n in range(count)}
        (directory / name).write_text(json.dumps(numbers))
    return names


def build_commands(directory: Path) -> dict[str, list[str]]:
    small_files = write_pair(directory, 4)
    large_files = write_pair(directory, 10_000)
    arguments_by_title = {
        "compare, 4 metrics": ["compare", *small_files, "--lake", "few"],
        "compare, 10,000 metrics": ["compare", *large_files, "--lake", "many"],
    }
    for lake in ("small", "large"):
        options = ["--machine", MACHINE, "--lake", lake]
        arguments_by_title[f"compare, {lake} lake"] = ["compare", *small_files, *options]
        arguments_by_title[f"check, {lake} lake"] = ["check", small_files[1], *options]
        arguments_by_title[f"one history, {lake} lake"] = [
            "history",
            "--metric",
            metric_name(77),
            *options,
        ]
    commands = {title: [*GUARDIAN, *arguments] for title, arguments in arguments_by_title.items()}
    return {"imports": [sys.executable, "-c", IMPORTS]} | commands


def main() -> None:
    parser = argparse.ArgumentParser(description="Time compare, check and history.")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--copy", type=Path, help="A large lake that is already built.")
    options = parser.parse_args()
    costs = defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        enable_bytecode_cache(directory)
        build(directory / "small", commits=30)
        shutil.copytree(options.copy, directory / "large") if options.copy else build(
            directory / "large"
        )
        for title, command in [*build_commands(directory).items()] * (options.rounds + 1):
            costs[title].append(measure_command(*command, cwd=directory, codes=(0, 1, 3)))
    wall = {title: median(c.wall for c in runs[1:]) for title, runs in costs.items()}
    cpu = {title: median(c.cpu for c in runs[1:]) for title, runs in costs.items()}
    print(f"{'':26}{'wall s':>7}{'CPU s':>7}{'wall':>7}{'CPU':>7}{'target':>8}  over")
    for title, base, target_ratio in RATIOS:
        ratios = f"{wall[title] / wall[base]:6.2f}×{cpu[title] / cpu[base]:6.2f}×{target_ratio:7}×"
        print(f"{title:26}{wall[title]:7.2f}{cpu[title]:7.2f}{ratios}  {base}")


if __name__ == "__main__":
    main()
