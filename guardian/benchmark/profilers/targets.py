"""Finding the suite, the benchmark and the profiler behind a metric."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from guardian.benchmark.evaluator import Question
from guardian.benchmark.profilers import select_profiler
from guardian.benchmark.profilers.protocol import Profiler
from guardian.benchmark.profilers.python import PythonMemoryProfiler, PythonProfiler
from guardian.benchmark.profilers.recorder import ProfileRecorder
from guardian.benchmark.runners import get_runner_class
from guardian.benchmark.runners.protocol import Runner, RunnerContext
from guardian.benchmark.session import BenchmarkSession

_MEASURE_SUFFIX = re.compile(r"( \[[^\[\]]*\])+$")
_MEMORY_METRIC = re.compile(r"rss|mem|heap|alloc", re.I)


class ProfileTarget(NamedTuple):
    """`benchmark` is a name that the suite's runner lists. The empty name is a whole command."""

    suite_name: str
    benchmark: str
    profiler: Profiler

    @property
    def has_fixed_work(self) -> bool:
        """Whether total costs are comparable. A suite's benchmark runs for a fixed time instead."""
        return not self.benchmark or self.profiler.unit == "bytes"


def find_target(
    session: BenchmarkSession, metric_name: str, unit: str | None, changed_paths: Sequence[str] = ()
) -> ProfileTarget | None:
    """None if no profiler applies to the metric."""
    if " [since " in metric_name:  # drift is measured against another revision
        return None
    suites = session.config.suites
    suite_name, _, name = ("", "", metric_name) if "" in suites else metric_name.partition("/")
    if suite_name not in suites:
        return None
    profiler = select_suite_profiler(session, suite_name, changed_paths)
    benchmark = "" if suites[suite_name].runner == "command" else _MEASURE_SUFFIX.sub("", name)
    if unit == "bytes" and isinstance(profiler, PythonProfiler) and _MEMORY_METRIC.search(name):
        profiler = PythonMemoryProfiler()
    elif unit == "bytes" and suites[suite_name].runner != "go":  # there, allocating takes CPU time
        return None
    return ProfileTarget(suite_name, benchmark, profiler) if profiler else None


def select_suite_profiler(
    session: BenchmarkSession, suite_name: str, changed_paths: Sequence[str] = ()
) -> Profiler | None:
    suite = session.config.suites[suite_name]
    arguments = ("ls-tree", "-rz", "--name-only", session.harness_commit, "--", suite.directory)
    tracked_paths = session.repository.list_entries(*arguments)
    return select_profiler(suite, changed_paths, tracked_paths)


def create_runner(session: BenchmarkSession, suite_name: str) -> Runner:
    suite = session.config.suites[suite_name]
    prefix = suite_name and f"{suite_name}/"
    context = RunnerContext(suite, Question(session.config.policy), prefix, session.config.formats)
    return get_runner_class(suite.runner)(context)


def create_recorder(
    session: BenchmarkSession, target: ProfileTarget, commit: str
) -> ProfileRecorder:
    """It reuses what the session's latest comparison built, if that included `commit`."""
    checkout = session.get_checkout(commit, target.suite_name)
    runner = session.runners.get(target.suite_name)
    if not runner or commit not in session.compared_commits:
        runner = create_runner(session, target.suite_name)
        runner.list_benchmarks(checkout)
    return ProfileRecorder(runner, checkout, target.profiler)
