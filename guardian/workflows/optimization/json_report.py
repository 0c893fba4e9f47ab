"""A repair, loop or cycle as the document that `--json` prints."""

from typing import Any

from guardian.model.run import Attempt
from guardian.workflows.optimization.next_actions import get_next_prompt, list_next_actions
from guardian.workflows.optimization.run_state import SupervisedRunState


def build_run_document(state: SupervisedRunState, first_attempt: int = 0) -> dict[str, Any]:
    """`attempts` has the candidates whose number is at least `first_attempt`."""
    run = state.run
    candidates = [attempt for attempt in state.candidates if attempt.number >= first_attempt]
    comparison = run.comparison
    if run.kind == "cycle" and state.candidates:
        comparison = state.candidates[0].comparison
    document = {
        "run_id": run.run_id,
        "status": state.status,
        "reason": state.progress.reason,
        "branch": state.branch,
        "attempts": [build_attempt_document(state, attempt) for attempt in candidates],
        "goal": state.goal.to_dict(),
        "baseline": state.get_detail(state.attempts[0]).trial.value if state.attempts else None,
        "total_gain": state.total_gain.to_dict() if state.total_gain else None,
        "comparison": comparison.to_dict() if comparison else None,
        "spent": {
            "attempts": len(state.proposals),
            "seconds": state.progress.seconds,
            "tokens": state.tokens,
        },
        "untracked_files": list(state.origin.untracked_files),
        "warnings": state.warnings,
        "next": str(list_next_actions(state)[0]),
    }
    if run.kind == "cycle":
        judgments = (state.get_detail(attempt).judgment for attempt in state.attempts)
        document["judgments"] = [judgment.to_dict() for judgment in judgments if judgment]
        document["implementation_skipped"] = not state.candidates
        document["next_prompt"] = get_next_prompt(state)
    if run.kind == "loop":
        forecast = state.detail.forecast
        document["working_copy"] = state.origin.working_copy
        document["forecast"] = forecast.to_dict() if forecast else None
        document["notes"] = state.notes
        document["unmet"] = state.get_detail(state.incumbent).unmet
        document["split_branches"] = list(state.progress.split_branches)
    return document


def build_attempt_document(state: SupervisedRunState, attempt: Attempt) -> dict[str, Any]:
    detail = state.get_detail(attempt)
    metric = state.find_goal_metric(attempt)
    estimate = metric.to_dict() if metric else {}
    return (
        attempt.model_dump(include={"number", "decision", "reason", "commit"})
        | detail.trial.model_dump(exclude={"segment"})
        | {key: estimate.get(key) for key in ("change_percent", "interval_percent", "pairs")}
        | detail.model_dump(mode="json", include={"paths", "warnings", "findings", "sources"})
    )
