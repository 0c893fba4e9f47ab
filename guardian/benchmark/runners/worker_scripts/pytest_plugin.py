"""Makes pytest a live worker for pytest-benchmark and pytest-codspeed. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import inspect
import linecache
import os
import re
from collections.abc import Callable, Generator
from functools import cache, wraps
from pathlib import Path
from typing import Any

import pytest

from .channel import receive_message, send_message
from .pytest_targets import create_codspeed_server, patch_benchmark_fixture, patch_codspeed_fixture

_CODSPEED_OPTIONS = {"group", "min_time", "max_time", "max_rounds"}
_FIXTURE_NAMES = ("benchmark", "codspeed_benchmark")
_DYNAMIC_REQUEST = re.compile(r"""getfixturevalue\(\s*["'](codspeed_)?benchmark["']""")

# A pytest that a test starts is no worker.
os.environ["PYTEST_ADDOPTS"] = os.environ["PYTEST_ADDOPTS"].replace(f"-p {__name__}", "")
_plan: dict[str, str] | None = receive_message()["benchmarks"]  # each test's file, by node id
_planned_files = set(_plan.values()) if _plan else set()
_options = {"has_timer": False}
_tests_with_fixture: set[str] = set()
_outcomes: dict[str, dict[str, Any]] = {}


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, args: list[str]
) -> Generator[None, Any, None]:
    _options["has_timer"] = any(str(a).startswith("--benchmark-timer") for a in args)
    early_config.known_args_namespace.cov_source = []  # coverage would be timed too
    yield


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, None]:
    """Switch benchmarks on, and xdist off. A test that waits for Guardian has not timed out."""
    vars(config.option).update(benchmark_disable=False, benchmark_skip=False, timeout=0)
    vars(config.option).update(codspeed=False)  # it would time the tests itself
    vars(config.option).update(numprocesses=0, dist="no", distload=False, tx=[])
    yield


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """A worker need not import the test files that have nothing left to measure."""
    is_test_file = collection_path.is_file() and collection_path.name != "__init__.py"
    return True if _plan and is_test_file and str(collection_path) not in _planned_files else None


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> None:
    if session.testsfailed and not session.config.option.continue_on_collection_errors:
        return
    items = {i.nodeid: i for i in session.items if _is_benchmark(i)}
    if _plan is None:
        send_message(listed={name: str(item.path) for name, item in items.items()})
    session.items[:] = [items[name] for name in _plan or () if name in items]


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(request: pytest.FixtureRequest) -> Generator[None, Any, None]:
    outcome = yield
    fixture = None if outcome.excinfo else outcome.get_result()
    if fixture is None or type(fixture).__name__ != "BenchmarkFixture":
        return
    item = request.node
    _tests_with_fixture.add(item.nodeid)
    item.addfinalizer(lambda: _outcomes[item.nodeid].update(extra=fixture.extra_info))
    if type(fixture).__module__.startswith("pytest_codspeed"):
        patch_codspeed_fixture(fixture, item.nodeid)
    else:
        marker = item.get_closest_marker("benchmark")
        has_marker_timer = bool(marker and "timer" in marker.kwargs)
        patch_benchmark_fixture(fixture, _options["has_timer"] or has_marker_timer)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, Any, None]:
    outcome = _outcomes[item.nodeid] = {"failure": None, "skipped": False, "extra": {}}
    is_timed_whole = _has_codspeed_marker(item) and not (
        _has_fixture(item) or _may_request_fixture(item)
    )
    if is_timed_whole:
        _time_whole_test(item)
    receive_message()
    yield
    outcome["skipped"] |= not is_timed_whole and item.nodeid not in _tests_with_fixture
    outcome["extra"] = {str(k): v for k, v in outcome["extra"].items() if type(v) in (int, float)}
    send_message(finished=item.nodeid, **outcome)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    outcome = _outcomes[report.nodeid]
    outcome["skipped"] |= report.skipped
    if report.failed and not outcome["failure"]:
        outcome["failure"] = report.longreprtext[-2000:] or "It failed."


def _is_benchmark(item: pytest.Item) -> bool:
    return _has_fixture(item) or _has_codspeed_marker(item) or _may_request_fixture(item)


def _has_fixture(item: pytest.Item) -> bool:
    return any(name in getattr(item, "fixturenames", ()) for name in _FIXTURE_NAMES)


def _has_codspeed_marker(item: pytest.Item) -> bool:
    """Such a test is timed as a whole. To pytest-benchmark, a marker only carries options."""
    has_plugin = item.config.pluginmanager.has_plugin("codspeed_plugin")
    markers = filter(None, map(item.get_closest_marker, _FIXTURE_NAMES))
    return has_plugin and any(marker.kwargs.keys() <= _CODSPEED_OPTIONS for marker in markers)


def _may_request_fixture(item: pytest.Item) -> bool:
    """Whether the test or one of its fixtures takes `request`, in a file that asks by name."""
    if "request" not in getattr(item, "fixturenames", ()):
        return False
    info = item._fixtureinfo  # type: ignore[attr-defined]
    paths = [str(item.path)] if "request" in info.argnames else []
    for *_, definition in info.name2fixturedefs.values():
        if "request" in definition.argnames and inspect.isfunction(definition.func):
            paths.append(definition.func.__code__.co_filename)
    return any(map(_requests_fixture_by_name, paths))


@cache
def _requests_fixture_by_name(path: str) -> bool:
    return bool(_DYNAMIC_REQUEST.search("".join(linecache.getlines(path))))


def _time_whole_test(item: pytest.Item) -> None:
    """A plain function is called directly, since pytest's hooks would dilute a short test."""

    def serve(function: Callable[..., Any], /, **fixtures: Any) -> None:
        create_codspeed_server(item.nodeid).serve_plain(function, **fixtures)

    is_plain = type(item) is pytest.Function and not inspect.iscoroutinefunction(item.obj)
    attribute = "obj" if is_plain else "runtest"
    original = getattr(item, attribute)
    setattr(item, attribute, wraps(original)(lambda **fixtures: serve(original, **fixtures)))
