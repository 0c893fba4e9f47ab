"""loop finish: a preview of the kept work, then review branches with their evidence."""

from typing import Any, NamedTuple

from guardian.execution.file_snapshot import remove_path
from guardian.execution.git import Repository
from guardian.lake import Lake
from guardian.model.errors import GuardianError
from guardian.model.progress import ProgressCallback, ignore_progress
from guardian.model.run import Attempt
from guardian.model.validation import GuardCoverage
from guardian.rendering.templating import render_template
from guardian.workflows.optimization.branches import apply_change, create_commit, update_branch
from guardian.workflows.optimization.candidate_decision import format_metric_change
from guardian.workflows.optimization.independent_changes import (
    evaluate_groups,
    list_split_attempts,
    needs_split_evaluation,
)
from guardian.workflows.optimization.json_report import build_attempt_document
from guardian.workflows.optimization.loop_session import load_approved_config, reopen_loop
from guardian.workflows.optimization.retries import list_unproven_gains
from guardian.workflows.optimization.run_log import RunLog
from guardian.workflows.optimization.run_state import SupervisedRunState

RECEIPT_FILE = "receipt.txt"


class FinishPreview(NamedTuple):
    """What the review branches would contain.

    `tree` has all kept work, unless there are `blockers`. `splits` are its groups, evaluated alone.
    """

    state: SupervisedRunState
    exclusions: list[str]
    blockers: list[str]
    tree: str | None
    receipt: str
    splits: list[Attempt]

    def to_dict(self) -> dict[str, Any]:
        state = self.state
        return state.to_dict() | {
            "kept": [build_attempt_document(state, attempt) for attempt in state.kept],
            "exclusions": self.exclusions,
            "blockers": self.blockers,
            "splits": [build_attempt_document(state, attempt) for attempt in self.splits],
            **summarize_coverage(state, state.kept).to_dict(),
            "receipt": self.receipt,
        }


def preview_finish(
    state: SupervisedRunState,
    repository: Repository,
    lake: Lake,
    progress: ProgressCallback = ignore_progress,
    *,
    split: bool = False,
) -> FinishPreview:
    """Take the measurements that are outstanding, and describe the result without creating it.

    With `split`, each group of changes to separate files is also evaluated alone.
    """
    if state.status not in ("running", "proposed", "finished"):
        state = _complete_measurements(state, repository, lake, progress, split)
    kept_sources = {number for kept in state.kept for number in state.get_detail(kept).sources}
    exclusions = [
        f"Attempt {attempt.number} ({attempt.decision}): {attempt.reason}".partition("\n")[0]
        for attempt in state.candidates
        if attempt.decision != "keep" and attempt.number not in kept_sources
    ]
    if state.run.commit != state.origin.head:
        exclusions.append("Your uncommitted work at the start, which was measured on both sides.")
    tree = None
    if state.status == "running":
        blockers = ["The loop is running. Wait, or run `guardian loop stop`."]
    elif not state.kept:
        blockers = ["Nothing was kept."]
    else:
        blockers = state.confirmation_blockers
        tree = _apply_to_head(state, repository, state.incumbent)
        if tree is None:
            blockers.append(
                "The kept work builds on what you had not committed at the start. "
                f"Review it together with that, on {state.branch}."
            )
    splits = list_split_attempts(state) if split else []
    receipt = _render_receipt(state, lake, exclusions=exclusions)
    return FinishPreview(state, exclusions, blockers, tree, receipt, splits)


