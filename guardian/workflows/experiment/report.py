"""The report of one or more analysed experiments."""

from collections.abc import Sequence

from guardian.model.experiment import SCORES, Arm, Contrast, ExperimentAnalysis, PairedEffect
from guardian.model.text import format_count
from guardian.model.units import format_percent
from guardian.rendering.sections import Section

_SUMMARY_SCORES = ("runtime_seconds", "input_tokens", "uncached_input_tokens", "output_tokens")
_SUMMARY_LABELS = tuple(SCORES[name].label for name in _SUMMARY_SCORES)
_MAX_LISTED_LINES = 50


def build_report_sections(analyses: Sequence[ExperimentAnalysis]) -> list[Section]:
    """Each experiment in full. Several are first shown side by side, and never pooled."""
    sections = [section for item in analyses for section in _build_experiment_sections(item)]
    return [_build_summary_section(analyses), *sections] if len(analyses) > 1 else sections


def describe_correctness(analysis: ExperimentAnalysis, contrast: Contrast) -> str:
    """The result of the paired test on correctness, as a sentence."""
    control = analysis.conditions[0]
    condition = contrast.condition
    transitions = contrast.transitions
    verdict = {
        "better": f"{condition} passes more often than {control}",
        "worse": f"{condition} passes less often than {control}",
        "undecided": f"No difference in correctness is shown between {condition} and {control}",
    }[contrast.correctness]
    return (
        f"{verdict}: {_format_pass_count(analysis.overall[condition])} against "
        f"{_format_pass_count(analysis.overall[control])}. Only {condition} passed in "
        f"{format_count(transitions.condition_only, 'pair')}, and only {control} in "
        f"{transitions.control_only}."
    )


def format_score(name: str, value: float | None, sign: str = "") -> str:
    if value is None:
        return "unknown"
    if SCORES[name].unit:
        return f"{value:{sign},.3f} {SCORES[name].unit}"
    return f"{value:{sign},.2f}".rstrip("0").removesuffix(".")


def _build_experiment_sections(analysis: ExperimentAnalysis) -> list[Section]:
    pair_count = analysis.contrasts[0].pairs
    title = (
        f"Experiment {analysis.name}: {format_count(analysis.attempts, 'attempt')}, "
        f"{format_count(pair_count, 'complete pair')}"
    )
    sections = [Section(title, lines=[analysis.label, *analysis.notes])]
    if pair_count:
        verdicts = [describe_correctness(analysis, contrast) for contrast in analysis.contrasts]
        sections.append(Section("Correctness", lines=verdicts))
        sections += (_build_cost_section(analysis.conditions[0], c) for c in analysis.contrasts)
        sections += _build_median_sections(analysis)
    return [
        *sections,
        Section("Failures", lines=_truncate_lines(analysis.distinct_failures)),
        Section("Incomplete pairs", lines=_truncate_lines(analysis.incomplete)),
    ]


def _build_median_sections(analysis: ExperimentAnalysis) -> list[Section]:
    arms = analysis.overall.values()
    overall_rows = [
        ["Passed", *map(_format_pass_count, arms)],
        ["Passes that changed files out of scope", *(str(arm.out_of_scope) for arm in arms)],
        ["Failed static checks", *(str(arm.static_checks_failed) for arm in arms)],
        *(
            [score.label, *(format_score(name, arm.medians[name]) for arm in arms)]
            for name, score in SCORES.items()
        ),
    ]
    task_rows = [
        [
            task,
            condition,
            _format_pass_count(arm),
            *(format_score(name, arm.medians[name]) for name in _SUMMARY_SCORES),
        ]
        for task, task_arms in analysis.tasks.items()
        for condition, arm in task_arms.items()
    ]
    task_columns = ["Task", "Condition", "Passed", *_SUMMARY_LABELS]
    return [
        Section("Medians, failed attempts included", ["", *analysis.conditions], overall_rows),
        Section("Medians by task", task_columns, task_rows, (), (0, 1)),
    ]


def _build_cost_section(control: str, contrast: Contrast) -> Section:
    title = f"Cost of {contrast.condition} against {control}, in pairs where both passed"
    if not contrast.transitions.both_passed:
        return Section(title, lines=["There is no such pair, so cost is not compared."])
    rows = [
        [
            SCORES[effect.score].label,
            format_score(effect.score, effect.median_delta, "+"),
            format_percent(effect.change_percent),
            _format_interval(effect),
            f"{effect.lower_in} of {effect.pairs}",
            _format_verdict(effect),
        ]
        for effect in contrast.effects
    ]
    labels_by_task: dict[str, list[str]] = {}
    for effect in contrast.effects:
        for task in effect.worse_tasks:
            labels_by_task.setdefault(task, []).append(SCORES[effect.score].label.lower())
    lines = [
        f"On {task}, {contrast.condition} cost more: {', '.join(labels)}."
        for task, labels in sorted(labels_by_task.items())
    ]
    columns = ["", "Median difference", "Change", "95% interval", "Lower in", "Finding"]
    return Section(title, columns, rows, lines, (0, 5))


def _build_summary_section(analyses: Sequence[ExperimentAnalysis]) -> Section:
    rows = []
    for analysis in analyses:
        for contrast in analysis.contrasts:
            conditions = contrast.condition, analysis.conditions[0]
            pass_counts = (_format_pass_count(analysis.overall[name]) for name in conditions)
            changes = {
                effect.score: f"{format_percent(effect.change_percent)} ({effect.verdict})"
                for effect in contrast.effects
            }
            rows.append(
                [
                    f"{analysis.name} ({analysis.run_id[:8]})",
                    " against ".join(conditions),
                    f"{' against '.join(pass_counts)} ({contrast.correctness})",
                    *(changes.get(name, "unknown") for name in _SUMMARY_SCORES),
                ]
            )
    columns = ["Experiment", "Conditions", "Passed", *_SUMMARY_LABELS]
    return Section("Experiments side by side", columns, rows, (), (0, 1))


def _format_pass_count(arm: Arm) -> str:
    return f"{arm.passed}/{arm.attempts}"


def _format_interval(effect: PairedEffect) -> str:
    if effect.interval_percent:
        return " to ".join(map(format_percent, effect.interval_percent))
    return " to ".join(format_score(effect.score, end, "+") for end in effect.interval or ()) or "–"


def _format_verdict(effect: PairedEffect) -> str:
    if effect.verdict != "undecided":
        return effect.verdict
    if effect.pairs_needed:
        return f"undecided: about {effect.pairs_needed} pairs would tell"
    return "undecided: no sign of a difference"


def _truncate_lines(lines: Sequence[str]) -> list[str]:
    omitted_count = len(lines) - _MAX_LISTED_LINES
    if omitted_count > 0:
        return [*lines[:_MAX_LISTED_LINES], f"And {omitted_count:,} more, in --json."]
    return [*lines] or ["None."]
