"""Launching one benchmark of one checkout under a profiler."""

import tempfile
import time
from contextlib import closing
from pathlib import Path

from guardian.benchmark.observation import SampleRequest
from guardian.benchmark.profilers.profile import Profile
from guardian.benchmark.profilers.protocol import LaunchContext, Profiler, ProfileUnavailableError
from guardian.benchmark.profilers.source_index import SourceIndex
from guardian.benchmark.runners.live_worker import LiveRunner, LiveWorker
from guardian.benchmark.runners.protocol import Invocation, Runner, WorkerSlot
from guardian.execution.checkout import Checkout
from guardian.execution.file_snapshot import remove_path

_EXIT_TIMEOUT_SECONDS = 10
_MAX_ROUND_GROWTH = 4
_MAX_CALL_GROWTH = 20  # from one request of a live worker to the next


class ProfileRecorder:
    """`runner` must have listed the benchmarks of `checkout`."""

    def __init__(self, runner: Runner, checkout: Checkout, profiler: Profiler) -> None:
        self._runner = runner
        self._checkout = checkout
        self._profiler = profiler
        self.sources = SourceIndex(checkout)

    def record_profile(self, benchmark: str, deadline: float, round_index: int) -> Profile:
        """One launch, which is killed at `deadline` on the monotonic clock.

        Later rounds of a suite's benchmark are longer, which spends less of the time on start-up.
        Raises ProfileUnavailableError or BenchmarkError.
        """
        timeout_seconds = deadline - time.monotonic()
        if timeout_seconds <= 0:
            raise ProfileUnavailableError("the time limit was reached")
        directory = Path(tempfile.mkdtemp(dir=self._checkout.context.work_directory))
        checkout = self._checkout.create_view(timeout_seconds)
        checkout.writable_directories = [*checkout.writable_directories, directory]
        seconds = self._profiler.round_seconds * min(2**round_index, _MAX_ROUND_GROWTH)
        try:
            with checkout.create_launcher() as launcher:
                slot = WorkerSlot(checkout, launcher, "")
                if invocation := self._runner.get_profile_invocation(checkout, benchmark, seconds):
                    self._run_process(slot, self._instrument(invocation, directory))
                else:
                    self._run_live_worker(slot, benchmark, directory, seconds)
            return Profile(self._profiler.read_samples(directory, self.sources))
        finally:
            checkout.file_snapshot.restore_files()
            remove_path(directory)

    def _instrument(self, invocation: Invocation, output_directory: Path) -> Invocation:
        environment = {**self._checkout.build_environment(), **invocation.variables}
        context = LaunchContext(environment, output_directory, self._runner.context.suite.runner)
        return self._profiler.instrument_invocation(invocation, context)

    def _run_process(self, slot: WorkerSlot, invocation: Invocation) -> None:
        checkout = slot.checkout
        # A fixed seed gives both sides the same input, as in a timed pair.
        variables = {"GUARDIAN_SEED": "1", **checkout.build_environment(), **invocation.variables}
        directory = checkout.mount_path / invocation.directory
        result = slot.launcher.run(invocation.argv, directory, variables, checkout.timeout_seconds)
        if result.exit_code is None:
            raise ProfileUnavailableError("the time limit was reached")
        result.require_success()

    def _run_live_worker(
        self, slot: WorkerSlot, benchmark: str, output_directory: Path, seconds: float
    ) -> None:
        runner = self._runner
        if not isinstance(runner, LiveRunner):
            raise ProfileUnavailableError("its runner does not support profiling")
        commit = slot.checkout.commit
        invocation = self._instrument(runner.invocations[commit], output_directory)
        plan = {benchmark: runner.locators[commit][benchmark]}
        with closing(LiveWorker(slot, runner.tool, invocation, plan)) as worker:
            worker.prepare(benchmark, SampleRequest())
            remaining_seconds = 0.0 if self._profiler.is_exact else seconds
            call_count = 1
            while True:
                observation = worker.sample(SampleRequest(call_count))
                if not (observation.usage and observation.elapsed_seconds):
                    break
                # No sample is taken while the worker waits for a core.
                queued_seconds = observation.usage.run_queue_seconds
                elapsed_seconds = max(observation.elapsed_seconds - queued_seconds, 1e-6)
                remaining_seconds -= elapsed_seconds
                if remaining_seconds <= 0 or not worker.can_sample:
                    break
                growth = min(_MAX_CALL_GROWTH, remaining_seconds / elapsed_seconds)
                call_count = 1 + int((observation.iterations or call_count) * growth)
            worker.finish()
            if self._profiler.writes_at_exit:
                worker.wait_for_exit(_EXIT_TIMEOUT_SECONDS)
