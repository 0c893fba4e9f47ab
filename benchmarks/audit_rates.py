"""The rate at which `guardian audit` calls a keep supported, from the ledger alone.

In DATA_DIRECTORY it reads noop-timings.csv (series, ms) and traces/*.csv (wall_s), which it splits
into ledgers of 41 trials. Both time identical code, so every keep is false. Real gains are then
planted by scaling every timing from one trial on. Simulated ledgers follow, short ones too.

    uv run python benchmarks/audit_rates.py [DATA_DIRECTORY]
"""

import csv
import random
import sys
from pathlib import Path

from guardian.model.optimization import AttemptMetrics, OptimizationGoal
from guardian.model.run import Attempt, Run
from guardian.workflows.audit.ledger_analysis import analyze_ledger

GOAL = OptimizationGoal(metric="ms", direction="higher_is_worse")
RUN = Run(kind="ledger", title="", detail={"trajectory": GOAL.to_dict()})
TRIAL_COUNT = 41


def audit_timings(timings):
    """The verdicts, by trial number, on a loop that keeps each new minimum."""
    attempts = [
        Attempt(
            run_id=RUN.run_id,
            number=number,
            role="candidate" if number else "baseline",
            decision="keep" if value < min(timings[:number], default=0) else "discard",
            detail={"trial": AttemptMetrics(value=value).to_dict()},
        )
        for number, value in enumerate(timings)
    ]
    return {keep.number: keep.verdict for keep in analyze_ledger(RUN, attempts).keeps}


def print_row(label, verdicts):
    supported_count = verdicts.count("supported")
    rate = supported_count / max(1, len(verdicts))
    print(f"{label:<58}{len(verdicts):>6}{supported_count:>11}{rate:>8.1%}")


def report_false_support(label, ledgers):
    verdicts = [verdict for timings in ledgers for verdict in audit_timings(timings).values()]
    print_row(f"{label}, no gain", verdicts)


def report_power(label, ledgers, gain_percent):
    """Only the trial with the planted gain counts, and only if the loop kept it."""
    verdicts = []
    for timings in ledgers:
        for index in (len(timings) // 4, len(timings) // 2, 3 * len(timings) // 4):
            improved = [value * (1 - gain_percent / 100) for value in timings[index:]]
            verdicts += filter(None, [audit_timings([*timings[:index], *improved]).get(index)])
    print_row(f"{label}, a real gain of {gain_percent}%", verdicts)


def simulate_ledgers(trial_count, noise, ledger_count):
    rng = random.Random(trial_count)
    return [
        [100 * rng.lognormvariate(0, noise) for _ in range(trial_count)]
        for _ in range(ledger_count)
    ]


def read_ledgers(directory):
    series = {}
    for path in directory.rglob("noop-timings.csv"):
        for row in csv.DictReader(path.read_text().splitlines()):
            series.setdefault(row["series"], []).append(float(row["ms"]))
    windows = []
    for path in sorted(directory.glob("traces/*.csv")):
        trace = [float(row["wall_s"]) for row in csv.DictReader(path.read_text().splitlines())]
        starts = range(0, len(trace) - TRIAL_COUNT + 1, TRIAL_COUNT)
        windows += [trace[start : start + TRIAL_COUNT] for start in starts]
    return {"series of empty changes": list(series.values()), "windows of traces": windows}


def main():
    print(f"{'Ledgers':<58}{'Keeps':>6}{'Supported':>11}{'Rate':>8}")
    recorded = read_ledgers(Path(sys.argv[1])) if sys.argv[1:] else {}
    for name, ledgers in recorded.items():
        if ledgers:
            label = f"{len(ledgers)} {name}"
            report_false_support(label, ledgers)
            for gain_percent in (50, 75, 90):
                report_power(label, ledgers, gain_percent)
    for trial_count in (3, 5, 10, 40):
        ledgers = simulate_ledgers(trial_count, 0.05, 8000 // trial_count)
        report_false_support(f"Simulated, {trial_count} trials", ledgers)
    for noise_percent, gain_percent in ((1, 10), (2, 10), (2, 20), (5, 20), (5, 30), (5, 50)):
        ledgers = simulate_ledgers(40, noise_percent / 100, 60)
        report_power(f"Simulated, 40 trials, {noise_percent}% noise", ledgers, gain_percent)


if __name__ == "__main__":
    main()
