"""Importing other tools' ledgers, so that a ledger that has grown adds only its new trials."""

import json
from collections.abc import Sequence
from typing import Any

from guardian.config.policy import Policy
from guardian.formats.ledgers import ImportOptions, Ledger, LedgerEntry, LedgerFiles, find_ledgers
from guardian.formats.ledgers.detail import LedgerDetail
from guardian.lake import Lake
from guardian.lake.run_writer import RunWriter
from guardian.model.comparison import Comparison
from guardian.model.errors import GuardianError
from guardian.model.experiment import TrialResult
from guardian.model.measurement import Measurement, ResultSet
from guardian.model.measurement_table import build_measurement_frame
from guardian.model.optimization import AttemptMetrics
from guardian.model.record import Record
from guardian.model.redaction import redact_json
from guardian.model.run import Attempt, Run, compute_sha256, get_current_time
from guardian.model.text import format_count
from guardian.model.units import Direction
lazy from guardian.decision.recorded import evaluate_recorded_results

__all__ = ["LedgerFiles", "LedgerImportResult", "add_ledger", "find_ledgers"]

_MAX_TITLE_LENGTH = 120


class LedgerImportResult(Record):
    """`attempts` counts those in the files. `new` counts the stored attempts and events."""

    run_id: str
    kind: str
    title: str
    format: str
    attempts: int
    new_attempts: int
    new: int
    warnings: tuple[str, ...]

    def describe(self) -> str:
        counts = f"{format_count(self.attempts, 'attempt')}, {self.new_attempts:,} new"
        line = f"Run {self.run_id[:8]}: {self.title} ({self.format}, self-reported): {counts}."
        return "\n".join([line, *(f"Warning: {warning}" for warning in self.warnings)])


def add_ledger(
    files: LedgerFiles, lake: Lake, metric: str | None = None, direction: Direction | None = None
) -> LedgerImportResult:
    """Store a ledger. `metric` and `direction` apply where it states none, and are remembered."""
    options = ImportOptions(metric, direction)
    ledger = files.read_ledger(options)
    run_id = _compute_run_id(ledger.identity)
    stored_run = find_stored_run(lake, run_id)
    if stored_run and (goal := LedgerDetail.from_run(stored_run).trajectory):
        stored_direction = None if goal.direction_guessed or metric else goal.direction
        remembered = ImportOptions(metric or goal.metric, direction or stored_direction)
        if remembered != options:
            ledger = files.read_ledger(remembered)
    stored_attempts = lake.attempts(run_id) if stored_run else []
    while (number := _find_first_difference(ledger, stored_attempts)) is not None:
        ledger.warnings.append(
            f"It differs from run {run_id[:8]} at trial {number}, so it is a separate run."
        )
        run_id = _compute_run_id([run_id, number, _get_claim(ledger.entries[number])])
        stored_run = find_stored_run(lake, run_id)
        stored_attempts = lake.attempts(run_id)
    writer = RunWriter(lake)
    new_count = _add_attempts(writer, run_id, ledger, stored_attempts)
    # A file with fewer trials than the lake is an old copy, which says nothing new about the run.
    is_current = ledger.kind == "experiment" or len(ledger.entries) >= len(stored_attempts)
    original_files = files.read_original_files()
    if is_current and (new_count or _has_new_metadata(ledger, original_files, stored_run)):
        run = _create_run(run_id, ledger, files.format, stored_run)
        writer.add_run(run, original_files, chunked=True)
    return LedgerImportResult(
        run_id=run_id,
        kind=ledger.kind,
        title=redact_json(ledger.title[:_MAX_TITLE_LENGTH]),
        format=files.format,
        attempts=len(ledger.entries),
        new_attempts=new_count,
        new=writer.commit(),
        warnings=tuple(ledger.warnings),
    )


def find_stored_run(lake: Lake, run_id: str) -> Run | None:
    events = lake.collect(lake.scan("runs").filter(run_id=run_id).select("run_id"))
    return lake.run(run_id) if events.height else None


def _compute_run_id(identity: Any) -> str:
    return compute_sha256(json.dumps(identity, sort_keys=True).encode())[:16]


