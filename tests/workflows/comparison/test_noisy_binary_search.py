import random

from guardian.workflows.comparison.noisy_binary_search import NoisyBinarySearch


def run_search(commit_count, get_vote):
    """Returns the candidates, and the measured commits in order."""
    search = NoisyBinarySearch([str(index) for index in range(commit_count + 1)])
    measured = []
    while commit := search.select_next_commit():
        measured.append(int(commit))
        search.add_vote(commit, get_vote(int(commit)))
    return [int(commit) for commit in search.get_candidates()], measured


def test_search_halves_range_and_confirms_both_sides_of_boundary():
    candidates, measured = run_search(16, lambda index: "bad" if index >= 11 else "good")
    assert (candidates, measured) == ([11], [8, 12, 10, 11, 10, 11])


def test_wrong_votes_are_outvoted():
    # Plain bisection takes 6 steps here, and at 5% a step is right 0.95**6 = 74% of the time.
    rng = random.Random(1)

    def is_search_correct(first_bad):
        def get_vote(index):
            return "bad" if (index >= first_bad) != (rng.random() < 0.05) else "good"

        return run_search(64, get_vote)[0] == [first_bad]

    assert sum(is_search_correct(rng.randint(1, 64)) for _ in range(300)) >= 291


def test_search_steps_over_a_long_broken_range():
    candidates, measured = run_search(
        100, lambda index: "skipped" if 20 < index < 80 else "bad" if index >= 90 else "good"
    )
    assert candidates == [90]
    assert len(measured) <= 14


def test_false_positive_on_last_commit_leaves_no_candidate():
    assert run_search(4, lambda index: "good")[0] == []


def test_inconclusive_commit_is_retried_once_and_stays_a_candidate():
    candidates, measured = run_search(
        4, lambda index: {1: "good", 2: "inconclusive"}.get(index, "bad")
    )
    assert (candidates, measured.count(2)) == ([2, 3], 2)
