"""Progress events, which workflows emit and the command line displays."""

from collections.abc import Callable
from typing import Literal, NamedTuple

Stage = Literal["prepare", "resume", "check", "sample", "profile", "agent", "decision"]


class ProgressEvent(NamedTuple):
    """An event replaces the previous one on the display, except that a `decision` stays."""

    stage: Stage
    message: str


ProgressCallback = Callable[[ProgressEvent], None]


def ignore_progress(event: ProgressEvent) -> None:
    """The default callback."""
