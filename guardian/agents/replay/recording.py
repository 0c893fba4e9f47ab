"""Running the benchmark and the checks once, to record the calls that they make."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from guardian.agents.probe_runner import (
    PROBE_DIRECTORY,
    collect_probe_reports,
    install_probe,
)
from guardian.agents.replay.cases import ReplayCase, select_steps
from guardian.agents.scope_check import PatchScope
from guardian.benchmark.evaluator import Question
from guardian.benchmark.observation import SampleRequest
from guardian.benchmark.runners import get_runner_class
from guardian.benchmark.runners.live_worker import LiveRunner, LiveWorker
from guardian.benchmark.runners.protocol import RunnerContext, WorkerSlot
from guardian.execution.checkout import Checkout
from guardian.execution.checkout_manager import CheckoutManager
from guardian.execution.process import ProcessResult
from guardian.model.errors import BenchmarkError

_MAX_RECORDING_SECONDS = 20  # for each process
_MAX_BENCHMARKS = 10
_PYTHON_RUNNERS = ("command", "pytest-benchmark", "asv", "pyperf")
_ISOLATION_FLAGS = {"-S", "-I", "-E"}  # with any of them, Python would not load the recorder


class BenchmarkCall(NamedTuple):
    """`reuses_arguments` means that the benchmark repeats the call with the same objects."""

    case: ReplayCase
    is_repeated: bool
    reuses_arguments: bool


class PythonEnvironment(NamedTuple):
    """How the recorded process ran. Paths within the checkout are relative to it."""

    executable: str
    directory: str
    search_path: list[str]


@dataclass
class CallRecording:
    """`attributes` are the public attribute names that protected Python files mention."""

    attributes: list[str] = field(default_factory=list)
    environment: PythonEnvironment | None = None
    cases: dict[str, list[ReplayCase]] = field(default_factory=dict)
    benchmark_calls: dict[str, list[BenchmarkCall]] = field(default_factory=dict)
    benchmark_call_counts: Counter[str] = field(default_factory=Counter)
    called_names: set[str] = field(default_factory=set)


def list_python_files(checkout: Checkout, scope: PatchScope) -> tuple[list[str], list[str]]:
    """The Python files that a patch may change, and those that it may not."""
    repository = checkout.context.repository
    paths = repository.list_entries("ls-tree", "-r", "-z", "--name-only", checkout.commit)
    python_paths = [path for path in paths if path.endswith(".py")]
    editable_paths = list(filter(scope.allows_change, python_paths))
    return editable_paths, sorted(set(python_paths).difference(editable_paths))


def record_calls(
    session: CheckoutManager, commit: str, scope: PatchScope, metric: str
) -> CallRecording:
    checkout = session.get_checkout(commit)
    editable_paths, protected_paths = list_python_files(checkout, scope)
    if not editable_paths:
        return CallRecording()
    suites = session.config.suites
    commands = [*(suite.command for suite in suites.values()), *session.config.checks.commands]
    files = [checkout.root / path for path in protected_paths]
    sources = [file.read_text("latin-1") for file in files if file.is_file()]
    protected_text = "\n".join([*sources, *map(" ".join, commands)])
    recording = CallRecording(sorted(set(re.findall(r"\.([A-Za-z]\w*)", protected_text))))
    env = install_probe(
        checkout,
        "recorder",
        editable_paths,
        identifiers=sorted(set(re.findall(r"[A-Za-z_]\w*", protected_text))),
        max_seconds=_MAX_RECORDING_SECONDS,
    )
    for name, suite in suites.items():
        if suite.runner not in _PYTHON_RUNNERS:
            continue
        context = RunnerContext(suite, Question(session.config.policy), name and f"{name}/")
        with suppress(BenchmarkError):  # the measurement reports a suite that fails
            for report in _run_suite(session.get_checkout(commit, name), context, metric, env):
                _add_report(recording, report, checkout, is_benchmark=True)
        checkout.file_snapshot.restore_files()

    def add_check_reports(checkout: Checkout, result: ProcessResult) -> None:
        for report in collect_probe_reports(checkout):
            _add_report(recording, report, checkout, is_benchmark=False)

    session.run_checks(commit, add_check_reports, env)
    return recording


def _run_suite(
    checkout: Checkout, context: RunnerContext, metric: str, env: dict[str, str]
) -> list[Any]:
    """The reports of one launch, or of two calls of the goal's benchmark to show a repetition."""
    runner = get_runner_class(context.suite.runner)(context)
    if not isinstance(runner, LiveRunner):
        argv = _prepare_command(checkout, context.suite.command)
        checkout.run(argv, cwd=context.suite.directory, env=env | {"GUARDIAN_SEED": "1"})
        return collect_probe_reports(checkout)
    names = runner.list_benchmarks(checkout)
    goal_names = [name for name in names if f"{metric} [".startswith(f"{context.prefix}{name} [")]
    locators = runner.locators[checkout.commit]
    plan = {name: locators[name] for name in goal_names or names[:_MAX_BENCHMARKS]}
    invocation = runner.invocations[checkout.commit]
    search_path = filter(None, [env["PYTHONPATH"], invocation.variables.get("PYTHONPATH")])
    variables = {**invocation.variables, "PYTHONPATH": os.pathsep.join(search_path)}
    invocation = invocation._replace(variables=variables)
    with checkout.create_launcher() as launcher:
        slot = WorkerSlot(checkout, launcher, "")
        with closing(LiveWorker(slot, runner.tool, invocation, plan)) as worker:
            with suppress(BenchmarkError):  # the recorder ends a process at its time limit
                for name in plan:
                    worker.prepare(name, SampleRequest())
                    worker.sample(SampleRequest(2))
                    worker.finish()
                worker.wait_for_exit(_MAX_RECORDING_SECONDS)
            return collect_probe_reports(checkout)  # closing the worker restores the files


