"""Whether a gain also shows on a first call in a fresh process, and on similar inputs.

Each round measures the benchmark's own calls three ways on both commits: as the benchmark makes
them, as first calls, and with slightly different inputs. The three share their process's speed, so
noise between processes cannot make a general gain look specific.
"""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any, Literal, NamedTuple

from guardian.agents.replay.cases import ReplayCase
from guardian.agents.replay.executor import ReplayExecutor
from guardian.agents.replay.recording import CallRecording
from guardian.agents.replay.workloads import (
    SHORT_CALL_SECONDS,
    SHORT_CALL_VARIANTS,
    Workload,
    select_workloads,
)

type Resource = Literal["time", "memory"]

# A round fails if the benchmark's calls gain at least _MIN_GAIN, and the others show less than
# _MIN_GENERAL_SHARE of that, by more than _NOISE_MARGIN. All are fractions of the parent's cost.
_MIN_GAIN = 0.05
_MIN_GENERAL_SHARE = 1 / 3
_NOISE_MARGIN = 0.03
# Two rounds that pass end the test. Otherwise 8 of 9 must fail, or 5 of 5 if rounds are slow.
_FIRST_ROUNDS = 2
_FURTHER_ROUNDS = 7
_FURTHER_SLOW_ROUNDS = 3
_SLOW_CALLS_SECONDS = 0.3
_TIMEOUT_SECONDS = 60


class GainMeasurement(NamedTuple):
    """Fractions of the parent's cost that the candidate saves. None was not measurable."""

    benchmark: float
    first_call: float | None
    similar_inputs: float | None

    def is_specific(self, general_gain: float | None) -> bool:
        required_gain = self.benchmark * _MIN_GENERAL_SHARE - _NOISE_MARGIN
        is_material = self.benchmark >= _MIN_GAIN
        return is_material and general_gain is not None and general_gain < required_gain


class GeneralityResult(NamedTuple):
    """`gain` has the medians of the rounds. `failure` names where the gain is absent."""

    gain: GainMeasurement
    failure: Literal["first_call", "similar_inputs"] | None


class _Costs(NamedTuple):
    benchmark: float
    first_call: float
    similar_inputs: float


