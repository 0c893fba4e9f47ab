"""What a lake of 10 million measurements costs against a small one, for the same call.

Both come from big_lake.py, with 1,000 commits and with 30. Each call opens the lake afresh, as a
command does, but in a process that has done its imports, which would otherwise hide the gap. The
two lakes take turns, and a run is stored between rounds, so that the 25 rounds see every stage
between two compactions. Figures are medians of CPU time, and for `append` the mean, which includes
compaction. A history is all that the lake holds, so the large one returns more rows.

    python benchmarks/lake_scale.py [--commits 1000] [--samples 50] [--copy LAKE]
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import polars as pl
from big_lake import build, metric_name

from guardian.lake import Batch, Lake, compaction, open_lake
from guardian.model.measurement_table import SCHEMA
from guardian.model.run import Attempt, Run

HISTORY_QUERY = """
    SELECT a.commit, s.started_at, value FROM summaries s JOIN attempts a USING (attempt_id)
    WHERE name = ? AND role = 'result' ORDER BY s.started_at DESC"""


def create_operations(lake: Lake) -> dict:
    results = lake.sql("SELECT run_id FROM runs WHERE kind = 'result' ORDER BY started_at")
    run_id = results["run_id"][results.height // 3]
    samples = lake.measurements(run_id).select(*SCHEMA)
    samples = samples.group_by("name", maintain_order=True).head(5).select(*SCHEMA)
    name = metric_name(77)

    def append_run(target: Lake) -> None:
        run = Run(kind="compare", title="One more")
        attempt = Attempt(run_id=run.run_id, number=0, role="current")
        rows = samples.with_columns(attempt_id=pl.lit(attempt.attempt_id))
        target.append(Batch([run], [attempt], [rows]))

    def read_run(target: Lake) -> object:
        return target.run(run_id), target.attempts(run_id), target.measurements(run_id)

    return {
        "append": append_run,
        "one run's rows": read_run,
        "one run's rows, SQL": lambda o: o.sql("FROM measurements WHERE run_id = ?", [run_id]),
        "the latest run": lambda o: o.run("latest"),
        "one metric's history, SQL": lambda o: o.sql(HISTORY_QUERY, [name]),
        "one metric's history, polars": lambda o: o.scan("summaries").filter(name=name).collect(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a large lake against a small one.")
    parser.add_argument("--commits", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=50)
    parser.add_argument("--copy", type=Path, help="A lake from big_lake.py, to save building one.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        small, large = Path(name, "small"), Path(name, "large")
        build(small, 30, samples=options.samples)
        if options.copy:
            shutil.copytree(options.copy, large)
        else:
            build(large, options.commits, samples=options.samples)
        lake = open_lake(large)
        count = lake.sql("SELECT count(*) FROM measurements").item()
        size = sum(Path(file).stat().st_size for file in lake.files("measurements"))
        print(f"{count:,} measurements, {size / count:.1f} bytes each")
        operations = {
            directory: create_operations(open_lake(directory)) for directory in (small, large)
        }
        seconds = defaultdict(list)
        for _ in range(compaction.COMPACTION_INTERVAL_COMMITS):
            for label in operations[small]:
                for directory in operations:
                    start = time.process_time()
                    operations[directory][label](open_lake(directory))
                    seconds[label, directory].append(time.process_time() - start)
        print(f"{'':<30}{'small':>10}{'large':>10}{'ratio':>7}")
        for label in operations[small]:
            aggregate = statistics.mean if label == "append" else statistics.median
            small_ms, large_ms = (
                aggregate(seconds[label, directory]) * 1000 for directory in operations
            )
            print(f"{label:<30}{small_ms:>7.1f} ms{large_ms:>7.1f} ms{large_ms / small_ms:>7.2f}")
        start = time.process_time()
        intact = lake.verify().ok
        print(f"verify: {time.process_time() - start:.1f} s, {'intact' if intact else 'CORRUPT'}")


if __name__ == "__main__":
    main()
