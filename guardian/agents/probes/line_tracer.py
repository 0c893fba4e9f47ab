"""Reports the executed lines of the observed files. It needs `sys.monitoring`, from Python 3.12."""

from __future__ import annotations

import atexit
import sys
from types import CodeType
from typing import Any

from .project import append_report, get_project_path

_TOOL_ID = 4  # 0, 1, 2 and 5 are reserved for debuggers, coverage, profilers and optimizers
_executed_lines: dict[str, list[int]] = {}


def start_probe() -> None:
    if not hasattr(sys, "monitoring"):
        return
    monitoring = sys.monitoring
    monitoring.use_tool_id(_TOOL_ID, "guardian")
    monitoring.register_callback(_TOOL_ID, monitoring.events.PY_START, _on_function_start)
    monitoring.register_callback(_TOOL_ID, monitoring.events.LINE, _on_line)
    monitoring.set_events(_TOOL_ID, monitoring.events.PY_START)
    atexit.register(_write_report)


def _on_function_start(code: CodeType, offset: int) -> Any:
    if get_project_path(code.co_filename):
        sys.monitoring.set_local_events(_TOOL_ID, code, sys.monitoring.events.LINE)
    return sys.monitoring.DISABLE


def _on_line(code: CodeType, line_number: int) -> Any:
    _executed_lines.setdefault(str(get_project_path(code.co_filename)), []).append(line_number)
    return sys.monitoring.DISABLE


def _write_report() -> None:
    sys.monitoring.set_events(_TOOL_ID, 0)
    append_report(_executed_lines)