def _prepare_command(checkout: Checkout, command: Sequence[str]) -> list[str]:
    """The command without what would keep the recorder from loading."""
    argv = list(command)
    if re.fullmatch(r"python[\d.]*t?", PurePath(argv[0]).name):
        argv[1:3] = [argument for argument in argv[1:3] if argument not in _ISOLATION_FLAGS]
    probe_suffix = f"{os.pathsep}{checkout.mount_path / PROBE_DIRECTORY}"
    return [word + probe_suffix if re.fullmatch(r"PYTHONPATH=\S*", word) else word for word in argv]


def _add_report(
    recording: CallRecording, report: dict[str, Any], checkout: Checkout, is_benchmark: bool
) -> None:
    search_path = list(_list_project_directories(report, checkout))
    if recording.environment is None:
        executable = _relativize_path(report["python"], checkout)
        directory = _relativize_path(report["directory"], checkout)
        directory = directory if (checkout.root / directory).is_dir() else "."
        recording.environment = PythonEnvironment(executable, directory, [])
    known_entries = recording.environment.search_path
    known_entries += [entry for entry in search_path if entry not in known_entries]
    recording.called_names.update(report["call_counts"])
    if is_benchmark:
        recording.benchmark_call_counts.update(report["call_counts"])
    steps = {int(index): step for index, step in report["steps"].items()}
    for entry in report["cases"]:
        case = ReplayCase(entry["name"], select_steps(steps, entry["steps"]))
        recording.cases.setdefault(case.name, []).append(case)
        if is_benchmark and entry.get("is_first"):
            # A call may have been repeated after the recorder's limit was reached.
            is_repeated = entry.get("is_repeated") or case.name in report["truncated_names"]
            call = BenchmarkCall(case, is_repeated, entry.get("reuses_arguments", False))
            recording.benchmark_calls.setdefault(case.name, []).append(call)


def _list_project_directories(report: dict[str, Any], checkout: Checkout) -> Iterator[str]:
    """The entries of `sys.path` within the checkout. The interpreter adds the others itself."""
    for entry in report["search_path"]:
        path = _relativize_path(os.path.normpath(Path(report["directory"], entry)), checkout)
        is_installed = re.search(r"site-packages|/lib/python\d", path)
        if not (Path(path).is_absolute() or is_installed or path.startswith(".git/")):
            yield path


def _relativize_path(path: str, checkout: Checkout) -> str:
    is_inside = Path(path).is_relative_to(checkout.mount_path)
    return os.path.relpath(path, checkout.mount_path) if is_inside else path
