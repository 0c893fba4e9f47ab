"""Error rates and time to a verdict at a small threshold, through `guardian ab`.

A case adds that percentage to a launch's time. Start-up and compilation do not grow with the work,
so a long comparison against 20% more work first finds how much work one percent of time is. The
case `layout` reorders the program's functions and changes a comment, anew for each verdict. Times
are of the whole command, and `launches` divides that, less one second, by one launch alone.

    uv run python benchmarks/resolution.py [python node go c] [--busy] [--verdicts 40]
"""

import argparse
import json
import os
import shlex
import subprocess
import tempfile
import time
from collections import Counter
from statistics import mean, median

from programs import LANGUAGES, build_program, find_unit_count, run_neighbours, time_launch
from timing import GUARDIAN

CASES = ("0", "1", "2", "layout")


def run_ab(baseline, current, *options):
    """The result for `wall_s`, with the command's exit code and seconds."""
    commands = [shlex.join(map(str, argv)) for argv in (baseline, current)]
    started = time.perf_counter()
    argv = [*GUARDIAN, "ab", "--json", *options, *commands]
    process = subprocess.run(argv, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    metric = next(m for m in json.loads(process.stdout)["metrics"] if m["name"] == "wall_s")
    return metric | {"exit_code": process.returncode, "seconds": seconds}


def measure_units_per_percent(command, count):
    added = count // 5
    result = run_ab([*command, count], [*command, count + added], "--min-pairs=24")
    return added / result["change_percent"]


def print_row(name, case, results, launch_seconds):
    codes = Counter(result["exit_code"] for result in results)
    seconds = mean(result["seconds"] for result in results)
    shared_count = sum(result.get("schedule") == "shared-core" for result in results)
    print(
        f"{name:<8}{case:>7}{median(r['change_percent'] for r in results):>+9.2f}%"
        f"{codes[0]:>7}{codes[1]:>8}{codes[3]:>6}{shared_count:>7}"
        f"{mean(r['pairs'] for r in results):>7.1f}{launch_seconds:>9.3f}{seconds:>9.1f}"
        f"{(seconds - 1) / launch_seconds:>10.1f}",
        flush=True,
    )


def measure_language(name, options):
    command = build_program(name, ".")
    count = find_unit_count(command, options.launch_seconds)
    units_per_percent = measure_units_per_percent(command, count)
    baseline = [*command, count]
    flags = [f"--threshold={options.threshold}", f"--max-seconds={options.max_seconds}"]
    with run_neighbours(options.busy):
        for case in options.case or CASES:
            results, launch_durations = [], []
            for index in range(options.verdicts):
                if case == "layout":
                    current = [*build_program(name, ".", index + 1), count]
                else:
                    current = [*command, count + round(float(case) * units_per_percent)]
                launch_durations.append(time_launch(baseline, 1))
                results.append(run_ab(baseline, current, *flags))
            print_row(name, case, results, mean(launch_durations))
    if options.callgrind:
        tool = ["valgrind", "--tool=callgrind", "--cache-sim=yes", "--callgrind-out-file=/dev/null"]
        print(f"{name:<8}one launch under Callgrind: {time_launch([*tool, *baseline], 1):.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("languages", nargs="*", default=list(LANGUAGES))
    parser.add_argument("--case", action="append", help=f"default: {', '.join(CASES)}")
    parser.add_argument("--busy", action="store_true", help="beside a busy neighbour a core")
    parser.add_argument("--callgrind", action="store_true", help="also time cache simulation")
    parser.add_argument("--verdicts", type=int, default=40)
    parser.add_argument("--threshold", type=float, default=1)
    parser.add_argument("--launch-seconds", type=float, default=0.3)
    parser.add_argument("--max-seconds", type=float, default=60)
    options = parser.parse_args()
    print(
        "program    case  measured  Ready blocked  open shared  pairs launch s  seconds  launches"
    )
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        for name in options.languages:
            measure_language(name, options)


if __name__ == "__main__":
    main()
