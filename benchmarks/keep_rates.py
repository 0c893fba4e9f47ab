"""How often a loop keeps a change that does nothing, and how often it discards a true gain.

Two commits of a Python program of 0.3 s, one doing that much less work, are measured as a loop
measures a candidate, in a sandbox and with `min_gain = 2`.

    uv run python benchmarks/keep_rates.py [--trials 40] [--busy]
"""

import argparse
import json
import os
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import mean, median

from programs import build_program, find_unit_count, run_neighbours
from resolution import measure_units_per_percent

from guardian.benchmark.evaluator import ImprovementTarget
from guardian.benchmark.session import BenchmarkSession
from guardian.config.loader import parse_config
from guardian.execution.git import Repository
from guardian.workflows.optimization.candidate_decision import evaluate_improvement

TARGET = ImprovementTarget("wall_s", 2)


def commit_count(repository, script, source, count):
    script.write_text(source.replace("int(sys.argv[1])", str(count)))
    repository.run_git("add", script.name)
    repository.run_git("commit", "-q", "--allow-empty", "-m", f"Do {count} units")
    return repository.resolve_commit("HEAD")


def measure_candidate(session, base, head, trial_count):
    """A row of the table."""
    decisions, changes, durations = Counter(), [], []
    for _ in range(trial_count):
        started = time.perf_counter()
        comparison = session.compare(base, head, improvement_target=TARGET).comparison
        durations.append(time.perf_counter() - started)
        decisions[evaluate_improvement(comparison, TARGET.metric).decision] += 1
        changes += [m.change_percent for m in comparison.metrics if m.name == TARGET.metric]
    counts = "".join(f"{decisions[name]:>13}" for name in ("keep", "discard", "inconclusive"))
    return f"{median(changes):>+9.2f}%{counts}{mean(durations):>9.1f}{max(durations):>9.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--busy", action="store_true", help="beside a busy neighbour a core")
    options = parser.parse_args()
    print("true gain  measured         kept    discarded inconclusive   mean s    max s")
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        command = build_program("python", ".")
        count = find_unit_count(command, 0.3)
        units_per_percent = measure_units_per_percent(command, count)
        script = Path(command[-1])
        source = script.read_text()
        repository = Repository(Path.cwd())
        repository.run_git("init", "-q")
        base = commit_count(repository, script, source, count)
        config = parse_config(
            f"[benchmark]\ncommand = {json.dumps(command)}\nharness = []".encode()
        )
        with BenchmarkSession(repository, config, base) as session, run_neighbours(options.busy):
            for gain in (0, TARGET.percent):
                reduced_count = count - round(gain * units_per_percent)
                head = commit_count(repository, script, source, reduced_count)
                print(f"{gain:>8}%{measure_candidate(session, base, head, options.trials)}")


if __name__ == "__main__":
    main()
