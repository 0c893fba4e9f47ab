"""The records that repairs, loops, cycles and imported ledgers share."""

from typing import Self

from guardian.model.record import Record, omit_default
from guardian.model.run import Attempt, Run
from guardian.model.units import Direction


class OptimizationGoal(Record):
    """The goal and the budget of a run of attempts. Stored as `detail["trajectory"]`.

    `min_gain` is the smallest improvement of `metric` that the run looks for, in percent.
    """

    objective: str = ""
    metric: str | None = None
    unit: str | None = None
    direction: Direction | None = None
    direction_guessed: bool = False
    target: float | None = None
    max_attempts: int | None = None
    max_minutes: float | None = None
    max_tokens: int | None = None
    min_gain: float | None = omit_default(None)

    @classmethod
    def from_run(cls, run: Run) -> Self | None:
        return cls(**run.detail["trajectory"]) if "trajectory" in run.detail else None


class AttemptMetrics(Record):
    """One attempt's result and cost. Stored as `detail["trial"]`. None means unknown.

    `value` is the goal's metric. Values in different segments are not comparable.
    """

    value: float | None = None
    summary: str = ""
    segment: int = 0
    seconds: float | None = None
    tokens: int | None = None

    @classmethod
    def from_attempt(cls, attempt: Attempt) -> Self:
        return cls(**attempt.detail.get("trial", {}))


class TokenUsage(Record):
    """Token counts. `cached_input_tokens` is a part of `input_tokens`."""

    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0

    @property
    def uncached_input_tokens(self) -> int:
        return self.input_tokens - self.cached_input_tokens

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def subtract_usage(self, earlier: Self) -> Self:
        """The usage since `earlier`, where both are cumulative. No count is negative."""
        return type(self)(**{name: max(0, count - getattr(earlier, name)) for name, count in self})


class AgentTurn(Record):
    """An agent's response and its cost. Stored as `detail["turn"]`. None means unknown.

    `exit_code` is None after a timeout. `error` is why the turn did not finish.
    """

    agent: str
    model: str | None = None
    thread_id: str | None = None
    usage: TokenUsage | None = None
    commands: tuple[str, ...] | None = None
    message: str = ""
    error: str | None = None
    exit_code: int | None = None
    seconds: float = 0
