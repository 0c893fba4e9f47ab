"""What the guards report about an agent's patch."""

from guardian.model.record import Record


class PatchFinding(Record):
    """One thing that a patch does. docs/trust.md lists the kinds.

    `message` is a complete sentence. `path` is None when no single file is responsible.
    """

    kind: str
    message: str
    path: str | None = None


class GuardCoverage(Record):
    """What the guards verify and what they cannot, as phrases that can be listed."""

    verified: tuple[str, ...] = ()
    unverified: tuple[str, ...] = ()

    def __add__(self, other: GuardCoverage) -> GuardCoverage:
        return GuardCoverage(
            verified=self.verified + other.verified, unverified=self.unverified + other.unverified
        )
