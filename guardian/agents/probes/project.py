"""The probe's settings and report file, and which code belongs to the project."""

from __future__ import annotations

import json
import os
import sys
from functools import lru_cache
from typing import Any

with open(os.path.join(os.path.dirname(__file__), "settings.json"), encoding="utf-8") as _file:
    SETTINGS = json.load(_file)
ROOT = os.path.realpath(SETTINGS["root"])
_PROJECT_PATHS = frozenset(SETTINGS["project_paths"])
# Tests replace these functions, and may not have restored them when the report is written.
_open, _write, _close, _dumps = os.open, os.write, os.close, json.dumps


@lru_cache(maxsize=None)  # noqa: UP033 (Python 3.8 imports this module before it is turned away)
def get_project_path(filename: str) -> str | None:
    """The observed file that `filename` is, or is an installed copy of, relative to ROOT."""
    _, separator, installed_path = filename.rpartition("/site-packages/")
    if separator:
        candidates = [installed_path, "src/" + installed_path]
    else:
        candidates = [os.path.relpath(os.path.realpath(filename), ROOT)]
    return next((path for path in candidates if path in _PROJECT_PATHS), None)


def is_project_module(module: object) -> bool:
    filename = vars(module).get("__file__") if isinstance(module, type(sys)) else None
    return isinstance(filename, str) and get_project_path(filename) is not None


def is_project_class(cls: type) -> bool:
    """Whether the project defines the class or one of its bases, and thus its layout."""
    return any(is_project_module(sys.modules.get(base.__module__)) for base in cls.__mro__)


def append_report(report: Any) -> None:
    """One write, so that the lines of concurrent processes do not mix."""
    line = (_dumps(report, separators=(",", ":")) + "\n").encode()
    descriptor = _open(SETTINGS["report_path"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        _write(descriptor, line)
    finally:
        _close(descriptor)
