"""Kill writers at random moments, and count the runs that are lost or half written.

Four processes append to one lake, compact it and merge other lakes into it. Each finishes one
step, gets SIGKILL a random time later, and is replaced. A reader checks all the while that each
run it sees is whole. At the end every acknowledged run must be there and the lake must verify.
Removed files are deleted after half a minute, not an hour, so that deletion takes part.

    python benchmarks/lake_kills.py [--kills 1000] [--seed 0]

The seed fixes what each writer does, but not exactly how far it has got when it is killed.
"""

import argparse
import itertools
import multiprocessing
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from signal import SIGKILL

from guardian.lake import Batch, Lake, log_entries, open_lake
from guardian.model.errors import GuardianError
from guardian.model.measurement import Measurement
from guardian.model.measurement_table import build_measurement_frame
from guardian.model.run import Attempt, Run

# Set in every process, because replaying the log depends on it.
log_entries.DELETION_GRACE_PERIOD = timedelta(seconds=30)
WRITERS = 4
ACTIONS = ("append", "compaction", "merge")
# Starting a process also collects the exit codes of others, and a code can be read only once.
PROCESS_LOCK = threading.Lock()
# Each run has two attempts, each with one metric of three samples.
INCOMPLETE_RUNS = """
    SELECT run_id FROM (
        SELECT run_id, 1 AS part FROM runs UNION ALL SELECT run_id, 10 FROM attempts UNION ALL
        SELECT run_id, 100 FROM summaries UNION ALL SELECT run_id, 1000 FROM measurements
    ) GROUP BY run_id HAVING sum(part) != 6221"""


def create_batch(*run_ids: str) -> Batch:
    batch = Batch()
    for run_id in run_ids:
        files = batch.add_blobs({"input": run_id.encode()})
        batch.runs.append(Run(run_id=run_id, kind="result", title=run_id, files=files))
        batch.attempts += [Attempt(run_id=run_id, number=n, role="result") for n in range(2)]
    measurements = [Measurement("time", [1.0, 2.0, 3.0])]
    batch.measurements += [
        build_measurement_frame(measurements, attempt_id=a.attempt_id) for a in batch.attempts
    ]
    return batch


def run_writer(directory: Path, seed: int, current_action, sender) -> None:
    """Work until killed. A run's id goes to `acknowledged` once the lake has taken it."""
    lake = open_lake(directory / "lake")
    choices = random.Random(seed)
    start = time.monotonic()
    with (directory / "acknowledged").open("ab", buffering=0) as acknowledged:
        for step in itertools.count():
            run_id = f"{seed}-{step}"
            (action,) = choices.choices(ACTIONS, weights=(4, 2, 2))
            current_action.value = ACTIONS.index("append")
            if action == "append":
                lake.append(create_batch(run_id))
            elif action == "merge":
                # A run that several lakes hold makes the merge choose between its copies.
                other = open_lake(directory / run_id)
                other.append(create_batch(run_id, f"shared-{choices.randrange(5)}"))
                current_action.value = ACTIONS.index(action)
                lake.merge(other)
            else:
                current_action.value = ACTIONS.index(action)
                lake.compact()
            if action != "compaction":
                acknowledged.write(f"{run_id}\n".encode())
            if step == 0:
                sender.send(time.monotonic() - start)


def run_reader(lake: Lake, is_finished: threading.Event) -> Counter:
    counts = Counter({"reads": 0, "failed reads": 0, "half-written runs seen": 0})
    while not is_finished.wait(0.5):
        counts["reads"] += 1
        try:
            counts["half-written runs seen"] += open_lake(lake.location).sql(INCOMPLETE_RUNS).height
        except GuardianError as error:
            print(error, file=sys.stderr)
            counts["failed reads"] += 1
    return counts


def kill_writer(directory: Path, seed: int) -> str:
    """Start a writer and kill it. Returns the label under which to count the outcome."""
    context = multiprocessing.get_context("forkserver")
    current_action = context.RawValue("b", 0)
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(
        target=run_writer, args=(directory, seed, current_action, sender), daemon=True
    )
    with PROCESS_LOCK:
        process.start()
    sender.close()
    # The length of its first step says how fast this machine is just now.
    with suppress(EOFError):
        time.sleep(random.Random(seed).uniform(0, receiver.recv()))
    process.kill()
    with PROCESS_LOCK:
        process.join()
        killed = process.exitcode == -SIGKILL
    return f"kills during {ACTIONS[current_action.value]}" if killed else "writers that failed"


def main() -> int:
    parser = argparse.ArgumentParser(description="Kill a lake's writers, and check the lake.")
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    seeds = random.Random(options.seed).sample(range(10**9), options.kills)
    multiprocessing.set_forkserver_preload(["guardian.lake", "guardian.model.measurement"])
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(WRITERS + 1) as pool:
        directory = Path(name)
        is_finished = threading.Event()
        lake = open_lake(directory / "lake")
        lake.prepare()
        reader = pool.submit(run_reader, lake, is_finished)
        try:
            counts = Counter(pool.map(partial(kill_writer, directory), seeds))
        finally:
            is_finished.set()
        counts.update(reader.result())
        acknowledged = set((directory / "acknowledged").read_text().split())
        counts["acknowledged runs"] = len(acknowledged)
        counts["lost runs"] = len(acknowledged.difference(lake.sql("FROM runs")["run_id"]))
        counts["half-written runs seen"] += lake.sql(INCOMPLETE_RUNS).height
        counts["problems found by verify"] = len(problems := lake.verify().problems)
    for problem in problems:
        print(problem.file, problem.fault, file=sys.stderr)
    for label, count in sorted(counts.items()):
        print(f"{label:<36}{count:>7,}")
    return int(
        any(counts[label] for label in counts if not label.startswith(("ack", "kills", "reads")))
    )


if __name__ == "__main__":
    sys.exit(main())
