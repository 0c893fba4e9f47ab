"""init: writes guardian.toml and the GitHub workflows, from the suites that a project contains."""

import json
import shlex
from collections.abc import Sequence
from functools import partial
from importlib.metadata import distributions
from pathlib import Path

from guardian.benchmark.detection.project_files import ROOT, ProjectFiles, SuiteProposal
from guardian.config.loader import CONFIG_FILE_NAME, load_local_config, parse_config
from guardian.execution.git import Repository
from guardian.model.errors import GuardianError
from guardian.model.next_action import NextAction
from guardian.model.progress import ProgressCallback, ignore_progress
from guardian.model.record import Record
from guardian.rendering import github_workflows
from guardian.rendering.templating import render_template
from guardian.workflows.project.discovery import SuiteSelection, propose_command, select_suites
from guardian.workflows.project.noise import THRESHOLDS, measure_noise

_WORKFLOW_PREFIX = ".github/workflows/guardian"
_MAX_LISTED_EXCLUSIONS = 10
_DEFAULT_THRESHOLD = 10
_CALIBRATION_SECONDS = 30
NEXT_ACTION = NextAction("Try the configuration before you commit it", ("guardian", "doctor"))


class InitResult(Record):
    """Paths are relative to the repository's root. Those in `kept` existed and are unchanged."""

    written: tuple[str, ...]
    kept: tuple[str, ...]
    notes: tuple[str, ...]


def initialize_project(
    directory: Path,
    command: Sequence[str] = (),
    *,
    harness: Sequence[str] | None = None,
    install: str | None = None,
    lake: str | None = None,
    history: bool = False,
    calibrate: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> InitResult:
    """Write the missing files of the repository that contains `directory`.

    An existing guardian.toml determines the workflows. `harness` is inferred when it is None.
    Only `calibrate` runs the benchmarks, to choose the threshold.
    """
    repository = Repository.discover(directory)
    config_text = ""
    notes: list[str] = []
    if (repository.root / CONFIG_FILE_NAME).exists():
        if command or install or lake or calibrate or harness is not None:
            raise GuardianError(
                f"{CONFIG_FILE_NAME} exists, and is never overwritten. Make that change in it."
            )
        config = load_local_config(repository.root)
    else:
        project = ProjectFiles(repository.root)
        selection = _select_suites(project, command, harness)
        notes = _describe_selection(selection)
        render_config = partial(
            render_template,
            CONFIG_FILE_NAME,
            suites=selection.selected,
            install=install or _find_installation_source(),
            lake=lake,
            tests=[f"{name}/" for name in ("tests", "test") if (project.root / name).is_dir()],
            toml=partial(json.dumps, ensure_ascii=False),  # JSON strings and lists are valid TOML
        )
        config_text = render_config(threshold=_DEFAULT_THRESHOLD)
        config = parse_config(config_text.encode(), "Options")
        if calibrate:
            _, noise = measure_noise(repository, config, _CALIBRATION_SECONDS, progress=progress)
            threshold, note = _propose_threshold(noise.smallest_threshold)
            config_text = render_config(threshold=threshold)
            notes.append(note)
    files = {
        CONFIG_FILE_NAME: config_text,
        f"{_WORKFLOW_PREFIX}.yml": github_workflows.render_gate_workflow(config),
        f"{_WORKFLOW_PREFIX}-comment.yml": github_workflows.render_comment_workflow(config),
    }
    if history:
        base = repository.find_default_base()
        files[f"{_WORKFLOW_PREFIX}-history.yml"] = github_workflows.render_history_workflow(
            config, repository.get_branch_name(base) or base
        )
    if not config.ci.install:
        notes.append(
            f"The workflows need `install` under [ci] in {CONFIG_FILE_NAME}, "
            "to know Guardian's source."
        )
    written = [name for name, text in files.items() if _create_file(repository.root / name, text)]
    kept = [name for name in files if name not in written]
    return InitResult(written=tuple(written), kept=tuple(kept), notes=tuple(notes))


def _select_suites(
    project: ProjectFiles, command: Sequence[str], harness: Sequence[str] | None
) -> SuiteSelection:
    for path in harness or ():
        if not (project.root / path).exists():
            raise GuardianError(f"--harness {path} does not exist in {project.root}. Correct it.")
    if len(command) == 1 and not project.has_file(command[0]):
        command = _split_command_line(command[0])
    if command:
        return SuiteSelection([propose_command(project, command, harness)], [])
    if harness is not None:
        raise GuardianError("--harness and --no-harness need a command. Give one after `--`.")
    selection = select_suites(project)
    if not selection.selected:
        problem = f"No benchmark that can be gated was found in {project.root}."
        advice = "Name the command to measure, as in: guardian init -- python3 bench.py"
        raise GuardianError("\n".join([problem, *_describe_selection(selection), advice]))
    return selection


def _propose_threshold(forecast: int | None) -> tuple[int, str]:
    """One step above the forecast, as a margin for a noisier machine. Never above the default."""
    if forecast is None or forecast >= _DEFAULT_THRESHOLD:
        note = f"A verdict at {_DEFAULT_THRESHOLD}% may take a minute or more on this machine."
        return _DEFAULT_THRESHOLD, note
    threshold = THRESHOLDS[THRESHOLDS.index(forecast) + 1]
    return threshold, f"A minute resolves about {forecast}% here, so the threshold is {threshold}%."


def _split_command_line(command_line: str) -> list[str]:
    if any(character in command_line for character in "|&;<>$"):
        return ["sh", "-c", command_line]
    try:
        return shlex.split(command_line)
    except ValueError as error:
        raise GuardianError(f"Cannot parse {command_line!r}: {error}. Correct it.") from None


def _describe_selection(selection: SuiteSelection) -> list[str]:
    notes = [
        f"The gate will measure {_describe_suite(suite)}: {shlex.join(suite.command)}"
        for suite in selection.selected
    ]
    notes += [
        f"Left out {_describe_suite(suite)}. {suite.exclusion_reason}"
        for suite in selection.excluded[:_MAX_LISTED_EXCLUSIONS]
    ]
    if unlisted := selection.excluded[_MAX_LISTED_EXCLUSIONS:]:
        notes.append(f"Also left out: {', '.join(suite.name for suite in unlisted)}.")
    return notes


def _describe_suite(suite: SuiteProposal) -> str:
    return suite.description + ("" if suite.directory == ROOT else f" in {suite.directory}")


def _find_installation_source() -> str | None:
    """The public URL that this copy was installed from, as recorded under PEP 610."""
    records = (d.read_text("direct_url.json") for d in distributions(name="benchmark-guardian"))
    origin = json.loads(next(filter(None, records), "{}"))
    url: str = origin.get("url", "")
    if not url.startswith("https://") or "@" in url:
        return None
    if "vcs_info" in origin:
        return f"git+{url}@{origin['vcs_info']['commit_id']}"
    return url if url.endswith(".whl") else None


def _create_file(path: Path, text: str) -> bool:
    """False if `path` exists, even as a dangling symlink."""
    if path.exists(follow_symlinks=False):
        return False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise GuardianError(f"Cannot write {path}: {error.strerror}. Correct that.") from None
    return True
