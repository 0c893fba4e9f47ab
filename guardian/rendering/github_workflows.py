"""The GitHub workflows: an unprivileged gate, its comment, and the default branch's history."""

import json
import re

from guardian.config.loader import Config
from guardian.rendering.templating import render_template

VERDICT_ARTIFACT_PREFIX = "guardian-verdict-"  # followed by the pull request's number
VERDICT_FILE = "verdict.json"


def render_gate_workflow(config: Config) -> str:
    """Gates a pull request or a merge queue entry, with a read-only token and no secrets."""
    return _render_workflow("gate.yml", config)


def render_comment_workflow(config: Config) -> str:
    """Posts the gate's verdict. It has write permission, so it runs no pull request code."""
    return _render_workflow("comment.yml", config)


def render_history_workflow(config: Config, branch: str) -> str:
    """Measures each push to `branch`, and adds it to a lake that outlives the job."""
    return _render_workflow("history.yml", config, branch=branch)


def _render_workflow(template: str, config: Config, **values: str) -> str:
    suites = config.suites.values()
    commands = [*config.checks.commands, *((*s.command, *(s.setup or ())) for s in suites)]
    return render_template(
        f"github/{template}",
        config=config,
        # Shell scripts name programs too, so any word of a command counts.
        programs=set(re.findall(r"[\w./-]+", " ".join(map(" ".join, commands)))),
        runners={suite.runner for suite in suites},
        uses_system_python=any(s.command[0] in ("python", "python3", "pytest") for s in suites),
        artifact=VERDICT_ARTIFACT_PREFIX,
        verdict=VERDICT_FILE,
        expression=lambda text: "${{ " + text + " }}",
        literal=_quote_yaml_string,
        **values,
    )


def _quote_yaml_string(text: str) -> str:
    """`text` as a YAML string in which GitHub evaluates no expression."""
    return json.dumps(text.replace("${{", "${{ '${{' }}"), ensure_ascii=False)
