"""loop: improve a metric one measured change at a time."""

from pathlib import Path
from typing import Annotated

import typer

from guardian.cli import shared
from guardian.cli.agents import (
    YesOption,
    create_approval_prompt,
    print_run_state,
    report_progress,
)
from guardian.model.errors import GuardianError
from guardian.model.next_action import NextAction
lazy from guardian.config.loader import resolve_lake_location
lazy from guardian.execution.git import Repository
lazy from guardian.lake import Lake, open_lake
lazy from guardian.workflows.optimization.background import resume_in_background, stop_loop
lazy from guardian.workflows.optimization.details import Amendment
lazy from guardian.workflows.optimization.finish import finish_loop, preview_finish
lazy from guardian.workflows.optimization.loop import (
    evaluate_manual_edit,
    find_loop,
    resume_loop,
    start_loop,
)
lazy from guardian.workflows.optimization.next_actions import list_next_actions
lazy from guardian.workflows.optimization.run_state import SupervisedRunState
lazy from guardian.workflows.optimization.steering import amend_loop
lazy from guardian.workflows.optimization.terminal_report import render_attempt_lines

commands = typer.Typer()
loop = typer.Typer(no_args_is_help=True, help="Improve a metric, one measured change at a time.")
commands.add_typer(loop, name="loop")

LoopArgument = Annotated[
    str | None, typer.Argument(metavar="[RUN]", help="Default: this repository's latest loop.")
]
BackgroundOption = Annotated[
    bool, typer.Option("--background", help="Continue in a detached process, and return.")
]


@loop.command("start")
def start_command(
    yes: YesOption = False,
    manual: Annotated[
        bool, typer.Option("--manual", help="Start no agent: you edit, and call `loop try`.")
    ] = False,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Only show the contract. The next start reuses the baseline."
        ),
    ] = False,
    background: BackgroundOption = False,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Measure the baseline, show the contract, and work towards [goal] in guardian.toml."""
    if manual and background:
        raise GuardianError("--manual and --background exclude each other. Choose one.")
    repository, selected_lake, _ = _open_project(lake)
    prompt = create_approval_prompt(yes or dry_run)
    fields = {}

    def approve(contract: str) -> bool:
        fields["contract"] = contract
        return prompt(contract) and not dry_run

    with report_progress() as progress:
        state = start_loop(
            repository,
            selected_lake,
            approve,
            manual=manual,
            run_attempts=not background,
            progress=progress,
        )
    if background:
        state = resume_in_background(state, repository, selected_lake)
    print_run_state(state, as_json, fields=fields if state.status == "proposed" else None)
    raise typer.Exit(0 if dry_run else state.exit_code)


@loop.command("try")
def try_command(
    run: LoopArgument = None,
    message: Annotated[str, typer.Option("--message", "-m", help="What you changed.")] = "",
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Judge your edit to a manual loop's working copy. What is not kept is undone there."""
    state, repository, selected_lake = _open_loop(run, lake)
    number = len(state.attempts)
    with report_progress() as progress:
        state = evaluate_manual_edit(
            state,
            repository,
            selected_lake,
            message,
            lambda event: None if event.stage == "decision" else progress(event),
        )
    fields = {"decision": state.attempts[number].decision}
    print_run_state(state, as_json, first_attempt=number, fields=fields)
    raise typer.Exit(state.exit_code)


@loop.command("status")
def status_command(
    run: LoopArgument = None, lake: shared.LakeOption = None, as_json: shared.JsonOption = False
) -> None:
    """Show a loop's attempts, and what to do next."""
    state, _, _ = _open_loop(run, lake)
    print_run_state(state, as_json)


@loop.command("stop")
def stop_command(
    run: LoopArgument = None, lake: shared.LakeOption = None, as_json: shared.JsonOption = False
) -> None:
    """Stop a loop. Its work is kept, and it can be resumed."""
    print_run_state(stop_loop(*_open_loop(run, lake)), as_json)


