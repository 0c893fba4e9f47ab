"""A simulated machine behind the whole sampler, so that no test waits for a real clock."""

import math
import random
from dataclasses import dataclass, field

import pytest

from guardian.benchmark import lanes, sampler
from guardian.benchmark.evaluator import Question
from guardian.benchmark.observation import Observation, Worker
from guardian.benchmark.results import collect_result
from guardian.benchmark.sampler import PairedSampler
from guardian.config.benchmark import SamplingLimits
from guardian.config.policy import Policy
from guardian.execution.resource_usage import ResourceUsage
from guardian.model.errors import BenchmarkError
from guardian.model.measurement import Measurement


@dataclass
class Program:
    """Seconds a call that it computes, sleeps and spins to a deadline."""

    compute: float = 0.3
    sleep: float = 0.0
    spin: float = 0.0
    thread_count: int = 1
    first_call: float = 0.0
    shared_core_factor: float = 1.0
    shared_resource: str | None = None
    fails_on_shared_core: bool = False
    max_rss_bytes: int = 50_000_000


@dataclass
class SimulatedSource:
    """A core's speed moves by `machine_noise` between samples, and each process has its own."""

    programs: tuple[Program, Program]
    seed: int = 0
    machine_noise: float = 0.05
    process_noise: float = 0.004
    keeps_processes: bool = False
    is_isolated: bool = True
    prefix: str = ""
    benchmarks: tuple = (["work"], ["work"])
    max_lane_count: int = 2
    filler_count: int = 0
    requests: list = field(default_factory=list)

    def __post_init__(self):
        self.random = random.Random(f"machine {self.seed}")  # independent of the sampler's orders

    def start_worker(self, side, lane, benchmarks, variables):
        return SimulatedWorker(self, side)

    def release_cpus(self):
        self.filler_count = 0

    def kill_workers(self):
        pass


class SimulatedWorker(Worker):
    def __init__(self, source, side):
        self.source = source
        self.side = side
        self.speed = source.random.gauss(0, source.process_noise)
        self.is_cold = True

    def prepare(self, benchmark, request):
        self.is_cold = not request.needs_warm_up

    def sample(self, request):
        source, program = self.source, self.source.programs[self.side]
        source.requests.append((self.side, request))
        is_shared = request.cpu is not None
        if is_shared and program.fails_on_shared_core:
            raise BenchmarkError("it crashed.")
        if not source.keeps_processes:
            self.speed = source.random.gauss(0, source.process_noise)
        # Both sides of a shared-core pair have one seed, and so see one machine.
        machine = random.Random(request.variables["GUARDIAN_SEED"]) if is_shared else source.random
        call_count = request.iterations if source.keeps_processes else 1
        compute = program.compute * math.exp(self.speed + machine.gauss(0, source.machine_noise))
        compute += program.first_call * self.is_cold / call_count
        self.is_cold = False
        slowdown = 2 + source.filler_count / 2 if is_shared else 1
        cpu = compute * (program.shared_core_factor if is_shared else 1) + program.spin / slowdown
        wall = cpu * slowdown / (1 if is_shared else program.thread_count) + program.sleep
        usage = ResourceUsage(
            wall * call_count,
            cpu * call_count,
            program.max_rss_bytes,
            cpu * call_count / program.thread_count,
            cpu * call_count * (slowdown - 1),
            shared_resource=program.shared_resource,
        )
        return Observation(
            [Measurement("work", [wall], "s")],
            usage=usage,
            cpu_clock={"work": Measurement("work [cpu_time]", [cpu], "s")},
            iterations=call_count if source.keeps_processes else None,
            timed_seconds=usage.wall_seconds if source.keeps_processes else None,
        )


@pytest.fixture
def simulate(monkeypatch):
    """Compare two programs on two simulated cores. Returns the result and the source."""
    sources = []

    class Filler(lanes.ExitStack):
        def occupy_cpu(self, cpu):
            sources[-1].filler_count += 1

    monkeypatch.setattr(lanes, "Launcher", Filler)
    monkeypatch.setattr(lanes, "run_concurrently", lambda calls, *_: [call() for call in calls])
    for module in (lanes, sampler):
        monkeypatch.setattr(module, "list_cpus", lambda: [0, 1])

    def run(baseline, current, threshold=10, limits=None, question=None, **options):
        sources.append(source := SimulatedSource((baseline, current), **options))
        paired = PairedSampler(question or Question(Policy(threshold=threshold)), seed=source.seed)
        paired.sample_until_decided([(source, limits or SamplingLimits())])
        return paired, source

    return run


@pytest.fixture
def compare(simulate):
    """Like `simulate`, and returns the ComparisonResult."""
    return lambda *arguments, **options: collect_result(simulate(*arguments, **options)[0])
