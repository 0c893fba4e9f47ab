import random

import pytest

from guardian.config.policy import Rule
from guardian.workflows.project.noise import forecast_threshold


@pytest.mark.parametrize(
    ("noise", "build_bias", "sampling_seconds", "expected"),
    [
        (0.001, 0, 10, 1),
        (0.001, 0.025, 10, 3),  # a threshold below the bias between builds never passes
        (0.001, 0, 1000, None),  # five pairs take 100 s
        (0.1, 0, 100, 10),
    ],
)
def test_the_forecast_follows_noise_bias_and_cost(noise, build_bias, sampling_seconds, expected):
    generator = random.Random(1)
    pairs = [(1.0, generator.lognormvariate(build_bias, noise)) for _ in range(50)]
    rules = {"time": Rule(direction="higher_is_worse")}
    assert forecast_threshold({"time": pairs}, rules, sampling_seconds, 200) == expected
