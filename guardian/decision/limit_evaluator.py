"""The sequential tests of a metric's current values against its absolute limits."""

from statistics import median

from guardian.config.policy import Rule
from guardian.stats.sequential_test import ErrorRates, Hypotheses, Margin, SequentialPairedTest


class LimitEvaluator:
    """A limit takes the place of the baseline, with a margin of zero. It is decided without any."""

    def __init__(self, rule: Rule, error_rates: ErrorRates) -> None:
        unit = Margin(rule.threshold or 1.0)
        self._values: list[float] = []
        self._tests = [
            (
                limit,
                SequentialPairedTest(
                    Hypotheses(sign, unit, Margin(), tests_mean=False), error_rates
                ),
            )
            for limit, sign in ((rule.max, 1), (rule.min, -1))
            if limit is not None and not rule.exact
        ]

    @property
    def has_limits(self) -> bool:
        return bool(self._tests)

    @property
    def is_decided(self) -> bool:
        states = self._get_states()
        return "regressed" in states or "undecided" not in states

    def add_value(self, value: float) -> None:
        if not self.is_decided:
            self._values.append(value)
            for limit, test in self._tests:
                test.add_pair(limit, value, current_first=None)

    def get_value_beyond_limit(self) -> float | None:
        """The median of the values, once they are shown to break a limit."""
        return median(self._values) if "regressed" in self._get_states() else None

    def _get_states(self) -> set[str]:
        return {test.get_regression_state() for _, test in self._tests}
