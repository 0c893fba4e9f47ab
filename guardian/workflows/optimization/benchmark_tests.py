"""The guard for a metric that is computed from a test run, such as a count of failures.

Such a count also falls when tests are skipped, or when more are fixed than broken.
"""

import re
from typing import NamedTuple

from guardian.agents.goal_kinds import classify_resource
from guardian.agents.scope_check import find_command_script
from guardian.benchmark.session import BenchmarkSession
from guardian.model.optimization import OptimizationGoal
from guardian.workflows.optimization.suite_progress import SuiteProgress
from guardian.workflows.optimization.suite_runs import (
    describe_open_tests,
    format_tests,
    run_with_report,
)

_REPORTING_RUNNER = re.compile(r"pytest|GUARDIAN_JUNIT_XML")


class BenchmarkTests(NamedTuple):
    """`suites` and `open_descriptions` are by benchmark suite. `violation` rejects the patch."""

    suites: dict[str, SuiteProgress]
    open_descriptions: dict[str, str]
    violation: str | None


def find_test_suites(session: BenchmarkSession, goal: OptimizationGoal) -> dict[str, SuiteProgress]:
    """An empty progress for each suite that may run tests, unless the goal is time or memory."""
    if classify_resource(goal.metric, goal.unit):
        return {}
    suites = {}
    for name, suite in session.config.suites.items():
        scripts = filter(None, (find_command_script(suite.command), *suite.harness))
        sources = (session.repository.read_file(session.harness_commit, path) for path in scripts)
        texts = [*suite.command, *(source.decode(errors="replace") for source in sources if source)]
        if suite.runner == "command" and any(map(_REPORTING_RUNNER.search, texts)):
            suites[name] = SuiteProgress()
    return suites


def run_benchmark_tests(
    session: BenchmarkSession, commit: str, earlier: dict[str, SuiteProgress]
) -> BenchmarkTests:
    """Run each suite in `earlier` once on `commit`, and compare its tests with that progress."""
    suites = {}
    lost_tests: set[str] = set()
    for name, before in earlier.items():
        suite = session.config.suites[name]
        checkout = session.get_checkout(commit, name)
        _, results = run_with_report(checkout, suite.command, suite.directory)
        after = before.advance(results)
        if after.passed or after.open:
            suites[name] = after
        failed_tests = {key for key, result in results.items() if result.outcome == "failed"}
        lost_tests |= (before.passed - after.passed) | (after.open.keys() - failed_tests)
    descriptions = {
        name or "benchmark": describe_open_tests(session, progress)
        for name, progress in suites.items()
        if progress.open
    }
    violation = f"it breaks or skips {format_tests(session, sorted(lost_tests))}"
    return BenchmarkTests(suites, descriptions, violation if lost_tests else None)
