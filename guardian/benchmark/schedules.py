"""Whether both sides of a pair may run on one core at the same time.

There the kernel alternates them every few milliseconds, so both see the same machine. But CPU time
does not show waiting or lost parallelism, and a wall clock shows only a part of a sleep or a spin.
So launches that ran alone must qualify a benchmark, and its pairs must keep confirming that.
"""

import math
from collections.abc import Sequence
from statistics import median

import psutil

from guardian.benchmark.observation import Observation, ObservationPair
from guardian.execution.resource_usage import ResourceUsage
from guardian.stats.confidence_sequence import compute_median_interval

_MIN_SELF_TIMED_SECONDS = 0.025  # several time slices; below that they would dominate the noise
_MIN_UTILIZATION = 0.85
_MAX_UTILIZATION = 1.3  # leaves room for a collector's or a compiler's background threads
# Where other programs occupy the cores, background threads stay runnable longer, and parallelism
# gains little under any schedule.
_CONTENDED_RUNNABLE_RATIO = 1.15
_MAX_CONTENDED_UTILIZATION = 1.8
_CONTENDED_TOLERANCE = 0.3
_CPU_INFLATION_RANGE = (0.7, 1.45)  # wider than a core's own changes of speed
_MIN_CROWDED_DEVIATION_PERCENT = 1.7
_CROWDED_PAIR_COUNTS = (4, 8)  # the most, where the size or a pass is at stake


