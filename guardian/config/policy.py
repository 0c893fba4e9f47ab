"""The `[policy]` section: how much each metric may move."""

import re
from collections.abc import Callable, Mapping
from datetime import date
from functools import cache
from typing import Any, Self

from pydantic import Field

from guardian.config.fields import NonNegative, Positive
from guardian.model.record import Record
from guardian.model.units import Direction, infer_direction

PEAK_MEMORY = "max_rss_bytes"
# Allocators take memory from the system in large steps, so a smaller move says nothing.
_MEMORY_FLOOR_BYTES = 1_000_000


class Waiver(Record):
    reason: str = Field(min_length=1, description="Why this slowdown is accepted.")
    up_to: Positive = Field(description="The largest regression that is accepted, in percent.")
    until: date | None = Field(None, description="The last day on which the waiver holds.")
    owner: str | None = Field(None, description="Who answers for it.")


class Mute(Record):
    reason: str = Field(min_length=1, description="Why this metric is not judged.")
    until: date = Field(description="The last day on which it is not judged.")


class Rule(Record):
    """The rule for the metrics that match a pattern. Values are in the metric's own unit."""

    threshold: NonNegative = Field(10, description="Overrides the policy's threshold.")
    direction: Direction | None = Field(None, description="Which direction is worse.")
    exact: bool = Field(False, description="The metric has no noise, so one run a side will do.")
    floor: NonNegative = Field(0, description="A move of this size or less does not matter.")
    min: float | None = Field(None, description="A current value below this blocks.")
    max: float | None = Field(None, description="A current value above this blocks.")
    waiver: Waiver | None = Field(None, description="Accepts a regression up to a limit.")
    mute: Mute | None = Field(None, description="Leaves the metric out until a date.")
    statistic: str | None = Field(
        None,
        pattern=r"^(median|mean|p([1-9]\d?)(\.\d+)?)$",
        description="What is judged of the samples within one launch: `median`, `mean` or a "
        "percentile such as `p99`. Default: the median, and also the mean and the tail.",
    )

    @property
    def active_waiver(self) -> Waiver | None:
        """The waiver, unless it has expired."""
        waiver = self.waiver
        return waiver if waiver and (not waiver.until or date.today() <= waiver.until) else None

    @property
    def is_muted(self) -> bool:
        return self.mute is not None and date.today() <= self.mute.until


class Drift(Record):
    reference: str = Field(
        min_length=1,
        description="A revision, or a glob for the latest matching tag that the base reaches.",
    )
    threshold: Positive = Field(description="The harmful change since the reference, in percent.")


class Policy(Record):
    threshold: NonNegative = Field(10, description="The harmful change that regresses, in percent.")
    direction: Direction | None = Field(
        None,
        description="Which direction is worse where no rule, file or unit says. It overrides "
        "a guess from the name.",
    )
    across_machines: bool = Field(
        False, description="Give verdicts on results from machines that are known to differ."
    )
    metrics: dict[str, Rule] = Field(
        {}, description="Rules by name, with `*` and `?` as wildcards. Later ones override."
    )
    drift: Drift | None = Field(None, description="Also judge the head against a reference.")

    def apply_overrides(
        self,
        threshold: float | None = None,
        direction: str | None = None,
        directions: Mapping[str, str] | None = None,
    ) -> Self:
        """This policy with a user's options on top. `directions` are by metric."""
        metrics = self.model_dump(exclude_unset=True).get("metrics", {})
        for name, own_direction in (directions or {}).items():
            metrics[name] = metrics.pop(name, {}) | {"direction": own_direction}
        return self.with_options(threshold=threshold, direction=direction, metrics=metrics or None)

    def get_rule(self, name: str, unit: str | None = None, stated: Direction | None = None) -> Rule:
        """The rule in force for a metric. `stated` is the direction that its source gives."""
        if not self.metrics and PEAK_MEMORY not in name:
            direction = stated or infer_direction(name, unit, self.direction)
            return _create_rule(threshold=self.threshold, direction=direction)
        fields: dict[str, Any] = {"threshold": self.threshold}
        names = {name}
        if name.endswith(f" [{PEAK_MEMORY}]"):  # a benchmark's, under its suite's rule
            names |= {PEAK_MEMORY, f"{name.partition('/')[0]}/{PEAK_MEMORY}"}
        if any(own.rpartition("/")[2] == PEAK_MEMORY for own in names):
            fields["floor"] = _MEMORY_FLOOR_BYTES
        for pattern, rule in self.metrics.items():
            if pattern in names or (
                ("*" in pattern or "?" in pattern) and compile_glob(pattern)(name)
            ):
                fields |= {key: getattr(rule, key) for key in rule.model_fields_set}
        fields["direction"] = (
            fields.get("direction") or stated or infer_direction(name, unit, self.direction)
        )
        return _create_rule(**fields)


@cache
def _create_rule(**fields: Any) -> Rule:
    return Rule(**fields)


@cache
def compile_glob(pattern: str) -> Callable[[str], bool]:
    # Not fnmatch: benchmark names are full of brackets, which must match themselves.
    regex = re.compile(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), re.S)
    return lambda name: regex.fullmatch(name) is not None
