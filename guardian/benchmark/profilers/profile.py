"""The stacks of one benchmark on one revision, and their aggregation by function."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import polars as pl

from guardian.benchmark.profilers.protocol import Stack, StackSample
from guardian.model import profile_table
from guardian.model.profile_table import StackFrame, format_stack


class Profile:
    """The cost and the sample count of each stack, from one launch or the sum of several.

    A stack starts at the project's outermost frame. Its cost is attributed to the project's
    innermost frame, which thereby includes the library code that it calls.
    """

    def __init__(self, samples: Iterable[StackSample]) -> None:
        self.costs: Counter[Stack] = Counter()
        self.sample_counts: Counter[Stack] = Counter()
        for stack, cost, sample_count in samples:
            start = next((index for index, frame in enumerate(stack) if frame.file), 0)
            if stack and cost > 0:
                self.costs[stack[start:]] += cost  # type: ignore[assignment]
                self.sample_counts[stack[start:]] += sample_count
        self.total_cost: float = self.costs.total()
        self.sample_count = self.sample_counts.total()

    @classmethod
    def compute_mean(cls, profiles: Sequence[Profile]) -> Profile:
        """The mean cost of each stack over `profiles`, with the sum of its sample counts."""
        return cls(
            StackSample(stack, cost / len(profiles), profile.sample_counts[stack])
            for profile in profiles
            for stack, cost in profile.costs.items()
        )

    @cached_property
    def function_shares(self) -> dict[str, float]:
        """The attributed fraction of `total_cost`, by the label of a project's function."""
        shares: dict[str, float] = {}
        for stack, cost in self.costs.items():
            if frame := find_attributed_frame(stack):
                shares[frame.label] = shares.get(frame.label, 0) + cost / self.total_cost
        return shares

    def find_costliest_frame(self, label: str) -> StackFrame:
        """Of the frames with `label`, which differ in line, the one with the most cost."""
        costs: Counter[StackFrame] = Counter()
        for stack, cost in self.costs.items():
            if (frame := find_attributed_frame(stack)) and frame.label == label:
                costs[frame] += cost
        return costs.most_common(1)[0][0]

    def scale_to(self, total_cost: float) -> Profile:
        return Profile(
            StackSample(stack, cost * total_cost / self.total_cost, self.sample_counts[stack])
            for stack, cost in self.costs.items()
        )

    def build_frame(self, name: str, unit: str, side: str | None) -> pl.DataFrame:
        """Rows of `profile_table.SCHEMA`, with a null `attempt_id`."""
        rows = []
        for stack, cost in self.costs.most_common():
            frame = find_attributed_frame(stack) or stack[-1]
            rows.append(
                {"side": side, "name": name, "stack": format_stack(stack), "unit": unit}
                | {"function": frame.function, "file": frame.file, "line": frame.line or None}
                | {"value": cost, "samples": self.sample_counts[stack] or None}
            )
        return pl.DataFrame(rows, schema=profile_table.SCHEMA)


def find_attributed_frame(stack: Stack) -> StackFrame | None:
    return next((frame for frame in reversed(stack) if frame.file), None)
