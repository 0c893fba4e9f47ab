"""autoresearch.jsonl and .auto/log.jsonl, as pi-autoresearch and codex-autoresearch write them."""

import re
from typing import Any

from guardian.formats.dates import parse_timestamp
from guardian.formats.input_file import InputFile
from guardian.formats.ledgers.ledger import (
    ImportOptions,
    Ledger,
    LedgerFormat,
    contains_json_keys,
    parse_commit_id,
    parse_json_lines,
)
from guardian.formats.ledgers.trials import DIRECTIONS, MALFORMED_ROW, TrialRow, build_ledger
from guardian.formats.numbers import parse_number
from guardian.model.optimization import OptimizationGoal

_OUTCOMES = {
    "keep": "keep",
    "discard": "discard",
    "crash": "failed",
    "checks_failed": "failed",
    "measure": "measure",
    "baseline": "baseline",
}
_CONFIG_LINE = re.compile(r'"(metricName|bestDirection)"\s*:|"config".*"metric_name"\s*:')
_TRIAL_LINE = re.compile(r'"status"\s*:\s*"(keep|discard|crash|checks_failed)"')


def _is_autoresearch_log(source: InputFile) -> bool:
    """Whether one of the first lines is a config line with a metric, or a decided trial."""
    return any(
        (contains_json_keys(line, "type") and _CONFIG_LINE.search(line))
        or (contains_json_keys(line, "metric") and _TRIAL_LINE.search(line))
        for line in source.text[:100_000].split("\n")[:20]
    )


def _read_log(source: InputFile, options: ImportOptions) -> Ledger:
    lines, warnings = parse_json_lines(source)
    goals = [OptimizationGoal(metric="metric")]
    rows: list[TrialRow] = []
    first_config = None
    first_trial = None
    for line in lines:
        if line is None:
            rows.append(MALFORMED_ROW._replace(segment=len(goals) - 1))
        elif line.get("type") == "config":
            # After a trial, a config line starts a segment. Otherwise it replaces the last one.
            if not rows or rows[-1].segment < len(goals) - 1:
                goals.pop()
            goals.append(_parse_goal(line))
            first_config = first_config if first_trial else line
        elif _is_trial(line):
            rows.append(_parse_trial(line, len(goals) - 1))
            first_trial = first_trial or line
    title = goals[0].objective or source.name
    return build_ledger([first_config, first_trial], title, goals, rows, options, warnings)


def _is_trial(line: dict[str, Any]) -> bool:
    key_count = len(line.keys() & {"status", "metric"})
    return key_count == 2 or (key_count == 1 and line.get("type") in (None, "result", "run"))


def _parse_goal(line: dict[str, Any]) -> OptimizationGoal:
    best_direction = line.get("bestDirection", line.get("direction"))
    return OptimizationGoal(
        objective=str(line.get("name") or ""),
        metric=str(line.get("metricName") or line.get("metric_name") or "metric"),
        unit=str(line.get("metricUnit") or line.get("metric_unit") or "") or None,
        direction=DIRECTIONS["higher" if best_direction == "higher" else "lower"],
    )


def _parse_trial(line: dict[str, Any], segment: int) -> TrialRow:
    status = str(line.get("status") or "")
    value = line.get("metric")
    tokens = line.get("iterationTokens")
    metrics = _get_object(line, "metrics")
    return TrialRow(
        outcome=_OUTCOMES.get(status.strip().lower(), "unknown"),
        status=status,
        value=value if _is_number(value) else parse_number(str(value)),
        summary=str(line.get("description") or ""),
        segment=segment,
        commit=parse_commit_id(line.get("commit")),
        time=parse_timestamp(line.get("timestamp")),
        secondary_values={name: item for name, item in metrics.items() if _is_number(item)},
        reason=str(_get_object(line, "asi").get("rollback_reason") or "") or None,
        tokens=tokens if type(tokens) is int else None,
    )


def _get_object(line: dict[str, Any], key: str) -> dict[str, Any]:
    value = line.get(key)
    return value if isinstance(value, dict) else {}


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


FORMAT = LedgerFormat(
    "autoresearch JSONL", _is_autoresearch_log, _read_log, ("autoresearch.config.json",)
)