def finish_loop(preview: FinishPreview, repository: Repository, lake: Lake) -> FinishPreview:
    """Create the review branches. Each has one commit, whose message is its receipt."""
    run = preview.state.run
    if preview.blockers or preview.tree is None:
        raise GuardianError(f"The loop cannot be finished. {' '.join(preview.blockers)}")
    with RunLog(lake, repository.root, run.run_id) as log:
        state = log.state
        if state.status == "finished":
            return preview._replace(state=state)
        if state.incumbent.commit != preview.state.incumbent.commit:
            raise GuardianError("The loop kept more since the preview. Run the command again.")
        name = f"guardian-review-{run.run_id[:8]}"
        commit = create_commit(repository, preview.tree, state.origin.head, preview.receipt)
        branch = update_branch(repository, name, commit)
        split_branches = []
        for attempt in preview.splits:
            tree = _apply_to_head(state, repository, attempt)
            if attempt.decision == "independent" and tree:
                receipt = _render_receipt(state, lake, split=attempt)
                commit = create_commit(repository, tree, state.origin.head, receipt)
                split_name = f"{name}-{state.get_detail(attempt).sources[0]}"
                split_branches.append(update_branch(repository, split_name, commit))
        log.append_event(
            "finished",
            files={RECEIPT_FILE: preview.receipt.encode()},
            branch=branch,
            split_branches=tuple(split_branches),
        )
        for directory_name in ("clone", "git"):
            remove_path(log.directory / directory_name)
        return preview._replace(state=log.state)


def summarize_coverage(state: SupervisedRunState, attempts: list[Attempt]) -> GuardCoverage:
    """What the guards verified for every one of `attempts`, and what they could not for any."""
    coverages = [state.get_detail(attempt).coverage or GuardCoverage() for attempt in attempts]
    verified = dict.fromkeys(phrase for coverage in coverages for phrase in coverage.verified)
    unverified = dict.fromkeys(phrase for coverage in coverages for phrase in coverage.unverified)

    def qualify(phrase: str) -> str:
        numbers = [
            str(attempt.number)
            for attempt, coverage in zip(attempts, coverages, strict=True)
            if phrase in coverage.verified + coverage.unverified
        ]
        return (
            phrase if len(numbers) == len(attempts) else f"attempt {', '.join(numbers)}: {phrase}"
        )

    return GuardCoverage(
        verified=tuple(map(qualify, verified)), unverified=tuple(map(qualify, unverified))
    )


def _complete_measurements(
    state: SupervisedRunState,
    repository: Repository,
    lake: Lake,
    progress: ProgressCallback,
    split: bool,
) -> SupervisedRunState:
    has_metric = bool(state.config.goal and state.config.goal.metric)
    is_unconfirmed = not state.confirmation or state.is_confirmation_inconclusive
    needs_confirmation = has_metric and state.kept and is_unconfirmed
    can_combine = (
        state.is_resumable
        and list_unproven_gains(state)
        and load_approved_config(state, repository)
    )
    if not (needs_confirmation or can_combine or (split and needs_split_evaluation(state))):
        return state
    with reopen_loop(state, repository, lake, progress) as loop_session:
        if can_combine:
            loop_session.combine_unproven_gains()
        state = loop_session.confirm_incumbent(extend_inconclusive=True)
        if split and needs_split_evaluation(state):
            evaluate_groups(loop_session)
        return loop_session.supervisor.state


def _apply_to_head(
    state: SupervisedRunState, repository: Repository, attempt: Attempt
) -> str | None:
    """The user's HEAD at the start with the changes up to `attempt`. None if they do not apply."""
    return apply_change(repository, str(state.run.commit), str(attempt.commit), state.origin.head)


def _render_receipt(
    state: SupervisedRunState,
    lake: Lake,
    *,
    exclusions: list[str] | None = None,
    split: Attempt | None = None,
) -> str:
    """The receipt for all kept work, or for the group that the attempt `split` evaluated."""
    final = split or state.incumbent
    kept = [state.attempts[n] for n in state.get_detail(split).sources] if split else state.kept
    evaluated = [split] if split else kept
    details = [state.get_detail(attempt) for attempt in evaluated]
    warnings = [finding.message for detail in details for finding in detail.findings]
    return render_template(
        RECEIPT_FILE,
        state=state,
        final=final,
        is_split=split is not None,
        gain=state.find_goal_metric(split) if split else state.total_gain,
        kept=kept,
        exclusions=exclusions or [],
        coverage=summarize_coverage(state, evaluated),
        warnings=warnings if split else state.warnings,
        checkpoint=lake.checkpoint(state.run.run_id),
        format_metric_change=format_metric_change,
    )
