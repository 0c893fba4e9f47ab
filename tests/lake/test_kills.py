import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "lake_kills.py"


def test_killed_writers_lose_nothing_and_readers_never_fail():
    argv = [sys.executable, SCRIPT, "--kills", "12", "--seed", "1"]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    counts = dict(line.rsplit(maxsplit=1) for line in result.stdout.splitlines())
    assert sum(int(count) for label, count in counts.items() if label.startswith("kills")) == 12
    assert counts["lost runs"] == "0" != counts["acknowledged runs"]
