"""How often `guardian check` alarms on a real history, and how many planted slowdowns it detects.

Each history is a data.js of github-action-benchmark. It is ingested whole, and each run is then
judged by the commits before it: once as it was, and once with every metric made worse. A run alarms
when any metric regressed. The histories are unlabelled, so alarms include true regressions. Only
metrics with enough earlier commits count. The fixed rule alarms at 10% over the previous run.

    uv run python benchmarks/replay_history.py DIRECTORY

DIRECTORY has hyper/data.js and msal_python/data.js, from the gh-pages branches of hyperium/hyper
and AzureAD/microsoft-authentication-library-for-python.
"""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import mean

import guardian
from guardian import formats
from guardian.config.policy import Policy
from guardian.decision.recorded import evaluate_against_history, evaluate_recorded_results
from guardian.model.measurement import ResultSet
from guardian.workflows.history.rolling_baseline import (
    compute_rolling_baselines,
    query_earlier_history,
)
from guardian.workflows.ingest import ingest

# The project, its suite, the planted factor, and the targets for alarms and for detections.
HISTORIES = [("hyper", "end_to_end", 2, 0.10, 0.65), ("msal_python", "Benchmark", 1.25, 0.03, 0.70)]
POLICY = Policy()


def plant_slowdown(run: ResultSet, factor: float) -> ResultSet:
    measurements = []
    for item in run.measurements:
        direction = POLICY.get_rule(item.name, item.unit, item.direction).direction
        scale = 1 / factor if direction == "lower_is_worse" else factor
        measurements.append(item._replace(samples=[value * scale for value in item.samples]))
    return run._replace(measurements=measurements)


def replay_history(
    path: Path, suite: str, factor: float, directory: str
) -> tuple[int, float, float, float]:
    """The count of judged runs, and the rates of fixed-rule alarms, alarms and detections."""
    lake = guardian.open_lake(Path(directory, path.parent.name))
    ingest([path], lake, repository=directory)
    runs = []
    for run in formats.load_results(path).result_sets:
        if measurements := [item for item in run.measurements if item.name.startswith(f"{suite}/")]:
            runs.append(run._replace(measurements=measurements))
    fixed_alarms = []
    alarms = []
    detections = []
    for previous, run in pairwise(runs):
        query = query_earlier_history(lake, [run], repository=directory)
        levels, baselines = compute_rolling_baselines(query, run)
        planted = evaluate_against_history(levels, plant_slowdown(run, factor), POLICY, baselines)
        if judged := [metric for metric in planted.metrics if metric.evidence == "history"]:
            detections += [metric.verdict == "regressed" for metric in judged]
            unchanged = evaluate_against_history(levels, run, POLICY, baselines)
            alarms.append(bool(unchanged.get_metrics("regressed")))
            fixed = evaluate_recorded_results(previous, run, POLICY)
            fixed_alarms.append(bool(fixed.get_metrics("regressed")))
    return len(alarms), mean(fixed_alarms), mean(alarms), mean(detections)


def main() -> None:
    parser = argparse.ArgumentParser(description="Replay public histories through `check`.")
    parser.add_argument("directory", type=Path)
    data_directory = parser.parse_args().directory.resolve()
    print(f"{'runs':>18}{'fixed 10%':>11}{'alarms':>8}{'target':>8}{'caught':>8}{'target':>8}")
    with tempfile.TemporaryDirectory() as directory:
        for project, suite, factor, max_alarms, min_detections in HISTORIES:
            path = data_directory / project / "data.js"
            run_count, fixed, alarms, detections = replay_history(path, suite, factor, directory)
            print(
                f"{project:12}{run_count:6}{fixed:11.1%}{alarms:8.1%}{max_alarms:8.0%}"
                f"{detections:8.1%}{min_detections:8.0%}  of ×{factor}"
            )


if __name__ == "__main__":
    main()
