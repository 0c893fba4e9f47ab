"""events.jsonl of leo-lilinxiao/codex-autoresearch, with its sibling run.json."""

from collections.abc import Iterable, Mapping
from typing import Any

from guardian.formats.dates import parse_timestamp
from guardian.formats.input_file import InputFile
from guardian.formats.ledgers.ledger import (
    ImportOptions,
    Ledger,
    LedgerFormat,
    contains_json_keys,
    get_first_line,
    parse_commit_id,
    parse_json_lines,
    read_sibling_json,
)
from guardian.formats.ledgers.trials import DIRECTIONS, MALFORMED_ROW, TrialRow, build_ledger
from guardian.model.errors import GuardianError
from guardian.model.optimization import OptimizationGoal


def _is_event_log(source: InputFile) -> bool:
    return contains_json_keys(get_first_line(source), "run_id", "seq", "event")


def _read_event_log(source: InputFile, options: ImportOptions) -> Ledger:
    lines, warnings = parse_json_lines(source)
    events = list(filter(None, lines))
    for event in events:
        if event.get("schema_version", 1) != 1:
            raise GuardianError(
                f"{source.name} has schema_version {event['schema_version']!r:.20}, and Guardian "
                "reads version 1. Export its trials as a table with commit, metric and status."
            )
    goal = OptimizationGoal(metric=options.metric or "metric")
    run = read_sibling_json(source, "run.json")
    if events and run.get("run_id") == events[0]["run_id"]:
        goal = OptimizationGoal(
            objective=run["goal"],
            metric=run["metric"]["name"],
            direction=DIRECTIONS[run["metric"]["direction"]],
            target=run.get("target"),
            max_attempts=run.get("max_iterations"),
        )
    title = goal.objective or source.name
    return build_ledger(events[:1], title, [goal], parse_trials(lines), options, warnings)


def parse_trials(events: Iterable[Mapping[str, Any] | None]) -> list[TrialRow]:
    """The events that are trials. An error's `metric` is the retained value, not a result."""
    rows = []
    for event in events:
        if event is None:
            rows.append(MALFORMED_ROW)
            continue
        status = event.get("outcome") or event["event"]
        commit = event.get("head" if status == "baseline" else "trial_commit")
        if status == "baseline":
            row = TrialRow(status, status, event["metric"], "baseline")
        elif status == "error" and commit:
            row = TrialRow("failed", status, None, event.get("reason") or "")
        elif status in ("keep", "discard") or event["event"] == "iteration":
            outcome = status if status in ("keep", "discard") else "unknown"
            reason = "Its guard failed." if event.get("guard") == "fail" else None
            row = TrialRow(
                outcome, status, event["trial_metric"], event["description"], reason=reason
            )
        else:
            continue
        time = parse_timestamp(event.get("time"))
        rows.append(row._replace(commit=parse_commit_id(commit), time=time))
    return rows


FORMAT = LedgerFormat("codex-autoresearch events", _is_event_log, _read_event_log, ("run.json",))
