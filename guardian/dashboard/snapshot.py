"""export: a run, or the whole lake, as one HTML file to share."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from html import escape, unescape
from pathlib import Path

from markupsafe import Markup

from guardian import charts
from guardian.config.loader import find_project_root, load_local_config
from guardian.config.run_configuration import RunConfiguration
from guardian.dashboard import experiment_view, history_view, run_index, run_view
from guardian.dashboard.overview_view import URGENT_GROUPS, render_overview
from guardian.dashboard.run_view import Block
from guardian.lake import Lake
from guardian.model.comparison import Comparison
from guardian.model.redaction import Redactor, redact_home_directory
from guardian.model.run import Attempt, Run
from guardian.rendering import html
from guardian.rendering.chart_theme import Chart, to_svg
from guardian.workflows.history import history
from guardian.workflows.optimization import html_report
from guardian.workflows.samples import build_sample_charts

_NARROW_WIDTH = 340  # of a chart that fits a phone
_MAX_CHARTS = 6  # series or segments that get a chart of their own
_MAX_SAMPLED_METRICS = 3
_MAX_SERIES_ROWS = 500
_MAX_DETAILED_ATTEMPTS = 100
# Templates escape `<`, `>` and `"` in all text, so this finds each text node and label.
_TEXT = re.compile(r'(?<=>)[^<]+(?=<(?!/style))|(?<=label=")[^"]+|(?<=title=")[^"]+')


def export_snapshot(
    lake: Lake,
    reference: str | None,
    include_private: bool = False,
    project_root: Path | None = None,
) -> str:
    """The page for a run or, without a `reference`, for the overview and history.

    Prompts, agent transcripts, the home directory and secrets stay out, unless `include_private`.
    `project_root` supplies the name and the policy, and defaults to the current project.
    """
    project_root = project_root or find_project_root()
    if reference is None:
        lake.require_exists()
        title = f"Benchmarks of {project_root.name}"
        fragments = _render_blocks(_build_lake_blocks(lake, project_root, title))
    else:
        run = run_index.resolve_run_status(lake.run(reference), project_root)
        title = run.title
        fragments = _render_blocks(_build_run_blocks(lake, run, include_private))
    subtitle = f"{project_root.name} · exported {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    page = html.render_document(title, fragments, subtitle)
    return page if include_private else _redact_page(page)


def _redact_page(page: str) -> str:
    redactor = Redactor()

    def redact_match(match: re.Match[str]) -> str:
        text = unescape(match[0])
        redacted = redact_home_directory(redactor.redact_text(text))
        return match[0] if redacted == text else escape(redacted)

    return _TEXT.sub(redact_match, page)


def _render_blocks(blocks: Iterator[Block]) -> list[Markup]:
    return [block if isinstance(block, Markup) else _render_figure(block) for block in blocks]


def _render_figure(chart: Chart, is_small: bool = False) -> Markup:
    wide_svg = None if is_small else to_svg(chart)
    narrow_svg = to_svg(chart, _NARROW_WIDTH)
    return html.render_fragment("figure", wide_svg=wide_svg, narrow_svg=narrow_svg)


def _build_lake_blocks(lake: Lake, project_root: Path, title: str) -> Iterator[Block]:
    policy = load_local_config(project_root).policy
    recent = history(
        lake, last=history_view.RECENT_COMMIT_COUNT, policy=policy, repository=project_root
    )
    killed_ids = run_index.select_killed_run_ids(run_index.list_running_runs(lake), project_root)
    overview = run_index.load_overview(lake, killed_ids)
    yield Markup("<h1>{}</h1>").format(title)
    yield from render_overview(overview, recent)
    runs = overview.select_runs(*URGENT_GROUPS, "improved", "other")
    first_run = next((run for run in runs if run.worst_metric), None)
    if first_run and (comparison := lake.run(first_run.run_id).comparison):
        yield html.render_heading(first_run.title)
        yield charts.changes(comparison)
    series = history_view.rank_series(recent.series)
    for row in series.head(_MAX_CHARTS).iter_rows(named=True):
        yield html.render_heading(row["name"])
        location = run_index.format_location(row["branch"], row["machine"])
        yield html.render_paragraphs([location], muted=True)
        yield charts.trend(recent, row["series"])
        if steps := recent.steps.filter(series=row["series"]).to_dicts():
            yield html.render_fragment("steps", steps=steps, step_count=len(steps))
    if series.height:
        listed = series.head(_MAX_SERIES_ROWS)
        yield html.render_heading(f"History: {listed.height:,} of {series.height:,}, worst first")
        yield history_view.render_series_table(recent, listed)


def _build_run_blocks(lake: Lake, run: Run, include_private: bool) -> Iterator[Block]:
    attempts = lake.attempts(run.run_id)
    yield html.render_fragment("run_title", run=run, parent_page=None)
    if run_view.has_trajectory(run):
        yield run_view.render_refutation(lake, run.run_id)
        yield from _build_trajectory_blocks(run, attempts)
    yield from run_view.build_run_blocks(lake, run, attempts)
    if comparison := run_view.get_verdict(run, attempts):
        yield from _build_comparison_blocks(lake, run, comparison)
    if run.kind == "experiment" and attempts:
        trials = experiment_view.sort_trials(run, attempts)
        yield html.render_heading("Each attempt")
        yield experiment_view.render_trial_table(trials, lake.measurements(run.run_id))
        for trial in trials[:_MAX_DETAILED_ATTEMPTS] if include_private else ():
            yield from experiment_view.render_trial(trial, _read_files(lake, trial, True))
    elif run_view.has_trajectory(run):
        yield from _render_attempt_details(lake, attempts, include_private)


def _build_comparison_blocks(lake: Lake, run: Run, comparison: Comparison) -> Iterator[Block]:
    verdict, *details = html.render_comparison_fragments(comparison)
    yield verdict
    if comparison.metrics:
        yield charts.changes(comparison)
    yield from details
    yield run_view.render_profile(lake, run.run_id)
    samples = run_view.load_samples(lake, run.run_id)
    policy = RunConfiguration.from_run(run).config.policy
    sampled_metrics = [m for m in comparison.metrics if m.evidence in ("paired", "samples")]
    for metric in sampled_metrics[:_MAX_SAMPLED_METRICS]:
        yield html.render_heading(f"The samples of {metric.name}")
        for title, chart in build_sample_charts(samples, metric, policy).items():
            yield _render_figure(chart.properties(title=title), is_small=True)


def _build_trajectory_blocks(run: Run, attempts: list[Attempt]) -> Iterator[Block]:
    rows = html_report.build_attempt_table(run, attempts)
    segments = rows["segment"].unique(maintain_order=True).to_list() or [0]
    for index, segment in enumerate(segments):
        yield from html_report.render_summary(run, attempts, segment)
        if index < _MAX_CHARTS:
            yield charts.trajectory(run, attempts, segment)
        yield html.render_fragment("attempts", rows=rows.filter(segment=segment).to_dicts())


def _render_attempt_details(
    lake: Lake, attempts: list[Attempt], include_private: bool
) -> Iterator[Markup]:
    """The attempts that have more to show than their table row does."""
    detailed = [attempt for attempt in attempts if attempt.files or attempt.comparison]
    if len(detailed) > _MAX_DETAILED_ATTEMPTS:
        suffix = f"the last {_MAX_DETAILED_ATTEMPTS} of {len(detailed):,}"
        yield html.render_heading(f"Each attempt: {suffix}")
    elif detailed:
        yield html.render_heading("Each attempt")
    for attempt in detailed[-_MAX_DETAILED_ATTEMPTS:]:
        yield from html_report.render_attempt(attempt, _read_files(lake, attempt, include_private))


def _read_files(lake: Lake, attempt: Attempt, include_private: bool) -> dict[str, bytes]:
    """Only an attempt's diff is public."""
    names = [name for name in attempt.files if include_private or name == "patch.diff"]
    return {name: lake.blob(attempt.files[name]) for name in names}
