"""The worker of runners whose every sample is a fresh process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from guardian import formats
from guardian.benchmark.observation import Observation, SampleRequest, Worker
from guardian.benchmark.runners.protocol import Invocation, WorkerSlot
from guardian.execution.checkout import Checkout
from guardian.execution.process import ProcessResult
from guardian.model.errors import BenchmarkError, GuardianError
from guardian.model.read_options import ReadOptions


class LaunchWorker(Worker):
    """`take_sample` gets the prepared benchmark's name and the request."""

    def __init__(self, take_sample: Callable[[str, SampleRequest], Observation]) -> None:
        self._take_sample = take_sample
        self._benchmark = ""

    def prepare(self, benchmark: str, request: SampleRequest) -> None:
        self._benchmark = benchmark

    def sample(self, request: SampleRequest) -> Observation:
        return self._take_sample(self._benchmark, request)


def launch_sample(
    slot: WorkerSlot, invocation: Invocation, request: SampleRequest
) -> ProcessResult:
    """Run one sample. A variable that the user has granted overrides the pair's seed."""
    checkout = slot.checkout
    variables = {**request.variables, **checkout.build_environment(), **invocation.variables}
    slot.launcher.start(
        invocation.argv,
        checkout.mount_path / invocation.directory,
        variables,
        cpu=request.cpu,
        is_probe=request.is_probe,
    )
    return slot.launcher.wait(checkout.timeout_seconds * request.timeout_factor)


@contextmanager
def restore_afterwards(checkout: Checkout) -> Iterator[list[str]]:
    """Undo what the block writes in the checkout. The list then holds the written paths."""
    written_paths: list[str] = []
    try:
        yield written_paths
    finally:
        written_paths += checkout.file_snapshot.restore_files()


def read_written_results(
    checkout: Checkout, relative_path: str, options: ReadOptions | None = None
) -> formats.ParsedFile:
    """The result file or directory that a launch wrote. No link may lead out of the checkout."""
    path = checkout.root / relative_path
    is_inside = all(
        entry.resolve().is_relative_to(checkout.root) and (entry.is_file() or entry.is_dir())
        for entry in (path, *path.rglob("*"))
    )
    if not is_inside:
        raise BenchmarkError(
            f"the benchmark wrote no {relative_path}. "
            "Check `results`, and that benchmarks are switched on."
        )
    try:
        return formats.load_results(path, options or ReadOptions())
    except GuardianError as error:
        raise BenchmarkError(str(error).replace(f"{checkout.root}/", "")) from None
