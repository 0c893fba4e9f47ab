"""Running pairs of workers: one side after the other, or both on one core."""

import math
import os
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count

import psutil

from guardian.benchmark.observation import (
    BASELINE,
    CURRENT,
    Observation,
    ObservationPair,
    SampleRequest,
    SampleSource,
    Worker,
)
from guardian.execution.process import Launcher
from guardian.model.comparison import SIDES
from guardian.model.errors import BenchmarkError
from guardian.model.measurement import Measurement

MAX_LANE_COUNT = 8
_POLL_SECONDS = 0.2

# Its threads never exit, because a sandbox dies with the thread that started it.
_EXECUTOR = ThreadPoolExecutor(2 * MAX_LANE_COUNT, "guardian-lane")


class DeadlineExceededError(Exception):
    """The time budget ended while workers were running, and they were killed."""


@contextmanager
def attribute_failure_to(side: int) -> Iterator[None]:
    """Mark a benchmark's failure with the side that it happened on."""
    try:
        yield
    except BenchmarkError as failure:
        failure.side = failure.side or SIDES[side]
        raise


def run_concurrently[T](
    calls: Sequence[Callable[[], T]], kill: Callable[[], None], deadline: float = math.inf
) -> list[T]:
    """Each call's result. At the deadline or an interrupt, `kill` must make the calls return.

    Of several failures, the baseline's is raised.
    """
    futures = [_EXECUTOR.submit(call) for call in calls]
    try:
        while True:
            # A wait without a timeout could not be interrupted, as polars sets SA_RESTART.
            timeout = min(max(deadline - time.monotonic(), 0), _POLL_SECONDS)
            done, pending = wait(futures, timeout)
            errors = [error for f in futures if f in done and (error := f.exception())]
            errors.sort(key=_is_current_failure)
            is_late = time.monotonic() >= deadline
            if errors and (is_late or not pending or not _is_current_failure(errors[0])):
                raise errors[0]
            if not pending:
                return [future.result() for future in futures]
            if is_late:
                raise DeadlineExceededError
    except BaseException:
        while not all(future.done() for future in futures):
            kill()
            wait(futures, _POLL_SECONDS)
        raise


def _is_current_failure(error: BaseException) -> bool:
    return isinstance(error, BenchmarkError) and error.side == SIDES[CURRENT]


def list_cpus() -> list[int]:
    """The cores that Guardian may use, starting from the one that the kernel chose for it."""
    if not hasattr(os, "sched_getaffinity"):
        return list(range(os.cpu_count() or 1))
    cpus = sorted(os.sched_getaffinity(0))
    own = psutil.Process().cpu_num()
    return [cpu for cpu in cpus if cpu >= own] + [cpu for cpu in cpus if cpu < own]


class Randomization:
    """The orders and seeds of one comparison, all of which follow from `seed`."""

    def __init__(self, seed: int | None) -> None:
        self._orders = random.Random(seed)
        self._seeds = random.Random(None if seed is None else f"seeds {seed}")
        self._repeated_variables: list[Mapping[str, str]] = []
        self.process_pair_ids = count(1)

    def repeat_variables(self, variables: Sequence[Mapping[str, str]]) -> None:
        """Give the next pairs the seeds of pairs that failed, in case a seed was the cause."""
        self._repeated_variables = list(variables)

    def draw_order(self) -> tuple[int, int]:
        return (CURRENT, BASELINE) if self._orders.random() < 0.5 else (BASELINE, CURRENT)

    def draw_variables(self) -> dict[str, str]:
        """Both sides of a pair get the same seeds, which cancels their effect.

        Each pair gets others, so that no one seed decides. The hash seed alone moves Python's speed
        by some percent.
        """
        if self._repeated_variables:
            return dict(self._repeated_variables.pop())
        seed = str(self._seeds.randrange(1, 2**31))
        return {"GUARDIAN_SEED": seed, "PYTHONHASHSEED": seed}


