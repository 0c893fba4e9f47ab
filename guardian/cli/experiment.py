"""experiment: does some context, prompt, model or agent really help?"""

import re
from pathlib import Path
from typing import Annotated
lazy import shlex

import typer

from guardian.cli import shared
from guardian.model.errors import GuardianError
from guardian.model.text import format_count
lazy from guardian.config.loader import create_state_directory, find_project_root
lazy from guardian.rendering import sections
lazy from guardian.workflows.experiment.analysis import analyze_experiment
lazy from guardian.workflows.experiment.pack import ExperimentEvidence, verify_pack, write_pack
lazy from guardian.workflows.experiment.plan import (
    create_plan,
    load_conditions,
    load_tasks,
)
lazy from guardian.workflows.experiment.preflight import check_prerequisites
lazy from guardian.workflows.experiment.report import build_report_sections
lazy from guardian.workflows.experiment.run import ExperimentLimits, run_experiment
lazy from guardian.workflows.experiment.schema import GatePolicy
lazy from guardian.workflows.experiment.threshold_check import check_thresholds

commands = typer.Typer(
    name="experiment",
    help="Run the same tasks under several conditions, and compare them in pairs.",
    no_args_is_help=True,
)
TasksArgument = Annotated[
    list[Path], typer.Argument(metavar="TASK...", help="Task files, YAML or JSON.")
]
ConditionsOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The conditions. Default: raw against sigmap.")
]
RepositoryOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Replaces the tasks' `repository`.")
]


