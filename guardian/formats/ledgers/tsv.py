"""Tables of trials: results.tsv as agents type it, and codex-autoresearch's two TSV files."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from guardian.formats.dates import DateError, is_date, parse_timestamps
from guardian.formats.field_names import get_assigned_role, get_metadata_reason, normalize_key
from guardian.formats.input_file import InputFile
from guardian.formats.ledgers import leo
from guardian.formats.ledgers.ledger import (
    ImportOptions,
    Ledger,
    LedgerFormat,
    parse_commit_id,
    read_sibling_json,
)
from guardian.formats.ledgers.table import (
    SUMMARY_COLUMNS,
    Cells,
    TrialTable,
)
from guardian.formats.ledgers.table_parser import is_trial_table, read_trial_table
from guardian.formats.ledgers.trials import DIRECTIONS, TrialRow, build_ledger, score_directions
from guardian.formats.ledgers.workloads import (
    find_named_workload_columns,
    infer_workload_column,
    normalize_label,
)
from guardian.model.errors import GuardianError
from guardian.model.optimization import OptimizationGoal
from guardian.model.text import format_names

_COMMIT_COLUMNS = ("commit", "commit_hash", "git_commit", "commit_sha", "commit_id", "sha", "hash")
_TIME_COLUMNS = ("timestamp", "date", "datetime", "time")
_METRIC_COLUMNS = ("metric", "metric_value", "metric_after")
_NON_METRIC_COLUMN = re.compile(
    r"n|seq|cycle|step|guard|.*(delta|improvement|baseline|before).*"
    r"|(exp|experiment|gen|generation)(_?(id|no|num|number|#))?"
)
_NEW_BASELINE_SUMMARY = re.compile(r"(new |re-?)baseline\b|baseline( for | on |$)", re.I)
_MIN_SCORE_MARGIN = 0.2  # by which a later column must explain the decisions better than the first
_MIN_SCORED_ROWS = 9  # with fewer, some column always does by chance


def _read_table(source: InputFile, options: ImportOptions) -> Ledger:
    table = read_trial_table(source)
    # The older codex-autoresearch table starts with `# key: value` lines.
    stated = {key: text.strip() for key, text in re.findall(r"^# *(\w+):(.*)", source.text, re.M)}
    if stated:
        stated = read_sibling_json(source, *FORMAT.companions).get("config", {}) | stated
    best_direction = (stated.get("metric_direction") or stated.get("direction") or "").split("_")[0]
    goal = OptimizationGoal(
        objective=stated.get("goal") or "", direction=DIRECTIONS.get(best_direction)
    )
    if "trial_metric" in table.names:
        goals = [goal.with_options(metric=options.metric or "metric")]
        rows = _parse_exported_events(table)
    else:
        requested = options.metric if options.metric != stated.get("metric", "metric") else None
        column, workloads, rows = _parse_trials(table, requested)
        name = stated.get("metric") if column == "metric" else table.names.get(column)
        goal = goal.with_options(metric=name or "metric", unit=table.get_unit(column))
        goals = [goal.with_options(objective=workload or None) for workload in workloads] or [goal]
    # The last cell is omitted from the identity, because it may have been read half-written.
    first_cells = [cell for cells in table.rows[:1] for cell in list(cells.values())[:-1]]
    identity = [list(table.names), [table.parse_cell(cell) or cell for cell in first_cells]]
    path = Path(source.name).absolute()
    title = goal.objective or f"{path.parent.name}/{path.name}"
    return build_ledger(identity, title, goals, rows, options, table.warnings)


def _parse_trials(
    table: TrialTable, requested: str | None
) -> tuple[str, list[str], list[TrialRow]]:
    """The metric's column, the workload of each segment, and the trials."""
    trials = [cells for cells in table.rows if _is_trial(table, cells)]
    workload_columns = find_named_workload_columns(table, trials)
    workload_columns = [key for key in workload_columns if key != (requested or "").lower()]
    reserved = {table.status_column, *SUMMARY_COLUMNS, *_COMMIT_COLUMNS, *workload_columns}
    unreserved = [key for key in table.names if key not in reserved]
    numbers = _find_numeric_columns(table, unreserved)
    if requested and requested.lower() not in table.names:
        raise GuardianError(
            f"{table.source.name} has no column {requested!r}. "
            f"Set --metric to one of: {format_names(numbers)}."
        )
    metric = (
        requested.lower() if requested else _select_metric(table, trials, numbers, workload_columns)
    )
    if not workload_columns:
        candidates = [
            key
            for key in unreserved
            if key not in (metric, *_TIME_COLUMNS)
            and not get_assigned_role(table.source.options, table.names[key])
        ]
        workload_columns += filter(None, [infer_workload_column(table, trials, metric, candidates)])
    workloads, rows = _create_rows(table, trials, metric, workload_columns, numbers)
    if len(workloads) > 1 and workload_columns:
        names = format_names(table.names[key] for key in workload_columns)
        table.warnings.append(
            f"Each value of {names} is a segment of its own. For a column that names no "
            "workload, pass --column NAME=metadata."
        )
    column = table.find_column(_TIME_COLUMNS)
    times = _parse_times(table, [cells.get(column, "") for cells in trials])
    return (
        metric,
        workloads,
        [row._replace(time=time) for row, time in zip(rows, times, strict=True)],
    )


