"""compare and check: verdicts on result files."""

from pathlib import Path
from typing import Annotated, NoReturn

import typer

from guardian.cli import read_options, shared
lazy from guardian.config.loader import Config, load_local_config, read_directions
lazy from guardian.workflows.comparison.compare import (
    PreparedComparison,
    prepare_comparison,
    prepare_history_check,
)

commands = typer.Typer()

DirectionsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--direction",
        metavar="D",
        help="higher_is_worse or lower_is_worse, where neither the file nor the unit says. As "
        "NAME=D it sets one metric's direction, and may be repeated.",
    ),
]
DirectionsConfigOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A JSON file of {metric: direction}.")
]
MachineOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The machine, as named to `ingest`, whose history applies."),
]
TitleOption = Annotated[
    str | None,
    typer.Option(metavar="TEXT", help="The run's title. It supersedes earlier runs of that title."),
]
FailOnRegressionOption = Annotated[
    bool, typer.Option(help="Exit 1 on a regression. Missing evidence exits 3 either way.")
]


@commands.command("compare")
def compare_command(
    baseline: Annotated[Path, typer.Argument(help="The earlier result file or directory.")],
    current: Annotated[Path, typer.Argument(help="The result to judge.")],
    threshold: shared.ThresholdOption = None,
    direction: DirectionsOption = None,
    directions_config: DirectionsConfigOption = None,
    machine: MachineOption = None,
    across_machines: Annotated[
        bool, typer.Option("--across-machines", help="Give verdicts although the machines differ.")
    ] = False,
    title: TitleOption = None,
    column: read_options.ColumnOption = None,
    date_order: read_options.DateOrderOption = None,
    decimal_separator: read_options.DecimalSeparatorOption = None,
    explain: read_options.ExplainOption = False,
    report: shared.ReportOption = None,
    html_report: shared.HtmlReportOption = None,
    fail_on_regression: FailOnRegressionOption = True,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Judge one result file against another."""
    default_direction, directions = _parse_directions(direction, directions_config)
    config = load_local_config()
    policy = config.policy.with_options(
        threshold=threshold, direction=default_direction, across_machines=across_machines or None
    )
    formats = config.formats.apply_overrides(column, date_order, decimal_separator)
    prepared = prepare_comparison(
        baseline,
        current,
        Config(policy=policy, formats=formats),
        directions=directions,
        machine=machine,
        title=title,
        required_columns=read_options.list_column_patterns(column),
        lake=shared.open_selected_lake(lake),
    )
    _store_and_exit(prepared, explain, as_json, report, html_report, fail_on_regression)


@commands.command("check")
def check_command(
    result: Annotated[Path, typer.Argument(help="The result file or directory to judge.")],
    base: Annotated[
        str | None,
        typer.Option(
            metavar="BRANCH", help="Default: the remote's default branch, main or master."
        ),
    ] = None,
    threshold: shared.ThresholdOption = None,
    direction: DirectionsOption = None,
    directions_config: DirectionsConfigOption = None,
    machine: MachineOption = None,
    title: TitleOption = None,
    column: read_options.ColumnOption = None,
    date_order: read_options.DateOrderOption = None,
    decimal_separator: read_options.DecimalSeparatorOption = None,
    explain: read_options.ExplainOption = False,
    report: shared.ReportOption = None,
    html_report: shared.HtmlReportOption = None,
    fail_on_regression: FailOnRegressionOption = True,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Judge a new result file against the base branch's recent history."""
    default_direction, directions = _parse_directions(direction, directions_config)
    config = load_local_config()
    policy = config.policy.with_options(threshold=threshold, direction=default_direction)
    formats = config.formats.apply_overrides(column, date_order, decimal_separator)
    prepared = prepare_history_check(
        result,
        shared.open_selected_lake(lake),
        Config(policy=policy, formats=formats),
        directions=directions,
        machine=machine,
        base=base,
        title=title,
        required_columns=read_options.list_column_patterns(column),
    )
    _store_and_exit(prepared, explain, as_json, report, html_report, fail_on_regression)


def _parse_directions(
    arguments: list[str] | None, path: Path | None
) -> tuple[str | None, dict[str, str]]:
    """Return the default direction and the directions by metric name."""
    assignments = (argument.rpartition("=") for argument in arguments or ())
    directions = {name: direction for name, _, direction in assignments}
    default_direction = directions.pop("", None)
    return default_direction, (read_directions(path) if path else {}) | directions


def _store_and_exit(
    prepared: PreparedComparison,
    explain: bool,
    as_json: bool,
    report: Path | None,
    html_report: Path | None,
    fail_on_regression: bool,
) -> NoReturn:
    comparison = prepared.store()
    for explanation in prepared.explain_inputs() if explain else ():
        shared.print_content(read_options.render_explanation(explanation), as_json)
    shared.show_comparison(comparison, as_json, report, html_report)
    if comparison.exit_code == 1 and not fail_on_regression:
        raise typer.Exit(3 if comparison.get_metrics("missing", "inconclusive") else 0)
    raise typer.Exit(comparison.exit_code)
