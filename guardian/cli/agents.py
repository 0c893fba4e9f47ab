"""repair, cycle and skill: run an agent under supervision."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from guardian.cli import shared
from guardian.model.progress import ProgressCallback
lazy from guardian.agents.skill import install_skill
lazy from guardian.config.loader import find_project_root
lazy from guardian.workflows.optimization.cycle import cycle
lazy from guardian.workflows.optimization.json_report import build_run_document
lazy from guardian.workflows.optimization.next_actions import list_next_actions
lazy from guardian.workflows.optimization.repair import repair, write_handoff
lazy from guardian.workflows.optimization.run_lock import get_run_directory
lazy from guardian.workflows.optimization.run_state import SupervisedRunState
lazy from guardian.workflows.optimization.terminal_report import render_run_state

commands = typer.Typer()
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Accept without being asked.")]


@commands.command("repair")
def repair_command(
    base: shared.BaseOption = None,
    yes: YesOption = False,
    output_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For the handoff pack. Default: under .guardian/runs."),
    ] = None,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Gate your change, let an agent repair a regression, and verify the repair.

    After an interruption, the same command resumes the run.
    """
    selected_lake = shared.open_selected_lake(lake)
    with report_progress("the same command") as progress:
        approve = create_approval_prompt(yes)
        state = repair(base, lake=selected_lake, approve=approve, progress=progress)
    output_dir = output_dir or get_run_directory(find_project_root(), state.run.run_id) / "handoff"
    write_handoff(selected_lake, state, output_dir)
    print_run_state(
        state, as_json, fields={"handoff": str(output_dir)}, footer=f"Handoff pack: {output_dir}"
    )
    raise typer.Exit(state.exit_code)


@commands.command("cycle")
def cycle_command(
    task: Annotated[str, typer.Argument(metavar="TASK", help="What the agent is to do.")],
    yes: YesOption = False,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Have one change planned, judged, made and judged again.

    After an interruption, the same command resumes the run.
    """
    with report_progress("the same command") as progress:
        approve = create_approval_prompt(yes)
        state = cycle(task, None, shared.open_selected_lake(lake), approve, progress)
    print_run_state(state, as_json)
    raise typer.Exit(state.exit_code)


@commands.command("skill")
def skill_command(
    user: Annotated[
        bool, typer.Option("--user", help="Install in your home directory, for every project.")
    ] = False,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Install the skill that teaches Codex and Claude Code to run measured loops."""
    paths = [str(path) for path in install_skill(Path.home() if user else find_project_root())]
    shared.print_result({"files": paths}, "\n".join(f"Wrote {path}" for path in paths), as_json)


@contextmanager
def report_progress(resume_command: str = "`guardian loop resume`") -> Iterator[ProgressCallback]:
    """`shared.report_progress`, which on an interrupt also names `resume_command`."""
    with shared.report_progress() as progress:
        try:
            yield progress
        except KeyboardInterrupt:
            print_over_progress(f"Interrupted. If the run had begun, resume with {resume_command}.")
            raise


def create_approval_prompt(
    yes: bool, question: str = "Accept this contract?"
) -> Callable[[str], bool]:
    """A callback that prints its text on stderr and asks `question`. End of input declines."""

    def approve(text: str) -> bool:
        print_over_progress(text)
        if yes:
            return True
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline() if sys.stdin else ""
        if not answer.endswith("\n"):
            print(file=sys.stderr)
        return answer.strip().lower() in ("y", "yes")

    return approve


def print_run_state(
    state: SupervisedRunState,
    as_json: bool,
    *,
    first_attempt: int = 0,
    fields: dict[str, Any] | None = None,
    footer: str = "",
) -> None:
    """`fields` are added to the JSON document, and `footer` to the text."""
    actions = list_next_actions(state)
    document = build_run_document(state, first_attempt) | (fields or {})
    document["next"] = str(shared.apply_lake_option(actions[0]))
    text = f"{render_run_state(state, first_attempt)}\n{footer}".rstrip()
    shared.print_result(document, text, as_json, actions)


def print_over_progress(text: str) -> None:
    """Print on stderr, in place of the progress line."""
    if sys.stderr.isatty():
        print("\r\x1b[K", end="", file=sys.stderr)
    shared.print_content(text, as_json=True)
