"""Where one revision spends its time."""

import time
from collections import Counter
from collections.abc import Sequence

import polars as pl

from guardian.benchmark.profilers.profile import Profile
from guardian.benchmark.profilers.protocol import ProfileUnavailableError
from guardian.benchmark.profilers.recorder import ProfileRecorder
from guardian.benchmark.profilers.targets import ProfileTarget, create_recorder, find_target
from guardian.benchmark.session import BenchmarkSession
from guardian.model.errors import GuardianError
from guardian.model.record import Record

TIME_LIMIT_SECONDS = 60  # for one benchmark
_MAX_FUNCTIONS = 10
_MIN_SHARE = 0.01
_MIN_SAMPLE_COUNT = 300
_MAX_ROUNDS = 5
_BUDGET_SECONDS = 3


class FunctionCost(Record):
    """`self_percent` includes calls into libraries, and `total_percent` all calls."""

    function: str
    file: str
    line: int
    self_percent: float
    total_percent: float


class BenchmarkProfile(Record):
    """`functions` are the costliest of the project. `sample_count` is None for counted costs."""

    name: str
    unit: str
    sample_count: int | None
    functions: tuple[FunctionCost, ...]


def profile_benchmark(
    recorder: ProfileRecorder, target: ProfileTarget, name: str
) -> tuple[BenchmarkProfile, pl.DataFrame]:
    """The summary and the stacks of `target`. Raises ProfileUnavailableError or BenchmarkError."""
    started = time.monotonic()
    rounds = []
    deadline = started + TIME_LIMIT_SECONDS
    for index in range(_MAX_ROUNDS):
        rounds.append(recorder.record_profile(target.benchmark, deadline, index))
        profile = Profile.compute_mean(rounds)
        is_precise = target.profiler.is_exact or profile.sample_count >= _MIN_SAMPLE_COUNT
        if is_precise or time.monotonic() - started > _BUDGET_SECONDS:
            break
    if not profile.function_shares:
        raise ProfileUnavailableError("the profiler saw none of the project's code")
    total_costs: Counter[str] = Counter()
    for stack, cost in profile.costs.items():
        total_costs.update(dict.fromkeys((frame.label for frame in stack), cost))
    functions = []
    unit = target.profiler.unit
    for label, share in Counter(profile.function_shares).most_common(_MAX_FUNCTIONS):
        if share >= _MIN_SHARE:
            frame = profile.find_costliest_frame(label)
            definition_line = recorder.sources.find_line_range(frame).start
            function = FunctionCost(
                function=frame.function,
                file=frame.file,
                line=frame.line if unit == "bytes" else definition_line,
                self_percent=round(100 * share, 1),
                total_percent=round(100 * total_costs[label] / profile.total_cost, 1),
            )
            functions.append(function)
    summary = BenchmarkProfile(
        name=name, unit=unit, sample_count=profile.sample_count or None, functions=functions
    )
    return summary, profile.build_frame(name, unit, None)


def describe_revision(
    session: BenchmarkSession, commit: str, metric_name: str, unit: str | None = None
) -> Sequence[str]:
    """One line of plain text for each costly function behind a metric. Empty on any failure."""
    unit = unit or ("bytes" if metric_name.endswith("_bytes") else None)
    try:
        if not (target := find_target(session, metric_name, unit)):
            return []
        summary, _ = profile_benchmark(
            create_recorder(session, target, commit), target, metric_name
        )
    except ProfileUnavailableError, GuardianError, ValueError, LookupError, TypeError, OSError:
        return []
    return [
        f"{item.function} ({item.file}:{item.line}): {item.self_percent:.0f}% itself, "
        f"{item.total_percent:.0f}% with its callees"
        for item in summary.functions
    ]
