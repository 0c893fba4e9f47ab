"""A function or line that a differential profile holds responsible for a regression."""

from guardian.model.record import Record, omit_default
from guardian.model.units import format_value


class Hotspot(Record):
    """One function's cost on each side, including the library code that it calls.

    `function` is `name (file)`, and `line` is where it is defined. Costs are scaled to the measured
    values of `metric`: in seconds for a time metric, in bytes for a memory metric, whose `line` is
    the allocating line, and absent otherwise. `share_percent` is the function's share of the
    regression. `changed` says whether the diff touches it.
    """

    function: str
    baseline_s: float | None = None
    current_s: float | None = None
    baseline_bytes: float | None = omit_default(None)
    current_bytes: float | None = omit_default(None)
    metric: str | None = omit_default(None)
    file: str | None = omit_default(None)
    line: int | None = omit_default(None)
    share_percent: float | None = omit_default(None)
    changed: bool | None = omit_default(None)

    def describe(self) -> str:
        """One line of plain text, without a final period. It needs escaping like a metric name."""
        location = self.function
        if self.file and self.line:
            location = f"{location.removesuffix(')')}:{self.line})"
        parts = []
        if self.share_percent is not None:
            parts.append(f"{self.share_percent:.0f}% of the regression in {self.metric}")
        for unit, baseline, current in (
            ("s", self.baseline_s, self.current_s),
            ("bytes", self.baseline_bytes, self.current_bytes),
        ):
            if current is not None:
                parts.append(
                    f"from {format_value(baseline, unit)} to {format_value(current, unit)}"
                )
        if self.changed:
            parts.append("changed by the diff")
        return f"{location}: {', '.join(parts)}"
