"""Installing the probes in a checkout, and reading what they report."""

import json
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from guardian.execution.checkout import Checkout
from guardian.execution.file_snapshot import remove_path

# Linters and test runners do not search .git, and a sandbox mounts it read-only.
PROBE_DIRECTORY = ".git/guardian-probes"
PROBE_PACKAGE = "_guardian_probes"
_REPORT_FILE = ".guardian-probe.jsonl"
_MAX_REPORT_BYTES = 200_000_000
_SOURCE_DIRECTORY = Path(__file__).with_name("probes")


def install_probe(
    checkout: Checkout,
    name: Literal["line_tracer", "recorder", "replayer"],
    project_paths: Sequence[str],
    **options: Any,
) -> dict[str, str]:
    """Returns the variables that start the probe in every Python process.

    `project_paths` are the files that the probe observes. It reads `options` from its settings.
    """
    directory = checkout.root / PROBE_DIRECTORY
    remove_path(directory)
    package_directory = directory / PROBE_PACKAGE
    package_directory.mkdir(parents=True)
    for source in _SOURCE_DIRECTORY.glob("*.py"):
        shutil.copyfile(source, package_directory / source.name)
    settings = {
        "probe": name,
        "root": str(checkout.mount_path),
        "report_path": str(checkout.mount_path / _REPORT_FILE),
        "project_paths": project_paths,
        **options,
    }
    (package_directory / "settings.json").write_text(json.dumps(settings))
    (directory / "sitecustomize.py").write_text(f"import {PROBE_PACKAGE}.startup\n")
    search_path = [
        str(checkout.mount_path / PROBE_DIRECTORY),
        checkout.build_environment().get("PYTHONPATH"),
    ]
    return {"PYTHONPATH": os.pathsep.join(filter(None, search_path))}


def collect_probe_reports(checkout: Checkout) -> list[Any]:
    """Read and delete the reports. A line that a killed process left incomplete is skipped."""
    path = checkout.root / _REPORT_FILE
    reports = []
    if path.is_file() and not path.is_symlink():
        with path.open("rb") as file:
            for line in file.read(_MAX_REPORT_BYTES).splitlines():
                with suppress(ValueError, RecursionError):
                    reports.append(json.loads(line))
    remove_path(path)
    return reports
