import random
import subprocess
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

import guardian
from guardian.config.loader import Config
from guardian.config.policy import Policy
from guardian.lake import Batch
from guardian.model.measurement import parse_measurements
from guardian.model.measurement_table import build_measurement_frame
from guardian.model.run import Attempt, Run, compute_sha256
from guardian.workflows.comparison.compare import prepare_history_check

START = datetime(2025, 1, 1, tzinfo=UTC)


def create_commit_id(number):
    return compute_sha256(str(number).encode())[:40]


def add_noise(levels, noise=0.01, seed=0):
    rng = random.Random(seed)
    return [level * rng.lognormvariate(0, noise) for level in levels]


def get_verdict(comparison):
    return comparison.metrics[0].verdict, comparison.metrics[0].evidence


def check_against_history(result, lake, policy=None, base=None):
    return prepare_history_check(result, lake, Config(policy=policy or Policy()), base=base).store()


def import_commits(project, commits):
    """Create commits in one git process, and return their ids by message.

    Each is (message, branch, parent messages, hours after START, {path: text}).
    """
    marks = {}
    stream = ""
    for message, branch, parents, hours, files in commits:
        marks[message] = len(marks) + 1
        seconds = int(START.timestamp()) + 3600 * hours
        stream += f"commit refs/heads/{branch}\nmark :{marks[message]}\n"
        stream += f"committer Test <test@localhost> {seconds} +0000\n"
        stream += f"data {len(message)}\n{message}\n"
        for keyword, parent in zip(("from", "merge"), parents, strict=False):
            stream += f"{keyword} :{marks[parent]}\n"
        for path, text in files.items():
            stream += f"M 644 inline {path}\ndata {len(text)}\n{text}\n"
    subprocess.run(["git", "fast-import", "--quiet"], input=stream.encode(), check=True)
    project.git("reset", "-q", "--hard")
    lines = project.git("log", "--all", "--format=%s %H").splitlines()
    return dict(line.rsplit(" ", 1) for line in lines)


@pytest.fixture
def lake(tmp_path):
    return guardian.open_lake(tmp_path / ".guardian/lake")


@pytest.fixture
def store_results(lake):
    """Store one run per commit from {name: values}, newest first, and return their ids in order."""
    run_numbers = count(1)

    def store(columns, first=0, kind="result", branch="main", machine=None, commits=None):
        batch = Batch()
        measurements = []
        attempt_ids = []
        for number, values in enumerate(zip(*columns.values(), strict=True), first):
            run = Run(run_id=create_commit_id(-next(run_numbers))[:16], kind=kind, title="results")
            attempt = Attempt(
                run_id=run.run_id,
                number=0,
                role="result",
                started_at=START + timedelta(days=number),
                commit=commits[number - first] if commits else create_commit_id(number),
                branch=branch,
                machine=machine,
            )
            batch.runs.insert(0, run)
            batch.attempts.insert(0, attempt)
            measurements += parse_measurements(dict(zip(columns, values, strict=True)))
            attempt_ids += [attempt.attempt_id] * len(columns)
        batch.measurements.append(build_measurement_frame(measurements, attempt_id=attempt_ids))
        lake.append(batch)
        return [run.run_id for run in reversed(batch.runs)]

    return store