def _is_trial(table: TrialTable, cells: Cells) -> bool:
    """The winner of the parallel trials `5a` and `5b` is repeated as row `5`."""
    outcome = table.get_outcome(cells)
    is_parallel = "delta" in cells and re.fullmatch(r"\d+[a-z]", cells.get("iteration", ""))
    return outcome != "note" and not (is_parallel and outcome == "keep")


def _find_numeric_columns(table: TrialTable, keys: Iterable[str]) -> dict[str, list[float]]:
    """The columns that could be metrics, with their numbers."""
    columns = {}
    for key in keys:
        role = get_assigned_role(table.source.options, table.names[key])
        values = (table.parse_cell(cells[key]) for cells in table.rows)
        numbers = [value for value in values if value is not None]
        normalized = normalize_key(key)
        is_counter = len(numbers) > 2 and all(b - a == 1 for a, b in pairwise(numbers))
        is_metadata = _NON_METRIC_COLUMN.fullmatch(normalized) or get_metadata_reason(normalized)
        is_index = is_counter and numbers[0] in (0, 1) and key == next(iter(table.names))
        is_metric = role == "measurement" or not (role or is_metadata or is_index)
        if is_metric and (numbers or not table.rows):
            columns[key] = numbers
    return columns


def _select_metric(
    table: TrialTable, trials: list[Cells], numbers: dict[str, list[float]], workloads: list[str]
) -> str:
    """The first numeric column, unless another explains the decisions far better."""
    if (named := table.find_column(_METRIC_COLUMNS)) in numbers:
        return named
    if not numbers:
        table.warnings.append("No column has a metric, so its trials have no values.")
        return ""
    best = next(iter(numbers))
    # Settings are often blank or constant, and a metric is neither.
    min_count = 0.9 * max(map(len, numbers.values()))
    varied = [
        key for key, values in numbers.items() if len(values) >= min_count and len(set(values)) > 1
    ]
    if varied and len(table.rows) >= _MIN_SCORED_ROWS:
        scores = {
            key: max(score_directions(_create_rows(table, trials, key, workloads)[1]).values())
            for key in varied
        }
        scores[varied[0]] += _MIN_SCORE_MARGIN
        best = max(scores, key=scores.__getitem__)
    if len(numbers) > 1 and table.rows:
        table.warnings.append(f"Selected {table.names[best]} as the metric. Set it with --metric.")
    return best


def _create_rows(
    table: TrialTable,
    trials: list[Cells],
    metric: str,
    workload_columns: Sequence[str],
    secondary_columns: Iterable[str] = (),
) -> tuple[list[str], list[TrialRow]]:
    """The workload of each segment, and one row per trial."""
    summary_column = table.find_column(SUMMARY_COLUMNS)
    commit_column = table.find_column(_COMMIT_COLUMNS)
    rows: list[TrialRow] = []
    segments: dict[tuple[str, int], int] = {}
    workloads: dict[int, str] = {}
    baseline_count = 0
    for cells in trials:
        status = cells[table.status_column]
        outcome = table.get_outcome(cells)
        summary = cells.get(summary_column, "")
        # Without a workload column, each new baseline starts a segment.
        is_baseline = outcome == "baseline" or (
            outcome == "keep" and _NEW_BASELINE_SUMMARY.match(summary)
        )
        if is_baseline and not workload_columns and rows and rows[-1].outcome != "baseline":
            baseline_count += 1
        workload = ", ".join(cells[key] for key in workload_columns)
        segment = segments.setdefault((normalize_label(workload), baseline_count), len(segments))
        workloads.setdefault(segment, workload)
        secondary = {
            key: table.parse_cell(cells[key]) for key in secondary_columns if key != metric
        }
        rows.append(
            TrialRow(
                outcome=outcome,
                status=status,
                # A crash measures nothing, whatever its placeholder is.
                value=None
                if "crash" in status.lower()
                else table.parse_cell(cells.get(metric, "")),
                summary=summary,
                segment=segment,
                commit=parse_commit_id(cells.get(commit_column)),
                secondary_values={
                    table.names[key]: value for key, value in secondary.items() if value is not None
                },
            )
        )
    return list(workloads.values()), rows


def _parse_times(table: TrialTable, texts: list[str]) -> list[datetime | None]:
    """Trials are ordered by their rows, so an ambiguous date only costs the times."""
    try:
        times = parse_timestamps(filter(is_date, texts), table.source.options.date_order)
    except DateError as error:
        table.warnings.append(f"The trials have no times, because {error}")
        times = {}
    return list(map(times.get, texts))


def _parse_exported_events(table: TrialTable) -> list[TrialRow]:
    """The history export has one row per event."""
    return leo.parse_trials(
        cells
        | {
            "trial_metric": table.parse_cell(cells["trial_metric"]),
            "metric": table.parse_cell(cells["retained_metric"]),
        }
        for cells in table.rows
    )


FORMAT = LedgerFormat(
    "table of trials", is_trial_table, _read_table, ("autoresearch-state.json", "state.json")
)
