"""The benchmark with which Guardian gates itself: the CPU time of its hottest paths."""

import json
import random
import time

import guardian
from guardian import formats
from guardian.workflows.comparison.handoff_files import build_handoff_files

rng = random.Random(0)
baseline = {f"case_{number}_ms": rng.uniform(1, 100) for number in range(2000)}
current = {name: value * rng.uniform(0.9, 1.12) for name, value in baseline.items()}
document = json.dumps(baseline).encode()
result = guardian.compare(baseline, current)


def draw_noisy_metrics():
    return {f"case_{number}_ms": rng.lognormvariate(0, 0.1) for number in range(30)}


def print_cpu_time(name, work):
    work()
    start = time.process_time()
    work()
    print(f"METRIC {name}_time_ms={(time.process_time() - start) * 1000}")


print_cpu_time("read", lambda: [formats.parse_results(document, "results.json") for _ in range(5)])
print_cpu_time("compare", lambda: guardian.compare(baseline, current))
print_cpu_time(
    "compare_live", lambda: guardian.compare_live(draw_noisy_metrics, draw_noisy_metrics, seed=1)
)
print_cpu_time("handoff", lambda: build_handoff_files(result))
