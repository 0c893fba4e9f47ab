"""Guardian's overhead for one attempt in a loop, on a small repository and on 5,000 files.

The agent, the check and the benchmark are one-line shell commands, so nearly all of the time is
Guardian's: resetting the clone, the snapshot, the guards, a fresh checkout, sandboxes and the
lake. Every other attempt is kept. The targets are 0.4 s and 1.5 s.

    uv run python benchmarks/attempt.py
"""

import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

import guardian
from guardian.execution.git import Repository

ATTEMPT_COUNT = 13
CONFIG = f"""
[benchmark]
command = ["sh", "-c", "echo METRIC cost=$((1000 - $(wc -l < src/app/main.py)))"]
harness = []
[policy.metrics.cost]
exact = true
[checks]
commands = [["true"]]
[agent]
kind = "command"
command = [
  "sh", "-c", "rm /tmp/odd && printf ' ' >> $0 || echo | tee /tmp/odd >> $0", "src/app/main.py",
]
[goal]
objective = "Lower the cost"
metric = "cost"
[budget]
attempts = {ATTEMPT_COUNT}
"""


def create_repository(root, file_count):
    for index in range(file_count):
        path = root / f"src/app/part{index // 50}/module{index}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"VALUE = {index}  # about forty bytes of code\n" * 100)
    for name in ("__init__.py", "main.py"):
        (root / "src/app" / name).write_text("VALUE = 1\n")
    (root / "guardian.toml").write_text(CONFIG)
    for arguments in (["init", "-q"], ["add", "--all"], ["commit", "-qm", "Start"]):
        Repository(root).run_git(*arguments)


def measure_attempts(file_count):
    """The seconds until the first attempt, then from each attempt's start to the next."""
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory, "repository")
        create_repository(root, file_count)
        timestamps = [time.perf_counter()]

        def record_attempt_start(event):
            if event.stage == "agent":
                timestamps.append(time.perf_counter())

        lake = Path(directory, "lake")
        state = guardian.loop(repository=root, lake=lake, progress=record_attempt_start)
    assert len(state.kept) == ATTEMPT_COUNT // 2 + 1, [a.reason for a in state.candidates]
    return [later - earlier for earlier, later in pairwise(timestamps)]


if __name__ == "__main__":
    print(f"{'files':>6}{'start-up':>10}{'median attempt':>16}{'slowest':>9}")
    for file_count in (20, 5000):
        start_up, *durations = measure_attempts(file_count)
        print(
            f"{file_count:>6}{start_up:>8.2f} s{median(durations):>14.2f} s{max(durations):>7.2f} s"
        )
