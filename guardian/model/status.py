"""The one classification of labels, verdicts, decisions and run statuses."""

from typing import Literal

StatusClass = Literal["bad", "warn", "good", "info", "plain"]

_STATUSES: dict[StatusClass, tuple[str, ...]] = {
    "bad": (
        *("Block", "regressed", "worse", "failed", "failing", "rejected", "not_repaired", "vetoed"),
        *("refuted", "REJECT"),
    ),
    "warn": (
        *("Needs Review", "inconclusive", "missing", "waived", "moved"),
        *("interrupted", "incomplete", "stopped", "ended", "proposed", "STOP"),
    ),
    "good": (
        *("Ready", "improved", "better", "passed", "keep", "confirmed", "supported", "verified"),
        *("complete", "completed", "finished", "nothing_to_repair", "ACCEPT", "FOLLOW_STRATEGY"),
    ),
    "info": ("running", "waiting", "new"),
}
_CLASSES = {status: name for name, statuses in _STATUSES.items() for status in statuses}
_EXIT_CODE_CLASSES: dict[int, StatusClass] = {0: "good", 1: "bad"}


def classify_status(status: str | None) -> StatusClass:
    """The class of a readiness label, verdict, decision or run status. Others are `plain`."""
    return _CLASSES.get(status or "", "plain")


def classify_exit_code(exit_code: int) -> StatusClass:
    """The class of a result by its command's exit code: 0 is good, 1 is bad, any other warns."""
    return _EXIT_CODE_CLASSES.get(exit_code, "warn")
