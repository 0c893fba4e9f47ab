"""Build a lake that looks like a busy project's, for other benchmarks to measure against.

Each commit of `main` is one ingested result of 200 metrics with 50 samples each, and every tenth
has a gate as well. The default of 1,000 commits makes a little over 10 million measurements.
Every metric drifts by a step now and then. Each run is a commit of its own to the lake.

    python benchmarks/big_lake.py DIRECTORY [--commits 1000] [--samples 50]
"""

import argparse
import hashlib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

import guardian
from guardian.lake import Batch, Lake, open_lake
from guardian.model.run import Attempt, Run

MACHINE = "Example CPU, 8 cores, x86_64, Linux"
START = datetime(2025, 1, 1, tzinfo=UTC)


def metric_name(number: int) -> str:
    return f"suite_{number // 20}.test_case_{number}"


def build(directory: Path, commits: int = 1000, metrics: int = 200, samples: int = 50) -> Lake:
    lake = open_lake(directory)
    random = np.random.default_rng(0)
    names = pl.Series("name", [metric_name(number) for number in range(metrics)])
    levels = random.lognormal(-6, 2, metrics)

    def add_samples(
        batch: Batch, attempt: Attempt, count: int, side: str | None
    ) -> dict[str, float]:
        run_noise = random.lognormal(0, 0.01, metrics)
        values = (levels * run_noise)[:, None] * random.lognormal(0, 0.03, (metrics, count))
        constants = {"attempt_id": attempt.attempt_id, "side": side, "unit": "s", "status": "ok"}
        rows = pl.DataFrame({"name": names.gather(np.arange(metrics).repeat(count))}).with_columns(
            *(pl.lit(value, pl.String).alias(key) for key, value in constants.items()),
            value=values.ravel(),
            direction=pl.lit("higher_is_worse"),
            pair=pl.Series(np.tile(np.arange(1, count + 1), metrics)) if side else None,
        )
        batch.attempts.append(attempt)
        batch.measurements.append(rows.cast({"pair": pl.Int32}))
        return dict(zip(names, np.median(values, axis=1).tolist(), strict=True))

    for number in range(commits):
        levels *= np.where(random.random(metrics) < 0.003, random.lognormal(0, 0.2, metrics), 1)
        provenance = {
            "commit": _compute_id(number),
            "branch": "main",
            "machine": MACHINE,
            "started_at": START + timedelta(hours=8 * number),
        }
        title = f"results-{number}.json"
        run = Run(
            run_id=_compute_id(title)[:16],
            kind="result",
            title=title,
            origin="scripted",
            **provenance,
        )
        batch = Batch([run])
        add_samples(
            batch, Attempt(run_id=run.run_id, number=0, role="result", **provenance), samples, None
        )
        lake.append(batch)
        if number % 10 == 9:
            head = provenance | {"commit": _compute_id(-number), "branch": f"change-{number}"}
            batch = Batch()
            run_id = _compute_id(head["branch"])[:16]
            sides = [
                add_samples(batch, Attempt(run_id=run_id, number=index, role=side, **at), 6, side)
                for index, (side, at) in enumerate(
                    {"baseline": provenance, "current": head}.items()
                )
            ]
            verdict = guardian.compare(*sides, direction="higher_is_worse")
            gate = {"run_id": run_id, "kind": "gate", "title": f"{head['branch']} against main"}
            gate |= {"base_commit": provenance["commit"], "origin": "scripted"}
            comparison = verdict.model_copy(update={"run_id": run_id})
            batch.runs.append(Run(comparison=comparison, **gate, **head))
            lake.append(batch)
    return lake


def _compute_id(value: object) -> str:
    return hashlib.sha1(str(value).encode()).hexdigest()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Build a large lake.")
    parser.add_argument("directory", type=Path)
    parser.add_argument("--commits", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=50)
    options = parser.parse_args()
    built = build(options.directory, options.commits, samples=options.samples)
    print(f"{built.sql('SELECT count(*) FROM measurements').item():,} measurements")
