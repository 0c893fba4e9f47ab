"""What a runner provides, and what it is given."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from guardian.benchmark.detection.project_files import ProjectFiles, SuiteProposal
from guardian.benchmark.evaluator import Question
from guardian.benchmark.observation import Worker
from guardian.config.benchmark import Benchmark
from guardian.config.formats import FormatsConfig
from guardian.execution.checkout import Checkout
from guardian.execution.file_snapshot import remove_path
from guardian.execution.process import Launcher


@dataclass
class RunnerContext:
    """One suite in one comparison. A runner may add to `warnings`, and to `files` for the lake.

    `prefix` is what the sampler puts before the suite's metric names.
    """

    suite: Benchmark
    question: Question
    prefix: str = ""
    read_options: FormatsConfig = field(default_factory=FormatsConfig)
    warnings: list[str] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)

    def create_read_only_directory(self, checkout: Checkout) -> tuple[Path, Path]:
        """An empty directory that commands can only read: its path, and where they see it."""
        relative_path = f".git/guardian/suite-{self.prefix.removesuffix('/')}"
        remove_path(checkout.root / relative_path)
        (checkout.root / relative_path).mkdir(parents=True)
        return checkout.root / relative_path, checkout.mount_path / relative_path


class WorkerSlot(NamedTuple):
    """Where a worker runs. `checkout` is the listed one or a copy, with the same `commit`."""

    checkout: Checkout
    launcher: Launcher
    side: str


class Invocation(NamedTuple):
    """A command with its added variables. `directory` is absolute, or relative to the checkout."""

    argv: Sequence[str]
    variables: Mapping[str, str] = {}
    directory: str = "."


class Runner(Protocol):
    """Produces the samples of one suite. With `keeps_processes`, a worker is one live process."""

    keeps_processes: bool = False
    context: RunnerContext

    def __init__(self, context: RunnerContext) -> None:
        self.context = context

    @classmethod
    def detect_suites(cls, project: ProjectFiles) -> Iterable[SuiteProposal]:
        """The suites that `guardian init` should propose. No code of the project may run."""
        return ()

    def list_benchmarks(self, checkout: Checkout) -> list[str]:
        """Build what is needed, and return the names that the tool's result files would give.

        A benchmark's metrics are its name, and `NAME [measure]`. The empty name is a whole command.
        """
        ...

    def start_worker(
        self, slot: WorkerSlot, benchmarks: Sequence[str], variables: Mapping[str, str]
    ) -> Worker:
        """A worker for these listed benchmarks, in this order. It must not wait for start-up."""
        ...

    def get_profile_invocation(
        self, checkout: Checkout, benchmark: str, seconds: float
    ) -> Invocation | None:
        """One process that runs a listed benchmark for about `seconds`, or once if that is 0.

        None where a profiler should drive a live worker instead.
        """
        return None
