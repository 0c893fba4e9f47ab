"""demo: see Guardian work, with no project, network or account."""

from pathlib import Path
from typing import Annotated

import typer

from guardian.cli import shared
from guardian.model.next_action import NextAction
lazy from guardian.dashboard.launcher import launch_dashboard
lazy from guardian.model.comparison import Comparison
lazy from guardian.rendering import terminal
lazy from guardian.workflows.demo.demo import run_demo
lazy from guardian.workflows.optimization import terminal_report

commands = typer.Typer()


@commands.command("demo")
def show_demo(
    dashboard: Annotated[bool, typer.Option(help="Open the dashboard afterwards.")] = True,
    lake: Annotated[
        str | None, typer.Option(metavar="PATH", help="Default: a fresh one in .guardian/demo.")
    ] = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Gate and repair a real slowdown in a small repository, and replay the scenarios."""

    def show_gate(comparison: Comparison) -> None:
        shared.clear_progress()
        shared.print_content(terminal.render_comparison(comparison), as_json)
        message = "\nA scripted agent tries a shortcut, then a repair. Guardian judges each.\n"
        shared.print_content(message, as_json)

    shared.print_content("A branch makes a function ignore letter case. Is it slower?\n", as_json)
    with shared.report_progress() as progress:
        result = run_demo(Path.cwd(), lake, progress, show_gate)
    shared.print_content(terminal_report.render_run_state(result.repair_state), as_json)
    document = {
        "run_id": result.comparison.run_id,
        "gate": result.comparison.to_dict(),
        "repair": result.repair_state.to_dict(),
        "scenarios": result.scenario_titles,
        "project": result.project_root,
        "handoff": result.handoff_directory,
        "lake": result.lake.location,
    }
    summary = f"\nProject:       {result.project_root}\nHandoff files: {result.handoff_directory}"
    description = f"See the flame graph, and {len(result.scenario_titles)} scenarios"
    actions = [NextAction(description, ("guardian", "dashboard")).with_lake(result.lake.location)]
    if not result.is_successful:
        actions = [NextAction("The demo did not go as intended. Check", ("guardian", "doctor"))]
    shared.print_result(document, summary, as_json, actions)
    if not result.is_successful:
        raise typer.Exit(1)
    if dashboard and not as_json:
        launch_dashboard(result.lake, result.project_root)
