"""How often a bisection names the right one of 64 commits, on simulated noise and drift.

One commit makes the benchmark 15% slower, and the threshold is 10%. Guardian's search is compared
with the usual script for `git bisect run`, which compares each commit's median with one taken on
the good revision. That script gets the same total number of runs.
"""

import random
from statistics import mean, median

import guardian
from guardian.workflows.comparison.noisy_binary_search import NoisyBinarySearch

COMMIT_COUNT = 64
TRIAL_COUNT = 40
SLOWDOWN = 1.15
THRESHOLD_PERCENT = 10
VOTES = {"regressed": "bad", "inconclusive": "inconclusive"}


class SimulatedMachine:
    """Independent noise per run, plus an AR(1) drift with 1.7 times its standard deviation."""

    def __init__(self, noise, first_bad, seed):
        self.noise = noise
        self.first_bad = first_bad
        self.rng = random.Random(seed)
        self.drift = 0.0
        self.run_count = 0

    def run_benchmark(self, commit):
        self.run_count += 1
        self.drift = 0.98 * self.drift + self.rng.gauss(0, self.noise / 3)
        cost = SLOWDOWN if commit >= self.first_bad else 1
        return cost * self.rng.lognormvariate(self.drift, self.noise)


def bisect_with_guardian(machine):
    search = NoisyBinarySearch([str(index) for index in range(COMMIT_COUNT + 1)])
    while commit := search.select_next_commit():
        (metric,) = guardian.compare_live(
            lambda: {"wall_s": machine.run_benchmark(0)},
            lambda: {"wall_s": machine.run_benchmark(int(commit))},
            THRESHOLD_PERCENT,
            seed=machine.run_count,
        ).metrics
        search.add_vote(commit, VOTES.get(metric.verdict, "good"))
    return [int(commit) for commit in search.get_candidates()]


def bisect_with_medians(machine, run_count):
    def measure_median(commit):
        runs_per_commit = run_count // COMMIT_COUNT.bit_length()
        return median(machine.run_benchmark(commit) for _ in range(runs_per_commit))

    limit = measure_median(0) * (1 + THRESHOLD_PERCENT / 100)
    good = 0
    bad = COMMIT_COUNT
    while bad - good > 1:
        midpoint = (good + bad) // 2
        if measure_median(midpoint) > limit:
            bad = midpoint
        else:
            good = midpoint
    return bad


def main():
    print("noise  runs  Guardian right  medians right")
    for noise in (0.02, 0.05, 0.1):
        guardian_count = 0
        median_count = 0
        run_counts = []
        for seed in range(TRIAL_COUNT):
            first_bad = random.Random(seed).randint(1, COMMIT_COUNT)
            machine = SimulatedMachine(noise, first_bad, seed)
            guardian_count += bisect_with_guardian(machine) == [first_bad]
            run_counts.append(machine.run_count)
            machine = SimulatedMachine(noise, first_bad, seed)
            median_count += bisect_with_medians(machine, run_counts[-1]) == first_bad
        print(
            f"{noise:5.0%}  {mean(run_counts):4.0f}  {guardian_count:8} of {TRIAL_COUNT}  "
            f"{median_count:7} of {TRIAL_COUNT}"
        )


if __name__ == "__main__":
    main()
