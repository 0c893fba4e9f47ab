"""Imported by the generated `sitecustomize`: starts the probe that the settings name."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys

from .project import SETTINGS


def run_shadowed_sitecustomize() -> None:
    probe_directory = os.path.dirname(os.path.dirname(__file__))
    search_path = [entry for entry in sys.path if entry != probe_directory]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", search_path)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


run_shadowed_sitecustomize()
if sys.version_info >= (3, 9):  # noqa: UP036 (a check may start any Python)
    importlib.import_module("." + SETTINGS["probe"], __package__).start_probe()