@loop.command("resume")
def resume_command(
    run: LoopArgument = None,
    attempts: Annotated[
        int | None, typer.Option(metavar="N", help="The new total of attempts, spent included.")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="N", help="The new total of minutes, spent included.")
    ] = None,
    tokens: Annotated[
        int | None, typer.Option(metavar="N", help="The new total of tokens, spent included.")
    ] = None,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="An instruction for all later prompts.")
    ] = None,
    retry: Annotated[
        list[int] | None,
        typer.Option(metavar="N", help="Give attempt N more pairs. Repeat it to combine attempts."),
    ] = None,
    yes: YesOption = False,
    background: BackgroundOption = False,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Continue a loop with the rest of its budget, or amend its contract.

    An amendment needs approval. It also applies to a loop that is running or has ended.
    """
    state, repository, selected_lake = _open_loop(run, lake)
    amendment = Amendment().with_options(
        attempts=attempts, minutes=minutes, tokens=tokens, note=note or None, retry=retry or None
    )
    if amendment.model_fields_set:
        approve = create_approval_prompt(yes, "Accept this amendment?")
        state = amend_loop(state, repository, selected_lake, amendment, approve)
        if state.status == "running":
            footer = "The amendment takes effect after the current attempt."
            print_run_state(state, as_json, footer=footer)
            return
    if background:
        state = resume_in_background(state, repository, selected_lake)
    else:
        with report_progress() as progress:
            state = resume_loop(state, repository, selected_lake, progress)
    print_run_state(state, as_json)
    raise typer.Exit(state.exit_code)


@loop.command("finish")
def finish_command(
    run: LoopArgument = None,
    yes: YesOption = False,
    split: Annotated[
        bool,
        typer.Option(
            "--split", help="Also give each independent change a branch, after measuring it alone."
        ),
    ] = False,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Preview the kept work, and on approval put it on a review branch with its receipt."""
    state, repository, selected_lake = _open_loop(run, lake)
    with report_progress("the same command") as progress:
        preview = preview_finish(state, repository, selected_lake, progress, split=split)
    state = preview.state
    lines = [line for attempt in preview.splits for line in render_attempt_lines(state, attempt)]
    text = "\n".join([preview.receipt, *(["Each change alone:", *lines, ""] if lines else [])])
    if preview.blockers:
        text += "\n".join(["", *(f"Blocker: {blocker}" for blocker in preview.blockers)])
        actions = list_next_actions(state)
        if not state.is_confirmation_inconclusive:  # otherwise this command again can help
            actions = [action for action in actions if action.command[2:3] != ("finish",)]
    elif state.status == "finished":
        actions = list_next_actions(state)
    elif create_approval_prompt(yes, "Make the review branch?")(text):
        preview = finish_loop(preview, repository, selected_lake)
        branches = (preview.state.branch, *preview.state.progress.split_branches)
        text = "\n".join(f"Branch: {branch}" for branch in branches)
        actions = list_next_actions(preview.state)
    else:
        text = "No branch was made."
        options = ("--split", "--yes") if split else ("--yes",)
        command = ("guardian", "loop", "finish", state.run.run_id[:8], *options)
        actions = [NextAction("Make the review branch", command)]
    document = preview.to_dict()
    if actions:
        document["next"] = str(shared.apply_lake_option(actions[0]))
    shared.print_result(document, text, as_json, actions)
    raise typer.Exit(1 if preview.blockers else 0)


def _open_project(lake: str | None) -> tuple[Repository, Lake, str | None]:
    """The user's repository and lake. Inside a working copy, also the id of that copy's loop."""
    directory = Path.cwd()
    run_id = None
    for parent in (directory, *directory.parents):
        if parent.parent.parts[-2:] == (".guardian", "runs"):
            run_id = parent.name
            directory = parent.parents[2]
            break
    repository = Repository.discover(directory)
    return repository, open_lake(resolve_lake_location(lake, directory)), run_id


def _open_loop(run: str | None, lake: str | None) -> tuple[SupervisedRunState, Repository, Lake]:
    repository, selected_lake, enclosing_run_id = _open_project(lake)
    return find_loop(repository, selected_lake, run or enclosing_run_id), repository, selected_lake
