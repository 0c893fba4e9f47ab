"""Selects the suites that `init` proposes, among those that were detected."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from guardian.benchmark.detection.command_sources import resolve_command_sources
from guardian.benchmark.detection.environments import add_environments
from guardian.benchmark.detection.project_files import ROOT, ProjectFiles, SuiteProposal
from guardian.benchmark.detection.scripts import (
    check_command_suite,
    infer_command_harness,
)
from guardian.benchmark.runners import RUNNERS, get_runner_class
from guardian.model.errors import GuardianError

_EXAMPLE_DIRECTORIES = {"example", "examples", "doc", "docs", "fixtures", "templates"}
_TIMING_CODE = re.compile(r"METRIC |perf_counter|timeit|time\.time\(|hrtime|performance\.now\(")


class SuiteSelection(NamedTuple):
    """`selected` have unique names. Each of `excluded` has an `exclusion_reason`."""

    selected: list[SuiteProposal]
    excluded: list[SuiteProposal]


def select_suites(project: ProjectFiles) -> SuiteSelection:
    """Every suite of a known tool. Without one, the most likely script."""
    selection = SuiteSelection([], [])
    for proposal in sorted(_detect_suites(project), key=_rank_proposal):
        if _is_covered(project, proposal, selection):
            continue
        if not proposal.exclusion_reason:
            proposal = proposal._replace(exclusion_reason=_explain_exclusion(proposal, selection))
        (selection.excluded if proposal.exclusion_reason else selection.selected).append(proposal)
    selected = _assign_unique_names(add_environments(project, selection.selected))
    return selection._replace(selected=selected)


def propose_command(
    project: ProjectFiles, command: Sequence[str], harness: Sequence[str] | None
) -> SuiteProposal:
    """The user's command, with the runner of the detected suite that it runs, if any."""
    proposal = SuiteProposal("benchmark", "your command", command, harness=())
    command_line = shlex.join(command)
    is_shell_script = PurePosixPath(command[0]).name in ("sh", "bash")
    matches = [
        suite
        for suite in _detect_suites(project)
        if suite.command_pattern and re.search(suite.command_pattern, command_line)
    ]
    if matches and not is_shell_script:
        paths = list(dict.fromkeys(path for suite in matches for path in suite.harness))
        return proposal._replace(runner=matches[0].runner, harness=harness or paths)
    script = "\n".join(resolve_command_sources(project, command).lines)
    results = re.search(r"(?:--summary-export|--benchmark-json|-rff)[= ]([\w.][\w./-]*)", script)
    proposal = check_command_suite(project, proposal._replace(results=results and results[1]))
    if proposal.exclusion_reason:
        raise GuardianError(f"`{command_line}` cannot be gated. {proposal.exclusion_reason}")
    if harness is None:
        harness = infer_command_harness(project, proposal)
        if driver := find_unprotected_driver(project, command, harness):
            raise GuardianError(
                f"{driver} contains timing code, so it may be the benchmark or the measured code. "
                f"Pass `--harness {driver}` if a change must not affect its own measurement "
                "through that file, or `--no-harness` if it is the code to measure."
            )
    return proposal._replace(harness=harness)


def find_unprotected_driver(
    project: ProjectFiles,
    command: Sequence[str],
    harness: Sequence[str],
    directory: PurePosixPath = ROOT,
) -> PurePosixPath | None:
    """With an empty `harness`, a file through which a change could edit its own benchmark."""
    if harness:
        return None
    sources = resolve_command_sources(project, command, directory)
    timing_files = [file for file in sources.files if _TIMING_CODE.search(project.read_text(file))]
    return next(iter([*sources.drivers, *timing_files]), None)


def _detect_suites(project: ProjectFiles) -> list[SuiteProposal]:
    return [suite for name in RUNNERS for suite in get_runner_class(name).detect_suites(project)]


def _rank_proposal(proposal: SuiteProposal) -> tuple[bool, bool]:
    """A tool's own suite comes before a script, which may only be a way to start it."""
    return proposal.is_guess, proposal.runner == "command"


def _is_covered(project: ProjectFiles, proposal: SuiteProposal, selection: SuiteSelection) -> bool:
    """Whether `proposal` is a script that an earlier suite runs, imports or is run by."""
    if proposal.runner != "command" or proposal.command[0] == "cargo":
        return False
    sources = resolve_command_sources(project, proposal.command, proposal.directory)
    script = "\n".join(sources.lines)
    for suite in (*selection.selected, *selection.excluded):
        suite_sources = resolve_command_sources(project, suite.command, suite.directory)
        if suite.command_pattern and re.search(suite.command_pattern, script):
            return True
        entry_point = [*sources.drivers, *sources.files][:1]
        if entry_point and entry_point[0] in (*suite_sources.drivers, *suite_sources.files):
            return True
        is_in_harness = any(f.is_relative_to(path) for f in entry_point for path in suite.harness)
        if is_in_harness and suite in selection.selected:
            is_program = "__main__" in project.read_text(entry_point[0])
            if proposal.exclusion_reason or (proposal.is_guess and not is_program):
                return True
    return False


def _explain_exclusion(proposal: SuiteProposal, selection: SuiteSelection) -> str | None:
    paths = [PurePosixPath(path) for path in proposal.harness]
    is_example = paths and all(_EXAMPLE_DIRECTORIES.intersection(path.parts) for path in paths)
    if selection.selected and is_example:
        return "It is an example. To gate it, add a [benchmarks.NAME] section."
    if selection.selected and proposal.is_guess:
        return "Only its name suggests a benchmark. To gate it, add a [benchmarks.NAME] section."
    return None


def _assign_unique_names(proposals: Sequence[SuiteProposal]) -> list[SuiteProposal]:
    """A suite in a subdirectory is named after it when its tool's name is taken."""
    tool_counts = Counter(proposal.name for proposal in proposals)
    name_counts: Counter[str] = Counter()
    renamed = []
    for proposal in proposals:
        is_nested = tool_counts[proposal.name] > 1 and proposal.directory != ROOT
        name = re.sub(
            r"[^\w-]+", "-", str(proposal.directory) if is_nested else proposal.name, flags=re.A
        )
        name_counts[name] += 1
        suffix = f"-{name_counts[name]}" if name_counts[name] > 1 else ""
        renamed.append(proposal._replace(name=name + suffix))
    return renamed
