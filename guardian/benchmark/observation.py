"""What the sampler asks of a benchmark, what it gets back, and from whom."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from guardian.config.policy import PEAK_MEMORY
from guardian.execution.resource_usage import ResourceUsage
from guardian.model.measurement import Measurement

BASELINE, CURRENT = 0, 1  # a side, as an index into SIDES


class SampleRequest(NamedTuple):
    """Both sides of a pair get the same request.

    A worker that controls the number of calls makes `iterations`; one that controls only the
    duration runs for about `seconds`. With `needs_warm_up`, a process's first call should not be
    timed, and with `has_costly_first_call` it must not, whatever avoiding that costs.
    `cpu` pins the sample to a core, and `is_probe` asks for the fullest ResourceUsage.
    `variables` hold the seeds of a launch.
    """

    iterations: int = 1
    seconds: float = 0.01
    needs_warm_up: bool = False
    has_costly_first_call: bool = False
    cpu: int | None = None
    is_probe: bool = False
    timeout_factor: float = 1.0
    variables: Mapping[str, str] = {}


class Observation(NamedTuple):
    """One sample of one side. `context` is stored with it, but not judged.

    `cpu_clock` maps a judged metric to the same quantity in CPU time, which replaces it on a shared
    core. `iterations` is the number of calls, if the worker follows the request's. `timed_seconds`
    is how long these took by the benchmark's account, and `elapsed_seconds` by Guardian's clock.
    `sequential_reason` says why it cannot share a core. `failure` is an error that it reported.
    """

    judged: Sequence[Measurement] = ()
    context: Sequence[Measurement] = ()
    usage: ResourceUsage | None = None
    cpu_clock: Mapping[str, Measurement] = {}
    iterations: int | None = None
    timed_seconds: float | None = None
    elapsed_seconds: float | None = None
    sequential_reason: str | None = None
    failure: str | None = None

    def index_by_name(self) -> dict[str, Measurement]:
        return {measurement.name: measurement for measurement in (*self.context, *self.judged)}

    def add_peak_memory(self, benchmark: str) -> Observation:
        """The observation with its process's peak memory so far, as a metric of `benchmark`."""
        if not (self.usage and self.judged):
            return self
        peak = Measurement(f"{benchmark} [{PEAK_MEMORY}]", [self.usage.max_rss_bytes], "bytes")
        return self._replace(judged=[*self.judged, peak])

    def add_prefix(self, prefix: str) -> Observation:
        """The observation with a suite's name before each metric's."""

        def rename(measurement: Measurement) -> Measurement:
            return measurement._replace(name=prefix + measurement.name)

        return self._replace(
            judged=[*map(rename, self.judged)],
            context=[*map(rename, self.context)],
            cpu_clock={prefix + name: rename(clock) for name, clock in self.cpu_clock.items()},
        )


class ObservationPair(NamedTuple):
    """`process_pair` identifies the two processes, which count as one observation at most."""

    baseline: Observation
    current: Observation
    current_first: bool = False
    process_pair: int = 0

    @property
    def sides(self) -> tuple[Observation, Observation]:
        return self.baseline, self.current


class Worker:
    """One side's access to its benchmarks, for one round. It raises BenchmarkError on a failure.

    For each benchmark of its plan, in order, the sampler calls `prepare`, then `sample` any number
    of times, then `finish`. It may leave out the end of the plan.
    """

    can_sample = True  # false once the prepared benchmark tolerates no more calls in this process

    def prepare(self, benchmark: str, request: SampleRequest) -> None:
        """Run the benchmark's set-up and warm-up."""

    def sample(self, request: SampleRequest) -> Observation:
        raise NotImplementedError

    def finish(self) -> Sequence[Measurement]:
        """End the benchmark. Returns what is known only then, which overrides by name."""
        return ()

    def close(self) -> None:
        """Release its processes."""


class SampleSource(Protocol):
    """Both sides of one suite. A lane is a place where one pair of workers can run.

    `benchmarks` are each side's names, and `prefix` goes before them in results. With
    `keeps_processes`, all samples of a worker come from one process. With `is_isolated`, workers
    share no file and no port.
    """

    prefix: str
    benchmarks: tuple[Sequence[str], Sequence[str]]
    keeps_processes: bool
    is_isolated: bool
    max_lane_count: int

    def start_worker(
        self, side: int, lane: int, benchmarks: Sequence[str], variables: Mapping[str, str]
    ) -> Worker: ...

    def release_cpus(self) -> None:
        """End the competition for cores that pinned launches left behind."""

    def kill_workers(self) -> None:
        """Make all calls that other threads have in progress raise."""
