"""demo: a gate and a repair on a small repository, in a lake of their own."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from guardian.bundled import BUNDLED
from guardian.config.loader import create_state_directory
from guardian.config.supervision import AgentConfig
from guardian.execution.file_snapshot import remove_path
from guardian.execution.git import Repository
from guardian.lake import Lake, open_lake
from guardian.model.comparison import Comparison
from guardian.model.errors import GuardianError
from guardian.model.progress import ProgressCallback, ProgressEvent, ignore_progress
from guardian.workflows.comparison.gate import gate
from guardian.workflows.comparison.handoff import export_handoff_files
from guardian.workflows.comparison.handoff_files import write_handoff_files
from guardian.workflows.demo.scenarios import list_scenarios
from guardian.workflows.ingest import ingest
from guardian.workflows.optimization.repair import repair
from guardian.workflows.optimization.run_state import SupervisedRunState

_SOURCE_DIRECTORY = BUNDLED / "scenarios" / "demo"
_COMMIT_MESSAGES = {"main": "Report the orders", "ignore-case": "Ignore letter case"}


class DemoResult(NamedTuple):
    project_root: Path
    lake: Lake
    handoff_directory: Path
    scenario_titles: list[str]
    comparison: Comparison
    repair_state: SupervisedRunState

    @property
    def is_successful(self) -> bool:
        has_regression = bool(self.comparison.get_metrics("regressed"))
        return has_regression and self.repair_state.status == "verified"


def run_demo(
    directory: Path,
    lake_location: str | None = None,
    progress: ProgressCallback = ignore_progress,
    on_gate: Callable[[Comparison], None] = lambda comparison: None,
) -> DemoResult:
    """Work in .guardian/demo of the project at `directory`, which is emptied first.

    `on_gate` receives the gate's result before the repair starts.
    """
    try:
        demo_directory = create_state_directory(directory) / "demo"
        remove_path(demo_directory)
        project_root = create_demo_project(demo_directory / "project")
    except OSError as error:
        raise GuardianError(f"The demo cannot write here: {error}. Change directory.") from None
    lake = open_lake(lake_location or demo_directory / "lake")
    progress(ProgressEvent("prepare", "Replaying the scenarios"))
    scenarios = list_scenarios()
    for scenario in scenarios:
        scenario.replay(lake)
    ingest([BUNDLED / "scenarios" / "history" / "history.csv"], lake)

    comparison = gate("main", repository=project_root, lake=lake, progress=progress)
    handoff_directory = demo_directory / "handoff"
    write_handoff_files(export_handoff_files(lake, str(comparison.run_id)), handoff_directory)
    on_gate(comparison)

    # The agent is a script. Its patches are checked and measured like those of any agent.
    agent = AgentConfig(kind="command", command=("sh", str(_SOURCE_DIRECTORY / "agent/agent.sh")))
    repair_state = repair(
        "main",
        repository=project_root,
        lake=lake,
        agent=agent,
        approve=lambda contract: True,
        progress=progress,
    )
    titles = [scenario.title for scenario in scenarios]
    return DemoResult(project_root, lake, handoff_directory, titles, comparison, repair_state)


def create_demo_project(root: Path, replacements: Mapping[str, str] = {}) -> Path:
    """A repository whose checked-out branch adds a feature, and with it a small slowdown.

    `replacements` maps paths to the text that they have on both branches.
    """
    root.mkdir(parents=True)
    repository = Repository(root)
    repository.run_git("init", "-q", "--template=")
    ignore_caches = shutil.ignore_patterns("__pycache__")
    for branch, message in _COMMIT_MESSAGES.items():
        repository.run_git("checkout", "-qb", branch)
        shutil.copytree(_SOURCE_DIRECTORY / branch, root, ignore=ignore_caches, dirs_exist_ok=True)
        for path, text in replacements.items():
            (root / path).write_text(text)
        repository.run_git("add", "--all", "--force")
        repository.run_git("commit", "-qm", message)
    return root
