"""`ingest`: store existing result files and ledgers in the lake."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

from guardian import formats
from guardian.formats.column_patterns import collect_field_names
from guardian.formats.explanation import explain_file
from guardian.formats.ledgers.ledger import ImportOptions
from guardian.formats.registry import pause_garbage_collection
from guardian.lake import Lake
from guardian.lake.run_writer import RunWriter
from guardian.model.errors import GuardianError
from guardian.model.read_options import ReadOptions
from guardian.model.record import Record
from guardian.model.units import Direction
from guardian.workflows.ingest.fingerprints import get_stored_fingerprints
from guardian.workflows.ingest.ledgers import add_ledger, find_ledgers
from guardian.workflows.ingest.provenance import find_current_repository
from guardian.workflows.ingest.results import (
    ResultLabels,
    count_metrics,
    label_results,
    list_results,
    store_results,
)
from guardian.workflows.ingest.summary import IngestedFile, IngestSummary, SkippedFile

__all__ = ["LedgerGoal", "ResultLabels", "ingest"]


class LedgerGoal(Record):
    """The metric that a ledger optimizes, for a ledger that does not state it."""

    metric: str | None = None
    direction: Direction | None = None


@pause_garbage_collection()
def ingest(
    paths: Sequence[str | PathLike[str]],
    lake: Lake,
    labels: ResultLabels | None = None,
    goal: LedgerGoal | None = None,
    *,
    options: ReadOptions | None = None,
    required_columns: Sequence[str] = (),
    explain: bool = False,
    repository: str | PathLike[str] | None = None,
) -> IngestSummary:
    """Store every result and ledger at or under `paths` that the lake lacks.

    A result that names no commit belongs to HEAD of `repository`, by default the one around the
    working directory. An unreadable file is reported in the summary and does not stop the others.
    With `explain`, the summary also says how each file was interpreted. Nothing is stored unless
    each pattern of `required_columns` matches a field of some file.
    """
    named_paths = [Path(path) for path in paths]
    goal = goal or LedgerGoal()
    options = options or ReadOptions()
    with collect_field_names() as field_names:
        outcomes = dict(
            item for path in named_paths for item in formats.walk_results(path, options)
        )
    # A tool's result directory holds no ledger, and may be large.
    ledger_roots = [path for path in named_paths if not (path.is_dir() and path in outcomes)]
    ledgers = {
        ledger.path: ledger for path in ledger_roots for ledger in find_ledgers(path, options)
    }
    ledger_paths = {path for ledger in ledgers.values() for path in ledger.all_paths}
    parsed_files: dict[Path, formats.ParsedFile] = {}
    skipped: list[SkippedFile] = []
    unreadable: list[SkippedFile] = []
    for path in sorted(outcomes.keys() - ledger_paths, key=_compute_natural_sort_key):
        outcome = outcomes[path]
        if isinstance(outcome, formats.ParsedFile):
            parsed_files[path] = outcome
        elif isinstance(outcome, formats.UnknownFormatError) and path not in named_paths:
            skipped.append(SkippedFile(path=str(path), reason=str(outcome)))
        else:
            unreadable.append(SkippedFile(path=str(path), reason=str(outcome)))
    if not parsed_files and not ledgers:
        locations = ", ".join(map(str, named_paths))
        default = f"There are no benchmark results in {locations}. Name a file to see why."
        raise GuardianError("\n".join(file.reason for file in unreadable) or default)
    if required_columns:
        with collect_field_names(field_names):
            for ledger in ledgers.values():
                with suppress(GuardianError):  # `add_ledger` reports it
                    ledger.read_ledger(ImportOptions(goal.metric, goal.direction))
        field_names.require_matches(required_columns)

    stored = get_stored_fingerprints(lake)
    results, warnings = label_results(
        list_results(parsed_files),
        labels or ResultLabels(),
        find_current_repository(repository),
        set(stored.values()),
    )
    results_by_id = {result.run_id: result for result in results}
    new_results = {key: result for key, result in results_by_id.items() if key not in stored}
    if new_results:
        store_results(RunWriter(lake), new_results, parsed_files)
    imported = []
    for path, ledger in ledgers.items():
        try:
            imported.append(add_ledger(ledger, lake, goal.metric, goal.direction))
        except GuardianError as error:
            unreadable.append(SkippedFile(path=str(path), reason=str(error)))
    new_counts = Counter(result.path for result in new_results.values())
    ingested_files = [
        IngestedFile(
            path=str(path),
            format=parsed.format.name,
            runs=len(parsed.result_sets),
            new=new_counts[path],
            metrics=count_metrics(parsed),
        )
        for path, parsed in parsed_files.items()
    ]
    return IngestSummary(
        run_id=(imported or results)[-1].run_id if imported or results else None,
        added=len(new_results),
        ledgers=tuple(imported),
        results=tuple(ingested_files),
        skipped=tuple(skipped),
        unreadable=tuple(unreadable),
        warnings=tuple(warnings),
        explanations=tuple(
            explain_file(str(path), parsed) for path, parsed in parsed_files.items() if explain
        ),
    )


def _compute_natural_sort_key(path: Path) -> str:
    """A key that sorts run9 before run10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))
