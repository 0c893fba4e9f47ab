"""What each kind of run shows, as HTML fragments and charts."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl
from markupsafe import Markup

from guardian import charts
from guardian.dashboard.experiment_view import build_experiment_blocks
from guardian.lake import Lake
from guardian.model.comparison import SIDES, Comparison
from guardian.model.errors import GuardianError
from guardian.model.measurement_table import summarize_measurements
from guardian.model.run import Attempt, Run
from guardian.model.status import classify_status
from guardian.model.text import format_count
from guardian.model.units import format_value
from guardian.rendering import comparison_text, html
from guardian.rendering.chart_theme import Chart
from guardian.rendering.sections import Section
from guardian.workflows.audit.audit import find_latest_audit
from guardian.workflows.audit.ledger_analysis import analyze_ledger
from guardian.workflows.audit.records import Audit
from guardian.workflows.audit.report import build_audit_sections, get_audit_headline
from guardian.workflows.comparison import bisection_report
from guardian.workflows.comparison.bisection_records import Bisection
from guardian.workflows.history.backfill_records import BackfillResult
from guardian.workflows.history.backfill_report import build_backfill_section
from guardian.workflows.optimization.run_state import SupervisedRunState

Block = Markup | Chart

_COMPARISON_HEADINGS = {
    "loop": "The kept work against the original",
    "repair": "The change against its base",
    "cycle": "The change, measured",
    "bisect": "That commit against the one before it",
}
_DISPLAYED_FILES = ("receipt.txt", "contract.txt")
_MAX_VALUE_ROWS = 200
_MAX_CHARTED_SEGMENTS = 8


def has_trajectory(run: Run) -> bool:
    """Whether the run is shown attempt by attempt."""
    return run.kind in ("repair", "loop", "cycle", "ledger")


def get_verdict(run: Run, attempts: Sequence[Attempt]) -> Comparison | None:
    """The comparison that may be shown as the run's readiness. A vetoed cycle has none."""
    state = SupervisedRunState(run, attempts)
    return state.verdict if state.is_supervised else run.comparison


def find_audit(lake: Lake, run: Run, attempts: Sequence[Attempt]) -> Audit | None:
    """An audit run's result. For a ledger, its stored audit, or else that of its own values."""
    if run.kind == "ledger":
        with suppress(GuardianError):  # the ledger claims no gain in any metric
            return find_latest_audit(lake, run.run_id) or analyze_ledger(run, attempts)
    return Audit.from_run(run) if run.kind == "audit" and run.status == "done" else None


def load_samples(lake: Lake, run_id: str) -> pl.DataFrame:
    """The measurements behind a run's own comparison: one attempt's, or its two sides'."""
    run = lake.run(run_id)
    comparison = run.comparison
    if run.kind == "loop" and comparison and comparison.run_id and comparison.run_id != run_id:
        return lake.measurements(comparison.run_id)  # it was measured as a gate
    attempts = lake.attempts(run_id)
    metrics = comparison.metrics if comparison else ()
    sources = [a for a in attempts if a.comparison and a.comparison.metrics == metrics][-1:]
    if not sources and tuple(attempt.role for attempt in attempts) == SIDES:
        sources = attempts
    attempt_ids = [attempt.attempt_id for attempt in sources]
    return lake.measurements(run_id).filter(pl.col("attempt_id").is_in(attempt_ids))


