"""The sample sources: a suite in two checkouts, two commands, or two callables."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from guardian.benchmark.lanes import MAX_LANE_COUNT, attribute_failure_to, run_concurrently
from guardian.benchmark.launch_parser import LaunchParser
from guardian.benchmark.observation import Observation, SampleRequest, Worker
from guardian.benchmark.runners.launch_worker import LaunchWorker
from guardian.benchmark.runners.protocol import Runner, WorkerSlot
from guardian.execution.checkout import Checkout
from guardian.execution.process import Launcher, kill_all_launchers
from guardian.model.comparison import SIDES
from guardian.model.errors import BenchmarkError, GuardianError


class _ProcessSource(ExitStack):
    """Each side of each lane has a launcher, which lasts until the source is closed."""

    prefix = ""
    benchmarks: tuple[Sequence[str], Sequence[str]] = ([""], [""])
    keeps_processes = False
    is_isolated = False
    max_lane_count = MAX_LANE_COUNT

    def __init__(self) -> None:
        super().__init__()
        self._launchers: dict[tuple[int, int], Launcher] = {}

    def release_cpus(self) -> None:
        for launcher in self._launchers.values() if not self.keeps_processes else ():
            launcher.release_cpu()

    def kill_workers(self) -> None:
        for launcher in self._launchers.values():
            launcher.kill()

    def _get_launcher(self, side: int, lane: int, create: Callable[[], Launcher]) -> Launcher:
        """It has started by the first sample, so that both sides of a pair start together."""
        if (side, lane) not in self._launchers:
            self._launchers[side, lane] = self.enter_context(create())
        self._launchers[side, lane].open()
        return self._launchers[side, lane]


class SuiteSource(_ProcessSource):
    """In a sandbox each lane has copies of the checkouts. Without one, lanes share them."""

    def __init__(self, runner: Runner, baseline: Checkout, current: Checkout) -> None:
        super().__init__()
        self.runner = runner
        self.prefix = runner.context.prefix
        self.keeps_processes = runner.keeps_processes
        self.is_isolated = baseline.is_isolated
        self._checkouts = {(0, 0): baseline, (1, 0): current}
        is_cheap_to_copy = baseline.file_snapshot.is_small and current.file_snapshot.is_small
        if baseline.is_sandboxed and not is_cheap_to_copy:
            self.max_lane_count = 1

    def list_benchmarks(self) -> None:
        """Live processes start side by side. A build may reuse the one before it."""

        def list_side(side: int) -> list[str]:
            with attribute_failure_to(side):
                if names := self.runner.list_benchmarks(self._checkouts[side, 0]):
                    return names
                raise BenchmarkError(
                    "the suite yielded no benchmark. "
                    "Check `runner`, and the paths and filters in `command`."
                )

        is_one_commit = self._checkouts[0, 0].commit == self._checkouts[1, 0].commit
        calls = [partial(list_side, side) for side in ((0,) if is_one_commit else (0, 1))]
        if self.keeps_processes and self.is_isolated:
            names = run_concurrently(calls, kill_all_launchers)
        else:
            names = [call() for call in calls]
        self.benchmarks = (names[0], names[-1])
        if is_one_commit and self._checkouts[0, 0].is_sandboxed:
            self._checkouts[1, 0] = self.enter_context(self._checkouts[0, 0].copy())

    def start_worker(
        self, side: int, lane: int, benchmarks: Sequence[str], variables: Mapping[str, str]
    ) -> Worker:
        if (side, lane) not in self._checkouts:
            original = self._checkouts[side, 0]
            copy = self.enter_context(original.copy()) if original.is_sandboxed else original
            self._checkouts[side, lane] = copy
        checkout = self._checkouts[side, lane]
        launcher = self._get_launcher(side, lane, checkout.create_launcher)
        slot = WorkerSlot(checkout, launcher, SIDES[side])
        return self.runner.start_worker(slot, benchmarks, variables)

    def passes_alone(self, side: int, benchmark: str) -> bool:
        """Whether a benchmark runs once the other side's process is gone."""
        try:
            with closing(self.start_worker(side, 0, [benchmark], {})) as worker:
                worker.prepare(benchmark, SampleRequest())
                worker.sample(SampleRequest())
                worker.finish()
        except BenchmarkError:
            return False
        return True


class CommandSource(_ProcessSource):
    """Two commands that run in `directory`, as the user and without a sandbox."""

    def __init__(
        self,
        commands: Sequence[Sequence[str]],
        directory: Path,
        environment: Mapping[str, str],
        timeout_seconds: float,
        parser: LaunchParser,
    ) -> None:
        super().__init__()
        self._commands = commands
        self._directory = directory
        self._environment = environment
        self._timeout_seconds = timeout_seconds
        self._parser = parser

    def start_worker(
        self, side: int, lane: int, benchmarks: Sequence[str], variables: Mapping[str, str]
    ) -> Worker:
        launcher = self._get_launcher(side, lane, Launcher)

        def take_sample(_: str, request: SampleRequest) -> Observation:
            modified_ns = self._directory.stat().st_mtime_ns
            launcher.start(
                self._commands[side],
                self._directory,
                {**request.variables, **self._environment},
                cpu=request.cpu,
                is_probe=request.is_probe,
            )
            result = launcher.wait(self._timeout_seconds * request.timeout_factor)
            if result.spawn_error:
                raise GuardianError(result.describe_exit())
            if self._directory.stat().st_mtime_ns != modified_ns:  # such as a lock directory
                usage = result.usage._replace(shared_resource="the current directory")
                result = result._replace(usage=usage)
            return self._parser.parse_launch(result.require_success())

        return LaunchWorker(take_sample)


class CallableSource:
    """Two functions that take a sample in Guardian's own thread."""

    prefix = ""
    keeps_processes = False
    is_isolated = False
    max_lane_count = 0

    def __init__(
        self, functions: Sequence[Callable[[SampleRequest], Observation]], name: str = ""
    ) -> None:
        self._functions = functions
        self.benchmarks: tuple[Sequence[str], Sequence[str]] = ([name], [name])

    def start_worker(
        self, side: int, lane: int, benchmarks: Sequence[str], variables: Mapping[str, str]
    ) -> Worker:
        return LaunchWorker(lambda _, request: self._functions[side](request))

    def release_cpus(self) -> None:
        pass

    def kill_workers(self) -> None:
        pass
