"""A binary search over commits in which any single measurement may be wrong."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from guardian.workflows.comparison.bisection_records import BisectionVote

_MAX_VOTES = 5


class NoisyBinarySearch:
    """Finds the first bad commit in `commits`, whose first is good and whose last is bad.

    Each vote is a measurement against the first commit. The search ends only when the commits on
    both sides of the boundary have `required_margin` more votes for their state than against it.
    A wrong vote leads to a wrong boundary, where it is outvoted, and the search continues.
    """

    def __init__(self, commits: Sequence[str], required_margin: int = 2) -> None:
        self._commits = commits
        self._required_margin = required_margin
        self._votes = {commit: Counter[BisectionVote]() for commit in commits}
        self.add_vote(commits[-1], "bad")

    def add_vote(self, commit: str, vote: BisectionVote) -> None:
        self._votes[commit][vote] += 1

    def get_candidates(self) -> Sequence[str]:
        """The commits that may be the first bad one. Empty if the last commit proved good."""
        good, bad = self._find_boundary()
        is_bad = self._get_vote_margin(self._commits[bad]) > 0
        return self._commits[good + 1 : bad + 1] if is_bad else []

    def select_next_commit(self) -> str | None:
        """The commit to measure, or None when the search is finished."""
        good, bad = self._find_boundary()
        undecided = [index for index in range(good + 1, bad) if self._votes[self._commits[index]]]
        # The midpoint of the widest gap also steps over a range of broken commits.
        low, high = max(pairwise([good, *undecided, bad]), key=lambda gap: gap[1] - gap[0])
        if high - low > 1:
            return self._commits[(low + high) // 2]
        return next(filter(self._needs_vote, self._commits[max(1, good) : bad + 1]), None)

    def _find_boundary(self) -> tuple[int, int]:
        """The indexes of the last good commit before the first bad one, and of that bad one."""
        margins = [self._get_vote_margin(commit) for commit in self._commits]
        bad = next((index for index, margin in enumerate(margins) if margin > 0), len(margins) - 1)
        good = max((index for index in range(bad) if margins[index] < 0), default=0)
        return good, bad

    def _get_vote_margin(self, commit: str) -> int:
        return self._votes[commit]["bad"] - self._votes[commit]["good"]

    def _needs_vote(self, commit: str) -> bool:
        votes = self._votes[commit]
        if votes["skipped"] or votes["inconclusive"] > 1 or votes.total() >= _MAX_VOTES:
            return False
        return abs(self._get_vote_margin(commit)) < self._required_margin
