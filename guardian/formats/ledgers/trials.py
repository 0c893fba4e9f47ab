"""Converting the rows of any keep-or-discard ledger into attempts and goals."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from guardian.formats.ledgers.detail import LedgerDetail
from guardian.formats.ledgers.ledger import ImportOptions, Ledger, LedgerEntry
from guardian.model.measurement import create_measurement
from guardian.model.optimization import AttemptMetrics, OptimizationGoal
from guardian.model.text import format_count, format_names
from guardian.model.units import Direction, infer_direction, normalize_unit

DIRECTIONS: dict[str | None, Direction] = {"lower": "higher_is_worse", "higher": "lower_is_worse"}
_MAX_WARNINGS = 10
# Keeps weigh more: a gain is often discarded for another reason, but a loss is seldom kept.
_KEEP_WEIGHT = 0.7


class TrialRow(NamedTuple):
    """One trial. `value` and `secondary_values` are in the ledger's own units.

    `outcome` is `baseline`, `keep`, `discard`, `failed`, `measure` (no change was tried) or
    `unknown`. `status` is the ledger's own text for it.
    """

    outcome: str
    status: str
    value: float | None
    summary: str = ""
    segment: int = 0
    commit: str | None = None
    time: datetime | None = None
    secondary_values: Mapping[str, float] = {}
    reason: str | None = None
    tokens: int | None = None


MALFORMED_ROW = TrialRow("unknown", "", None, reason="Its line is malformed.")


def score_directions(rows: Sequence[TrialRow]) -> dict[Direction, float]:
    """For each direction, from 0 to 1, how well "keep what is better" explains the decisions."""
    incumbents: dict[int, float] = {}
    changes: dict[str, list[float]] = {"keep": [], "discard": []}
    for row in rows:
        if row.value is None or row.outcome not in ("baseline", *changes):
            continue
        if row.segment in incumbents and row.outcome in changes:
            changes[row.outcome].append(row.value - incumbents[row.segment])
        if row.segment not in incumbents or row.outcome != "discard":
            incumbents[row.segment] = row.value

    def compute_fraction(outcome: str, sign: int) -> float:
        return sum(sign * change > 0 for change in changes[outcome]) / max(1, len(changes[outcome]))

    def compute_score(gain_sign: int) -> float:
        keep_score = _KEEP_WEIGHT * compute_fraction("keep", gain_sign)
        return keep_score + (1 - _KEEP_WEIGHT) * compute_fraction("discard", -gain_sign)

    return {"higher_is_worse": compute_score(-1), "lower_is_worse": compute_score(1)}


def build_ledger(
    identity: Any,
    title: str,
    goals: Sequence[OptimizationGoal],
    rows: Sequence[TrialRow],
    options: ImportOptions,
    parser_warnings: Sequence[str],
) -> Ledger:
    """`goals` has one goal per segment. A segment's first usable trial is its baseline."""
    warnings = list(parser_warnings[-_MAX_WARNINGS:])
    if len(parser_warnings) > _MAX_WARNINGS:
        warnings.append(
            f"{len(parser_warnings) - _MAX_WARNINGS:,} earlier lines have warnings too."
        )
    # Segments without a direction share one metric, so it is inferred from all rows.
    inferred_direction = None
    undirected = [goal for goal in goals if not goal.direction]
    if undirected and not options.direction:
        inferred_direction, explanation = _infer_goal_direction(undirected[0], rows)
        warnings += [f"{explanation} Set it with --direction."] if rows else []
    segments = [_normalize_goal(goal, options.direction, inferred_direction) for goal in goals]
    entries = []
    started_segments: set[int] = set()
    for row in rows:
        is_usable = row.value is not None and row.outcome != "failed"
        is_first = (is_usable or row.outcome == "keep") and row.segment not in started_segments
        is_baseline = is_first or row.outcome == "baseline"
        if is_baseline and is_usable:
            started_segments.add(row.segment)
        entries.append(_create_entry(row, goals[row.segment], is_baseline))
    unknown_statuses = [
        row.status
        for row, entry in zip(rows, entries, strict=True)
        if entry.decision == "inconclusive"
    ]
    if unknown_statuses:
        warnings.append(
            f"Counted as inconclusive: {format_count(len(unknown_statuses), 'trial')} with an "
            f"unknown status ({format_names(map(repr, unknown_statuses))})."
        )
    if count := sum(row.value is None and row.outcome in ("keep", "baseline") for row in rows):
        warnings.append(f"No value could be read for {format_count(count, 'kept trial')}.")
    if not rows:
        warnings.append("It has no trials yet.")
    longest = Counter(row.segment for row in rows).most_common(1)[0][0] if rows else 0
    detail = LedgerDetail(trajectory=segments[longest], segments=tuple(segments))
    return Ledger(identity, title, entries, detail=detail, warnings=warnings)


def _normalize_goal(
    goal: OptimizationGoal, given_direction: Direction | None, inferred_direction: Direction | None
) -> OptimizationGoal:
    known_direction = goal.direction or given_direction
    unit, factor = normalize_unit(goal.unit)
    update = {
        "direction": known_direction or inferred_direction,
        "direction_guessed": bool(inferred_direction and not known_direction),
        "unit": unit,
        "target": None if goal.target is None else goal.target * factor,
    }
    return goal.model_copy(update=update)


def _infer_goal_direction(
    goal: OptimizationGoal, rows: Sequence[TrialRow]
) -> tuple[Direction | None, str]:
    """The direction, and a sentence that says where it comes from."""
    scores = score_directions(rows)
    direction: Direction | None = max(scores, key=scores.__getitem__)
    source = "the decisions"
    if len(set(scores.values())) == 1:
        direction = infer_direction(goal.metric or "", goal.unit)
        source = "its name"
    if direction is None:
        return None, f"The direction of {goal.metric} is unknown."
    better = "lower" if direction == "higher_is_worse" else "higher"
    return direction, f"Inferred from {source}: {better} {goal.metric} is better."


def _create_entry(row: TrialRow, goal: OptimizationGoal, is_baseline: bool) -> LedgerEntry:
    def is_placeholder(value: float | None) -> bool:
        """Writers store 0 where a failed trial has no value."""
        return row.outcome == "failed" and value == 0

    samples = [] if row.value is None or is_placeholder(row.value) else [row.value]
    primary = create_measurement(goal.metric or "metric", samples, goal.unit, goal.direction)
    secondary = [
        create_measurement(name, [value])
        for name, value in row.secondary_values.items()
        if name != primary.name and not is_placeholder(value)
    ]
    decision = {"unknown": "inconclusive", "measure": None}.get(row.outcome, row.outcome)
    trial = AttemptMetrics(
        value=primary.value, summary=row.summary, segment=row.segment, tokens=row.tokens
    )
    return LedgerEntry(
        role="baseline" if is_baseline else "candidate",
        detail={"trial": trial.to_dict(), "status": row.status},
        measurements=[primary, *secondary],
        decision=None if is_baseline else decision,
        reason=row.reason or f"The ledger says {row.status or 'nothing'}.",
        commit=row.commit,
        time=row.time,
    )
