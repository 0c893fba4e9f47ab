"""init, doctor and comment: setting up the gate, locally and on GitHub."""

import os
from pathlib import Path
from typing import Annotated

import typer

from guardian.cli import shared
from guardian.model.errors import GuardianError
lazy from guardian.workflows.project import init
lazy from guardian.workflows.project.comment import post_comment
lazy from guardian.workflows.project.doctor import run_diagnostics

commands = typer.Typer()


@commands.command("init")
def init_command(
    command: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[-- COMMAND...]", help="The benchmark. Default: detect the suites."
        ),
    ] = None,
    harness: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH",
            help="A file or directory that defines COMMAND's benchmark, from the repository's "
            "root. Repeatable. Default: inferred.",
        ),
    ] = None,
    no_harness: Annotated[
        bool, typer.Option("--no-harness", help="All files that COMMAND names are measured code.")
    ] = False,
    install: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE",
            help="Where workflows get Guardian, such as git+https://HOST/PATH@COMMIT. "
            "Default: the address that this copy was installed from.",
        ),
    ] = None,
    calibrate: Annotated[
        bool,
        typer.Option("--calibrate", help="Run the benchmarks for 30 s to choose the threshold."),
    ] = False,
    history: Annotated[
        bool, typer.Option("--history", help="Also write a workflow that measures each push.")
    ] = False,
    lake: Annotated[
        str | None, typer.Option(metavar="PATH", help="The lake to name in guardian.toml.")
    ] = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Write a guardian.toml and GitHub workflows for this project. No file is overwritten."""
    if harness and no_harness:
        raise GuardianError("--harness and --no-harness contradict each other. Give one.")
    with shared.report_progress() as progress:
        result = init.initialize_project(
            Path.cwd(),
            command or (),
            harness=() if no_harness else harness or None,
            install=install,
            lake=lake,
            history=history,
            calibrate=calibrate,
            progress=progress,
        )
    lines = [
        *(f"Wrote {name}" for name in result.written),
        *(f"Kept {name}, which exists" for name in result.kept),
        *result.notes,
    ]
    shared.print_result(
        result.to_dict(), "\n".join(lines), as_json, next_actions=[init.NEXT_ACTION]
    )


@commands.command("doctor")
def doctor_command(
    max_seconds: Annotated[float, typer.Option(help="Time budget for measuring noise.")] = 30,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Check what replay, measuring and live agents need, and forecast a threshold."""
    with shared.report_progress() as progress:
        result = run_diagnostics(Path.cwd(), lake, max_seconds, progress)
    lines = []
    for capability in result.needs:
        lines.append(f"{capability.title}: {'ready' if capability.ready else 'not ready'}")
        for diagnostic in capability.items:
            lines.append(f"  {diagnostic.state:<8}{diagnostic.text}".replace("\n", "\n" + " " * 10))
    shared.print_result(result.to_dict(), "\n".join(lines), as_json)
    raise typer.Exit(2 if result.is_broken else 0)


@commands.command("comment")
def comment_command(
    lake: Annotated[str | None, typer.Option(hidden=True)] = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Post a gate's verdict on its pull request. The workflow that `init` writes runs this."""
    result = post_comment(os.environ)
    shared.print_result(result.to_dict(), result.message, as_json)
