"""The commands `gate` and `handoff`."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from guardian.cli import shared
from guardian.model.errors import GuardianError
lazy from guardian.model.comparison import Comparison
lazy from guardian.workflows.comparison.gate import gate
lazy from guardian.workflows.comparison.handoff import export_handoff_files
lazy from guardian.workflows.comparison.handoff_files import write_handoff_files

commands = typer.Typer()


@commands.command("gate")
def run_gate_command(
    base: shared.BaseOption = None,
    head: Annotated[
        str | None, typer.Option(metavar="REV", help="Default: your working tree.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Use this file in place of the base's guardian.toml."),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Use this in place of the policy's threshold."),
    ] = None,
    metric_patterns: Annotated[
        list[str] | None,
        typer.Option("--filter", metavar="GLOB", help="Judge only matching metrics. Repeatable."),
    ] = None,
    schedule: shared.ScheduleOption = None,
    max_seconds: Annotated[float | None, typer.Option(help="Time budget for measuring.")] = None,
    report: shared.ReportOption = None,
    html_report: shared.HtmlReportOption = None,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Measure a change against its base, and say whether it is ready."""
    selected_lake = shared.open_selected_lake(lake)
    with ExitStack() as progress_display:

        def show_result(comparison: Comparison) -> None:
            progress_display.close()
            shared.show_comparison(comparison, as_json, report, html_report)

        comparison = gate(
            base,
            head,
            lake=selected_lake,
            config=config,
            threshold=threshold,
            metric_patterns=metric_patterns or (),
            schedule=schedule,
            max_seconds=max_seconds,
            progress=progress_display.enter_context(shared.report_progress()),
            on_result=show_result,
        )
    # A job's log is stored outside the lake, so it can later prove that a commit was dropped.
    if os.environ.get("CI"):
        with suppress(GuardianError):
            shared.print_content(f"Lake checkpoint: {selected_lake.checkpoint()}", as_json)
    raise typer.Exit(comparison.exit_code)


@commands.command("handoff")
def run_handoff_command(
    run: shared.RunArgument,
    output_dir: Annotated[Path, typer.Option(metavar="DIR", help="The directory to write to.")],
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Write a run's contract, goal and reports for a person, an agent or CI."""
    paths = write_handoff_files(
        export_handoff_files(shared.open_selected_lake(lake), run), output_dir
    )
    text = f"Wrote {len(paths)} files. Start with {paths[0]}"
    shared.print_result({"files": [str(path) for path in paths]}, text, as_json)
