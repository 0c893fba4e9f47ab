"""Starts the dashboard's server, on loopback only."""

import os
import socket
import sys
from importlib import import_module
from pathlib import Path

lazy from streamlit.web.cli import main

from guardian.bundled import BUNDLED
from guardian.config.loader import resolve_lake_location
from guardian.lake import Lake
from guardian.model.errors import GuardianError

LOOPBACK = "127.0.0.1"
PROJECT_VARIABLE = "GUARDIAN_DASHBOARD_PROJECT"
LAKE_VARIABLE = "GUARDIAN_LAKE"
# Imported before the URL is printed, so that the first page does not wait for them.
_PRELOADED_MODULES = ("guardian.dashboard.run_widgets", "guardian.lake.query", "pandas")


def create_listener(port: int) -> socket.socket:
    """A listening socket that only this machine can reach."""
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise GuardianError(f"Cannot use port {port}: {reason}. Give another --port.") from None


def launch_dashboard(lake: Lake, project_root: Path, port: int | None = None) -> None:
    """Serve the dashboard until Ctrl-C. Without a `port`, the first free one from 8501 is used.

    In a terminal it also opens a browser. The other settings are in .streamlit/config.toml.
    """
    options = [f"--server.headless={not sys.stdout.isatty()}", "--server.fileWatcherType=none"]
    if port is not None:
        create_listener(port).close()
        options.append(f"--server.port={port}")
    if LAKE_VARIABLE in os.environ or lake.location != resolve_lake_location(start=project_root):
        os.environ[LAKE_VARIABLE] = lake.location
    os.environ[PROJECT_VARIABLE] = str(project_root)
    # Streamlit reads settings and secrets from its working directory and from STREAMLIT_*
    # variables. Those are meant for the project's own apps, and may be unsafe for this one.
    os.chdir(BUNDLED)
    for name in [name for name in os.environ if name.startswith("STREAMLIT_")]:
        del os.environ[name]
    for name in _PRELOADED_MODULES:
        import_module(name)
    main(["run", str(BUNDLED / "app.py"), *options], standalone_mode=False)
