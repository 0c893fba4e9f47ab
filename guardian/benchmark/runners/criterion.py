"""Criterion: Cargo builds the programs once, and each sample launches one for one benchmark."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import fmean, harmonic_mean
from typing import NamedTuple

from guardian.benchmark.detection.cargo import detect_cargo_suites
from guardian.benchmark.detection.project_files import (
    ProjectFiles,
    SuiteProposal,
)
from guardian.benchmark.observation import Observation, SampleRequest
from guardian.benchmark.runners.compiled import (
    EXEC_WRAPPER_SCRIPT,
    BuiltProgram,
    CompiledRunner,
    build_exact_pattern,
    build_programs,
    launch_with_results,
)
from guardian.benchmark.runners.protocol import Invocation, RunnerContext, WorkerSlot
from guardian.execution.checkout import Checkout
from guardian.execution.file_snapshot import remove_path
from guardian.execution.toolchains import build_cargo_bench_command
from guardian.model.errors import BenchmarkError, GuardianError
from guardian.model.measurement import Measurement, create_measurement

_RESULTS_DIRECTORY = ".guardian-results"
_MAX_SHARED_BYTES = 2e9  # of a build that is worth copying
_LISTED_TITLE = re.compile(r"^(.+): bench(?:mark)?$", re.M)
# Criterion cuts a long title short and numbers a repeated one, but filters by the whole name.
_TITLE_SUFFIX = re.compile(r"(\.\.\.)?( #\d+)?$")
_PRINTED_TIME = re.compile(r"time: +\[\S+ \S+ ([\d.]+) (ps|ns|µs|us|ms|s) ")
# A group's own durations override the flags, but not quick mode. That stops after 0.1 s, once two
# batches agree within the significance level, or at the measurement time.
_QUICK_FLAGS = ("--quick", "--significance-level=0.9", "--measurement-time=5")
_COMMON_FLAGS = ("--bench", "--noplot", "--nresamples=10")
_MAX_SAMPLE_SECONDS = 0.5


class _CriterionBenchmark(NamedTuple):
    """Before 0.5, Criterion takes only whole seconds.

    Each `criterion_group!` numbers its own titles, so several can share one. They then run together
    and overwrite each other's files. `occurrence` is the index among these, or None.
    """

    program: BuiltProgram
    title: str
    needs_whole_seconds: bool
    occurrence: int | None

    def build_invocation(self, seconds: float, is_quick: bool = False) -> Invocation:
        stem = _TITLE_SUFFIX.sub("", self.title, count=1)
        pattern = build_exact_pattern(stem).removesuffix("" if stem == self.title else "$")
        durations = (1, 1) if self.needs_whole_seconds else (seconds / 4, seconds)
        flags = (
            [*_COMMON_FLAGS, *_QUICK_FLAGS] if is_quick else _build_flags(self.program, *durations)
        )
        return self.program.build_invocation([*flags, pattern])


class CriterionRunner(CompiledRunner):
    def __init__(self, context: RunnerContext) -> None:
        self.context = context
        wrapper = f"target.'cfg(all())'.runner={json.dumps(['sh', '-c', EXEC_WRAPPER_SCRIPT])}"
        command = build_cargo_bench_command(context.suite.command, "--config", wrapper)
        if command is None:
            raise GuardianError(
                'The runner "criterion" needs a command such as ["cargo", "bench"]. '
                "Correct `command`."
            )
        self._build_command = command
        self._built_roots: list[Path] = []
        self._benchmarks: dict[str, dict[str, _CriterionBenchmark]] = {}  # by commit, then by name
        self._is_quick: dict[str, bool] = {}  # by name, decided by its warm-up

    @classmethod
    def detect_suites(cls, project: ProjectFiles) -> Iterator[SuiteProposal]:
        return detect_cargo_suites(project)

    def list_benchmarks(self, checkout: Checkout) -> list[str]:
        directory = self.context.suite.directory
        for built_root in (*self._built_roots, checkout.context.repository.root):
            _share_dependencies(built_root / directory, checkout.root / directory)
        self._built_roots.append(checkout.root)
        benchmarks = self._benchmarks[checkout.commit] = {}
        for program in build_programs(self.context, checkout, self._build_command):
            # Cargo also builds the unit tests, and benchmarks of other kinds.
            if not program.file or b"CRITERION_HOME" not in program.file.read_bytes():
                continue
            variables = {
                "CRITERION_HOME": str(checkout.mount_path / _RESULTS_DIRECTORY),
                "CARGO_MANIFEST_DIR": program.directory,
            }
            program = program._replace(variables={**program.variables, **variables})
            needs_whole_seconds = self._needs_whole_seconds(checkout, program)
            target = Path(program.argv[0]).name.partition("-")[2].rpartition("-")[0]
            listing = program.read_output(checkout, [*program.arguments, "--list"])
            titles = _LISTED_TITLE.findall(listing)
            for index, title in enumerate(titles):
                occurrence = titles[:index].count(title) if titles.count(title) > 1 else None
                name = f"{title} #{occurrence + 1}" if occurrence else title
                while name in benchmarks:
                    name = f"{name} ({target})"
                benchmarks[name] = _CriterionBenchmark(
                    program, title, needs_whole_seconds, occurrence
                )
        return list(benchmarks)

    def take_sample(self, slot: WorkerSlot, benchmark: str, request: SampleRequest) -> Observation:
        listed = self._benchmarks[slot.checkout.commit][benchmark]
        invocation = listed.build_invocation(request.seconds, self._is_quick.get(benchmark, False))
        result, written = launch_with_results(slot, invocation, request, _RESULTS_DIRECTORY)
        if not written:
            return Observation()
        measurements = [
            measurement._replace(name=benchmark + measurement.name.removeprefix(listed.title))
            for measurement in written.result_sets[-1].measurements
            if measurement.name in (listed.title, f"{listed.title} [throughput]")
        ]
        samples = [
            json.loads(data) for path, data in written.files.items() if "sample.json" in path
        ]
        timed_seconds = sum(sum(sample["times"]) for sample in samples) / 1e9
        if benchmark not in self._is_quick:
            has_user_duration = any(
                "-time" in word or "--sample-size" in word for word in listed.program.arguments
            )
            is_adjustable = not (listed.needs_whole_seconds or has_user_duration)
            self._is_quick[benchmark] = is_adjustable and result.wall_s > _MAX_SAMPLE_SECONDS
        if listed.occurrence is not None:
            printed_times = _PRINTED_TIME.findall(result.stdout.decode(errors="replace"))
            measurements = [
                create_measurement(benchmark, [float(value)], unit)
                for value, unit in printed_times[listed.occurrence : listed.occurrence + 1]
            ]
        iterations = samples[0]["iters"] if len(samples) == 1 else []
        return Observation(
            [_pool_batches(measurement, iterations) for measurement in measurements],
            usage=result.usage,
            timed_seconds=timed_seconds,
            elapsed_seconds=result.wall_s,
        )

    def get_profile_invocation(
        self, checkout: Checkout, benchmark: str, seconds: float
    ) -> Invocation:
        return self._benchmarks[checkout.commit][benchmark].build_invocation(max(seconds, 0.004))

    def _needs_whole_seconds(self, checkout: Checkout, program: BuiltProgram) -> bool:
        try:
            program.read_output(checkout, [*_build_flags(program, 0.01, 0.01), "--list"])
        except BenchmarkError:
            self.context.warnings.append(
                "This version of Criterion takes 2 s for its shortest sample. "
                "With 0.5 or later a verdict comes much sooner."
            )
            return True
        return False


def _build_flags(program: BuiltProgram, warm_up_seconds: float, seconds: float) -> list[str]:
    """Flags for one short sample. A length that the user has set stays."""
    defaults = {
        "--warm-up-time": warm_up_seconds,
        "--measurement-time": seconds,
        "--sample-size": 10,
    }
    words = [word for argument in program.arguments for word in argument.split("=", 1)]
    given = dict(pairwise(words))
    flags = [f"{flag}={given.get(flag, value)}" for flag, value in defaults.items()]
    return [*_COMMON_FLAGS, *flags]


def _pool_batches(measurement: Measurement, iterations: list[float]) -> Measurement:
    """The mean over all calls. A batch may be shorter than a time slice, so medians would jump."""
    if not measurement.samples:
        return measurement
    weights = iterations if len(iterations) == len(measurement.samples) else None
    mean = fmean if measurement.unit == "s" else harmonic_mean
    return measurement._replace(samples=[mean(measurement.samples, weights)])


def _share_dependencies(built_root: Path, checkout_root: Path) -> None:
    """Start from another build, dated so far back that only downloaded crates are fresh.

    Its finished programs are left out, since Cargo might not replace them.
    """
    source, target = built_root / "target/release", checkout_root / "target/release"
    if (
        os.path.lexists(target.parent)
        or source.resolve() != built_root.resolve() / "target/release"
    ):
        return
    try:
        if sum(path.lstat().st_size for path in source.rglob("*")) > _MAX_SHARED_BYTES:
            return
        for part in (".fingerprint", "build", "deps"):
            if (source / part).is_dir():
                shutil.copytree(source / part, target / part, symlinks=True)
        for path in target.rglob("*"):
            os.utime(path, (1, 1), follow_symlinks=False)
    except OSError:  # a build is running there
        remove_path(target.parent)
