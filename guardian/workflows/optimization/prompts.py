"""The agents' prompts. Each is self-contained, so a new thread can take over at any attempt."""

from collections.abc import Sequence

from guardian.agents.scope_check import PatchScope
from guardian.config.loader import Config
from guardian.config.run_configuration import RunConfiguration
from guardian.rendering.templating import render_template
from guardian.workflows.comparison import markdown_report
from guardian.workflows.comparison.contract import build_contract
from guardian.workflows.optimization.supervisor import PATCH_FILE, Supervisor

_MAX_PATCH_BYTES = 8_000


def build_repair_prompt(supervisor: Supervisor) -> str:
    """The goal with its triage and profile, the earlier attempts, and the last patch."""
    state = supervisor.state
    gate = state.attempts[0].comparison
    assert gate
    contract = build_contract(gate, RunConfiguration.from_run(state.run))
    digest = state.attempts[-1].files.get(PATCH_FILE)
    patch = supervisor.log.lake.blob(digest)[:_MAX_PATCH_BYTES] if digest else b""
    return _render_prompt(
        "repair",
        supervisor.config,
        state=state,
        goal=markdown_report.render_goal(contract),
        patch=patch.decode(errors="replace"),
    )


def build_loop_prompt(supervisor: Supervisor, profile: Sequence[str]) -> str:
    """The goal, the incumbent's value and profile, the user's notes, and the earlier attempts."""
    state = supervisor.state
    return _render_prompt("loop", supervisor.config, state=state, profile=profile)


def build_strategy_prompt(task: str, config: Config) -> str:
    return _render_prompt("strategy", config, task=task)


def build_implementation_prompt(task: str, config: Config, strategy: str, instruction: str) -> str:
    return _render_prompt(
        "implementation", config, task=task, strategy=strategy, instruction=instruction
    )


def build_judgment_prompt(packet: str, is_strategy: bool) -> str:
    return render_template("prompts/judgment.txt", packet=packet, is_strategy=is_strategy)


def _render_prompt(name: str, config: Config, **values: object) -> str:
    scope = PatchScope.from_config(config)
    return render_template(f"prompts/{name}.txt", config=config, scope=scope, **values)
