"""doctor: checks what each feature needs, and measures this machine's noise."""

import platform
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Literal

from guardian import __version__
from guardian.agents.diagnosis import diagnose_agent
from guardian.benchmark.detection.project_files import ProjectFiles
from guardian.config.loader import (
    CONFIG_FILE_NAME,
    Config,
    find_project_root,
    load_local_config,
    resolve_lake_location,
)
from guardian.execution.git import Repository
from guardian.execution.sandbox import get_sandbox_error
from guardian.lake import open_lake
from guardian.model.comparison import Comparison
from guardian.model.errors import GuardianError
from guardian.model.machine import get_local_machine_name
from guardian.model.progress import ProgressCallback, ignore_progress
from guardian.model.record import Record
from guardian.model.text import format_count
from guardian.workflows.project.discovery import find_unprotected_driver
from guardian.workflows.project.noise import THRESHOLDS, NoiseEstimate, measure_noise


class Diagnostic(Record):
    """`missing` means never configured, and `broken` means configured but failing."""

    state: Literal["ok", "warning", "missing", "broken"]
    text: str


class Capability(Record):
    name: Literal["replay", "measuring", "agents"]
    title: str
    ready: bool
    items: tuple[Diagnostic, ...]


class Diagnosis(Record):
    machine: str | None
    needs: tuple[Capability, ...]
    noise: NoiseEstimate | None

    @property
    def is_broken(self) -> bool:
        return any(item.state == "broken" for capability in self.needs for item in capability.items)


def run_diagnostics(
    directory: Path,
    lake: str | None = None,
    max_seconds: float = 30,
    progress: ProgressCallback = ignore_progress,
) -> Diagnosis:
    """Run every check, also after one fails. No run is stored, and no model is called."""
    measuring = [_check_sandbox()]
    config = Config()
    noise = None
    try:
        config = load_local_config(directory)
        if config.suites:
            repository = Repository.discover(directory)
            measuring.append(_check_base_policy(repository))
            opened_lake = open_lake(resolve_lake_location(lake, directory))
            opened_lake.prepare()
            hidden_directories = opened_lake.list_local_directories()
            comparison, noise = measure_noise(
                repository, config, max_seconds, hidden_directories, progress
            )
            measuring += _check_harnesses(ProjectFiles(repository.root), config)
            measuring += _check_self_comparison(comparison, noise)
            measuring += _check_noise(noise, config)
        else:
            text = f"There is no {CONFIG_FILE_NAME} with a [benchmark]. Run `guardian init`."
            measuring.append(Diagnostic(state="missing", text=text))
    except GuardianError as error:
        measuring.append(Diagnostic(state="broken", text=str(error)))
    agents = list(_check_agent(config, directory))
    if not _is_ready(measuring):
        text = "Agents are judged by measuring, so it must work."
        agents.append(Diagnostic(state="missing", text=text))
    sections = {
        "replay": ("Replay (demo, dashboard, compare, history)", _check_replay(lake, directory)),
        "measuring": ("Measuring (gate, bisect)", measuring),
        "agents": ("Live agents (repair, loop, cycle, experiment)", agents),
    }
    capabilities = [
        {"name": name, "title": title, "ready": _is_ready(diagnostics), "items": diagnostics}
        for name, (title, diagnostics) in sections.items()
    ]
    return Diagnosis.model_validate(
        {"machine": get_local_machine_name(), "needs": capabilities, "noise": noise}
    )


def _is_ready(diagnostics: Sequence[Diagnostic]) -> bool:
    return all(diagnostic.state in ("ok", "warning") for diagnostic in diagnostics)


def _check_replay(lake: str | None, directory: Path) -> list[Diagnostic]:
    version = Diagnostic(
        state="ok", text=f"Guardian {__version__} on Python {platform.python_version()}."
    )
    try:
        opened_lake = open_lake(resolve_lake_location(lake, directory))
        run_count = opened_lake.sql("SELECT count(*) FROM runs").item()
    except GuardianError as error:
        return [version, Diagnostic(state="broken", text=str(error))]
    text = f"The lake at {opened_lake.location} holds {format_count(run_count, 'run')}."
    return [version, Diagnostic(state="ok", text=text)]


