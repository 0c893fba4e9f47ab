"""Google Benchmark: each sample launches the built program for a single benchmark."""

import json
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from guardian.benchmark.detection.project_files import (
    ProjectFiles,
    SuiteProposal,
    infer_harness,
)
from guardian.benchmark.observation import Observation, SampleRequest
from guardian.benchmark.runners.compiled import (
    BuiltProgram,
    CompiledRunner,
    build_exact_pattern,
    launch_with_results,
)
from guardian.benchmark.runners.protocol import Invocation, WorkerSlot
from guardian.execution.checkout import Checkout
from guardian.model.units import normalize_unit

_RESULTS_FILE = ".guardian-results.json"  # benchmarks often print on standard output
_LIST_FLAGS = ("--benchmark_list_tests=true", "--benchmark_format=console")


class GoogleBenchmarkRunner(CompiledRunner):
    @classmethod
    def detect_suites(cls, project: ProjectFiles) -> Iterator[SuiteProposal]:
        cmake_text = "\n".join(map(project.read_text, project.find_files(r"CMakeLists\.txt")))
        files_by_target: dict[str | None, list[PurePosixPath]] = {}
        for file in project.find_files(r".*\.(cc|cpp|cxx)", r"benchmark/benchmark\.h"):
            pattern = rf"add_executable\(\s*([\w.-]+)\s[^)]*\b{re.escape(file.name)}"
            match = (
                re.search(pattern, cmake_text, re.I) if project.has_file("CMakeLists.txt") else None
            )
            files_by_target.setdefault(match[1] if match else None, []).append(file)
        options = '-DCMAKE_BUILD_TYPE=Release "-DCMAKE_RUNTIME_OUTPUT_DIRECTORY=$PWD/build"'
        reason = (
            "No CMake target names the file. In guardian.toml, build it in `setup`, name it "
            'in `command`, and set runner = "google-benchmark".'
        )
        for target, files in files_by_target.items():
            yield SuiteProposal(
                name=target or "google-benchmark",
                description=f"the Google Benchmark program {target or files[0]}",
                runner="google-benchmark",
                command=[f"build/{target}"],
                harness=infer_harness(files),
                setup=["sh", "-c", f"cmake -B build {options} && cmake --build build -t {target}"],
                command_pattern=rf"^\S*/{re.escape(target)}\b" if target else None,
                exclusion_reason=None if target else reason,
            )

    def list_benchmarks(self, checkout: Checkout) -> list[str]:
        """What the program also prints for a filter that matches nothing is no benchmark."""
        program = self._get_program()
        other_output = program.read_output(checkout, [*_LIST_FLAGS, "--benchmark_filter=^$"])
        other_lines = {"", *other_output.splitlines()}
        listing = program.read_output(checkout, _LIST_FLAGS)
        return [line for line in listing.splitlines() if line not in other_lines]

    def take_sample(self, slot: WorkerSlot, benchmark: str, request: SampleRequest) -> Observation:
        output_flags = [
            "--benchmark_out_format=json",
            f"--benchmark_out={slot.checkout.mount_path / _RESULTS_FILE}",
        ]
        invocation = self.get_profile_invocation(slot.checkout, benchmark, request.seconds)
        # Keeps the first call out of the result. As a variable, older versions ignore it.
        variables = {"BENCHMARK_MIN_WARMUP_TIME": f"{request.seconds / 10:.6f}"}
        invocation = invocation._replace(
            argv=[*invocation.argv, *output_flags], variables=variables
        )
        result, written = launch_with_results(slot, invocation, request, _RESULTS_FILE)
        if not written:
            return Observation()
        timed_seconds = sum(
            row["iterations"] * row["real_time"] * normalize_unit(row["time_unit"])[1]
            for content in written.files.values()
            for row in json.loads(content)["benchmarks"]
            if row.get("run_type") == "iteration"
        )
        measurements = written.result_sets[-1].measurements
        has_failed = any(measurement.status == "failed" for measurement in measurements)
        return Observation(
            measurements,
            usage=result.usage,
            timed_seconds=timed_seconds,
            elapsed_seconds=result.wall_s,
            failure=f"{benchmark} reported an error." if has_failed else None,
        )

    def get_profile_invocation(
        self, checkout: Checkout, benchmark: str, seconds: float
    ) -> Invocation:
        flags = [
            "--benchmark_repetitions=1",
            f"--benchmark_filter={build_exact_pattern(benchmark)}",
        ]
        if not any(word.startswith("--benchmark_min_time") for word in self.context.suite.command):
            # Versions before 1.8 take only a bare number, and later ones still accept it.
            flags.append(f"--benchmark_min_time={max(seconds, 1e-6):.6f}")
        return self._get_program().build_invocation(flags)

    def _get_program(self) -> BuiltProgram:
        return BuiltProgram(self.context.suite.command, self.context.suite.directory)
