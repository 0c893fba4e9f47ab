"""Progress towards a passing test suite, test by test, from JUnit XML reports."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, Self
from xml.etree.ElementTree import Element

from guardian.model.record import Record
from guardian.model.redaction import Redactor

_MAX_MESSAGE_LENGTH = 300
_ALL_MODULES = ""


class CaseResult(NamedTuple):
    outcome: Literal["passed", "skipped", "failed"]
    message: str = ""


class SuiteProgress(Record):
    """`open` maps each test that has yet to pass to the cause.

    An id without `::` is a module that could not be collected, and stands for all its tests.
    A test that was already skipped at the start is in neither field.
    """

    passed: frozenset[str] = frozenset()
    open: dict[str, str] = {}

    @classmethod
    def create_uncollected(cls) -> Self:
        """The progress of a suite that wrote no report, so that every test in it is open."""
        return cls(open={_ALL_MODULES: "no test ran"})

    def advance(self, results: Mapping[str, CaseResult]) -> SuiteProgress:
        """The progress after a run with `results`. Only a pass closes a test."""
        open_tests = {}
        for test_id, (outcome, message) in results.items():
            if outcome == "failed":
                open_tests[test_id] = message or "failed"
            elif outcome == "skipped" and self.includes(test_id):
                open_tests[test_id] = "skipped, which is not a pass"
        for test_id in self.open.keys() - results.keys():
            if not any(_is_in_module(other_id, test_id) for other_id in results):
                open_tests[test_id] = "did not run"
        passed = (test_id for test_id, result in results.items() if result.outcome == "passed")
        return SuiteProgress(passed=frozenset(passed), open=dict(sorted(open_tests.items())))

    def includes(self, test_id: str) -> bool:
        """Whether the test passed, is open, or belongs to a module that is open."""
        if test_id in self.passed or test_id in self.open:
            return True
        return any(_is_in_module(test_id, module_id) for module_id in self.open)

    def list_broken_tests(self, later: SuiteProgress) -> list[str]:
        """Tests that passed here and not in `later`, and failing tests that `later` adds."""
        added_failures = (test_id for test_id in later.open if not self.includes(test_id))
        return sorted({*(self.passed - later.passed), *added_failures})

    def list_fixed_tests(self, later: SuiteProgress) -> list[str]:
        """Tests that were open here and pass in `later`. A test that a patch adds is not one."""
        return sorted(test_id for test_id in later.passed - self.passed if self.includes(test_id))


def parse_case_results(test_cases: Iterable[Element]) -> dict[str, CaseResult]:
    """The results of `testcase` elements by id. Of several with one id, the worst counts."""
    results: dict[str, CaseResult] = {}
    redactor = Redactor()  # ids are compared with those in the lake, which are redacted
    for case in test_cases:
        class_name = case.get("classname")
        test_id = f"{class_name}::{case.get('name')}" if class_name else case.get("name", "")
        test_id = redactor.redact_text(test_id)
        failure = next((child for child in case if child.tag in ("failure", "error")), None)
        if failure is not None:
            message = failure.get("message") or ""
            if message in ("", "collection failure"):
                message = (failure.text or "").strip().rpartition("\n")[2].removeprefix("E ")
            results[test_id] = CaseResult("failed", " ".join(message.split())[:_MAX_MESSAGE_LENGTH])
        elif test_id not in results or results[test_id].outcome == "passed":
            results[test_id] = CaseResult("passed" if case.find("skipped") is None else "skipped")
    return results


def _is_in_module(test_id: str, module_id: str) -> bool:
    if "::" in module_id:
        return False
    return module_id == _ALL_MODULES or test_id.startswith((f"{module_id}::", f"{module_id}."))
