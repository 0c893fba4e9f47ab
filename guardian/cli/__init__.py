"""The `guardian` command. Its modules gather input, call a workflow and show the result.

They import the rest of Guardian lazily, which keeps `--help` quick.
"""

import gc
import json
import signal
import sys
import traceback
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated, NoReturn

import typer

from guardian import __version__
from guardian.model.errors import GuardianError
from guardian.model.text import escape_multiline_text
lazy from guardian.model.redaction import redact

# In the order of --help: getting started, verdicts, history, agents, evidence.
_MODULES = (
    *("demo", "setup", "gate", "compare", "ab", "bisect", "profile", "ingest", "history"),
    *("agents", "loop", "experiment", "audit", "dashboard", "lake"),
)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(__version__)
        raise typer.Exit


def create_app() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )

    @app.callback()
    def handle_global_options(
        version: Annotated[
            bool, typer.Option("--version", callback=_show_version, help="Show the version.")
        ] = False,
    ) -> None:
        """Did this change really make it slower or faster?"""

    for module in _MODULES:
        app.add_typer(import_module(f"{__name__}.{module}").commands)
    return app


def main() -> None:
    # A cancelled CI job or a closed terminal cleans up as Ctrl-C does.
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) == signal.SIG_DFL:
            signal.signal(signal_number, signal.default_int_handler)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # its encoding may be ASCII
    # Imports allocate many objects and no garbage, so collections, also at exit, are wasted.
    gc.set_threshold(200_000)
    try:
        create_app()(prog_name="guardian")
    except GuardianError as error:
        _exit_with_error(str(error), 2)
    except OSError as error:
        _exit_with_error(f"{error}. Check the directory, its permissions and the free space.", 2)
    except Exception as error:
        print(redact(traceback.format_exc()), end="", file=sys.stderr)
        _exit_with_error(f"Internal error: {error!r}. Please report it with the traceback.", 4)
    finally:
        gc.freeze()


def _exit_with_error(message: str, exit_code: int) -> NoReturn:
    message = redact(message)
    print(f"Error: {escape_multiline_text(message)}", file=sys.stderr)
    if "--json" in sys.argv:
        print(json.dumps({"error": message}))
    sys.exit(exit_code)
