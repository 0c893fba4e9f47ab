"""Options and output that commands have in common."""

import json
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, Literal
lazy import shutil

import typer
lazy from rich.console import Console, RenderableType

from guardian.model.errors import GuardianError
from guardian.model.next_action import NextAction
from guardian.model.progress import ProgressCallback, ProgressEvent
from guardian.model.text import escape_control_characters, escape_multiline_text
lazy from guardian.config.loader import resolve_lake_location
lazy from guardian.lake import Lake, open_lake
lazy from guardian.model.comparison import Comparison
lazy from guardian.rendering import comparison_text, terminal
lazy from guardian.rendering.html import to_html
lazy from guardian.workflows.comparison import markdown_report

_LOG_INTERVAL_SECONDS = 10  # between progress lines of one stage, where stderr is no terminal
_LOG_WIDTH = 400  # a log is searched line by line, so its lines should not wrap
_CLEAR_LINE = "\r\x1b[K"
_lake_option: ContextVar[str | None] = ContextVar("lake_option", default=None)


def _store_lake_option(location: str | None) -> str | None:
    """Keep the value of --lake, which the commands in next actions must repeat."""
    _lake_option.set(location)
    return location


LakeOption = Annotated[
    str | None,
    typer.Option(
        "--lake",
        metavar="PATH",
        callback=_store_lake_option,
        help="The lake. Default: GUARDIAN_LAKE, else `lake` in guardian.toml, else .guardian/lake.",
    ),
]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print one JSON document, and all else on stderr.")
]
RunArgument = Annotated[
    str, typer.Argument(metavar="RUN", help="A run id, a unique prefix of one, or `latest`.")
]
BaseOption = Annotated[
    str | None,
    typer.Option(metavar="REV", help="Default: the remote's default branch, main or master."),
]
ThresholdOption = Annotated[
    float | None,
    typer.Option(metavar="PERCENT", help="The harmful change that regresses. Default: 10."),
]
ScheduleOption = Annotated[
    Literal["auto", "sequential"] | None,
    typer.Option(help="`sequential` never runs two samples at once. Default: auto."),
]
ReportOption = Annotated[
    Path | None, typer.Option(metavar="FILE.md", help="Also write a Markdown report.")
]
HtmlReportOption = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write an HTML report.")
]


def open_selected_lake(location: str | None) -> Lake:
    """Open the lake at `location`, which is the value of --lake, or else the default lake."""
    return open_lake(resolve_lake_location(location))


def print_content(content: RenderableType, as_json: bool = False) -> None:
    """Print to stdout or, with `as_json`, to stderr. A string is plain text, never markup."""
    if isinstance(content, str):
        stream = sys.stderr if as_json else sys.stdout
        print(escape_multiline_text(content), file=stream, flush=True)
        return
    console = Console(stderr=as_json, markup=False, highlight=False, emoji=False)
    if console.is_terminal:
        console.print(content)
        return
    console.width = _LOG_WIDTH
    with console.capture() as capture:
        console.print(content)
    print_content("\n".join(line.rstrip() for line in capture.get().splitlines()), as_json)


def apply_lake_option(action: NextAction) -> NextAction:
    """Add the --lake that this command was given, if any, to the command of `action`."""
    return action.with_lake(_lake_option.get())


def print_result(
    document: Any, content: RenderableType, as_json: bool, next_actions: Iterable[NextAction] = ()
) -> None:
    """Print `content` and `next_actions` for a person and, with `as_json`, `document` as JSON."""
    print_content(content, as_json)
    if actions := list(map(apply_lake_option, next_actions)):
        # As a string, because rich would break a long command into lines.
        print_content("\n".join(terminal.format_next_actions(actions)), as_json)
    if as_json:
        print(json.dumps(document, default=str))


def write_file(path: Path, content: str | bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    except OSError as error:
        raise GuardianError(f"Cannot write {path}: {error.strerror}. Give another path.") from None


def show_comparison(
    comparison: Comparison, as_json: bool, report: Path | None = None, html: Path | None = None
) -> None:
    """Print a comparison, and write it as Markdown to `report` and as HTML to `html`."""
    if report:
        write_file(report, markdown_report.render_report(comparison))
    if html:
        write_file(html, to_html(comparison))
    print_result(
        comparison.to_dict() if as_json else None,
        terminal.render_comparison(comparison),
        as_json,
        comparison_text.list_next_actions(comparison),
    )


def clear_progress() -> None:
    """Erase the line that `report_progress` keeps in a terminal."""
    if sys.stderr.isatty():
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


@contextmanager
def report_progress() -> Iterator[ProgressCallback]:
    """Show progress on stderr: one line that is overwritten in a terminal, else a sparse log.

    A `decision` always keeps its line. No thread animates the line, as that would add noise.
    """
    is_terminal = sys.stderr.isatty()
    logged_at: dict[str, float] = {}

    def show_event(event: ProgressEvent) -> None:
        message = escape_control_characters(event.message)
        now = time.monotonic()
        clear_progress()
        if event.stage == "decision":
            print(message, file=sys.stderr, flush=True)
        elif is_terminal:
            width = shutil.get_terminal_size().columns - 1
            print(message[:width], end="", file=sys.stderr, flush=True)
        elif event.stage not in logged_at or now - logged_at[event.stage] >= _LOG_INTERVAL_SECONDS:
            logged_at[event.stage] = now
            print(message, file=sys.stderr, flush=True)

    try:
        yield show_event
    finally:
        clear_progress()
