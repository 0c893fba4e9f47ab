"""Running a goal's command with a JUnit report, and storing and describing its progress."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from xml.etree import ElementTree

from pydantic import TypeAdapter

from guardian.benchmark.session import BenchmarkSession
from guardian.execution.checkout import Checkout
from guardian.execution.file_snapshot import remove_path
from guardian.execution.process import ProcessResult
from guardian.lake import Lake
from guardian.model.run import Attempt
from guardian.model.text import format_count
from guardian.workflows.optimization.held_out_output import list_visible_tests
from guardian.workflows.optimization.suite_progress import (
    CaseResult,
    SuiteProgress,
    parse_case_results,
)

_PROGRESS_FILE = "goal-tests.json"
_PROGRESS_ADAPTER = TypeAdapter(dict[str, SuiteProgress])
_REPORT_FILE = ".guardian-goal.xml"
_PYTEST_OPTIONS = ("--continue-on-collection-errors", "--maxfail=0")
_MAX_TESTS_IN_REASON = 5
_MAX_TESTS_IN_PROMPT = 40


def run_with_report(
    checkout: Checkout, command: Sequence[str], directory: str = "."
) -> tuple[ProcessResult, dict[str, CaseResult]]:
    """The report is requested through variables, so the user's command does not change."""
    report_path = checkout.root / _REPORT_FILE
    mounted_path = str(checkout.mount_path / _REPORT_FILE)
    user_options = checkout.build_environment("check").get("PYTEST_ADDOPTS", "")
    report_options = shlex.join([f"--junitxml={mounted_path}", *_PYTEST_OPTIONS])
    variables = {
        "GUARDIAN_JUNIT_XML": mounted_path,
        "PYTEST_ADDOPTS": f"{user_options} {report_options}",
    }
    remove_path(report_path)
    process = checkout.run(command, "check", cwd=directory, env=variables)
    results = {}
    if report_path.is_file() and not report_path.is_symlink():
        with suppress(ElementTree.ParseError):
            results = parse_case_results(ElementTree.parse(report_path).iter("testcase"))
    checkout.file_snapshot.restore_files()
    return process, results


def serialize_progress(suites: Mapping[str, SuiteProgress]) -> dict[str, bytes]:
    """The progress of each named suite, as a file of an attempt."""
    return {_PROGRESS_FILE: _PROGRESS_ADAPTER.dump_json(dict(suites))} if suites else {}


def load_progress(lake: Lake, attempt: Attempt) -> dict[str, SuiteProgress]:
    digest = attempt.files.get(_PROGRESS_FILE)
    return _PROGRESS_ADAPTER.validate_json(lake.blob(digest)) if digest else {}


def format_tests(session: BenchmarkSession, test_ids: Sequence[str]) -> str:
    """Such as `7 tests: a, b and 5 more`. Held-out tests are counted, but never named."""
    names = list_visible_tests(session, test_ids)[:_MAX_TESTS_IN_REASON]
    count = format_count(len(test_ids), "test" if names else "held-out test")
    omitted_count = len(test_ids) - len(names)
    suffix = f" and {omitted_count} more" if omitted_count else ""
    return f"{count}: {', '.join(names)}{suffix}" if names else count


def describe_open_tests(session: BenchmarkSession, progress: SuiteProgress) -> str:
    """One line for each open test, for the prompt."""
    visible_ids = list_visible_tests(session, list(progress.open))
    # A visible test's message can quote a held-out fixture.
    lines = [
        test_id if session.config.scope.hidden else f"{test_id}: {progress.open[test_id]}"
        for test_id in visible_ids[:_MAX_TESTS_IN_PROMPT]
    ]
    if visible_ids[_MAX_TESTS_IN_PROMPT:]:
        lines.append(f"and {len(visible_ids) - _MAX_TESTS_IN_PROMPT} more")
    if hidden_count := len(progress.open) - len(visible_ids):
        lines.append(format_count(hidden_count, "held-out test"))
    return "\n".join(lines)