class Lanes(ExitStack):
    """One round's workers: a pair in each lane, with `benchmarks` as their plan.

    Without `allows_overlap`, no two workers ever compute at the same time.
    """

    def __init__(
        self,
        source: SampleSource,
        benchmarks: Sequence[str],
        randomization: Randomization,
        deadline: float,
        allows_overlap: bool,
    ) -> None:
        super().__init__()
        self._source = source
        self._plans = [[b for b in benchmarks if b in own] for own in map(set, source.benchmarks)]
        self._randomization = randomization
        self._deadline = deadline
        self._allows_overlap = allows_overlap
        self._is_killed = False
        self.sample_seconds: dict[int, float] = {}  # by side, in the order of the latest samples
        self._workers: list[dict[int, Worker]] = []
        self._active: list[dict[int, Worker]] = []
        self._process_pair_ids: list[int] = []

    def start_workers(self, lane_count: int) -> None:
        for lane in range(lane_count):
            variables = self._randomization.draw_variables() if self._source.keeps_processes else {}
            order = self._randomization.draw_order() if variables else (BASELINE, CURRENT)
            workers = {}
            for side in (side for side in order if self._plans[side]):
                workers[side] = self._source.start_worker(side, lane, self._plans[side], variables)
                self.callback(workers[side].close)
            self._workers.append(workers)
            self._process_pair_ids.append(next(self._randomization.process_pair_ids))

    def prepare(self, benchmark: str, request: SampleRequest) -> None:
        self.sample_seconds.clear()
        sides = {side for side, plan in enumerate(self._plans) if benchmark in plan}
        self._active = [{s: w for s, w in lane.items() if s in sides} for lane in self._workers]
        self._call_all(lambda worker: worker.prepare(benchmark, request))

    def finish(self) -> list[tuple[Sequence[Measurement], Sequence[Measurement]]]:
        """Each lane's late measurements."""
        late = self._call_all(lambda worker: worker.finish())
        return [
            (late.get((lane, BASELINE), ()), late.get((lane, CURRENT), ()))
            for lane in range(len(self._active))
        ]

    def list_ready_lanes(self) -> list[int]:
        return [
            lane
            for lane, workers in enumerate(self._active)
            if all(worker.can_sample for worker in workers.values())
        ]

    def sample_in_order(
        self, lanes: Sequence[int], request: SampleRequest
    ) -> list[ObservationPair]:
        """A pair in each lane, one side after the other. The lanes run at the same time."""

        def sample_pair(lane: int, order: Sequence[int], own: SampleRequest) -> list[Observation]:
            try:
                return [self._sample(lane, side, own) for side in order]
            except BenchmarkError as failure:
                has_skipped_baseline = order[0] == CURRENT and _is_current_failure(failure)
                if has_skipped_baseline and not self._is_killed:
                    self._sample(lane, BASELINE, own)  # a failure on both sides is the baseline's
                raise

        orders = [self._randomization.draw_order() for _ in lanes]
        calls = [
            partial(sample_pair, lane, order, self._add_seeds(request))
            for lane, order in zip(lanes, orders, strict=True)
        ]
        return list(map(self._build_pair, lanes, orders, self._run(calls), strict=True))

    def sample_on_shared_cores(
        self, lanes: Sequence[int], request: SampleRequest, filler_count: int = 0
    ) -> list[ObservationPair]:
        """A pair in each lane, both sides on the lane's core beside `filler_count` busy loops."""
        cpus = list_cpus()
        orders = [self._randomization.draw_order() for _ in lanes]
        calls = []
        variables = []
        with ExitStack() as stack:
            stack.callback(self._source.release_cpus)
            for lane, order, cpu in zip(lanes, orders, cpus, strict=False):
                for _ in range(filler_count):
                    stack.enter_context(Launcher()).occupy_cpu(cpu)
                own = self._add_seeds(request)._replace(cpu=cpu, timeout_factor=3 + filler_count)
                variables.append(own.variables)
                calls += [partial(self._sample, lane, side, own) for side in order]
            try:
                observations = self._run(calls)
            except BenchmarkError:
                self._randomization.repeat_variables(variables)
                raise
        by_lane = [observations[index : index + 2] for index in range(0, len(observations), 2)]
        return list(map(self._build_pair, lanes, orders, by_lane, strict=True))

    def _add_seeds(self, request: SampleRequest) -> SampleRequest:
        return request._replace(variables=self._randomization.draw_variables())

    def _sample(self, lane: int, side: int, request: SampleRequest) -> Observation:
        if not (worker := self._active[lane].get(side)):
            return Observation()
        started = time.monotonic()
        try:
            with attribute_failure_to(side):
                observation = worker.sample(request)
        finally:
            self.sample_seconds[side] = time.monotonic() - started
        return observation.add_prefix(self._source.prefix) if self._source.prefix else observation

    def _build_pair(
        self, lane: int, order: Sequence[int], observations: Sequence[Observation]
    ) -> ObservationPair:
        is_same_process = self._source.keeps_processes
        ids = self._randomization.process_pair_ids
        process_pair = self._process_pair_ids[lane] if is_same_process else next(ids)
        baseline, current = (observations[order.index(side)] for side in (BASELINE, CURRENT))
        return ObservationPair(baseline, current, order[0] == CURRENT, process_pair)

    def _call_all[T](self, method: Callable[[Worker], T]) -> dict[tuple[int, int], T]:
        def call_worker(lane: int, side: int) -> T:
            with attribute_failure_to(side):
                return method(self._active[lane][side])

        keys = [
            (lane, side) for lane, workers in enumerate(self._active) for side in sorted(workers)
        ]
        calls = [partial(call_worker, *key) for key in keys]
        if not self._source.keeps_processes:
            results = [call() for call in calls]
        elif self._allows_overlap:
            results = self._run(calls)
        else:
            results = [self._run([call])[0] for call in calls]
        return dict(zip(keys, results, strict=True))

    def _run[T](self, calls: Sequence[Callable[[], T]]) -> list[T]:
        """A source without lanes runs in this thread, where it cannot be interrupted."""
        if not self._source.max_lane_count:
            return [call() for call in calls]
        return run_concurrently(calls, self._kill_workers, self._deadline)

    def _kill_workers(self) -> None:
        self._is_killed = True
        self._source.kill_workers()
