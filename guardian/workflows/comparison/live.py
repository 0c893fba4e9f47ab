"""ab, compare_live and compare_functions: measure two commands or callables in pairs."""

import os
import re
import shlex
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from guardian.benchmark.evaluator import Question
from guardian.benchmark.launch_parser import LaunchParser
from guardian.benchmark.observation import Observation, SampleRequest, SampleSource
from guardian.benchmark.results import collect_result, list_unreported_rules
from guardian.benchmark.sampler import PairedSampler
from guardian.benchmark.sources import CallableSource, CommandSource
from guardian.config.benchmark import SamplingLimits
from guardian.config.loader import Config
from guardian.config.policy import Policy
from guardian.config.run_configuration import RunConfiguration
from guardian.lake.run_writer import LakeLocation, RunWriter
from guardian.model.comparison import Comparison
from guardian.model.errors import BenchmarkError, GuardianError
from guardian.model.machine import get_local_machine_name
from guardian.model.measurement import Measurement, parse_measurements
from guardian.model.progress import ProgressCallback, ignore_progress
from guardian.model.run import Run
from guardian.model.units import Direction

_SHELL_SYNTAX = re.compile(
    r"[|&;<>()$`*?\[~{#\n]|^\s*(\w+=|(cd|exit|exec|export|source|\.|:)(\s|$))"
)
_IN_PROCESS_REASON = "both functions run in this process"
_FUNCTION_METRIC = "time_s"
_ROUND_COUNT = 15


def compare_live(
    baseline: Callable[[], Mapping[str, Any]],
    current: Callable[[], Mapping[str, Any]],
    threshold: float | None = None,
    seed: int | None = None,
    *,
    direction: Direction | None = None,
    directions: Mapping[str, Direction] | None = None,
    policy: Policy | None = None,
    min_pairs: int | None = None,
    max_pairs: int | None = None,
    max_seconds: float | None = None,
    lake: LakeLocation = None,
) -> Comparison:
    """Call two functions in random order until each metric has its verdict.

    Each returns {name: number} for one run. An exception from `current` is a Block; one from
    `baseline` is raised as GuardianError. The other arguments are as for `compare`.
    """

    def create_sampler(function: Callable[[], Any]) -> Callable[[SampleRequest], Observation]:
        return lambda _: Observation(
            parse_measurements(_call_function(function)), sequential_reason=_IN_PROCESS_REASON
        )

    policy = (policy or Policy()).apply_overrides(threshold, direction, directions)
    limits = SamplingLimits().with_options(
        min_pairs=min_pairs, max_pairs=max_pairs, max_seconds=max_seconds
    )
    source = CallableSource([create_sampler(baseline), create_sampler(current)])
    return _compare_source(_create_run(baseline, current), source, policy, limits, seed, lake)


def compare_functions(
    baseline: Callable[[], object],
    current: Callable[[], object],
    threshold: float | None = None,
    seed: int | None = None,
    *,
    min_pairs: int | None = None,
    max_pairs: int | None = None,
    max_seconds: float | None = None,
    lake: LakeLocation = None,
) -> Comparison:
    """Time two functions without arguments in random order, until `time_s` has its verdict.

    That metric is the seconds of one call, after the first. Exceptions are as for `compare_live`.
    """

    def create_sampler(function: Callable[[], object]) -> Callable[[SampleRequest], Observation]:
        if not callable(function):
            raise GuardianError(f"Expected a function, but got {function!r:.80}. Do not call it.")
        return lambda request: _call_function(lambda: _time_calls(function, request.iterations))

    limits = SamplingLimits().with_options(
        min_pairs=min_pairs, max_pairs=max_pairs, max_seconds=max_seconds
    )
    source = CallableSource([create_sampler(baseline), create_sampler(current)], _FUNCTION_METRIC)
    policy = Policy().apply_overrides(threshold)
    return _compare_source(_create_run(baseline, current), source, policy, limits, seed, lake)


def compare_commands(
    baseline: str,
    current: str,
    policy: Policy,
    limits: SamplingLimits,
    directory: Path,
    timeout_seconds: float = 600,
    lake: LakeLocation = None,
    progress: ProgressCallback = ignore_progress,
    seed: int | None = None,
) -> Comparison:
    """Judge one command line against another in `directory`, as the user and without a sandbox."""
    # Both get a shell or neither does, so that its start-up is no difference between them.
    uses_shell = any(_SHELL_SYNTAX.search(re.sub("'[^']*'", "", c)) for c in (baseline, current))
    commands = [_split_command(command, uses_shell) for command in (baseline, current)]
    configuration = RunConfiguration(
        config=Config(policy=policy), command=("guardian", "ab", baseline, current)
    )
    run = Run(
        kind="ab",
        title=f"{current} against {baseline}",
        machine=get_local_machine_name(),
        detail=configuration.to_detail(),
    )
    parser = LaunchParser(Question(policy))
    with CommandSource(commands, directory, os.environ, timeout_seconds, parser) as source:
        return _compare_source(run, source, policy, limits, seed, lake, progress)


def _create_run(baseline: object, current: object) -> Run:
    names = [getattr(function, "__name__", "function") for function in (baseline, current)]
    return Run(
        kind="live", title=f"{names[1]} against {names[0]}", machine=get_local_machine_name()
    )


def _call_function[T](function: Callable[[], T]) -> T:
    try:
        return function()
    except Exception as error:
        raise BenchmarkError(f"the benchmark raised {error!r}.") from error


def _time_calls(function: Callable[[], object], call_count: int) -> Observation:
    round_count = min(call_count, _ROUND_COUNT)
    iterations = round(call_count / round_count)
    call_seconds = []
    for _ in range(round_count):
        started = time.perf_counter()
        for _ in range(iterations):
            function()
        call_seconds.append((time.perf_counter() - started) / iterations)
    measurement = Measurement(_FUNCTION_METRIC, call_seconds, "s")
    return Observation(
        [measurement],
        iterations=round_count * iterations,
        timed_seconds=sum(call_seconds) * iterations,
        sequential_reason=_IN_PROCESS_REASON,
    )


def _split_command(command: str, uses_shell: bool) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise GuardianError(f"Cannot read the command {command!r}: {error}. Correct it.") from None
    if not words:
        raise GuardianError('A command is empty. Give two, as in: guardian ab "old" "new"')
    return ["sh", "-c", command] if uses_shell else words


def _compare_source(
    run: Run,
    source: SampleSource,
    policy: Policy,
    limits: SamplingLimits,
    seed: int | None,
    lake: LakeLocation,
    progress: ProgressCallback = ignore_progress,
) -> Comparison:
    writer = RunWriter(lake)
    sampler = PairedSampler(Question(policy), limits.max_seconds, seed, progress)
    failures = []
    with writer.store_failure(run):
        try:
            sampler.sample_until_decided([(source, limits)])
        except BenchmarkError as failure:
            if failure.side == "baseline":
                message = f"The baseline fails, so nothing can be compared: {failure}"
                raise BenchmarkError(message, "baseline") from failure.__cause__
            failures.append(f"On the current side, {failure}")
    # `directions` may describe more metrics than a caller's functions report.
    unreported = [
        estimate
        for estimate in ([] if failures else list_unreported_rules(sampler))
        if policy.metrics[estimate.name].model_fields_set != {"direction"}
    ]
    result = collect_result(sampler, failures=failures, extra_estimates=unreported)
    return writer.store_comparison(run, result, [{"machine": run.machine}] * 2)
