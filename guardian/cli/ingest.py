"""The `guardian ingest` command."""

from pathlib import Path
from typing import Annotated

import typer

from guardian.cli import read_options, shared
lazy from guardian.config.loader import load_local_config
lazy from guardian.workflows.ingest import LedgerGoal, ResultLabels, ingest

commands = typer.Typer()


@commands.command("ingest")
def ingest_files(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files and directories.")],
    commit: Annotated[
        str | None, typer.Option(metavar="REV", help="Default: the file's own, else HEAD.")
    ] = None,
    branch: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the file's own, else from git.")
    ] = None,
    machine: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the file's own, else unknown.")
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(metavar="ISO", help="In UTC. Default: the commit's, else the file's own."),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A ledger's goal. Default: its first numeric column."),
    ] = None,
    direction: Annotated[
        str | None,
        typer.Option(metavar="D", help="higher_is_worse or lower_is_worse, for a ledger's goal."),
    ] = None,
    column: read_options.ColumnOption = None,
    date_order: read_options.DateOrderOption = None,
    decimal_separator: read_options.DecimalSeparatorOption = None,
    explain: read_options.ExplainOption = False,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Store existing result files and ledgers. Repeating it adds nothing."""
    summary = ingest(
        paths,
        shared.open_selected_lake(lake),
        ResultLabels().with_options(commit=commit, branch=branch, machine=machine, time=time),
        LedgerGoal().with_options(metric=metric, direction=direction),
        options=load_local_config().formats.apply_overrides(column, date_order, decimal_separator),
        required_columns=read_options.list_column_patterns(column),
        explain=explain,
    )
    for explanation in summary.explanations:
        shared.print_content(read_options.render_explanation(explanation), as_json)
    shared.print_result(summary.to_dict(), summary.describe(), as_json, summary.list_next_actions())
    for file in summary.unreadable:
        shared.print_content(f"Error: {file.reason}", as_json=True)
    raise typer.Exit(2 if summary.unreadable else 0)
