import pytest

from guardian.stats.student_t import compute_t_critical_value


@pytest.mark.parametrize(
    ("degrees_of_freedom", "expected"),
    [(1, 12.706), (4, 2.776), (5, 2.571), (10, 2.228), (30, 2.042), (1000, 1.962)],
)
def test_critical_values_match_published_table(degrees_of_freedom, expected):
    assert compute_t_critical_value(degrees_of_freedom) == pytest.approx(expected, abs=0.001)
