"""A benchmark session for commits of the past, as bisect and backfill need it."""

from guardian.benchmark.session import BenchmarkSession
from guardian.config.loader import Config
from guardian.execution.git import Repository
from guardian.lake import Lake
from guardian.model.progress import ProgressCallback

_MIN_TIMEOUT_SECONDS = 60


def create_commit_session(
    repository: Repository, config: Config, lake: Lake | None, progress: ProgressCallback
) -> BenchmarkSession:
    """A session with the harness of the working tree, which skips no suite because of `paths`."""
    suites = {name: suite.model_copy(update={"paths": ()}) for name, suite in config.suites.items()}
    update = {"benchmark": suites[""]} if "" in suites else {"benchmarks": suites}
    return BenchmarkSession(
        repository,
        config.model_copy(update=update),
        repository.snapshot_working_tree(),
        lake.list_local_directories() if lake else [],
        progress,
    )


def limit_timeout(session: BenchmarkSession, comparison_seconds: float) -> None:
    """Treat a launch as hung once it takes three times as long as a whole comparison did."""
    session.limit_timeout(max(_MIN_TIMEOUT_SECONDS, 3 * comparison_seconds))
