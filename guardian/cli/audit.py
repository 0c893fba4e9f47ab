"""audit: check the gains that an agent claims."""

from pathlib import Path
from typing import Annotated

import typer

from guardian.cli import shared
from guardian.model.units import Direction
lazy from guardian.rendering import sections
lazy from guardian.workflows.audit.audit import run_audit
lazy from guardian.workflows.audit.records import Audit
lazy from guardian.workflows.audit.report import build_audit_sections, list_audit_actions

commands = typer.Typer()


@commands.command("audit")
def audit_command(
    run: shared.RunArgument,
    measure: Annotated[
        bool | None,
        typer.Option(
            "--measure/--no-measure",
            help="Remeasure the kept commits. Default: if the repository has them, and a "
            "benchmark in guardian.toml.",
        ),
    ] = None,
    repository: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The repository with the commits. Default: the current one."
        ),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The benchmark's name for the ledger's metric."),
    ] = None,
    direction: Annotated[
        Direction | None, typer.Option(help="The metric's direction, if the ledger states none.")
    ] = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="The metric has no noise, so any gain counts.")
    ] = False,
    report: shared.ReportOption = None,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Say which of a ledger's claimed gains are real, and which are noise."""
    with shared.report_progress() as progress:
        audit_run = run_audit(
            shared.open_selected_lake(lake),
            run,
            measure=measure,
            repository=repository,
            metric=metric,
            direction=direction,
            exact=exact,
            progress=progress,
        )
    audit = Audit.from_run(audit_run)
    report_sections = build_audit_sections(audit)
    if report:
        shared.write_file(report, sections.render_markdown_sections(report_sections))
    shared.print_result(
        {"run_id": audit_run.run_id, **audit.to_dict()},
        sections.render_terminal_sections(report_sections),
        as_json,
        list_audit_actions(audit),
    )
