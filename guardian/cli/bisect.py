"""bisect: name the commit that introduced a regression."""

from typing import Annotated

import typer

from guardian.cli import shared
lazy from guardian.workflows.comparison.bisect import bisect
lazy from guardian.workflows.comparison.bisection_report import (
    list_bisection_actions,
    render_bisection,
)

commands = typer.Typer()


@commands.command("bisect")
def bisect_command(
    good: Annotated[str, typer.Argument(metavar="GOOD", help="A revision before the regression.")],
    bad: Annotated[str, typer.Argument(metavar="BAD", help="A revision that has regressed.")],
    metric: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The metric to bisect. Default: the worst regression."),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="The change that regresses. Default: the policy's."),
    ] = None,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Find the first commit on which a metric regressed."""
    selected_lake = shared.open_selected_lake(lake)
    with shared.report_progress() as progress:
        bisection = bisect(
            good, bad, metric=metric, threshold=threshold, lake=selected_lake, progress=progress
        )
    shared.print_result(
        bisection.to_dict(), render_bisection(bisection), as_json, list_bisection_actions(bisection)
    )
    raise typer.Exit(3 if bisection.status == "inconclusive" else 0)
