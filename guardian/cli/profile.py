"""The `guardian profile` command."""

from typing import Annotated

import typer
lazy from rich.console import Group, RenderableType

from guardian.cli import shared
from guardian.model.next_action import NextAction
from guardian.model.text import format_count
lazy from guardian.rendering.terminal import create_table, create_text
lazy from guardian.workflows.comparison.profile import ProfileReport, profile_revision

commands = typer.Typer()


@commands.command("profile")
def run_profile_command(
    revision: Annotated[str | None, typer.Argument(help="Default: your working tree.")] = None,
    metric_patterns: Annotated[
        list[str] | None,
        typer.Option("--filter", metavar="GLOB", help="Only matching benchmarks. Repeatable."),
    ] = None,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Show where the benchmarks of one revision spend their time."""
    selected_lake = shared.open_selected_lake(lake)
    with shared.report_progress() as progress:
        report = profile_revision(
            revision, metric_patterns or (), lake=selected_lake, progress=progress
        )
    command = ("guardian", "export", report.run_id[:8], "--output", "profile.html")
    actions = [NextAction("Save the flame graph", command)]
    shared.print_result(report.to_dict(), _render_report(report), as_json, actions)


def _render_report(report: ProfileReport) -> RenderableType:
    parts: list[RenderableType] = []
    for profile in report.benchmarks:
        basis = (
            format_count(profile.sample_count, "sample") if profile.sample_count else profile.unit
        )
        rows = [
            [f"{f.self_percent:.1f}%", f"{f.total_percent:.1f}%", f.function, f"{f.file}:{f.line}"]
            for f in profile.functions
        ]
        parts.append(create_text(f"{profile.name} ({basis})", style="bold"))
        parts += [create_table(["Self", "Total", "Function", "Location"], rows, (2, 3)), ""]
    return Group(
        *parts, *(create_text(line) for note in report.notes for line in note.splitlines())
    )
