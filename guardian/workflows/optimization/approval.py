"""The contract that a user approves before an agent starts."""

from collections.abc import Callable
from pathlib import Path

from guardian.agents import confinement
from guardian.agents.adapters import create_adapter
from guardian.agents.scope_check import PatchScope
from guardian.config.loader import Config
from guardian.execution.sandbox import get_sandbox_error
from guardian.model.errors import GuardianError
from guardian.rendering.templating import render_template
from guardian.workflows.optimization.run_state import SupervisedRunState

# Receives the text to approve. None stands for a callback that accepts.
ApprovalCallback = Callable[[str], bool] | None
CONTRACT_FILE = "contract.txt"


def render_contract(state: SupervisedRunState, config: Config, root: Path) -> str:
    agent_configs = [] if state.origin.working_copy else [config.agent]
    if config.judge and state.run.kind == "cycle":
        agent_configs.append(config.judge)
    adapters = [create_adapter(agent_config, root) for agent_config in agent_configs]
    return render_template(
        CONTRACT_FILE,
        state=state,
        config=config,
        scope=PatchScope.from_config(config),
        agents=[(adapter, confinement.find_state_paths(adapter, root)) for adapter in adapters],
        sandbox_error=get_sandbox_error(),
    )


def require_approval(
    state: SupervisedRunState, config: Config, root: Path, approve: ApprovalCallback
) -> dict[str, bytes]:
    """The accepted contract, as a file of the run. Raises GuardianError if it is declined."""
    contract = render_contract(state, config, root)
    if approve and not approve(contract):
        raise GuardianError(
            "The contract was not accepted, so nothing was started. Answer y, or pass --yes."
        )
    return {CONTRACT_FILE: contract.encode()}
