"""The default runner: each sample is one launch of the user's command, unchanged."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from guardian.benchmark.detection.command_sources import explain_invalid_wall_time
from guardian.benchmark.detection.project_files import (
    ProjectFiles,
    SuiteProposal,
)
from guardian.benchmark.detection.scripts import detect_command_suites
from guardian.benchmark.launch_parser import LaunchParser
from guardian.benchmark.observation import Observation, SampleRequest, Worker
from guardian.benchmark.runners.launch_worker import (
    LaunchWorker,
    launch_sample,
    read_written_results,
    restore_afterwards,
)
from guardian.benchmark.runners.protocol import Invocation, Runner, RunnerContext, WorkerSlot
from guardian.execution.checkout import Checkout
from guardian.execution.file_snapshot import remove_path
from guardian.execution.python_imports import rebuild_bytecode
from guardian.model.errors import GuardianError

_MAX_STORED_OUTPUT_BYTES = 1_000_000


class CommandRunner(Runner):
    def __init__(self, context: RunnerContext) -> None:
        self.context = context
        self._parser = LaunchParser(context.question, context.prefix, context.read_options)
        self._invocation = Invocation(context.suite.command, {}, context.suite.directory)
        self._launched_sides: set[str] = set()

    @classmethod
    def detect_suites(cls, project: ProjectFiles) -> Iterator[SuiteProposal]:
        return detect_command_suites(project)

    def list_benchmarks(self, checkout: Checkout) -> list[str]:
        return [""]

    def start_worker(
        self, slot: WorkerSlot, benchmarks: Sequence[str], variables: Mapping[str, str]
    ) -> Worker:
        return LaunchWorker(partial(self._take_sample, slot))

    def get_profile_invocation(
        self, checkout: Checkout, benchmark: str, seconds: float
    ) -> Invocation:
        return self._invocation

    def _take_sample(self, slot: WorkerSlot, _: str, request: SampleRequest) -> Observation:
        suite, checkout = self.context.suite, slot.checkout
        results_path = suite.results and os.path.normpath(Path(suite.directory, suite.results))
        if results_path and (checkout.root / results_path).parent.resolve().is_relative_to(
            checkout.root
        ):
            remove_path(checkout.root / results_path)
        with restore_afterwards(checkout) as written_paths:
            result = self._parser.require_success(launch_sample(slot, self._invocation, request))
            options = self._parser.read_options
            written = (
                read_written_results(checkout, results_path, options) if results_path else None
            )
        is_first_launch = not self._launched_sides
        if slot.side not in self._launched_sides:
            self._launched_sides.add(slot.side)
            rebuild_bytecode(checkout, suite.command, written_paths, suite.directory)
            stdout = {"stdout.txt": result.stdout[-_MAX_STORED_OUTPUT_BYTES:]}
            for name, content in (written.files if written else stdout).items():
                if content:
                    self.context.files[f"{slot.side}/{self.context.prefix}{name}"] = content
        observation = self._parser.parse_launch(result, written)
        if is_first_launch and any(metric.name == "wall_s" for metric in observation.judged):
            self._require_valid_wall_time(checkout)
        if results_path and not checkout.is_isolated:
            return observation._replace(sequential_reason="no sandbox separates its result files")
        return observation

    def _require_valid_wall_time(self, checkout: Checkout) -> None:
        """A rule for `wall_s` in the policy says that the whole process is meant."""
        suite = self.context.suite
        rule_name = f"{self.context.prefix}wall_s"
        if rule_name in self.context.question.policy.metrics:
            return
        project = ProjectFiles(checkout.root)
        if reason := explain_invalid_wall_time(
            project, suite.command, PurePosixPath(suite.directory)
        ):
            raise GuardianError(
                f"The benchmark reported no timings. {reason} To judge the whole process anyway, "
                f'add [policy.metrics."{rule_name}"] to guardian.toml.'
            )
