"""The time of a full `guardian gate` on a real suite, beside the tool's own way to compare.

pytest-benchmark: graphql-core's suite, from its source release on PyPI, with an editable install
in .venv. The peer is one default run a side, timed as twice one run.
Go: 19 benchmarks of strconv, copied from Go 1.26 or later. The peer is the ten default runs a side
that benchstat asks for, timed as 20 times one run. Both have a warm build cache.
The change is a comment, so the right answer is Ready. The peer and Guardian take turns.

    uv run python benchmarks/suite_speed.py [--runner go] [--gates 3]
"""

import argparse
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from statistics import median

GRAPHQL = "graphql-core==3.3.2"
PLUGINS = [f"pytest-{name}" for name in ("benchmark", "describe", "timeout", "asyncio")]
STRCONV = "Atof|^Benchmark(Format|Append)(Int|Uint)$|AppendIntSmall|FormatIntSmall"


def run_command(*argv, cwd):
    return subprocess.run(argv, cwd=cwd, check=True, capture_output=True, text=True).stdout


def create_repository(root, runner, command, threshold=10, **options):
    """Make `root` a repository that Guardian can gate."""
    options |= {"runner": runner, "command": command, "harness": []}
    lines = [f"{key} = {json.dumps(value)}" for key, value in options.items()]
    (root / "guardian.toml").write_text(
        "\n".join(["[benchmark]", *lines, "[policy]", f"threshold = {threshold}"])
    )
    (root / ".gitignore").write_text(".venv\n__pycache__\n")
    run_command("git", "init", "-b", "main", cwd=root)
    run_command("git", "add", "-A", cwd=root)
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@localhost"]
    run_command("git", *identity, "commit", "-m", "Start", cwd=root)


def prepare_graphql(directory):
    """The project, the peer's command, how often the peer runs it, and a comment to add."""
    source_only = ["--no-deps", "--no-binary", "graphql-core"]
    run_command("uv", "tool", "run", "pip", "download", *source_only, GRAPHQL, cwd=directory)
    with tarfile.open(next(directory.glob("*.tar.gz"))) as archive:
        archive.extractall(directory, filter="data")
    root = next(directory.glob("graphql*/"))
    run_command("uv", "venv", cwd=root)
    install = ["install", "--python", ".venv", "--compile-bytecode"]
    run_command("uv", "pip", *install, "-e", ".", "anyio", *PLUGINS, cwd=root)
    command = [".venv/bin/pytest", "tests/benchmarks"]
    create_repository(root, "pytest-benchmark", command)
    run_command(".venv/bin/python", "-m", "compileall", "src", "tests", cwd=root)
    return root, [*command, "--benchmark-enable"], 2, ("src/graphql/version.py", "# same\n")


def prepare_strconv(directory):
    go_root = Path(run_command("go", "env", "GOROOT", cwd=directory).strip())
    root = Path(shutil.copytree(go_root / "src/internal/strconv", directory / "strconv"))
    for path in root.glob("*.go"):
        path.write_text(path.read_text().replace('"internal/strconv"', '"example.com/strconv"'))
    (root / "go.mod").write_text("module example.com/strconv\ngo 1.26\n")
    command = ["go", "test", "-run", "^$", "-bench", STRCONV]
    create_repository(root, "go", command)
    run_command(*command, "-benchtime=1x", cwd=root)
    return root, command, 20, ("itoa.go", "// same\n")


def time_command(argv, cwd):
    start = time.perf_counter()
    process = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    if process.returncode not in (0, 1, 3):
        sys.exit(process.stderr)
    return time.perf_counter() - start, process.stdout


def main():
    suites = {"pytest-benchmark": prepare_graphql, "go": prepare_strconv}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runner", choices=suites, action="append")
    parser.add_argument("--gates", type=int, default=1)
    options = parser.parse_args()
    print(f"{'Runner':<18}{'Metrics':>8}{'Peer s':>9}{'Guardian s':>12}{'Ratio':>8}  Results")
    for runner in options.runner or suites:
        with tempfile.TemporaryDirectory() as directory:
            root, default, repeat_count, (file, comment) = suites[runner](Path(directory))
            (root / file).write_text((root / file).read_text() + comment)
            gate = [sys.executable, "-m", "guardian", "gate", "--json"]
            turns = [
                (time_command(default, root)[0], *time_command(gate, root))
                for _ in range(options.gates)
            ]
        defaults, seconds, outputs = zip(*turns, strict=True)
        peer = repeat_count * median(defaults)
        results, guardian_seconds = [json.loads(output) for output in outputs], median(seconds)
        labels = ", ".join(
            f"{result['readiness']['label']} in {duration:.0f} s"
            for result, duration in zip(results, seconds, strict=True)
        )
        count = len(results[0]["metrics"])
        times = f"{peer:>9.1f}{guardian_seconds:>12.1f}{guardian_seconds / peer:>8.3f}"
        print(f"{runner:<18}{count:>8}{times}  {labels}")


if __name__ == "__main__":
    main()
