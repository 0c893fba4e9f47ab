"""The agents that Guardian can drive."""

import os
import shutil
from pathlib import Path

from guardian.agents.adapters.base import CommandAdapter
from guardian.agents.adapters.claude import ClaudeAdapter
from guardian.agents.adapters.codex import CodexAdapter
from guardian.config.loader import CONFIG_FILE_NAME
from guardian.config.supervision import AgentConfig
from guardian.model.errors import GuardianError

_ADAPTERS = {"codex": CodexAdapter, "claude": ClaudeAdapter, "command": CommandAdapter}


def create_adapter(agent: AgentConfig, root: Path) -> CommandAdapter:
    """Raises GuardianError when the agent is not installed. Relative paths start at `root`."""
    name, *arguments = agent.argv
    executable = shutil.which(root / Path(name).expanduser() if os.sep in name else name)
    if not executable:
        raise GuardianError(
            f"The agent `{name}` was not found, or may not be executed. Install it, or name "
            f"another under [agent] in {CONFIG_FILE_NAME}."
        )
    return _ADAPTERS[agent.kind](agent, [str(Path(executable).absolute()), *arguments])