def _check_sandbox() -> Diagnostic:
    if reason := get_sandbox_error():
        text = f"There is no sandbox, so benchmarks run with your permissions: {reason}."
        return Diagnostic(state="warning", text=text)
    return Diagnostic(state="ok", text="Benchmarks run in a bubblewrap sandbox.")


def _check_base_policy(repository: Repository) -> Diagnostic:
    try:
        base = repository.find_default_base()
    except GuardianError as error:
        return Diagnostic(state="warning", text=str(error))
    if repository.read_file(base, CONFIG_FILE_NAME) is None:
        text = (
            f"{base} has no {CONFIG_FILE_NAME}, so a change sets its own policy. "
            "Commit the file there."
        )
        return Diagnostic(state="warning", text=text)
    return Diagnostic(state="ok", text=f"Gates take their policy and harness from {base}.")


def _check_harnesses(project: ProjectFiles, config: Config) -> Iterator[Diagnostic]:
    for suite in config.suites.values():
        directory = PurePosixPath(suite.directory)
        if driver := find_unprotected_driver(project, suite.command, suite.harness, directory):
            text = (
                f"`harness` is empty, so a change to {driver} can shorten its own benchmark. "
                "Add it to `harness`, unless it is the measured code."
            )
            yield Diagnostic(state="warning", text=text)


def _check_self_comparison(comparison: Comparison, noise: NoiseEstimate) -> Iterator[Diagnostic]:
    failed_checks = (check.output for check in comparison.checks if not check.passed)
    for error in (*comparison.failures, *comparison.unmeasured, *failed_checks):
        yield Diagnostic(state="broken", text=error)
    text = (
        f"Your tree against itself is {noise.readiness}, after "
        f"{format_count(noise.pairs, 'pair')} and {noise.seconds:.1f} s."
    )
    for metric in comparison.get_metrics("regressed", "inconclusive", "missing")[:1]:
        reason = metric.note or "Nothing changed, so this is noise of the machine or the build."
        text += f" {metric.name} is {metric.verdict}. {reason}"
    yield Diagnostic(state="warning" if comparison.exit_code else "ok", text=text)


def _check_noise(noise: NoiseEstimate, config: Config) -> Iterator[Diagnostic]:
    if not noise.percent:
        return
    name, percent = max(noise.percent.items(), key=lambda entry: entry[1])
    text = f"Noise: two runs typically differ by {percent:.1f}% in {name}, the noisiest metric."
    yield Diagnostic(state="ok", text=text)
    smallest = noise.smallest_threshold
    if smallest is None:
        text = f"Forecast: a minute of sampling resolves no threshold up to {THRESHOLDS[-1]}% here."
    else:
        text = f"Forecast: a minute of sampling resolves a threshold of about {smallest}% here."
    if smallest is None or smallest > config.policy.threshold:
        text += f" At your {config.policy.threshold:g}%, verdicts will take longer."
        yield Diagnostic(state="warning", text=text)
    else:
        yield Diagnostic(state="ok", text=text)


def _check_agent(config: Config, directory: Path) -> Iterator[Diagnostic]:
    status, message = diagnose_agent(config.agent, find_project_root(directory))
    if status == "not_installed" and (
        kind := next(filter(shutil.which, ("codex", "claude")), None)
    ):
        message += f' `kind = "{kind}"` is installed.'
    if status == "ready":
        yield Diagnostic(state="ok", text=message)
    elif status in ("not_installed", "not_logged_in") or "agent" not in config.model_fields_set:
        yield Diagnostic(state="missing", text=message)
    else:
        yield Diagnostic(state="broken", text=message)
    if config.suites and not config.checks.commands:
        text = (
            f"{CONFIG_FILE_NAME} has no [checks], so an agent's patch that breaks the code "
            "could be kept."
        )
        yield Diagnostic(state="warning", text=text)
