"""The evidence that a cycle's judge is shown."""

import json
from typing import Any

from guardian.model.optimization import AgentTurn
from guardian.workflows.optimization.run_log import PendingAttempt
from guardian.workflows.optimization.supervisor import PATCH_FILE

_MAX_DIFF_BYTES = 100_000


def build_evidence_packet(
    task: str, strategy: AgentTurn, candidate: PendingAttempt | None = None
) -> str:
    """The evidence as JSON: for the `strategy`, or for the `candidate` that followed it."""
    turn = (candidate.detail.turn if candidate else None) or strategy
    turn_fields = {"thread_id", "exit_code", "error", "commands", "usage"}
    packet: dict[str, Any] = {
        "phase": "implementation" if candidate else "strategy",
        "task": task,
        "strategy": strategy.message,
        "agent": turn.model_dump(mode="json", include=turn_fields),
    }
    if candidate:
        diff = candidate.files.get(PATCH_FILE, b"")
        detail = candidate.detail
        result_fields = {"decision", "reason", "comparison"}
        packet |= {
            "agent_says": turn.message,
            "changed_paths": detail.paths,
            "diff": diff[:_MAX_DIFF_BYTES].decode(errors="replace"),
            "diff_is_cut": len(diff) > _MAX_DIFF_BYTES,
            "guardian": candidate.attempt.model_dump(mode="json", include=result_fields)
            | detail.model_dump(mode="json", include={"warnings", "findings"}),
        }
    return json.dumps(packet, indent=2)
