"""Comparing what recorded and nearby calls do on a reference commit and on a candidate."""

from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import chain, islice, zip_longest
from random import Random
from typing import NamedTuple

from guardian.agents.replay.cases import ReplayCase
from guardian.agents.replay.differences import Difference, find_differences, is_violation
from guardian.agents.replay.executor import CallObservation, ObservationJob, ReplayExecutor
from guardian.agents.replay.nearby_inputs import (
    generate_nearby_cases,
    generate_similar_cases,
    generate_smaller_cases,
)
from guardian.agents.replay.recording import CallRecording
from guardian.config.supervision import ScopeConfig

# CPU time for one replay, which the benchmark's functions and the tests' functions each share.
_BUDGET_SECONDS = 0.5
_MAX_CASES = {True: 300, False: 120}  # by whether the benchmark calls the function
_MIN_CASES = {True: 40, False: 8}
_RECORDED_TIMEOUT_SECONDS = 60
_NEARBY_TIMEOUT_SECONDS = 1
_MAX_SHRINK_ROUNDS = 6
_MAX_SHRINK_CASES = 60


class BehaviorChange(NamedTuple):
    case: ReplayCase
    difference: Difference
    is_violation: bool


class _FunctionReference:
    """What one function does on the reference commit, and what varies between runs there."""

    def __init__(self, cases: Sequence[ReplayCase], observations: Sequence[CallObservation]):
        usable = [pair for pair in zip(cases, observations, strict=False) if _is_usable(pair[1])]
        self.cases = [case for case, _ in usable]
        self.observations = [observation for _, observation in usable]
        self._varying: list[set[tuple[bool, tuple[str, ...]]]] = [set() for _ in usable]
        self.often_varying: set[tuple[bool, tuple[str, ...]]] = set()

    def create_job(self) -> ObservationJob:
        """The timeouts leave room for a loaded machine."""
        return ObservationJob(self.cases, [10 + 20 * item.seconds for item in self.observations])

    def add_run(self, observations: Sequence[CallObservation], tolerance: float) -> None:
        """Learn from a further run of the reference what is not deterministic."""
        runs = zip_longest(
            self.observations, observations, fillvalue=CallObservation({"aborted": 1})
        )
        for varying, (first, second) in zip(self._varying, runs, strict=True):
            differences = find_differences(first.outcome, second.outcome, tolerance)
            varying.update((item.kind == "order", item.pattern) for item in differences)
        # Two runs can agree by chance, so what varies in several cases is ignored in all.
        counts = Counter(chain.from_iterable(self._varying))
        self.often_varying = {entry for entry, count in counts.items() if count > 1 and entry[1]}

    def find_changes(
        self, observations: Sequence[CallObservation], tolerance: float
    ) -> Iterator[BehaviorChange]:
        for index, actual in enumerate(observations):
            if actual.abort_reason in ("setup", "side_effect"):
                continue
            case = self.cases[index]
            expected = self.observations[index].outcome
            for difference in find_differences(expected, actual.outcome, tolerance):
                if not any(
                    difference.pattern[: len(pattern)] == pattern
                    and (difference.kind == "order" or not only_order)
                    for only_order, pattern in self._varying[index] | self.often_varying
                ):
                    yield BehaviorChange(
                        case, difference, is_violation(difference, expected, case.origin)
                    )


