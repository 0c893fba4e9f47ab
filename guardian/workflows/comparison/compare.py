"""compare and check: judge a recorded result against another, or against recent history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from guardian.config.formats import FormatsConfig
from guardian.config.loader import Config, find_project_root
from guardian.config.policy import Policy
from guardian.config.run_configuration import RunConfiguration
from guardian.decision.recorded import evaluate_against_history, evaluate_recorded_results
from guardian.formats.column_patterns import collect_field_names
from guardian.formats.registry import pause_garbage_collection
from guardian.lake import Lake, open_lake
from guardian.lake.run_writer import LakeLocation, RunWriter
from guardian.model.comparison import SIDES, Comparison
from guardian.model.comparison_result import ComparisonResult
from guardian.model.measurement_table import build_measurement_frame
from guardian.model.read_options import AssignableRole, DateOrder, DecimalSeparator
from guardian.model.run import Run
from guardian.model.units import Direction
from guardian.workflows.comparison.compare_inputs import (
    ComparisonInput,
    ResultInput,
    compute_subject,
    get_relative_path,
    load_input,
)
from guardian.workflows.history.rolling_baseline import (
    compute_rolling_baselines,
    query_earlier_history,
)
lazy from guardian.formats.explanation import FileExplanation, explain_file

_NO_HISTORY_WARNING = (
    "The lake holds no earlier result of these metrics for this machine and the base branch. "
    "Add some with `guardian ingest`, or see what it holds with `guardian history`."
)


@dataclass(frozen=True)
class PreparedComparison:
    """A verdict on recorded results that is not stored yet.

    `inputs` are the baseline and the current side. A later run with the same `subject` supersedes
    this one.
    """

    comparison: Comparison
    inputs: tuple[ComparisonInput, ComparisonInput]
    configuration: RunConfiguration
    title: str
    subject: str
    lake: Lake | None

    @cached_property
    def measurements(self) -> pl.DataFrame:
        return pl.concat(
            build_measurement_frame(item.result_set.measurements, side=side)
            for side, item in zip(SIDES, self.inputs, strict=True)
        )

    def explain_inputs(self) -> list[FileExplanation]:
        policy = self.configuration.config.policy

        def resolve_direction(name: str, unit: str | None, stated: Any) -> Direction | None:
            return policy.get_rule(name, unit, stated).direction

        return [explain_file(i.path, i.parsed, resolve_direction) for i in self.inputs if i.parsed]

    def store(self) -> Comparison:
        """Store the run, once however often it is called. Returns the comparison with its id."""
        return self._stored_comparison

    @cached_property
    @pause_garbage_collection()
    def _stored_comparison(self) -> Comparison:
        baseline, current = result_sets = [item.result_set for item in self.inputs]
        run = Run(
            kind="compare",
            title=self.title,
            origin="self-reported",
            commit=current.commit,
            base_commit=baseline.commit,
            branch=current.branch,
            machine=current.machine,
            detail=self.configuration.to_detail() | {"subject": self.subject},
        )
        attempt_fields = [
            {"commit": r.commit, "branch": r.branch, "machine": r.machine}
            | ({"started_at": r.time} if r.time else {})
            for r in result_sets
        ]
        files = {
            f"{side}/{name}": data
            for side, item in zip(SIDES, self.inputs, strict=True)
            for name, data in item.files.items()
        }
        measurements = self.measurements if self.lake else pl.DataFrame()
        result = ComparisonResult(self.comparison, measurements, files)
        return RunWriter(self.lake).store_comparison(run, result, attempt_fields)


def compare(
    baseline: ResultInput,
    current: ResultInput,
    threshold: float | None = None,
    *,
    direction: Direction | None = None,
    directions: Mapping[str, Direction] | None = None,
    policy: Policy | None = None,
    machine: str | None = None,
    title: str | None = None,
    columns: Mapping[str, AssignableRole] | None = None,
    date_order: DateOrder | None = None,
    decimal_separator: DecimalSeparator | None = None,
    lake: LakeLocation = None,
) -> Comparison:
    """Judge `current` against `baseline`: each a result file or directory, or {name: number}.

    `threshold` is in percent, 10 by default. `directions` sets by name which direction is worse,
    and `direction` does so where neither the file nor the unit says. `columns`, `date_order` and
    `decimal_separator` are those of `[formats]` in guardian.toml. Only with a `lake` is the run
    stored, and each metric's noise learned from its history on `machine`.
    """
    formats = FormatsConfig().with_options(
        columns=columns, date_order=date_order, decimal_separator=decimal_separator
    )
    policy = (policy or Policy()).apply_overrides(threshold, direction)
    config = Config(policy=policy, formats=formats)
    return prepare_comparison(
        baseline, current, config, directions=directions, machine=machine, title=title, lake=lake
    ).store()


@pause_garbage_collection()
def prepare_comparison(
    baseline: ResultInput,
    current: ResultInput,
    config: Config,
    *,
    threshold: float | None = None,
    directions: Mapping[str, str] | None = None,
    machine: str | None = None,
    title: str | None = None,
    lake: LakeLocation = None,
    directory: Path | None = None,
    required_columns: Sequence[str] = (),
) -> PreparedComparison:
    """Judge `current` against `baseline` under `config`'s `[policy]` and `[formats]`.

    `lake` is only read until the result is stored. The stored command's paths are relative to the
    project that contains `directory`. Each pattern of `required_columns` must match a field.
    """
    root = find_project_root(directory)
    policy = config.policy.apply_overrides(threshold, directions=directions)
    options = config.formats.require_metrics(policy.metrics)
    with collect_field_names() as field_names:
        before = load_input("baseline", baseline, options, machine, root)
        after = load_input("current", current, options, machine, root)
    field_names.require_matches(required_columns)
    if before.path == after.path and before.files != after.files:  # two uploads of one name
        before = before._replace(path=f"baseline/{before.path}")
        after = after._replace(path=f"current/{after.path}")
    opened_lake = None if lake is None else open_lake(lake)
    history = None
    if opened_lake:
        query = query_earlier_history(
            opened_lake, [before.result_set, after.result_set], repository=root
        )
        _, history = compute_rolling_baselines(query, after.result_set)
    warnings = list(dict.fromkeys(before.warnings + after.warnings))
    comparison = evaluate_recorded_results(
        before.result_set, after.result_set, policy, history, warnings
    )
    command = ["compare", before.path, after.path]
    command += _format_options(policy, directions, machine, title)
    command += config.formats.to_arguments(field_names.has_match)
    command += ["--across-machines"] if policy.across_machines else []
    config = Config(policy=policy, formats=config.formats)
    return _assemble(comparison, (before, after), config, command, title, opened_lake, root)


@pause_garbage_collection()
def prepare_history_check(
    result: ResultInput,
    lake: Lake,
    config: Config,
    *,
    directions: Mapping[str, str] | None = None,
    machine: str | None = None,
    base: str | None = None,
    title: str | None = None,
    directory: Path | None = None,
    required_columns: Sequence[str] = (),
) -> PreparedComparison:
    """Judge a result against the recent history of the branch `base`, without adding to it.

    A metric is missing when the latest ingested result of the same benchmarks had it.
    """
    root = find_project_root(directory)
    policy = config.policy.apply_overrides(directions=directions)
    options = config.formats.require_metrics(policy.metrics)
    with collect_field_names() as field_names:
        after = load_input("current", result, options, machine, root)
    field_names.require_matches(required_columns)
    query = query_earlier_history(lake, [after.result_set], base, root)
    expected_names = query.list_related_metrics([m.name for m in after.result_set.measurements])
    levels, history = compute_rolling_baselines(query, after.result_set, expected_names)
    warnings = after.warnings if levels.measurements else (*after.warnings, _NO_HISTORY_WARNING)
    comparison = evaluate_against_history(levels, after.result_set, policy, history, warnings)
    command = ["check", after.path]
    command += _format_options(policy, directions, machine, title)
    command += config.formats.to_arguments(field_names.has_match)
    command += ["--base", base] if base else []
    inputs = (ComparisonInput("recent history", levels), after)
    config = Config(policy=policy, formats=config.formats)
    return _assemble(comparison, inputs, config, command, title, lake, root)


def _format_options(
    policy: Policy,
    directions: Mapping[str, str] | None,
    machine: str | None,
    title: str | None,
) -> list[str]:
    """Return the options that reproduce a run. The rest of its policy comes from guardian.toml."""
    options = ["--threshold", f"{policy.threshold:.15g}"]
    options += ["--direction", policy.direction] if policy.direction else []
    for name, rule in policy.metrics.items():
        if name in (directions or ()) or rule.model_fields_set == {"direction"}:
            options += ["--direction", f"{name}={rule.direction}"]
    options += ["--machine", machine] if machine else []
    options += ["--title", title] if title else []
    return options


def _assemble(
    comparison: Comparison,
    inputs: tuple[ComparisonInput, ComparisonInput],
    config: Config,
    command: list[str],
    title: str | None,
    lake: Lake | None,
    root: Path,
) -> PreparedComparison:
    if lake and any(metric.evidence == "history" for metric in comparison.metrics):
        is_url = "://" in lake.location
        location = lake.location if is_url else get_relative_path(Path(lake.location), root)
        command = [*command, "--lake", location]
    baseline, current = inputs
    return PreparedComparison(
        comparison,
        inputs,
        RunConfiguration(config=config, command=("guardian", *command)),
        title or f"{Path(current.path).name} against {Path(baseline.path).name}",
        title or compute_subject(baseline, current),
        lake,
    )
