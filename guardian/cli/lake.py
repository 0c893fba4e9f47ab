"""The `guardian lake` commands."""

import sys
from typing import Annotated

import typer

from guardian.cli import shared
from guardian.model.errors import GuardianError
from guardian.model.text import escape_control_characters, format_count
lazy from guardian.rendering import query_table

commands = typer.Typer(name="lake", help="Query and maintain the lake.", no_args_is_help=True)
_DEFAULT_ROW_LIMIT = 1000


@commands.command("sql")
def run_query(
    query: Annotated[
        str, typer.Argument(help="One SELECT over the views that `guardian lake schema` lists.")
    ],
    limit: Annotated[
        int | None,
        typer.Option(min=0, metavar="ROWS", help="Row limit. Default: 1,000, or none with --json."),
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(min=0.01, metavar="SECONDS", help="Time limit. Default: none.")
    ] = None,
    location: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Run a read-only query in DuckDB's SQL."""
    lake = shared.open_selected_lake(location)
    if as_json:
        print(query_table.to_json(lake.sql(query, limit=limit, timeout=timeout)))
    else:
        row_limit = _DEFAULT_ROW_LIMIT if limit is None else limit
        rows = lake.sql(query, limit=row_limit + 1, timeout=timeout)
        shared.print_content(query_table.to_text(rows, row_limit))


@commands.command("schema")
def show_schema(location: shared.LakeOption = None, as_json: shared.JsonOption = False) -> None:
    """List the views that a query can use, and their columns."""
    views = shared.open_selected_lake(location).schema()
    lines = (f"{view}: {', '.join(columns)}" for view, columns in views.items())
    shared.print_result(views, "\n".join(lines), as_json)


@commands.command("files")
def list_files(
    table: Annotated[
        str, typer.Argument(help="runs, attempts, measurements, summaries or profiles.")
    ],
    location: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """List a table's Parquet files, for Spark and other engines."""
    lake = shared.open_selected_lake(location)
    lake.require_exists()
    paths = lake.files(table)
    shared.print_result(paths, "\n".join(paths), as_json)


@commands.command("verify")
def verify_lake(
    checkpoint: Annotated[
        str | None,
        typer.Option(metavar="N:HASH", help="An earlier checkpoint that the log must still hold."),
    ] = None,
    location: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Verify the log, and every file and row against it. Exits 1 on corruption."""
    lake = shared.open_selected_lake(location)
    if checkpoint is None:
        lake.require_exists()
    result = lake.verify(checkpoint)
    if result.ok:
        counts = [(result.commits, "commit"), (result.rows, "row"), (result.blobs, "blob")]
        if result.purged_runs:
            counts.append((len(result.purged_runs), "purged run"))
        lines = [f"The lake is intact: {', '.join(format_count(*count) for count in counts)}."]
        if result.checkpoint:
            lines.append(f"Checkpoint: {result.checkpoint}")
    else:
        lines = [
            f"The lake at {lake.location} is corrupt:",
            *(f"  {problem.file} {problem.fault}" for problem in result.problems),
            "Next: restore these files from a copy of the lake.",
        ]
    shared.print_result(result.to_dict(), "\n".join(lines), as_json)
    raise typer.Exit(0 if result.ok else 1)


@commands.command("compact")
def compact_lake(location: shared.LakeOption = None, as_json: shared.JsonOption = False) -> None:
    """Combine small files now. Guardian also does this automatically."""
    lake = shared.open_selected_lake(location)
    removed, added = lake.compact()
    message = f"Compacted {removed:,} files into {added:,}." if removed else "Nothing to compact."
    document = {"removed": removed, "added": added, "checkpoint": lake.checkpoint()}
    shared.print_result(document, message, as_json)


@commands.command("merge")
def merge_lakes(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Lakes to read: directories or s3://.")
    ],
    location: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Copy the runs of other lakes. Order and repetition make no difference."""
    lake = shared.open_selected_lake(location)
    run_count = lake.merge(*sources)
    message = f"Merged {format_count(run_count, 'run')} into {lake.location}."
    document = {"runs": run_count, "checkpoint": lake.checkpoint()}
    shared.print_result(document, message if run_count else "Nothing new to merge.", as_json)


@commands.command("purge")
def purge_runs(
    references: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Run ids, unique prefixes, or `latest`.")
    ],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
    location: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Delete runs permanently, with the files that no other run shares."""
    lake = shared.open_selected_lake(location)
    lake.require_exists()
    run_ids = sorted({lake.resolve_run_id(item, include_purged=True) for item in references})
    if not yes:
        query = "SELECT run_id, kind, title FROM runs WHERE list_contains(?, run_id) ORDER BY 1"
        for row in lake.sql(query, [run_ids]).rows():
            print(escape_control_characters("  ".join(row)), file=sys.stderr)
        question = f"Permanently delete {format_count(len(run_ids), 'run')} from {lake.location}?"
        if not (sys.stdin.isatty() and typer.confirm(question, err=True)):
            raise GuardianError("Nothing was deleted. To confirm without a prompt, add --yes.")
    summary = lake.purge(*run_ids)
    message = (
        f"Purged {format_count(len(summary.runs), 'run')}: "
        f"{format_count(summary.rows, 'row')} and {format_count(summary.blobs, 'blob')} deleted."
    )
    if summary.shared_blobs:
        message += f" Kept {format_count(summary.shared_blobs, 'blob')} that other runs share."
    shared.print_result(summary.to_dict() | {"checkpoint": lake.checkpoint()}, message, as_json)
