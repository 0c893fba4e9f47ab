"""Whether an agent can run, determined without calling its model."""

from pathlib import Path
from typing import Literal, NamedTuple

from guardian.agents.adapters import create_adapter
from guardian.config.supervision import AgentConfig
from guardian.model.errors import GuardianError
from guardian.model.redaction import redact


class AgentDiagnosis(NamedTuple):
    """`message` names the cause and the next step, unless `status` is `ready`."""

    status: Literal["ready", "not_installed", "launch_failed", "sandbox_failed", "not_logged_in"]
    message: str


def diagnose_agent(agent: AgentConfig, root: Path) -> AgentDiagnosis:
    """`ready` means that credentials are present, not that the provider accepts them."""
    try:
        adapter = create_adapter(agent, root)
    except GuardianError as error:
        return AgentDiagnosis("not_installed", str(error))
    name = agent.argv[0]
    if reason := adapter.get_launch_error():
        return AgentDiagnosis(
            "launch_failed",
            f"The agent `{name}` is installed, but does not start. Reinstall it. "
            f"It printed: {redact(reason)}",
        )
    if reason := adapter.get_sandbox_error():
        return AgentDiagnosis("sandbox_failed", describe_sandbox_failure(agent, reason))
    if instruction := adapter.get_login_error():
        return AgentDiagnosis(
            "not_logged_in", f"The agent `{name}` starts, but is not logged in. {instruction}"
        )
    state = "is installed" if agent.kind == "command" else "starts, and has credentials"
    return AgentDiagnosis("ready", f"`{name}` {state}.")


def describe_sandbox_failure(agent: AgentConfig, reason: str) -> str:
    return (
        f"The sandbox of {agent.kind} does not start here, so it could edit nothing. "
        f"Allow user namespaces, or choose another agent. It printed: {redact(reason)}"
    )
