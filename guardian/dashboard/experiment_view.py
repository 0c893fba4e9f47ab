"""An experiment as HTML fragments and charts."""

from collections.abc import Callable, Iterator, Sequence

import polars as pl
from markupsafe import Markup

from guardian import charts
from guardian.model.experiment import SCORES, ExperimentAnalysis, ExperimentDesign, TrialResult
from guardian.model.run import Attempt, Run
from guardian.model.status import StatusClass
from guardian.rendering import html
from guardian.rendering.chart_theme import Chart
from guardian.workflows.experiment.analysis import analyze_experiment, build_score_table
from guardian.workflows.experiment.report import build_report_sections, format_score

_PLOTTED_SCORES = ("runtime_seconds", "input_tokens", "uncached_input_tokens", "output_tokens")
_LISTED_SCORES = ("runtime_seconds", "input_tokens", "output_tokens")
_MAX_HEADLINE_EFFECTS = 3


def build_experiment_blocks(
    run: Run, attempts: Sequence[Attempt], measurements: pl.DataFrame
) -> Iterator[Markup | Chart]:
    analysis = analyze_experiment(run, attempts, measurements)
    summary, *sections = build_report_sections([analysis])
    is_less_correct = any(contrast.correctness == "worse" for contrast in analysis.contrasts)
    status_class: StatusClass = "bad" if is_less_correct else "info"
    yield html.render_banner(status_class, _format_headline(analysis), summary.title)
    yield html.render_tiles(_create_tiles(analysis))
    yield html.render_paragraphs(summary.lines, muted=True)
    scores = build_score_table(attempts, measurements)
    if names := [name for name in _PLOTTED_SCORES if scores.filter(name=name)["value"].count()]:
        yield html.render_heading("Each pair, by task")
        legend = "A line joins a pair. A hollow mark is an attempt that failed."
        yield html.render_paragraphs([legend], muted=True)
        yield from (charts.paired(scores, name, analysis.conditions) for name in names)
    if contrasts := [contrast for contrast in analysis.contrasts if contrast.effects]:
        yield html.render_heading(f"Change from {analysis.conditions[0]}")
        yield from map(charts.effects, contrasts)
    yield from (html.render_section(section) for section in sections if section.lines != ["None."])


def sort_trials(run: Run, attempts: Sequence[Attempt]) -> list[Attempt]:
    """In pairs: by task and repetition, with the control first."""
    control = ExperimentDesign.from_run(run).conditions[0]

    def get_sort_key(attempt: Attempt) -> tuple[str, int, bool, str]:
        trial = TrialResult.from_attempt(attempt)
        return trial.task, trial.repetition, trial.condition != control, trial.condition

    return sorted(attempts, key=get_sort_key)


def format_trial_name(attempt: Attempt) -> str:
    trial = TrialResult.from_attempt(attempt)
    return f"{trial.task}, repetition {trial.repetition}, with {trial.condition}"


def render_trial_table(
    attempts: Sequence[Attempt],
    measurements: pl.DataFrame,
    get_url: Callable[[int], str] | None = None,
    selected: int | None = None,
) -> Markup:
    """Each attempt's task, repetition, condition, result, time and tokens."""
    scores = measurements.filter(pl.col("name").is_in(_LISTED_SCORES))
    values = {
        (key, name): value for key, name, value in scores["attempt_id", "name", "value"].rows()
    }
    rows = [
        (
            attempt.number,
            TrialResult.from_attempt(attempt),
            [format_score(name, values.get((attempt.attempt_id, name))) for name in _LISTED_SCORES],
        )
        for attempt in attempts
    ]
    labels = [SCORES[name].label for name in _LISTED_SCORES]
    return html.render_fragment(
        "trials", rows=rows, labels=labels, get_url=get_url, selected=selected
    )


def render_trial(attempt: Attempt, files: dict[str, bytes]) -> list[Markup]:
    """One attempt's result and `files`, its diff first."""
    trial = TrialResult.from_attempt(attempt)
    names = sorted(files, key=lambda name: not name.endswith(".diff"))
    return [
        html.render_fragment("trial", name=format_trial_name(attempt), trial=trial),
        *(html.render_file(name, files[name]) for name in names if files[name]),
    ]


def _format_headline(analysis: ExperimentAnalysis) -> str:
    findings = [
        f"{SCORES[effect.score].label.lower()} {effect.verdict} with {contrast.condition}"
        for contrast in analysis.contrasts
        for effect in contrast.effects
        if effect.verdict != "undecided" and SCORES[effect.score].is_cost
    ]
    findings[:0] = [
        f"correctness {contrast.correctness} with {contrast.condition}"
        for contrast in analysis.contrasts
        if contrast.correctness != "undecided"
    ]
    headline = (
        ", ".join(findings[:_MAX_HEADLINE_EFFECTS])
        or "no difference in correctness or cost is shown yet"
    )
    return headline[0].upper() + headline[1:]


def _create_tiles(analysis: ExperimentAnalysis) -> Iterator[html.Tile]:
    for condition, arm in analysis.overall.items():
        value = f"{arm.passed} of {arm.attempts}"
        yield html.Tile(f"Passed with {condition}", value, f"{arm.out_of_scope} out of scope")
    if analysis.failures:
        yield html.Tile("Failures", str(len(analysis.failures)), "listed below", "bad")
    else:
        yield html.Tile("Failures", "0")
    yield html.Tile("Incomplete pairs", str(len(analysis.incomplete)), "left out")
