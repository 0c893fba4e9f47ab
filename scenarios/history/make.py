"""Write history.csv: a scripted history of five metrics, for the demo and the example notebook."""

import csv
import hashlib
import random
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

# Each metric's unit, its noise, and its level at a commit.
METRICS: dict[str, tuple[str, float, Callable[[int], float]]] = {
    "parse_large_file": ("ms", 0.025, lambda n: 41 if n < 58 else 52),
    "render_report": ("ms", 0.03, lambda n: 18.5 if n < 31 else 12.4),
    "peak_memory": ("MB", 0.008, lambda n: 210 + 0.3 * n),
    "requests_served": ("ops/s", 0.03, lambda n: 5400),
    "cold_start": ("ms", 0.05, lambda n: 320 * (1.6 if n == 44 else 1)),
}

generator = random.Random(1)
with Path(__file__).with_name("history.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["commit", "date", "branch", "machine", "name", "value", "unit"])
    for number in range(80):
        commit = hashlib.sha1(str(number).encode()).hexdigest()[:12]
        date = (datetime(2026, 9, 1, tzinfo=UTC) + timedelta(days=number)).date()
        for name, (unit, noise, level) in METRICS.items():
            value = f"{level(number) * generator.gauss(1, noise):.4g}"
            writer.writerow([commit, date, "main", "a scripted machine", name, value, unit])
