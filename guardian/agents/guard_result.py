"""What one guard reports to the validator."""

from collections.abc import Sequence
from typing import NamedTuple

from guardian.model.validation import GuardCoverage, PatchFinding


class GuardResult(NamedTuple):
    """`violations` reject the patch unless `scope.allow` has their kind. `findings` never do."""

    violations: Sequence[PatchFinding] = ()
    findings: Sequence[PatchFinding] = ()
    coverage: GuardCoverage = GuardCoverage()
