"""dashboard, export and serve: ways to look at the evidence."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from guardian.cli import shared
from guardian.model.errors import GuardianError
lazy from guardian.config.loader import find_project_root
lazy from guardian.dashboard.api import serve_api
lazy from guardian.dashboard.launcher import launch_dashboard
lazy from guardian.dashboard.snapshot import export_snapshot

commands = typer.Typer()


@commands.command("dashboard")
def open_dashboard(
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, metavar="N", help="Default: the first free one from 8501."),
    ] = None,
    lake: shared.LakeOption = None,
) -> None:
    """Browse the lake in a local web app."""
    launch_dashboard(shared.open_selected_lake(lake), find_project_root(), port)


@commands.command("export")
def write_snapshot(
    output: Annotated[Path, typer.Option(metavar="FILE.html", help="Where the snapshot goes.")],
    run: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN]",
            help="A run id, a prefix or `latest`. Without one: the lake's overview and history.",
        ),
    ] = None,
    include_private: Annotated[
        bool,
        typer.Option(
            "--include-private", help="Keep home paths, variables, prompts and agent transcripts."
        ),
    ] = False,
    lake: shared.LakeOption = None,
    as_json: shared.JsonOption = False,
) -> None:
    """Write a run, or the whole lake, as one HTML file that opens offline."""
    page = export_snapshot(
        shared.open_selected_lake(lake), run, include_private, find_project_root()
    )
    shared.write_file(output, page)
    shared.print_result({"output": str(output)}, f"Wrote {output}", as_json)


@commands.command("serve")
def start_api_server(
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="On loopback.")] = 8000,
) -> None:
    """Answer POST /api/analyze on this machine. Needs the `serve` extra."""
    if not find_spec("fastapi"):
        raise GuardianError(
            "`guardian serve` needs FastAPI. Install it: pip install fastapi uvicorn"
        )
    serve_api(port)