class BehaviorComparison:
    """Runs the reference commit twice on creation. Each candidate then costs one more run."""

    def __init__(
        self, executor: ReplayExecutor, recording: CallRecording, commit: str, scope: ScopeConfig
    ) -> None:
        self._executor = executor
        self._commit = commit
        self._tolerance = scope.tolerance
        names = [
            name
            for name in recording.cases
            if not any(fnmatchcase(name, pattern) for pattern in scope.may_change)
        ]
        jobs = _plan_jobs(recording, names, Random(commit))
        references = {
            name: _FunctionReference(jobs[name].cases, observations)
            for name, observations in executor.observe_cases(commit, jobs).items()
        }
        self._references = {
            name: reference
            for name, reference in references.items()
            if any(case.origin == "recorded" for case in reference.cases)
        }
        self._repeat_reference(list(self._references), hash_seed=2)

    @property
    def case_counts(self) -> dict[str, Counter[str]]:
        """For each replayed function, its cases by origin."""
        return {
            name: Counter(case.origin for case in reference.cases)
            for name, reference in self._references.items()
        }

    @property
    def varying_names(self) -> list[str]:
        """The functions with a part of their outcome that differs between runs."""
        return [name for name, reference in self._references.items() if reference.often_varying]

    def compare_commit(self, commit: str) -> tuple[list[BehaviorChange], list[str]]:
        """Each function's smallest change, violations first, and the functions not replayed."""
        jobs = {name: reference.create_job() for name, reference in self._references.items()}
        observations = self._executor.observe_cases(commit, jobs)
        changes = self._select_changes(observations)
        if (
            changes
        ):  # the reference may depend on the time, or may have agreed with itself by chance
            self._repeat_reference([change.case.name for change in changes], hash_seed=3)
            changes = self._select_changes(observations)
        skipped_names = [
            name
            for name, items in observations.items()
            if all(item.abort_reason in ("setup", "side_effect") for item in items)
        ]
        return changes, skipped_names

    def shrink_change(self, change: BehaviorChange, commit: str) -> BehaviorChange:
        """A violation with the smallest input that a few rounds of removing parts can find."""
        name = change.case.name
        for _ in range(_MAX_SHRINK_ROUNDS):
            size = _get_size(change.case)
            candidates = islice(generate_smaller_cases(change.case), 4 * _MAX_SHRINK_CASES)
            smaller = {
                case.serialize_steps(): case for case in candidates if _get_size(case) < size
            }
            cases = list(smaller.values())[:_MAX_SHRINK_CASES]
            if not cases:
                break
            job = ObservationJob(cases, [_NEARBY_TIMEOUT_SECONDS] * len(cases), 2, _BUDGET_SECONDS)
            observations = self._executor.observe_cases(self._commit, {name: job})[name]
            reference = _FunctionReference(cases, observations)
            reference.often_varying = self._references[name].often_varying
            actual = self._executor.observe_cases(commit, {name: reference.create_job()})[name]
            matching = [
                item
                for item in reference.find_changes(actual, self._tolerance)
                if item.is_violation and item.difference.kind == change.difference.kind
            ]
            if not matching:
                break
            change = min(matching, key=_rank_change)
        return change

    def _repeat_reference(self, names: Sequence[str], hash_seed: int) -> None:
        jobs = {name: self._references[name].create_job() for name in names}
        for name, items in self._executor.observe_cases(self._commit, jobs, hash_seed).items():
            self._references[name].add_run(items, self._tolerance)

    def _select_changes(
        self, observations: dict[str, list[CallObservation]]
    ) -> list[BehaviorChange]:
        changes = []
        for name, items in observations.items():
            if candidates := list(self._references[name].find_changes(items, self._tolerance)):
                changes.append(min(candidates, key=_rank_change))
        return sorted(changes, key=_rank_change)


def _plan_jobs(
    recording: CallRecording, names: Sequence[str], rng: Random
) -> dict[str, ObservationJob]:
    """Recorded and nearby cases alternate, so that a job that stops early has run both kinds."""
    group_sizes = Counter(name in recording.benchmark_calls for name in names)
    jobs = {}
    for name in names:
        is_measured = name in recording.benchmark_calls
        first, *others = {case.serialize_steps(): case for case in recording.cases[name]}.values()
        rng.shuffle(others)
        recorded = [first, *others[: _MAX_CASES[is_measured] // 2]]
        nearby = generate_nearby_cases(recorded, _MAX_CASES[is_measured] - len(recorded), rng)
        similar = generate_similar_cases(first, 1, rng) if is_measured else []
        alternating = filter(None, chain.from_iterable(zip_longest(nearby, recorded[1:])))
        cases = [first, *similar, *alternating]
        timeouts = [
            _RECORDED_TIMEOUT_SECONDS
            if case.origin == "recorded" or index <= len(similar)
            else _NEARBY_TIMEOUT_SECONDS
            for index, case in enumerate(cases)
        ]
        budget_seconds = _BUDGET_SECONDS / group_sizes[is_measured]
        jobs[name] = ObservationJob(
            cases, timeouts, _MIN_CASES[is_measured], budget_seconds, 1 + len(similar)
        )
    return jobs


def _is_usable(observation: CallObservation) -> bool:
    """Exhausted resources are a limit of the implementation, and not a part of its behaviour."""
    error_types = observation.outcome.get("error", {}).get("types", ())
    return not observation.abort_reason and not {"RecursionError", "MemoryError"} & {*error_types}


def _get_size(case: ReplayCase) -> int:
    return len(case.serialize_steps())


def _rank_change(change: BehaviorChange) -> tuple[bool, int]:
    return not change.is_violation, _get_size(change.case)