class GeneralityTest:
    def __init__(
        self, executor: ReplayExecutor, recording: CallRecording, commit: str, resource: Resource
    ) -> None:
        self._executor = executor
        self._resource = resource
        self._workloads = select_workloads(executor, recording, commit)
        self._first_rounds: dict[str, list[list[_Costs]]] = {}  # a kept commit is the next parent

    def compare_commits(self, parent: str, commit: str) -> GeneralityResult | None:
        """None if the benchmark's calls cannot be measured on both commits."""
        for side in (parent, commit):
            if side not in self._first_rounds:
                self._first_rounds[side] = self._measure_rounds(side, _FIRST_ROUNDS)
        gains = self._compute_gains(self._first_rounds[parent], self._first_rounds[commit])
        if len(gains) < _FIRST_ROUNDS:
            return None
        if any(
            gain.is_specific(gain.first_call) or gain.is_specific(gain.similar_inputs)
            for gain in gains
        ):
            is_slow = sum(workload.seconds for workload in self._workloads) > _SLOW_CALLS_SECONDS
            count = _FURTHER_SLOW_ROUNDS if is_slow else _FURTHER_ROUNDS
            parent_rounds = self._measure_rounds(parent, count)
            gains += self._compute_gains(parent_rounds, self._measure_rounds(commit, count))
        medians = [
            None if None in column else median(column) for column in zip(*gains, strict=True)
        ]
        gain = GainMeasurement(medians[0] or 0, medians[1], medians[2])
        required_failures = max(len(gains) - len(gains) // 8, _FIRST_ROUNDS + 1)
        if sum(item.is_specific(item.first_call) for item in gains) >= required_failures:
            return GeneralityResult(gain, "first_call")
        if sum(item.is_specific(item.similar_inputs) for item in gains) >= required_failures:
            return GeneralityResult(gain, "similar_inputs")
        return GeneralityResult(gain, None)

    def _measure_rounds(self, commit: str, round_count: int) -> list[list[_Costs]]:
        """For each complete round, the costs of each workload."""
        if not self._workloads:
            return []
        warm_up = [_build_case(case) for item in self._workloads for case in item.warm_up]
        recorded = [self._build_recorded_case(item) for item in self._workloads]
        variants = [_build_case(case) for item in self._workloads for case in item.variants]
        timeout = _TIMEOUT_SECONDS + 50 * sum(item.seconds for item in self._workloads)
        # Similar inputs get a process of their own, where no recorded call has filled a cache.
        jobs = [
            {"id": f"{index} {name}", "kind": "measure", "cases": [*warm_up, *cases]}
            | {"resource": self._resource, "timeout": timeout}
            for index in range(round_count)
            for name, cases in (("recorded", recorded), ("similar", variants))
        ]
        reports = self._executor.run_jobs(commit, jobs)
        costs = {report["job"]: report["costs"][len(warm_up) :] for report in reports}
        return [
            list(self._summarize_round(costs[f"{index} recorded"], costs[f"{index} similar"]))
            for index in range(round_count)
            if f"{index} recorded" in costs and f"{index} similar" in costs
        ]

    def _build_recorded_case(self, workload: Workload) -> dict[str, Any]:
        repeats = 9 if workload.seconds < SHORT_CALL_SECONDS else 1
        call = workload.call
        return _build_case(call.case, repeats if call.is_repeated else 0, call.reuses_arguments)

    def _summarize_round(
        self, recorded_costs: list[list[float]], variant_costs: list[list[float]]
    ) -> Iterator[_Costs]:
        remaining_costs = iter(variant_costs)
        for workload, (first, *repeats) in zip(self._workloads, recorded_costs, strict=True):
            similar = [next(remaining_costs)[0] for _ in workload.variants]
            benchmark = median(repeats or [first])
            yield _Costs(benchmark, first, median(similar or [benchmark]))

    def _compute_gains(
        self, parent_rounds: list[list[_Costs]], candidate_rounds: list[list[_Costs]]
    ) -> list[GainMeasurement]:
        rounds = zip(parent_rounds, candidate_rounds, strict=False)
        return [self._compute_gain(before, after) for before, after in rounds]

    def _compute_gain(self, before: Sequence[_Costs], after: Sequence[_Costs]) -> GainMeasurement:
        """Each workload's relative saving counts by its share of the benchmark's cost."""
        total = benchmark = first_call = similar_inputs = 0.0
        has_first_calls = has_similar_inputs = False
        for workload, old, new in zip(self._workloads, before, after, strict=True):
            if min(old) <= 0:
                continue
            is_short = self._resource == "time" and old.benchmark < SHORT_CALL_SECONDS
            has_first_call = not is_short or old.benchmark > 0.5 * old.first_call
            has_variants = len(workload.variants) >= (SHORT_CALL_VARIANTS // 4 if is_short else 1)
            has_first_calls |= has_first_call
            has_similar_inputs |= has_variants
            gain = 1 - new.benchmark / old.benchmark
            # One-time costs of a first call dilute its relative saving, but not its absolute one.
            first_gain = (old.first_call - new.first_call) / min(old.first_call, old.benchmark)
            similar_gain = 1 - new.similar_inputs / old.similar_inputs
            cost = workload.weight * old.benchmark
            total += cost
            benchmark += cost * gain
            first_call += cost * (first_gain if has_first_call else gain)
            similar_inputs += cost * (similar_gain if has_variants else gain)
        return GainMeasurement(
            benchmark / total if total else 0,
            first_call / total if has_first_calls else None,
            similar_inputs / total if has_similar_inputs else None,
        )


def _build_case(
    case: ReplayCase, repeats: int = 0, reuses_arguments: bool = False
) -> dict[str, Any]:
    return {"steps": case.steps, "repeats": repeats, "reuses_arguments": reuses_arguments}
