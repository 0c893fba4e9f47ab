"""A repair, loop, cycle or imported ledger as a table of attempts and as HTML fragments."""

from collections.abc import Mapping, Sequence

import polars as pl
from markupsafe import Markup

from guardian.model.change import compute_percent_change, get_regression_sign
from guardian.model.optimization import AttemptMetrics, OptimizationGoal
from guardian.model.run import Attempt, Run
from guardian.model.status import classify_exit_code, classify_status
from guardian.model.text import format_count
from guardian.model.units import format_percent, format_value
from guardian.rendering import comparison_text, html
from guardian.rendering.html import Tile
from guardian.workflows.optimization.details import SupervisedAttemptDetail, SupervisedRunDetail
from guardian.workflows.optimization.run_state import SupervisedRunState

_SCHEMA = {
    **dict.fromkeys(("number", "segment", "tokens", "sign"), pl.Int64),
    **dict.fromkeys(("role", "decision", "summary", "shown"), pl.String),
    "value": pl.Float64,
}
_MAX_METRIC_ROWS = 8


def list_segment_goals(run: Run) -> Sequence[OptimizationGoal]:
    """The goal of each segment. Only an imported ledger has several."""
    detail = SupervisedRunDetail.from_run(run)
    return detail.segments or [detail.trajectory]


def get_segment_goal(run: Run, segment: int = 0) -> OptimizationGoal:
    return list_segment_goals(run)[segment]


def build_attempt_table(run: Run, attempts: Sequence[Attempt]) -> pl.DataFrame:
    """One row per attempt. `best` is the best value kept so far in its segment."""
    goals = list_segment_goals(run)
    rows = []
    for attempt in attempts:
        metrics = AttemptMetrics.from_attempt(attempt)
        goal = goals[metrics.segment]
        decision = "baseline" if attempt.role == "baseline" else attempt.decision or attempt.role
        rows.append(
            {
                "number": attempt.number,
                "role": attempt.role,
                "decision": decision,
                "summary": _format_title(attempt, metrics, with_reason=True),
                "segment": metrics.segment,
                "value": metrics.value,
                "shown": format_value(metrics.value, goal.unit),
                "tokens": metrics.tokens,
                "sign": get_regression_sign(goal.direction) if goal.direction else None,
            }
        )
    kept_value = pl.when(pl.col("decision").is_in(["baseline", "keep"])).then("value")
    sign = pl.col("sign")
    best = ((kept_value * sign).cum_min() * sign).fill_null(kept_value).forward_fill()
    return pl.DataFrame(rows, _SCHEMA).with_columns(best=best.over("segment")).drop("sign")


def render_summary(run: Run, attempts: Sequence[Attempt], segment: int = 0) -> list[Markup]:
    """A banner for the whole run, then the values and the budget of `segment`."""
    state = SupervisedRunState(run, attempts)
    rows = build_attempt_table(run, attempts)
    goal = get_segment_goal(run, segment)
    status_class = classify_status(run.status)
    if status_class == "good":
        status_class = classify_exit_code(state.exit_code)
    explanation = state.progress.reason or state.detail.error or goal.objective
    tiles = _list_tiles(state, goal, rows.filter(segment=segment))
    return [
        html.render_banner(
            "info" if status_class == "plain" else status_class,
            _format_headline(run, rows),
            "" if explanation == run.title else explanation.partition("\n")[0],
        ),
        html.render_tiles(tiles),
        html.render_paragraphs([*state.warnings, *state.detail.warnings], muted=True),
    ]


def render_attempt(attempt: Attempt, files: Mapping[str, bytes]) -> list[Markup]:
    """An attempt's reason, findings, metrics and checks, then `files` with the diff first."""
    detail = SupervisedAttemptDetail.from_attempt(attempt)
    title = _format_title(attempt, detail.trial, with_reason=False)
    header = html.render_fragment(
        "attempt",
        attempt=attempt,
        detail=detail,
        title=title,
        render_paragraphs=html.render_paragraphs,
    )
    fragments = [header]
    if attempt.comparison:
        fragments.append(html.render_metrics(attempt.comparison, _MAX_METRIC_ROWS))
    names = sorted(files, key=lambda name: not name.endswith(".diff"))
    return fragments + [html.render_file(name, files[name]) for name in names if files[name]]


def _format_title(attempt: Attempt, metrics: AttemptMetrics, with_reason: bool) -> str:
    reason = (attempt.reason or "").partition("\n")[0] if with_reason else ""
    if attempt.role == "judge":  # its summary is the first line of a JSON object
        return f"Judge: {attempt.decision}" + (f". {reason}" if reason else "")
    if attempt.role in ("strategy", "implementation") and attempt.decision:  # an imported phase
        return f"Judge: {attempt.decision} on the {attempt.role}. {metrics.summary}"
    return metrics.summary or reason or attempt.role.capitalize()


def _format_headline(run: Run, rows: pl.DataFrame) -> str:
    status = "Self-reported" if run.kind == "ledger" else run.status.replace("_", " ").capitalize()
    candidates = rows.filter(role="candidate")
    if candidates.is_empty():
        return f"{status}: {format_count(rows.height, 'step')}" if run.kind == "ledger" else status
    kept_count = candidates.filter(decision="keep").height
    headline = f"{status}: {kept_count} of {format_count(candidates.height, 'attempt')} kept"
    segment_count = rows["segment"].n_unique()
    return f"{headline}, in {segment_count} segments" if segment_count > 1 else headline


def _list_tiles(
    state: SupervisedRunState, goal: OptimizationGoal, rows: pl.DataFrame
) -> list[Tile]:
    tiles = []
    if best_values := rows["best"].drop_nulls().to_list():
        change = format_percent(compute_percent_change(best_values[0], best_values[-1]))
        best = format_value(best_values[-1], goal.unit)
        tiles.append(Tile("Baseline", format_value(best_values[0], goal.unit), goal.metric or ""))
        tiles.append(Tile("Best so far", best, f"{change} from the baseline"))
    if gain := state.total_gain:
        row = comparison_text.format_metric_row(gain)
        caption = row.interval if gain.interval_percent else gain.verdict
        is_confirmed = not state.confirmation_blockers
        tiles.append(Tile("On fresh runs", row.change, caption, "good" if is_confirmed else "warn"))
    if goal.target is not None:
        tiles.append(Tile("Target", format_value(goal.target, goal.unit)))
    decisions = rows.filter(role="candidate")["decision"]
    if len(decisions):
        counts = decisions.value_counts().sort("count", "decision", descending=True)
        caption = ", ".join(f"{count} {decision}" for decision, count in counts.rows())
        used_count = len(state.proposals) if state.is_supervised else len(decisions)
        has_limit = goal.max_attempts and state.run.kind != "cycle"
        limit = f" of {goal.max_attempts:,}" if has_limit else ""
        tiles.append(Tile("Attempts", f"{used_count:,}{limit}", caption))
    if seconds := state.progress.seconds:
        limit = f"of {goal.max_minutes:g} min" if goal.max_minutes else ""
        tiles.append(Tile("Time", format_value(seconds, "s"), limit))
    if tokens := int(rows["tokens"].sum()):
        limit = f"of {goal.max_tokens:,}" if goal.max_tokens else ""
        tiles.append(Tile("Tokens", f"{tokens:,}", limit))
    return tiles