def count_affordable_lanes(probe: ObservationPair) -> int:
    """How many pairs fit into half of the available memory at once."""
    peak_bytes = sum(side.usage.max_rss_bytes for side in probe.sides if side.usage)
    return int(psutil.virtual_memory().available / 2 // max(peak_bytes, 1))


def find_concurrency_obstacle(probe: ObservationPair, is_isolated: bool) -> str | None:
    """Why two launches could collide or compete, judged by a pair that ran one after the other."""
    usages = [side.usage for side in probe.sides if side.usage]
    if len(usages) < 2:
        return "Guardian does not control the processes of both sides"
    for usage in usages:
        if usage.shared_resource and not is_isolated:
            return f"it writes to {usage.shared_resource}, and no sandbox separates the sides"
    if not count_affordable_lanes(probe):
        return "both sides do not fit into half of the available memory"
    utilization = max(usage.utilization for usage in usages)
    if utilization > (_MAX_CONTENDED_UTILIZATION if _is_contended(usages) else _MAX_UTILIZATION):
        return f"it keeps {utilization:.1f} cores busy"
    return None


def find_permanent_obstacle(probe: ObservationPair) -> str | None:
    """A reason against a shared core that no further launch could remove."""
    for side in probe.sides:
        if side.sequential_reason:
            return side.sequential_reason
        if not side.usage:
            return "Guardian does not control the processes of both sides"
    is_fixed_length = probe.baseline.timed_seconds is None
    cpu_seconds = max(side.usage.cpu_seconds for side in probe.sides if side.usage)
    if _is_self_timed(probe.baseline) and is_fixed_length and cpu_seconds < _MIN_SELF_TIMED_SECONDS:
        return "it times itself, and computes for less than a few time slices"
    return None


def is_marginal(probe: ObservationPair, is_isolated: bool) -> bool:
    """Whether an obstacle in this probe could be a disturbance, which another would not show."""
    return all(
        usage and 0.5 < usage.utilization < 2 and (is_isolated or not usage.shared_resource)
        for usage in (side.usage for side in probe.sides)
    )


def find_utilization_obstacle(probe: ObservationPair, threshold: float) -> str | None:
    """Why CPU time does not stand for elapsed time. `threshold` is a fraction."""
    usages = [side.usage for side in probe.sides if side.usage]
    low, high = sorted(usage.utilization for usage in usages)
    if low < _MIN_UTILIZATION:
        return f"it waits for {1 - low:.0%} of its time"
    # Shared-core pairs keep watching a dominant main thread, so there a coarse limit will do.
    is_watched = all(usage.has_dominant_main_thread for usage in usages)
    tolerance = 0.15 if is_watched else min(max(threshold, 0.03), 0.1)
    if high / max(low, 1) - 1 > (_CONTENDED_TOLERANCE if _is_contended(usages) else tolerance):
        return f"one side keeps {low:.2f} cores busy and the other {high:.2f}"
    return None


def find_inflation_obstacle(
    probes: Sequence[ObservationPair], pairs: Sequence[ObservationPair]
) -> str | None:
    """Why a side's CPU time on the shared core is unlike that of all its launches alone."""
    for side in range(2):
        shared = min(_get_cpu_cost(pair.sides[side]) for pair in pairs)
        ratios = [shared / _get_cpu_cost(probe.sides[side]) for probe in probes]
        if min(ratios) > _CPU_INFLATION_RANGE[1]:
            return f"it needs {min(ratios):.1f} times the CPU time beside the other side"
        if max(ratios) < _CPU_INFLATION_RANGE[0] and pairs[0].sides[side].cpu_clock:
            return "its CPU time depends on its share of the core, as when it runs to a deadline"
    return None


def find_waiting_obstacle(
    pairs: Sequence[ObservationPair], threshold: float, change: float
) -> str | None:
    """Why the sides differ in the time that they wait. `threshold` and `change` are fractions."""
    interval = compute_median_interval(_list_waiting_changes(pairs))
    tolerance = max(threshold, abs(change)) / 4
    if interval and (interval[0] > tolerance or interval[1] < -tolerance):
        return "the sides differ in the time that they spend waiting or in parallel"
    usages = _list_usages(pairs)
    if interval and not _is_main_thread_watched(usages):
        # The scheduler can hide a short sleep inside the other side's time slice.
        before, after = (median(u[side].voluntary_switch_count for u in usages) for side in (0, 1))
        work_ratio = median(u[1].cpu_seconds / max(u[0].cpu_seconds, 1e-9) for u in usages)
        expected = before * max(work_ratio, 1)
        if after > 1.5 * expected + 20:
            return "the current side waits much more often"
    return None


def excludes_waiting(
    pairs: Sequence[ObservationPair], alone: Sequence[ObservationPair], limit: float, change: float
) -> bool:
    """Whether added waiting cannot lift the change in CPU time to `limit`, at 95%.

    Either the shared-core pairs or those that ran `alone` may show it. All are fractions.
    """
    waiting = _list_waiting_changes(pairs)
    if _compute_upper_bound(waiting) <= limit / 20:
        return True
    if _compute_upper_bound(_list_elapsed_changes(pairs, change)) < limit:
        return True
    changes = _list_utilization_changes(_list_usages(alone))
    return len(changes) > 1 and max(change, 0) + _compute_upper_bound(changes) < limit


def is_waiting_clearer_alone(
    pairs: Sequence[ObservationPair], alone: Sequence[ObservationPair]
) -> bool:
    """Whether a probe would tell more than the two shared-core pairs that it costs.

    With background threads, waiting on a shared core comes in whole time slices.
    """
    changes = _list_utilization_changes(_list_usages(alone))
    if len(changes) < 4:
        return True
    return math.sqrt(2) * _estimate_deviation(changes) < _estimate_deviation(
        _list_waiting_changes(pairs)
    )


def get_slowdown(pairs: Sequence[ObservationPair]) -> float:
    """Elapsed time over CPU time on the shared core: 2 on an idle machine."""
    usages = [usage for sides in _list_usages(pairs) for usage in sides]
    return max(2.0, median(usage.wall_seconds / max(usage.cpu_seconds, 1e-9) for usage in usages))


def can_crowding_tell(changes: Sequence[float], size: float) -> bool:
    """Whether crowded pairs could show that `size`, in percent, has halved."""
    return size > 1.5 * _expect_crowded_deviation(changes)


def judge_crowding(
    changes: Sequence[float], crowded_changes: Sequence[float], size: float, is_pass: bool
) -> bool | None:
    """Whether a change keeps its size when the pair has half its share of the core.

    Computation does. A spin or a sleep takes a fixed time, so its visible part, `size`, halves.
    A pass gets the benefit of less doubt. None asks for more pairs.
    """
    shift = abs(median(crowded_changes) - median(changes))
    deviation = max(_expect_crowded_deviation(changes), _estimate_deviation(crowded_changes))
    error = deviation / math.sqrt(len(crowded_changes))
    is_nearer = shift < size / 4
    if len(crowded_changes) >= _CROWDED_PAIR_COUNTS[is_pass]:
        return is_nearer or shift < (1.65 if is_pass else 3) * error
    if is_pass:
        return True if is_nearer and shift + error < size / 2 else None
    return True if is_nearer or shift < 2 * error else None


def _expect_crowded_deviation(changes: Sequence[float]) -> float:
    """In percent. The sides' time slices lie further apart there, so they share less noise."""
    return max(1.5 * _estimate_deviation(changes), _MIN_CROWDED_DEVIATION_PERCENT)


def _estimate_deviation(values: Sequence[float]) -> float:
    """The standard deviation, from the median absolute deviation, or the range of a few values."""
    if len(values) < 4:
        return max(values) - min(values)
    center = median(values)
    return 1.483 * median(abs(value - center) for value in values)


def _compute_upper_bound(values: Sequence[float]) -> float:
    """One-sided, at 95%, for the median of values with about normal noise."""
    return median(values) + 1.65 * 1.253 * _estimate_deviation(values) / math.sqrt(len(values))


def _is_self_timed(observation: Observation) -> bool:
    return any(
        measurement.name not in observation.cpu_clock and measurement.unit != "bytes"
        for measurement in observation.judged
        if measurement.name.rpartition("/")[2] != "cpu_s"
    )


def _is_contended(usages: Sequence[ResourceUsage]) -> bool:
    return any((usage.runnable_ratio or 1) > _CONTENDED_RUNNABLE_RATIO for usage in usages)


def _get_cpu_cost(observation: Observation) -> float:
    cpu_seconds = observation.usage.cpu_seconds if observation.usage else 0.0
    return max(cpu_seconds, 1e-9) / (observation.iterations or 1)


def _list_usages(pairs: Sequence[ObservationPair]) -> list[tuple[ResourceUsage, ResourceUsage]]:
    return [(b.usage, c.usage) for b, c, *_ in pairs if b.usage and c.usage]


def _is_main_thread_watched(usages: Sequence[tuple[ResourceUsage, ResourceUsage]]) -> bool:
    return all(usage.has_dominant_main_thread for sides in usages for usage in sides)


def _list_waiting_changes(pairs: Sequence[ObservationPair]) -> list[float]:
    """For each pair, the change in elapsed time that CPU time does not show, as a fraction.

    The kernel reports exactly how long a main thread was runnable. Otherwise the sides' elapsed
    times tell, since they share the core equally for as long as both are runnable.
    """
    usages = _list_usages(pairs)
    if _is_main_thread_watched(usages):
        return _list_utilization_changes(usages)
    slowdowns = [[u.wall_seconds / max(u.cpu_seconds, 1e-9) for u in sides] for sides in usages]
    return [after - before for before, after in slowdowns]


def _list_utilization_changes(usages: Sequence[tuple[ResourceUsage, ResourceUsage]]) -> list[float]:
    return [
        math.log(max(before.utilization, 1e-9) / max(after.utilization, 1e-9))
        for before, after in usages
    ]


def _list_elapsed_changes(pairs: Sequence[ObservationPair], change: float) -> list[float]:
    """Each pair's change in CPU time and in waiting, whose noises partly cancel.

    The former are centred on `change`, since a metric may cover only a part of the CPU time.
    """
    cpu_changes = [math.log(_get_cpu_cost(p.current) / _get_cpu_cost(p.baseline)) for p in pairs]
    offset = change - median(cpu_changes)
    return [
        cpu + offset + waiting
        for cpu, waiting in zip(cpu_changes, _list_waiting_changes(pairs), strict=True)
    ]
