"""Measuring earlier patches again, alone or combined, within the error rate of one measurement.

The evidence for a gain is an e-value. A repeated patch continues from the e-value that it had
reached, so by Ville's inequality all its measurements together keep it falsely at most 1% of the
time. A combination starts from the smallest e-value of its parts, which extends that bound to each.
"""

from collections.abc import Sequence

from guardian.agents.workspace import Patch
from guardian.execution.git import Repository
from guardian.model.change import get_regression_sign
from guardian.model.errors import GuardianError
from guardian.model.optimization import AttemptMetrics
from guardian.model.run import Attempt
from guardian.workflows.optimization.branches import apply_change, create_commit, get_tree
from guardian.workflows.optimization.candidate_decision import list_guard_metrics
from guardian.workflows.optimization.details import PriorEvidence, SupervisedAttemptDetail
from guardian.workflows.optimization.run_log import PendingAttempt
from guardian.workflows.optimization.run_state import SupervisedRunState
from guardian.workflows.optimization.supervisor import Supervisor

_MIN_COMBINED_E_VALUE = 0.1  # a part with less would cost the combination more than a few pairs


def find_prior_evidence(supervisor: Supervisor, attempt: Attempt, patch: Patch) -> PriorEvidence:
    """What earlier measurements of this patch or of its parts have shown."""
    state = supervisor.state
    measured = [earlier for earlier in state.candidates if state.find_goal_metric(earlier)]
    # A patch that is sent again in the hope of luckier numbers is recognised by its diff.
    repeats = [earlier for earlier in measured if _has_same_diff(supervisor, earlier, patch)]
    sources = state.get_detail(attempt).sources
    if repeats and not sources:
        sources = _get_sources(state, repeats[-1])
    history = [earlier for earlier in measured if set(sources) & set(_get_sources(state, earlier))]
    if not history or attempt.role != "candidate":
        return PriorEvidence(sources=sources)
    e_value = min(_get_latest_e_value(state, number) for number in sources)
    # Evidence for a gain carries over only to the same patch on the same parent.
    latest_change = history[-1].comparison.change if history[-1].comparison else None
    if not (history[-1] in repeats and latest_change and latest_change.base == patch.parent):
        e_value = min(e_value, 1)
    return PriorEvidence(sources=sources, e_value=e_value, measurement_count=len(history))


def list_unproven_gains(state: SupervisedRunState) -> list[Attempt]:
    """The attempts to try together at the end, largest estimated gain first. Empty or two or more.

    Each looked better than its parent and broke no guard, but was too small or too noisy to keep.
    """
    gains: dict[int, float] = {}
    for attempt in state.candidates:
        sources = _get_sources(state, attempt)
        gain = _estimate_unproven_gain(state, attempt)
        for number in sources:
            gains.pop(number, None)
        if gain and len(sources) == 1:
            gains[sources[0]] = gain
    numbers = sorted(gains, key=gains.__getitem__, reverse=True)
    return [state.attempts[number] for number in numbers] if len(numbers) > 1 else []


def get_requested_retry(state: SupervisedRunState) -> list[Attempt]:
    """The attempts of the first `--retry` amendment that is not carried out yet."""
    retries = [a for a in state.candidates if state.get_detail(a).turn is None]
    for amendment in state.detail.amendments:
        requested = get_retry_sources(state, amendment.retry)
        numbers = {attempt.number for attempt in requested}
        later_retries = (retry for retry in retries if retry.number > amendment.after_attempt)
        if numbers and all(set(state.get_detail(r).sources) != numbers for r in later_retries):
            return requested
    return []


def get_retry_sources(state: SupervisedRunState, numbers: Sequence[int]) -> list[Attempt]:
    """The attempts that first proposed `numbers`. Raises GuardianError if one has no estimate."""
    candidates = {attempt.number: attempt for attempt in state.candidates}
    sources: list[int] = []
    for number in numbers:
        attempt = candidates.get(number)
        if attempt is None or attempt.decision not in ("inconclusive", "discard"):
            actual = f"its decision is {attempt.decision}" if attempt else "there is none"
            raise GuardianError(
                f"--retry {number} needs an inconclusive or discarded attempt, but {actual}. "
                "`guardian loop status` lists the attempts."
            )
        sources += _get_sources(state, attempt)
    return [candidates[number] for number in dict.fromkeys(sources)]


def combine_attempts(
    repository: Repository, attempts: Sequence[Attempt], parent: str
) -> tuple[str, list[Attempt]]:
    """One commit on `parent` with the attempts' patches, and the attempts that did not conflict."""
    tree = get_tree(repository, parent)
    applied = []
    for attempt in attempts:
        merged_tree = apply_change(repository, f"{attempt.commit}^", str(attempt.commit), tree)
        if merged_tree not in (None, tree):
            tree = str(merged_tree)
            applied.append(attempt)
    return create_commit(repository, tree, parent, _summarize_attempts(applied)), applied


def create_retry_candidate(
    supervisor: Supervisor, commit: str, sources: Sequence[Attempt], role: str = "candidate"
) -> PendingAttempt:
    """The attempt for `commit`, which `combine_attempts` made from `sources`."""
    repository = supervisor.repository
    patch = Patch.from_commits(repository, repository.resolve_commit(f"{commit}^"), commit)
    detail = SupervisedAttemptDetail(
        trial=AttemptMetrics(summary=_summarize_attempts(sources)[:200]),
        sources=tuple(sorted(attempt.number for attempt in sources)),
    )
    return supervisor.create_candidate(patch, detail, role)


def _summarize_attempts(attempts: Sequence[Attempt]) -> str:
    summaries = (
        f"{AttemptMetrics.from_attempt(attempt).summary} (attempt {attempt.number})".strip()
        for attempt in sorted(attempts, key=lambda attempt: attempt.number)
    )
    return "; ".join(summaries)


def _get_sources(state: SupervisedRunState, attempt: Attempt) -> tuple[int, ...]:
    return state.get_detail(attempt).sources or (attempt.number,)


def _get_latest_e_value(state: SupervisedRunState, source: int) -> float:
    """1 for an attempt without an e-value, as under an exact metric."""
    history = (a for a in reversed(state.candidates) if source in _get_sources(state, a))
    e_values = (state.get_detail(attempt).e_value for attempt in history)
    return next((e_value for e_value in e_values if e_value is not None), 1)


def _has_same_diff(supervisor: Supervisor, attempt: Attempt, patch: Patch) -> bool:
    if supervisor.state.get_detail(attempt).paths != tuple(patch.paths):
        return False
    earlier = Patch.from_commits(supervisor.repository, f"{attempt.commit}^", str(attempt.commit))
    return earlier.diff == patch.diff


def _estimate_unproven_gain(state: SupervisedRunState, attempt: Attempt) -> float | None:
    comparison = attempt.comparison
    metric = state.find_goal_metric(attempt)
    if not (comparison and metric and metric.direction and metric.change_percent):
        return None
    # A discarded attempt whose goal improved has lost on another guard.
    is_unproven = attempt.decision == "inconclusive" or (
        attempt.decision == "discard" and metric.verdict == "ok"
    )
    guard_verdicts = {guard.verdict for guard in list_guard_metrics(comparison, metric.name)}
    has_failure = comparison.failures or comparison.unmeasured
    if not is_unproven or has_failure or guard_verdicts & {"regressed", "missing"}:
        return None
    e_value = state.get_detail(attempt).e_value
    gain = -get_regression_sign(metric.direction) * metric.change_percent
    return gain if gain > 0 and (e_value is None or e_value >= _MIN_COMBINED_E_VALUE) else None