def build_run_blocks(lake: Lake, run: Run, attempts: Sequence[Attempt]) -> Iterator[Block]:
    """All that a run shows after its trajectory and before its comparison, where it has those."""
    if run.kind == "experiment":
        yield from build_experiment_blocks(run, attempts, lake.measurements(run.run_id))
    elif audit := find_audit(lake, run, attempts):
        if run.kind == "ledger" and audit.keeps:
            yield html.render_heading("Which claimed gains hold?")
        if run.kind == "audit" or audit.keeps:
            yield from _build_audit_blocks(audit)
    elif bisection := Bisection.from_run(run):
        yield from _build_bisection_blocks(bisection, attempts)
    elif run.kind == "backfill" and (backfill := BackfillResult.from_run(run)):
        section = build_backfill_section(backfill)
        yield html.render_banner("info", section.title, "History shows the series and their steps.")
        yield html.render_paragraphs(section.lines)
    elif run.kind == "profile" and run.status == "done":
        yield render_profile(lake, run.run_id)
    elif not has_trajectory(run) and not run.comparison:
        yield from _build_result_blocks(lake, run)
    for name in _DISPLAYED_FILES:
        if name in run.files:
            yield html.render_file(name, lake.blob(run.files[name]))
    if get_verdict(run, attempts) and run.kind in _COMPARISON_HEADINGS:
        yield html.render_heading(_COMPARISON_HEADINGS[run.kind])


def render_profile(lake: Lake, run_id: str) -> Markup:
    """A run's hotspots and flame graphs. Empty if it has neither."""
    run = lake.run(run_id)
    findings = comparison_text.list_profile_findings(run.comparison) if run.comparison else []
    flame_graph = charts.flame_graph(lake, run)
    if not (findings or flame_graph):
        return Markup()
    heading = html.render_subheading("Where the cost is")
    return Markup().join((heading, html.render_paragraphs(findings), flame_graph or ""))


def render_refutation(lake: Lake, run_id: str) -> Markup:
    """A banner for the top of a run whose stored audit refuted a keep. Otherwise empty."""
    audit = find_latest_audit(lake, run_id)
    status_class, headline = get_audit_headline(audit) if audit else ("plain", "")
    if status_class != "bad":
        return Markup()
    return html.render_banner("bad", headline, "From its audit, which is shown below.")


def _build_audit_blocks(audit: Audit) -> Iterator[Block]:
    summary, *sections = build_audit_sections(audit)
    yield html.render_banner(*get_audit_headline(audit), " ".join(summary.lines[1:]))
    segments = [segment for segment in audit.segments if segment.keeps]
    for index, (segment, section) in enumerate(zip(segments, sections, strict=True)):
        yield html.render_section(Section(section.title, lines=section.lines))
        if index < _MAX_CHARTED_SEGMENTS:
            yield charts.claims(segment)
        yield html.render_section(section._replace(title="", lines=()))


def _build_bisection_blocks(bisection: Bisection, attempts: Sequence[Attempt]) -> Iterator[Block]:
    yield html.render_banner(*bisection_report.get_bisection_headline(bisection))
    yield html.render_section(bisection_report.build_step_section(bisection))
    if not bisection.comparison and attempts and attempts[0].comparison:
        yield charts.changes(attempts[0].comparison)


def _build_result_blocks(lake: Lake, run: Run) -> Iterator[Block]:
    """An imported result, or a run that ended before any verdict."""
    summaries = summarize_measurements(lake.measurements(run.run_id), ["attempt_id"])
    if summaries.is_empty() or run.status != "done":
        headline = f"{run.status.capitalize()}, with no verdict"
        yield html.render_banner(classify_status(run.status), headline)
        yield html.render_paragraphs([run.detail.get("error")])
        return
    detail = "A single result has no verdict. History shows it among the others."
    yield html.render_banner("info", format_count(summaries.height, "metric"), detail)
    yield charts.values(summaries)
    rows = [
        [
            row["name"],
            *(format_value(row[column], row["unit"]) for column in ("value", "min", "max")),
            f"{row['n']:,}",
            row["status"],
        ]
        for row in summaries.head(_MAX_VALUE_ROWS).iter_rows(named=True)
    ]
    omitted_count = summaries.height - _MAX_VALUE_ROWS
    lines = [f"Not shown: {omitted_count:,} more."] if omitted_count > 0 else []
    columns = ("Metric", "Median", "Lowest", "Highest", "Samples", "Status")
    yield html.render_section(Section("Values", columns, rows, lines, (0, 5)))
