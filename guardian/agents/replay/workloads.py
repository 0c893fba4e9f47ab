"""Choosing the benchmark's calls to measure, and inputs similar to theirs."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from guardian.agents.replay.cases import ReplayCase
from guardian.agents.replay.executor import CallObservation, ObservationJob, ReplayExecutor
from guardian.agents.replay.nearby_inputs import generate_similar_cases, reduce_case
from guardian.agents.replay.recording import BenchmarkCall, CallRecording

# Below this, page faults and cold caches dominate a first call, so many similar inputs are timed.
SHORT_CALL_SECONDS = 0.001
SHORT_CALL_VARIANTS = 20
_BUDGET_SECONDS = 0.1  # for the recorded calls of one round
_MAX_CALLS_PER_FUNCTION = 20
_MIN_COST_SHARE = 0.02
_MAX_COST_RATIO = 4  # between a similar input and the recorded one
_TIMEOUT_SECONDS = 60


class Workload(NamedTuple):
    """One of the benchmark's calls. `weight` is the number of calls that it represents.

    `warm_up` has a smaller input, if there is one, which pays for lazy initialization.
    """

    call: BenchmarkCall
    weight: float
    seconds: float
    warm_up: list[ReplayCase]
    variants: list[ReplayCase]


def select_workloads(
    executor: ReplayExecutor, recording: CallRecording, commit: str
) -> list[Workload]:
    """A sample of the calls of each function that has a material share of the benchmark's cost."""
    rng = Random(commit)
    calls = {
        name: rng.sample(items, min(len(items), _MAX_CALLS_PER_FUNCTION))
        for name, items in recording.benchmark_calls.items()
    }
    budget_seconds = _BUDGET_SECONDS / max(1, len(calls))
    jobs = {
        name: _create_job([call.case for call in items], 1, budget_seconds)
        for name, items in calls.items()
    }
    samples = [
        (call, observation, recording.benchmark_call_counts[name] / len(observations))
        for name, observations in executor.observe_cases(commit, jobs).items()
        for call, observation in zip(calls[name], observations, strict=False)
        if not observation.abort_reason
    ]
    costs = dict.fromkeys(calls, 0.0)
    for call, observation, weight in samples:
        costs[call.case.name] += weight * observation.call_seconds
    min_cost = _MIN_COST_SHARE * sum(costs.values())
    samples = [sample for sample in samples if costs[sample[0].case.name] >= min_cost]

    jobs = {}
    for index, (call, observation, _) in enumerate(samples):
        is_short = observation.call_seconds < 5 * SHORT_CALL_SECONDS
        variants = generate_similar_cases(call.case, SHORT_CALL_VARIANTS if is_short else 3, rng)
        jobs[str(index)] = _create_job([reduce_case(call.case, rng), *variants], 3, budget_seconds)
    observations = executor.observe_cases(commit, jobs)
    return [
        _create_workload(call, observation, weight, jobs[key].cases, observations[key])
        for key, (call, observation, weight) in zip(jobs, samples, strict=True)
    ]


def _create_job(cases: Sequence[ReplayCase], min_cases: int, budget: float) -> ObservationJob:
    return ObservationJob(cases, [_TIMEOUT_SECONDS] * len(cases), min_cases, budget)


def _create_workload(
    call: BenchmarkCall,
    recorded: CallObservation,
    weight: float,
    cases: Sequence[ReplayCase],
    observations: Sequence[CallObservation],
) -> Workload:
    """`cases` are the reduced input and then the similar ones, of which the valid are kept."""
    variants = [
        case
        for case, observation in zip(cases[1:], observations[1:], strict=False)
        if not observation.abort_reason
        and ("error" in observation.outcome) == ("error" in recorded.outcome)
        and observation.call_seconds < _MAX_COST_RATIO * recorded.call_seconds + SHORT_CALL_SECONDS
    ]
    warm_up = []
    if cases[0].steps != call.case.steps and observations and not observations[0].abort_reason:
        warm_up = [cases[0]]
    elif len(variants) > 1:
        warm_up = [variants.pop()]
    if recorded.call_seconds >= 5 * SHORT_CALL_SECONDS:
        del variants[1:]
    return Workload(call, weight, recorded.call_seconds, warm_up, variants)
