"""history: results over time."""

from typing import Annotated

import typer

from guardian.cli import shared
lazy from guardian.config.loader import load_local_config
lazy from guardian.model.next_action import NextAction
lazy from guardian.model.run import Run
lazy from guardian.rendering import sections
lazy from guardian.workflows.history import History, history
lazy from guardian.workflows.history.actions import (
    create_undo_action,
    list_exclusions,
    list_history_actions,
)
lazy from guardian.workflows.history.annotate import accept_change_points, alias_metric, exclude_run
lazy from guardian.workflows.history.backfill import backfill
lazy from guardian.workflows.history.backfill_report import build_backfill_section
lazy from guardian.workflows.history.paired_series import PAIRED_MACHINE
lazy from guardian.workflows.history.release import build_release_sections, summarize_release
lazy from guardian.workflows.history.report import render_history
lazy from guardian.workflows.history.stored_comparison import compare_stored

commands = typer.Typer()
subcommands = typer.Typer(invoke_without_command=True)
commands.add_typer(subcommands, name="history")

MetricOption = Annotated[
    str | None, typer.Option(metavar="PATTERN", help="Only this metric; `*` and `?` are wildcards.")
]
MachineOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Only this machine; '' is the unknown one.")
]
BranchOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Only this branch; '' is the unknown one.")
]
ReasonOption = Annotated[
    str, typer.Option(metavar="TEXT", help="Why. It is stored with the annotation.")
]
# The filters of `history` that each subcommand takes over when they precede its name.
_INHERITED_FILTERS = {"accept": ("metric", "machine", "branch"), "compare": ("machine",)}


@subcommands.callback()
def history_command(
    context: typer.Context,
    metric: MetricOption = None,
    machine: MachineOption = None,
    branch: BranchOption = None,
    last: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Only the newest N commits.")
    ] = None,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Show each metric's trend, steps and slow drift, worst first."""
    if subcommand := context.invoked_subcommand:
        options = {"metric": metric, "machine": machine, "branch": branch, "last": last}
        filters = {name: value for name, value in options.items() if value is not None}
        for name in filters.keys() - _INHERITED_FILTERS.get(subcommand, ()):
            raise typer.BadParameter(f"--{name} does not apply to `history {subcommand}`.")
        context.default_map = {subcommand: filters | {"lake": lake, "as_json": as_json}}
        return
    selected_lake = shared.open_selected_lake(lake)
    result = history(selected_lake, metric, machine, branch, last, load_local_config().policy)
    exclusions = list_exclusions(selected_lake) if result.notes else []
    content = render_history(result, exclusions, shared.apply_lake_option)
    document = result.to_dict() if as_json else None
    shared.print_result(document, content, as_json, _list_next_actions(result))


@subcommands.command("backfill")
def backfill_command(
    revision_range: Annotated[
        str, typer.Argument(metavar="RANGE", help="OLD..NEW, or one revision for all before it.")
    ],
    max_commits: Annotated[
        int | None,
        typer.Option(metavar="N", help="Measure at most N of its commits. Default: as needed."),
    ] = None,
    threshold: Annotated[
        float, typer.Option(metavar="PERCENT", help="The smallest step to find.")
    ] = 2,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Measure past commits in pairs, and name those at which a metric changed."""
    selected_lake = shared.open_selected_lake(lake)
    with shared.report_progress() as progress:
        result = backfill(
            revision_range,
            selected_lake,
            max_commits=max_commits,
            threshold=threshold,
            progress=progress,
        )
    shared.print_content(
        sections.render_terminal_sections([build_backfill_section(result)]), as_json
    )
    shared.print_content("", as_json)
    policy = load_local_config().policy
    paired = history(selected_lake, None, PAIRED_MACHINE, result.branch or "", policy=policy)
    content = render_history(paired._replace(notes=()), (), shared.apply_lake_option)
    shared.print_result(result.to_dict() | paired.to_dict(), content, as_json)


@subcommands.command("compare")
def compare_command(
    baseline: Annotated[str, typer.Argument(help="A revision, a commit id or a run id.")],
    current: Annotated[str, typer.Argument(help="Likewise.")],
    machine: MachineOption = None,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Compare two commits or runs by their stored results."""
    policy = load_local_config().policy
    comparison = compare_stored(shared.open_selected_lake(lake), baseline, current, policy, machine)
    shared.show_comparison(comparison, as_json)
    raise typer.Exit(comparison.exit_code)


@subcommands.command("release")
def release_command(
    since: Annotated[
        str | None, typer.Argument(help="A revision. Default: the last tag on the base branch.")
    ] = None,
    report: shared.ReportOption = None,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Summarize what moved since a tag, with each cause where it is known."""
    summary = summarize_release(shared.open_selected_lake(lake), since, load_local_config().policy)
    report_sections = build_release_sections(summary)
    if report:
        shared.write_file(report, sections.render_markdown_sections(report_sections))
    content = sections.render_terminal_sections(report_sections)
    shared.print_result(summary.to_dict(), content, as_json)


@subcommands.command("exclude")
def exclude_command(
    run: shared.RunArgument,
    reason: ReasonOption = "",
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Omit a bad run from history, or undo an annotation."""
    _print_annotation(exclude_run(shared.open_selected_lake(lake), run, reason), as_json)


@subcommands.command("accept")
def accept_command(
    commit: Annotated[str, typer.Argument(help="The last commit of the step's range, or its run.")],
    reason: ReasonOption,
    metric: MetricOption = None,
    machine: MachineOption = None,
    branch: BranchOption = None,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Mark the steps at a commit as intended."""
    selected_lake = shared.open_selected_lake(lake)
    run = accept_change_points(selected_lake, commit, reason, metric, machine, branch)
    _print_annotation(run, as_json)


@subcommands.command("alias")
def alias_command(
    old: Annotated[str, typer.Argument(help="The former name, or a prefix and `*`.")],
    new: Annotated[str, typer.Argument(help="The current name, likewise.")],
    reason: ReasonOption = "",
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Continue a renamed metric's history under its new name."""
    _print_annotation(alias_metric(shared.open_selected_lake(lake), old, new, reason), as_json)


def _list_next_actions(result: History) -> list[NextAction]:
    """The report already shows each step's bisect command, so only the last action is added."""
    if result.series.is_empty():
        return [NextAction("Check the filters, or add results with `guardian ingest`.")]
    return list_history_actions(result)[-1:]


def _print_annotation(run: Run, as_json: bool) -> None:
    document = {"run_id": run.run_id, **run.detail}
    shared.print_result(document, f"{run.title}.", as_json, [create_undo_action(run.run_id)])
