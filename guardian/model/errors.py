"""Guardian's expected errors."""


class GuardianError(Exception):
    """Invalid input or configuration. The message names the cause and the next step."""


class BenchmarkError(GuardianError):
    """A benchmark or its set-up crashed, hung or reported nothing usable.

    `side` is "baseline" or "current" once it is known which revision failed.
    """

    def __init__(self, message: str, side: str | None = None) -> None:
        super().__init__(message)
        self.side = side


class ChangeNotMeasuredError(GuardianError):
    """A part of the change cannot take part in the measurement, so the result is not Ready."""
