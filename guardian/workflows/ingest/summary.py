"""The result of `ingest`."""

from guardian.formats.explanation import FileExplanation
from guardian.model.next_action import NextAction
from guardian.model.record import Record, omit_default
from guardian.model.text import escape_control_characters, format_count
from guardian.workflows.ingest.ledgers import LedgerImportResult

_MAX_LISTED_FILES = 20


class IngestedFile(Record):
    """A file or a tool's directory that was read. `new` of its `runs` were not yet in the lake."""

    path: str
    format: str
    runs: int
    new: int
    metrics: int


class SkippedFile(Record):
    path: str
    reason: str


class IngestSummary(Record):
    """`run_id` is the last result read. `skipped` files hold no results at all."""

    run_id: str | None
    added: int
    results: tuple[IngestedFile, ...]
    ledgers: tuple[LedgerImportResult, ...]
    skipped: tuple[SkippedFile, ...]
    unreadable: tuple[SkippedFile, ...]
    warnings: tuple[str, ...]
    explanations: tuple[FileExplanation, ...] = omit_default(())

    def describe(self) -> str:
        file_lines = [
            f"{file.path}: {file.format}, {format_count(file.runs, 'run')} "
            f"of {format_count(file.metrics, 'metric')}"
            for file in self.results
        ]
        skipped_lines = [f"Skipped {file.path}: no benchmark results" for file in self.skipped]
        lines = [
            *_truncate_lines(file_lines),
            *(line for ledger in self.ledgers for line in ledger.describe().splitlines()),
            *_truncate_lines(skipped_lines),
            *(f"Warning: {warning}" for warning in self.warnings),
        ]
        if self.results:
            stored_count = sum(file.runs for file in self.results) - self.added
            suffix = f"; {stored_count:,} already in the lake" if stored_count else ""
            lines.append(f"Added {format_count(self.added, 'run')}{suffix}.")
        return "\n".join(map(escape_control_characters, lines))

    def list_next_actions(self) -> list[NextAction]:
        return [NextAction("See the trends", ("guardian", "history"))] if self.results else []


def _truncate_lines(lines: list[str]) -> list[str]:
    if (omitted_count := len(lines) - _MAX_LISTED_FILES) <= 0:
        return lines
    return [*lines[:_MAX_LISTED_FILES], f"And {omitted_count:,} more, which --json lists."]
