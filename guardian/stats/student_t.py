"""Critical values of Student's t distribution."""

from statistics import NormalDist

_SMALL_SAMPLE_VALUES = {1: 12.706, 2: 4.303, 3: 3.182}
_Z = NormalDist().inv_cdf(0.975)
# The expansion of t in powers of 1/ν (Abramowitz and Stegun, 26.7.5).
_COEFFICIENTS = (
    _Z,
    (_Z**3 + _Z) / 4,
    (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96,
    (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384,
    (79 * _Z**9 + 776 * _Z**7 + 1482 * _Z**5 - 1920 * _Z**3 - 945 * _Z) / 92160,
)


def compute_t_critical_value(degrees_of_freedom: int) -> float:
    """The two-sided 95% critical value, to within 0.001. `degrees_of_freedom` is at least 1."""
    if degrees_of_freedom in _SMALL_SAMPLE_VALUES:
        return _SMALL_SAMPLE_VALUES[degrees_of_freedom]
    return sum(value / degrees_of_freedom**power for power, value in enumerate(_COEFFICIENTS))
