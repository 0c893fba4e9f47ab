"""A commit's checks, with the tests that passed. An exit code alone is easy to fake."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from xml.etree import ElementTree

from guardian.agents.held_out import describe_command_failure, is_hidden_test
from guardian.agents.probe_runner import collect_probe_reports, install_probe
from guardian.execution.checkout import Checkout
from guardian.execution.checkout_manager import CheckoutManager
from guardian.execution.file_snapshot import remove_path
from guardian.execution.process import ProcessResult
from guardian.model.comparison import CheckResult

TESTS_FILE = "tests.txt"
_JUNIT_REPORT_FILE = ".guardian-junit.xml"
_MAX_OUTPUT_BYTES = 200_000
_MAX_LISTED_TESTS = 5
# unittest reports how many tests ran and were skipped, but not their names.
_UNITTEST_SUMMARY = re.compile(rb"^Ran (\d+) tests? in .*\n\nOK(?: \(skipped=(\d+))?", re.M)
_UNNAMED_TEST = "unittest"


class CheckReport(NamedTuple):
    """`passed_tests` names a test once for each of its cases, without their parameters.

    `checks` may be shown to an agent. `output` is complete, and may quote hidden files.
    `executed_lines` has the line numbers by path, or is None if no check reported any.
    """

    checks: list[CheckResult]
    passed_tests: list[str]
    output: bytes
    is_hidden: Callable[[str], bool]
    executed_lines: Mapping[str, set[int]] | None = None

    @property
    def failure(self) -> str | None:
        return next(
            (f"The check {check.output}" for check in self.checks if not check.passed), None
        )

    @property
    def files(self) -> dict[str, bytes]:
        return {"checks.txt": self.output, TESTS_FILE: "\n".join(self.passed_tests).encode()}

    def describe_missing_tests(
        self, previous_tests: Sequence[str], changed_paths: Sequence[str]
    ) -> str | None:
        """The rejection reason if tests of unchanged files passed before, and do not now."""
        modules = [f".{path.removesuffix('.py').replace('/', '.')}." for path in changed_paths]
        has_changed_tests = any("test" in module.rsplit(".", 2)[1] for module in modules)
        missing_tests = [
            test
            for test in Counter(previous_tests) - Counter(self.passed_tests)
            if not (has_changed_tests if test == _UNNAMED_TEST else _is_in_modules(modules, test))
        ]
        names = dict.fromkeys(
            "a held-out test" if self.is_hidden(test) else test
            for test in missing_tests[:_MAX_LISTED_TESTS]
        )
        return f"Tests that passed before did not run: {', '.join(names)}." if names else None


def run_checks(
    session: CheckoutManager, commit: str, traced_paths: Sequence[str] = ()
) -> CheckReport:
    """Run the checks, and record which lines of the Python files `traced_paths` they execute.

    pytest is asked for a report through a variable, so that no command changes.
    """
    passed_tests: list[str] = []
    outputs: list[bytes] = []
    line_reports: list[dict[str, list[int]]] = []

    def collect_results(checkout: Checkout, result: ProcessResult) -> None:
        output = result.stdout + result.stderr
        outputs.append(f"$ {shlex.join(result.argv)}\n".encode() + output[-_MAX_OUTPUT_BYTES:])
        for run_count, skip_count in _UNITTEST_SUMMARY.findall(output):
            pass_count = min(int(run_count) - int(skip_count or 0), 100_000)
            passed_tests.extend([_UNNAMED_TEST] * pass_count)
        report_path = checkout.root / _JUNIT_REPORT_FILE
        if report_path.is_file() and not report_path.is_symlink():
            with suppress(ElementTree.ParseError):
                passed_tests.extend(_parse_passed_tests(ElementTree.parse(report_path).getroot()))
        remove_path(report_path)
        line_reports.extend(collect_probe_reports(checkout))

    checkout = session.get_checkout(commit)
    env = install_probe(checkout, "line_tracer", traced_paths) if traced_paths else {}
    pytest_options = checkout.build_environment("check").get("PYTEST_ADDOPTS", "")
    junit_option = shlex.quote(f"--junitxml={checkout.mount_path / _JUNIT_REPORT_FILE}")
    env["PYTEST_ADDOPTS"] = f"{pytest_options} {junit_option}"
    checks = session.run_checks(commit, collect_results, env)
    executed_lines = {
        path: {line for report in line_reports for line in report.get(path, ())}
        for path in traced_paths
    }
    return CheckReport(
        conceal_hidden_output(session, commit, checks),
        passed_tests,
        b"\n".join(outputs),
        partial(is_hidden_test, session, commit),
        executed_lines if line_reports else None,
    )


def conceal_hidden_output(
    session: CheckoutManager, commit: str, checks: Sequence[CheckResult]
) -> list[CheckResult]:
    """The results of checks on `commit`, with outputs that may be shown to an agent."""
    concealed = []
    for check in checks:
        if not check.passed:
            output = describe_command_failure(session, commit, check.command, check.output)
            check = check.model_copy(update={"output": output})
        concealed.append(check)
    return concealed


def _parse_passed_tests(report: ElementTree.Element) -> list[str]:
    return [
        f"{case.get('classname')}::{case.get('name', '').partition('[')[0]}"
        for case in report.iter("testcase")
        if not any(child.tag in ("failure", "error", "skipped") for child in case)
    ]


def _is_in_modules(modules: Sequence[str], test: str) -> bool:
    return any(module in f".{test.replace('::', '.')}" for module in modules)
