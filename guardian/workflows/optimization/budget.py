"""The one test of whether a supervised run may continue."""

from typing import Literal, NamedTuple

from guardian.model.text import format_count
from guardian.workflows.optimization.run_state import SupervisedRunState


class BudgetExhaustion(NamedTuple):
    """`limit` is the key under [budget] that was reached, or `gave_up`."""

    limit: Literal["attempts", "minutes", "tokens", "plateau", "failures", "gave_up"]
    message: str


def find_exhausted_budget(
    state: SupervisedRunState, elapsed_seconds: float
) -> BudgetExhaustion | None:
    """Why no further turn may start, or None. An amendment resets the limits on streaks."""
    budget = state.budget
    proposals = state.proposals
    # A cycle has a fixed number of turns, so only tokens and time limit it.
    if state.run.kind != "cycle":
        amendments = state.detail.amendments
        last_reset = amendments[-1].after_attempt if amendments else 0
        recent = [attempt for attempt in proposals if attempt.number > last_reset]
        decisions = [attempt.decision for attempt in recent]
        if recent and state.get_detail(recent[-1]).gave_up:
            return BudgetExhaustion("gave_up", str(recent[-1].reason))
        if decisions[-budget.failures :] == ["failed"] * budget.failures:
            message = f"{format_count(budget.failures, 'attempt')} failed in a row."
            return BudgetExhaustion("failures", message)
        if len(proposals) >= budget.attempts:
            message = f"The budget of {format_count(budget.attempts, 'attempt')} is spent."
            return BudgetExhaustion("attempts", message)
        unkept_count = sum(attempt.number > state.incumbent.number for attempt in recent)
        if budget.plateau and unkept_count >= budget.plateau:
            count = format_count(budget.plateau, "attempt")
            return BudgetExhaustion("plateau", f"It reached a plateau: {count} without a keep.")
    if budget.tokens and (state.tokens or 0) >= budget.tokens:
        message = f"The budget of {format_count(budget.tokens, 'token')} is spent."
        return BudgetExhaustion("tokens", message)
    if elapsed_seconds >= budget.minutes * 60:
        return BudgetExhaustion("minutes", f"The time budget of {budget.minutes:g} min is spent.")
    return None


def build_extension_options(state: SupervisedRunState) -> tuple[str, ...]:
    """Options of `loop resume` that add the approved budget again to each limit that is spent."""
    budget = state.budget
    approved = state.config.budget
    attempt_count = len(state.proposals)
    spent_minutes = state.progress.seconds / 60
    spent_tokens = state.tokens or 0
    options: list[str] = []
    if attempt_count >= budget.attempts:
        options += ["--attempts", str(attempt_count + approved.attempts)]
    if spent_minutes >= budget.minutes:
        options += ["--minutes", f"{spent_minutes + approved.minutes + 0.5:.0f}"]
    if budget.tokens and spent_tokens >= budget.tokens:
        options += ["--tokens", str(spent_tokens + (approved.tokens or budget.tokens))]
    return tuple(options) or ("--attempts", str(budget.attempts))
