"""Time to a trustworthy verdict: `guardian ab` beside hyperfine and pyperf.

Each program runs unchanged, and slower by 1.5 thresholds. The tools take turns, so that all see the
same machine. Guardian runs with its defaults and the threshold, and is timed whole.

A peer runs blocks of unchanged, unchanged, slower. The n runs on either side of a boundary are what
it would have seen with n runs a side, so one recording answers for every n. It is given the most
favourable rule: block at half of the slowdown, by the best of mean, median and minimum, with the
fewest runs from which on both of its errors are at most 5% (or Guardian's, if those are higher).
Its time is that of its start-up, one warm-up and n runs a side.

    uv run python benchmarks/peers.py [python c] [--threshold 2] [--busy]
"""

import argparse
import json
import os
import shlex
import sys
import tempfile
from pathlib import Path
from statistics import mean, median

from programs import build_program, find_unit_count, run_neighbours, time_launch
from resolution import measure_units_per_percent, run_ab

SLOWDOWN_THRESHOLDS = 1.5


def run_hyperfine(argv, run_count):
    """Its seconds, and each run's."""
    command = shlex.join(map(str, argv))
    options = ["-N", "-w1", f"-r{run_count}", "--export-json=h.json"]
    seconds = time_launch(["hyperfine", *options, command], 1)
    return seconds, json.loads(Path("h.json").read_text())["results"][0]["times"]


def run_pyperf(argv, run_count):
    Path("p.json").unlink(missing_ok=True)
    options = ("-p1", f"-n{run_count}", "-l1", "-w1", "-o", "p.json")
    seconds = time_launch([sys.executable, "-m", "pyperf", "command", *options, "--", *argv], 1)
    return seconds, json.loads(Path("p.json").read_text())["benchmarks"][0]["runs"][-1]["values"]


PEERS = {"hyperfine": run_hyperfine, "pyperf": run_pyperf}


def compute_error_rates(blocks, run_count, statistic, cutoff):
    """A peer's false blocks and misses, in percent."""

    def compute_ratio(index):
        return statistic(blocks[index + 1][:run_count]) / statistic(blocks[index][-run_count:])

    starts = range(0, len(blocks), 3)
    return (
        100 * mean(compute_ratio(start) >= cutoff for start in starts),
        100 * mean(compute_ratio(start + 1) < cutoff for start in starts),
    )


def print_peer(name, recordings, single_seconds, allowed_percent, cutoff, guardian_seconds):
    blocks = [values for _, values in recordings]
    max_run_count = len(blocks[0])

    def get_worst_rate(run_count, statistic):
        return max(compute_error_rates(blocks, run_count, statistic, cutoff))

    def count_required_runs(statistic):
        counts = range(1, max_run_count + 1)
        failing = [count for count in counts if get_worst_rate(count, statistic) > allowed_percent]
        return max(failing, default=0) + 1, get_worst_rate(max_run_count, statistic)

    statistic = min((mean, median, min), key=count_required_runs)
    required_count = count_required_runs(statistic)[0]
    run_count = min(required_count, max_run_count)
    block_seconds = mean(seconds for seconds, _ in recordings)
    added_share = (run_count - 1) / (max_run_count - 1)
    seconds = 2 * (single_seconds + (block_seconds - single_seconds) * added_share)
    bound = "over " if required_count > max_run_count else ""
    rates = compute_error_rates(blocks, run_count, statistic, cutoff)
    remark = f"{bound}{seconds / guardian_seconds:.1f}x Guardian's time"
    print_row(f"{name}, {statistic.__name__}", *rates, 2 * run_count + 2, seconds, remark)


def print_row(tool, false_percent, missed_percent, run_count, seconds, remark):
    print(
        f"{tool:>22}  false blocks {false_percent:3.0f}%  misses {missed_percent:3.0f}%  "
        f"runs {run_count:4.0f}  {seconds:5.1f} s  {remark}",
        flush=True,
    )


def compare_tools(program, options):
    command = build_program(program, ".")
    count = find_unit_count(command, options.launch_seconds)
    slowdown = SLOWDOWN_THRESHOLDS * options.threshold
    same = [*command, count]
    slower = [*command, count + round(slowdown * measure_units_per_percent(command, count))]
    peers = {name: PEERS[name] for name in options.peer or PEERS}
    unchanged, slowed = [], []
    recordings = {name: [] for name in peers}
    single_durations = {name: [] for name in peers}
    with run_neighbours(options.busy):
        for _ in range(options.trials):
            unchanged.append(run_ab(same, same, f"--threshold={options.threshold}"))
            slowed.append(run_ab(same, slower, f"--threshold={options.threshold}"))
            for name, run_peer in peers.items():
                single_durations[name].append(run_peer(same, 1)[0])
                recordings[name] += [run_peer(argv, options.runs) for argv in (same, same, slower)]
    false_percent = 100 * mean(metric["verdict"] == "regressed" for metric in unchanged)
    missed_percent = 100 * mean(metric["verdict"] != "regressed" for metric in slowed)
    seconds = mean(metric["seconds"] for metric in unchanged)
    print(
        f"{program}: {1000 * median(m['baseline'] for m in slowed):.0f} ms a run, slowed by "
        f"{median(m['change_percent'] for m in slowed):.1f}%, {options.trials} trials a case"
    )
    run_count = 2 * mean(metric["pairs"] for metric in unchanged) + 4
    remark = f"({mean(metric['seconds'] for metric in slowed):.1f} s when slowed)"
    print_row("guardian, unchanged", false_percent, missed_percent, run_count, seconds, remark)
    allowed_percent = max(5, false_percent, missed_percent)
    for name in peers:
        single_seconds = mean(single_durations[name])
        cutoff = 1 + slowdown / 200
        print_peer(name, recordings[name], single_seconds, allowed_percent, cutoff, seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("programs", nargs="*", default=["python", "c"])
    parser.add_argument("--peer", choices=PEERS, action="append")
    parser.add_argument("--busy", action="store_true", help="beside a busy neighbour a core")
    parser.add_argument("--threshold", type=float, default=2)
    parser.add_argument("--launch-seconds", type=float, default=0.1)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--runs", type=int, default=150, help="a peer's most runs a side")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        for program in options.programs:
            compare_tools(program, options)


if __name__ == "__main__":
    main()
