import numpy as np
import pytest

from guardian.benchmark.profilers.profile import Profile
from guardian.benchmark.profilers.protocol import StackSample
from guardian.benchmark.profilers.ranking import rank_functions
from guardian.benchmark.profilers.source_index import get_bare_name
from guardian.model.profile_table import StackFrame


def create_profile(**sample_counts):
    return Profile(
        StackSample((StackFrame(name, "a.py", 1),), count / 1000, count)
        for name, count in sample_counts.items()
    )


def rank_names(baseline, current, ratio):
    return [function.label.split()[0] for function in rank_functions(baseline, current, ratio)]


def test_function_is_ranked_by_its_share_of_the_growth():
    # Per call, the baseline costs 600 + 200 + 200, and the current side 600 + 950 + 450.
    baseline = create_profile(steady=600, parse=200, render=200)
    current = create_profile(steady=1200, parse=1900, render=900)
    baseline = Profile.compute_mean([baseline] * 20)
    ranking = rank_functions([baseline], [Profile.compute_mean([current] * 20)], 2)
    assert ranking == [
        ("parse (a.py)", pytest.approx(0.75)),
        ("render (a.py)", pytest.approx(0.25)),
    ]


def test_overestimated_ratio_does_not_name_an_unchanged_function():
    baseline = create_profile(steady=4000, parse=1000)
    current = create_profile(steady=3333, parse=1667)  # the true ratio is 1.2
    assert rank_names([baseline], [current], 1.3) == ["parse"]


def test_only_function_is_named_although_its_share_cannot_rise():
    assert rank_names([create_profile(parse=400)], [create_profile(parse=400)], 1.2) == ["parse"]


def test_few_samples_name_no_function():
    assert rank_names([create_profile(parse=3)], [create_profile(parse=3, steady=2)], 1.4) == []


@pytest.mark.parametrize("round_count", [1, 4])
def test_unchanged_code_names_a_function_in_under_one_profile_of_twenty(round_count):
    generator = np.random.default_rng(0)
    shares = 1 / np.arange(1, 21)

    def draw_profiles():
        # Each launch also has shares of its own, as from another hash seed.
        weights = shares * generator.lognormal(0, 0.1, (round_count, len(shares)))
        counts = generator.multinomial(400, weights / weights.sum(axis=1, keepdims=True))
        return [create_profile(**{f"f{i}": int(n) for i, n in enumerate(row)}) for row in counts]

    named = [bool(rank_functions(draw_profiles(), draw_profiles(), 1.0)) for _ in range(200)]
    assert sum(named) <= 10


@pytest.mark.parametrize(
    "symbol",
    [
        "Parser.parse",
        "mux.(*Route).parse.func1",
        "ns::Parser<std::vector<int> >::parse(int) const",
        "(anonymous namespace)::parse(char const*) [clone .isra.0]",
        "<shop::Parser as shop::Read>::parse::{{closure}}",
        "parse.constprop.0",
    ],
)
def test_bare_name_of_a_symbol(symbol):
    assert get_bare_name(symbol) == "parse"