@commands.command("validate")
def validate_experiment(
    tasks: TasksArgument,
    conditions: ConditionsOption = None,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Check task files, and show what they would run."""
    loaded_tasks = load_tasks(tasks)
    loaded_conditions = load_conditions(conditions)
    lines = [
        f"{name}: valid. {format_count(task.repetitions, 'pair')} at {task.revision}, tested by "
        f"`{shlex.join(task.test_command)}`\n  {task.prompt.strip()}"
        for name, task in loaded_tasks.items()
    ]
    document = {
        "valid": True,
        "tasks": [{"id": name, **task.to_dict()} for name, task in loaded_tasks.items()],
        "conditions": {name: condition.to_dict() for name, condition in loaded_conditions.items()},
    }
    shared.print_result(
        document, "\n".join([*lines, f"Conditions: {', '.join(loaded_conditions)}"]), as_json
    )


@commands.command("preflight")
def preflight_experiment(
    tasks: TasksArgument,
    conditions: ConditionsOption = None,
    repository: RepositoryOption = None,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Check revisions, programs, set-up and baseline tests. It spends no tokens."""
    plan = create_plan(tasks, conditions, project_root=find_project_root(), repository=repository)
    with shared.report_progress() as progress:
        warnings = check_prerequisites(plan, shared.open_selected_lake(lake), progress)
    count = len(plan.schedule_trials())
    ready = f"Ready to make {format_count(count, 'attempt')}. Next: guardian experiment run"
    document = {"ready": True, "attempts": count, "warnings": warnings}
    shared.print_result(document, "\n".join([*(f"Warning: {w}" for w in warnings), ready]), as_json)


@commands.command("run")
def start_experiment(
    tasks: TasksArgument,
    conditions: ConditionsOption = None,
    name: Annotated[
        str | None, typer.Option(help="The experiment's name. A new one starts it afresh.")
    ] = None,
    repository: RepositoryOption = None,
    model: Annotated[str | None, typer.Option(help="For conditions that name no agent.")] = None,
    repetitions: Annotated[int | None, typer.Option(min=1, help="Pairs for each task.")] = None,
    shard: Annotated[str, typer.Option(metavar="I/N", help="Run this shard of the pairs.")] = "1/1",
    max_attempts: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
    max_minutes: Annotated[
        float | None, typer.Option(min=0.001, help="Start no attempt after this time.")
    ] = None,
    max_tokens: Annotated[
        int | None,
        typer.Option(min=1, help="Start no attempt after this many. Default: [budget] tokens."),
    ] = None,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Run an experiment. The same command resumes it, and the limits apply to each call."""
    shard_match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", shard)
    if not shard_match or not 1 <= int(shard_match[1]) <= int(shard_match[2]):
        raise GuardianError(f"--shard is {shard!r}. Give one from 1/N to N/N, such as 2/3.")
    plan = create_plan(
        tasks,
        conditions,
        project_root=find_project_root(),
        name=name,
        repository=repository,
        model=model,
        repetitions=repetitions,
    )
    selected_lake = shared.open_selected_lake(lake)
    limits = ExperimentLimits(max_attempts, max_minutes, max_tokens)
    with shared.report_progress() as progress:
        result = run_experiment(
            plan, selected_lake, limits, (int(shard_match[1]), int(shard_match[2])), progress
        )
    analysis = analyze_experiment(*ExperimentEvidence.from_lake(selected_lake, result.run_id))
    lines = [f"Warning: {warning}" for warning in result.warnings]
    lines += [f"{result.stopped} Run the same command to resume."] if result.stopped else []
    title = (
        f"Run {result.run_id[:8]}: {result.finished} of {result.planned} attempts, {result.new} new"
    )
    report_sections = [*build_report_sections([analysis]), sections.Section(title, lines=lines)]
    shared.print_result(
        result.to_dict() | {"report": analysis.to_dict()},
        sections.render_terminal_sections(report_sections),
        as_json,
    )
    raise typer.Exit(3 if result.stopped else 0)


@commands.command("report")
def report_experiment(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="One experiment, or several side by side.")
    ],
    report: shared.ReportOption = None,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Show correctness, cost, medians and failures. The same lake gives the same bytes."""
    selected_lake = shared.open_selected_lake(lake)
    analyses = [
        analyze_experiment(*ExperimentEvidence.from_lake(selected_lake, run)) for run in runs
    ]
    report_sections = build_report_sections(analyses)
    documents = [analysis.to_dict() for analysis in analyses]
    if report:
        shared.write_file(report, sections.render_markdown_sections(report_sections))
    document = {"experiments": documents} if runs[1:] else documents[0]
    shared.print_result(document, sections.render_terminal_sections(report_sections), as_json)


@commands.command("gate")
def gate_experiment(
    run: shared.RunArgument,
    policy: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Default: each condition passes where the control does."),
    ] = None,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Check every pair against thresholds. Exits 1 for a violation, and 3 for missing evidence."""
    evidence = ExperimentEvidence.from_lake(shared.open_selected_lake(lake), run)
    result = check_thresholds(*evidence, GatePolicy.load(policy) if policy else None)
    verdict = {0: "Passed", 1: "Failed", 3: "Not decided"}[result.exit_code]
    lines = [
        f"{verdict}: {format_count(result.pairs, 'pair')} under the policy {result.policy_id}. "
        f"{result.label}",
        *(f"Broken: {text}" for text in result.violations),
        *(f"Missing: {text}" for text in result.missing),
    ]
    shared.print_result(result.to_dict(), "\n".join(lines), as_json)
    raise typer.Exit(result.exit_code)


@commands.command("pack")
def pack_experiment(
    run: shared.RunArgument,
    output_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: a directory in .guardian/packs.")
    ] = None,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Write the tasks, evidence, report, digests and provenance as a portable directory."""
    selected_lake = shared.open_selected_lake(lake)
    run_id = selected_lake.run(run).run_id
    directory = output_dir or create_state_directory() / "packs" / run_id
    digest = write_pack(selected_lake, run_id, directory)
    text = f"Wrote {directory}, with the digest {digest}.\n"
    text += "Check it with: guardian experiment verify DIR"
    shared.print_result({"run_id": run_id, "path": str(directory), "digest": digest}, text, as_json)


@commands.command("verify")
def verify_experiment(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A replication pack.")],
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Check a pack and replay its report, with no agent, git or network."""
    result = verify_pack(directory)
    title = "The pack is intact" if result.ok else "The pack fails verification"
    summary = sections.Section(title, lines=result.problems or [f"Its digest is {result.digest}."])
    report_sections = build_report_sections([result.analysis] if result.analysis else [])
    shared.print_result(
        result.to_dict(), sections.render_terminal_sections([*report_sections, summary]), as_json
    )
    raise typer.Exit(0 if result.ok else 1)
