"""ab: a verdict on two commands."""

from pathlib import Path
from typing import Annotated

import typer

from guardian.cli import shared
lazy from guardian.config.benchmark import SamplingLimits
lazy from guardian.config.policy import Policy
lazy from guardian.workflows.comparison.live import compare_commands

commands = typer.Typer()


@commands.command("ab")
def run_ab(
    baseline: Annotated[str, typer.Argument(metavar="COMMAND_A", help="The baseline.")],
    current: Annotated[str, typer.Argument(metavar="COMMAND_B", help="The command to judge.")],
    threshold: shared.ThresholdOption = None,
    direction: Annotated[
        str | None,
        typer.Option(metavar="D", help="higher_is_worse or lower_is_worse, where no unit says."),
    ] = None,
    schedule: shared.ScheduleOption = None,
    min_pairs: Annotated[int | None, typer.Option(help="Measure at least this many pairs.")] = None,
    max_pairs: Annotated[
        int | None, typer.Option(help="Give up after this many. Default: 200.")
    ] = None,
    max_seconds: Annotated[float | None, typer.Option(help="Give up after this long.")] = None,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds that one run may take.")] = 600,
    seed: Annotated[int | None, typer.Option(help="Repeats the orders and seeds of a run.")] = None,
    report: shared.ReportOption = None,
    html_report: shared.HtmlReportOption = None,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Measure two commands in pairs, and judge the second against the first."""
    policy = Policy().apply_overrides(threshold, direction)
    limits = SamplingLimits().with_options(
        min_pairs=min_pairs, max_pairs=max_pairs, max_seconds=max_seconds, schedule=schedule
    )
    opened = shared.open_selected_lake(lake)
    with shared.report_progress() as progress:
        comparison = compare_commands(
            baseline, current, policy, limits, Path.cwd(), timeout, opened, progress, seed
        )
    shared.show_comparison(comparison, as_json, report, html_report)
    raise typer.Exit(comparison.exit_code)
