"""Splitting a loop's kept work into changes that can be reviewed and merged separately."""

from guardian.model.run import Attempt
from guardian.workflows.optimization.loop_session import LoopSession
from guardian.workflows.optimization.retries import combine_attempts, create_retry_candidate
from guardian.workflows.optimization.run_state import SupervisedRunState

_ROLE = "split"


def group_kept_attempts(state: SupervisedRunState) -> list[list[Attempt]]:
    """The kept attempts in order, partitioned so that no two groups change the same file."""
    groups: list[list[Attempt]] = []
    for attempt in state.kept:
        paths = set(state.get_detail(attempt).paths)
        overlapping = [
            group
            for group in groups
            if any(paths.intersection(state.get_detail(member).paths) for member in group)
        ]
        groups = [group for group in groups if group not in overlapping]
        members = [member for group in overlapping for member in group]
        groups.append(sorted([*members, attempt], key=lambda member: member.number))
    return sorted(groups, key=lambda group: group[0].number)


def list_split_attempts(state: SupervisedRunState) -> list[Attempt]:
    """The stored evaluations of the current groups. `independent` ones can have a branch."""
    later_attempts = state.attempts[state.incumbent.number :]
    return [attempt for attempt in later_attempts if attempt.role == _ROLE]


def needs_split_evaluation(state: SupervisedRunState) -> bool:
    group_count = len(group_kept_attempts(state))
    return group_count > 1 and len(list_split_attempts(state)) < group_count


def evaluate_groups(loop_session: LoopSession) -> None:
    """Check and measure each group alone on the original, as a candidate would be.

    Disjoint files do not prove independence: one change may call what another added.
    """
    supervisor = loop_session.supervisor
    state = supervisor.state
    baseline = state.attempts[0]
    for group in group_kept_attempts(state)[len(list_split_attempts(state)) :]:
        commit, _ = combine_attempts(supervisor.repository, group, str(baseline.commit))
        candidate = create_retry_candidate(supervisor, commit, group, _ROLE)
        evaluated = loop_session.evaluate_candidate(candidate, baseline)
        decision = "independent" if evaluated.attempt.decision == "keep" else "dependent"
        supervisor.record_attempts(evaluated.with_fields(decision=decision))
