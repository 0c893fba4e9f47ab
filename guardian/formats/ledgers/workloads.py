"""Which columns of a table of trials name the workload, so that its trials are kept apart."""

import re
from itertools import pairwise
from statistics import median
from unicodedata import normalize

from guardian.formats.field_names import get_assigned_role, is_parameter_key, normalize_key
from guardian.formats.ledgers.table import SUMMARY_COLUMNS, Cells, TrialTable
from guardian.model.errors import GuardianError
from guardian.model.text import format_names

_WORKLOAD_NAME = re.compile(r"problem|dataset|benchmark|metric_name|segment|workload")
# These may also name what a trial changed, so their values must repeat.
_POSSIBLE_WORKLOAD_NAME = re.compile(
    r"(problem|dataset|bench|benchmark|workload|kernel|task|test|case|scenario|suite|input|op"
    r"|operator|operation|function|query|endpoint|shape|gpu|device|machine|hardware)"
    r"(_(type|name|id|case|shape))?"
)
_FIRST_TRIAL_SUMMARY = re.compile(r"\W*(new )?(baseline|first|initial|reference)\b", re.I)
_MIN_LEVEL_RATIO = 2


def normalize_label(label: str) -> str:
    """The form under which `MatMul` and `matmul.` are the same workload."""
    return normalize("NFKC", label).casefold().rstrip(". ")


def find_named_workload_columns(table: TrialTable, trials: list[Cells]) -> list[str]:
    """The columns that `--column NAME=parameter` assigns, or whose names denote a workload."""
    columns = []
    for key, name in table.names.items():
        role = get_assigned_role(table.source.options, name)
        normalized = normalize_key(key)
        labels = [normalize_label(cells[key]) for cells in trials if cells[key]]
        # Under a header alone, such a column is at least no metric.
        is_repeated = 1 < len(set(labels)) < len(labels) or not trials
        is_named = _WORKLOAD_NAME.fullmatch(normalized) or (
            is_repeated and _POSSIBLE_WORKLOAD_NAME.fullmatch(normalized)
        )
        if role in ("parameter", "name", "machine") or (role is None and is_named):
            columns.append(key)
    return columns


def infer_workload_column(
    table: TrialTable, trials: list[Cells], metric: str, candidates: list[str]
) -> str | None:
    """A column whose values split the metric into disjoint ranges, each with its own baseline.

    Disjoint ranges alone could also be a change that helped a lot. For a text column that is an
    error, which asks for its role. A numeric column is then taken as a tuned setting.
    """
    rows = [cells for cells in trials if table.get_outcome(cells) != "failed"]
    rows = [cells for cells in rows if (table.parse_cell(cells.get(metric, "")) or 0) > 0]
    summary = table.find_column(SUMMARY_COLUMNS)
    for key in candidates:
        is_text = any(cells[key] and table.parse_cell(cells[key]) is None for cells in rows)
        if not is_text and not is_parameter_key(normalize_key(key)):
            continue
        groups: dict[str, list[Cells]] = {}
        for cells in rows:
            groups.setdefault(normalize_label(cells[key]), []).append(cells)
        values = [
            [table.parse_cell(cells[metric]) or 0 for cells in group] for group in groups.values()
        ]
        if not 1 < len(groups) <= len(rows) / 2 or not _are_ranges_separated(values):
            continue
        first_rows = [group[0] for group in groups.values()]
        if any(table.get_outcome(cells) == "discard" for cells in first_rows):
            continue  # it was judged against another group's incumbent
        kept = [
            normalize_label(cells[key]) for cells in rows if table.get_outcome(cells) != "discard"
        ]
        is_interleaved = sum(left != right for left, right in pairwise(kept)) >= len(groups)
        has_baselines = all(
            table.get_outcome(cells) == "baseline"
            or _FIRST_TRIAL_SUMMARY.match(cells.get(summary, ""))
            for cells in first_rows[1:]
        )
        if is_interleaved or has_baselines:
            return key
        if is_text:
            name = table.names[key]
            raise GuardianError(
                f"{table.source.name}: {table.names[metric]} has a separate range for each value "
                f"of `{name}` ({format_names(groups)}). If those are different workloads, pass "
                f"--column '{name}=parameter'. If the trials changed it, pass "
                f"--column '{name}=metadata'."
            )
    return None


def _are_ranges_separated(groups: list[list[float]]) -> bool:
    """Whether the groups divide into a lower and a far higher set, with no overlap."""
    ordered = sorted(groups, key=median)
    return any(
        max(map(max, ordered[:index])) < min(map(min, ordered[index:]))
        and median(ordered[index]) >= _MIN_LEVEL_RATIO * median(ordered[index - 1])
        for index in range(1, len(ordered))
    )
