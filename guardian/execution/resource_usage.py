"""What the operating system reports about a launch, or about a timed span within a process."""

from typing import NamedTuple

# A thread with this share of the CPU time sets the elapsed time; the rest is background work.
_DOMINANT_SHARE = 0.7


class ResourceUsage(NamedTuple):
    """`cpu_seconds` covers all threads and children.

    `run_queue_seconds` is how long the main thread was runnable but had no core. Only a probed
    launch has `runnable_ratio`: its busy threads' runnable time over their CPU time.
    `shared_resource` names a file, device or socket that the launch was seen to write or open.
    """

    wall_seconds: float
    cpu_seconds: float = 0.0
    max_rss_bytes: int = 0
    main_thread_cpu_seconds: float = 0.0
    run_queue_seconds: float = 0.0
    voluntary_switch_count: int = 0
    runnable_ratio: float | None = None
    shared_resource: str | None = None

    @property
    def has_dominant_main_thread(self) -> bool:
        return self.main_thread_cpu_seconds >= _DOMINANT_SHARE * self.cpu_seconds > 0

    @property
    def utilization(self) -> float:
        """The cores that it keeps busy when no other program competes: 1 for plain computation.

        Waiting lowers it and parallel work raises it. Run-queue delay does neither.
        """
        if self.has_dominant_main_thread:
            unqueued_seconds = self.wall_seconds - self.run_queue_seconds
            return self.cpu_seconds / max(unqueued_seconds, self.main_thread_cpu_seconds)
        return self.cpu_seconds * (self.runnable_ratio or 1.0) / self.wall_seconds