def _get_claim(trial: LedgerEntry | Attempt) -> list[Any]:
    """What a trial claims. Its description is omitted, as it may have been read half-written."""
    metrics = AttemptMetrics(**trial.detail["trial"]) if "trial" in trial.detail else None
    return [trial.decision, trial.commit, metrics and metrics.value, metrics and metrics.segment]


def _find_first_difference(ledger: Ledger, stored: Sequence[Attempt]) -> int | None:
    """The trial at which a ledger diverges from a stored one, because it was edited or forked."""
    pairs = zip(ledger.entries, () if ledger.kind == "experiment" else stored, strict=False)
    return next((old.number for new, old in pairs if _get_claim(new) != _get_claim(old)), None)


def _add_attempts(writer: RunWriter, run_id: str, ledger: Ledger, stored: Sequence[Attempt]) -> int:
    """Buffer the entries that are not stored yet, and return their count."""
    attempts = {attempt.number: attempt for attempt in stored}
    measurements: list[Measurement] = []
    owners: list[Attempt] = []
    for index, entry in enumerate(ledger.entries):
        number = index if entry.number is None else entry.number
        if number in attempts:
            if entry.number is not None:
                _require_same_attempt(ledger, entry, attempts[number])
            continue
        attempt = Attempt(
            run_id=run_id,
            number=number,
            role=entry.role,
            started_at=entry.time or get_current_time(),
            commit=entry.commit,
            decision=entry.decision,
            reason=entry.reason,
            detail=entry.detail,
        )
        attempts[number] = writer.add_attempt(attempt, files=entry.files)
        measurements += entry.measurements
        owners += [attempt] * len(entry.measurements)
    attempt_ids = [owner.attempt_id for owner in owners]
    sides = [owner.role if ledger.policy else None for owner in owners]
    writer.add_measurements(
        build_measurement_frame(measurements, attempt_id=attempt_ids, side=sides)
    )
    return len(attempts) - len(stored)


def _require_same_attempt(ledger: Ledger, entry: LedgerEntry, stored: Attempt) -> None:
    if stored.started_at != entry.time or redact_json(stored.detail) != redact_json(entry.detail):
        result = TrialResult.from_attempt(stored)
        raise GuardianError(
            f"The experiment {ledger.title} has two different attempts for {result.pair_id} "
            f"under {result.condition}. Give each experiment its own experiment_id."
        )


def _has_new_metadata(ledger: Ledger, files: dict[str, bytes], stored_run: Run | None) -> bool:
    if stored_run is None or not files.keys() <= stored_run.files.keys():
        return True
    stored_segments = redact_json(LedgerDetail.from_run(stored_run)).segments
    return bool(stored_segments != redact_json(ledger.detail).segments)


def _create_run(run_id: str, ledger: Ledger, format_name: str, stored_run: Run | None) -> Run:
    detail = ledger.detail.model_copy(
        update={"format": format_name, "warnings": tuple(ledger.warnings)}
    )
    times = [entry.time for entry in ledger.entries if entry.time]
    return Run(
        run_id=run_id,
        # By length, so that when two lakes are merged, the event that saw more trials wins.
        sequence=max(len(ledger.entries), stored_run.sequence + 1 if stored_run else 0),
        kind=ledger.kind,
        title=ledger.title[:_MAX_TITLE_LENGTH],
        origin="self-reported",
        started_at=min([*times, stored_run.started_at if stored_run else get_current_time()]),
        comparison=_compare_entries(run_id, ledger),
        detail=detail.to_dict(),
        files=stored_run.files if stored_run else {},
    )


def _compare_entries(run_id: str, ledger: Ledger) -> Comparison | None:
    """Guardian's own verdict on another tool's comparison, under that tool's policy."""
    if ledger.policy is None:
        return None
    baseline, current = (ResultSet(entry.measurements) for entry in ledger.entries)
    comparison = evaluate_recorded_results(
        baseline, current, Policy().apply_overrides(*ledger.policy)
    )
    return comparison.model_copy(update={"run_id": run_id})
