"""Other tools' logs of optimization agents, recognized by their content."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from guardian.formats.input_file import DEFAULT_READ_OPTIONS, read_input_file
from guardian.formats.ledgers import autoresearch, benchmark_guardian, judge_loop, leo, sigmap, tsv
from guardian.formats.ledgers.ledger import ImportOptions, Ledger, LedgerEntry, LedgerFormat
from guardian.model.errors import GuardianError
from guardian.model.read_options import ReadOptions

__all__ = ["ImportOptions", "Ledger", "LedgerEntry", "LedgerFiles", "find_ledgers"]

LEDGER_FORMATS = (
    sigmap.ATTEMPT_FORMAT,
    sigmap.REPORT_FORMAT,
    sigmap.CHAIN_FORMAT,
    leo.FORMAT,
    autoresearch.FORMAT,
    judge_loop.FORMAT,
    benchmark_guardian.FORMAT,
    sigmap.DOCUMENT_FORMAT,
    tsv.FORMAT,
)
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".tsv", ".csv", ".yaml", ".yml")
_IGNORED_DIRECTORIES = {".git", ".guardian", ".venv", "node_modules"}
# Given by itself, such a file selects the ledger that it belongs to.
_COMPANION_SUFFIXES = ("run.json", "state.json", "autoresearch.config.json", ".head")


@dataclass
class LedgerFiles:
    """A ledger on disk. `parts` are parsed as one run; `companions` are only stored with it."""

    ledger_format: LedgerFormat
    parts: list[Path]
    companions: list[Path]
    read_options: ReadOptions

    @property
    def format(self) -> str:
        return self.ledger_format.name

    @property
    def path(self) -> Path:
        return self.parts[0]

    @property
    def all_paths(self) -> tuple[Path, ...]:
        return (*self.parts, *self.companions)

    def read_ledger(self, options: ImportOptions) -> Ledger:
        ledger, *others = (self._read_part(path, options) for path in self.parts)
        ledger.entries += [entry for other in others for entry in other.entries]
        return ledger

    def read_original_files(self) -> dict[str, bytes]:
        """The files to store with the run. An attempt's own file is stored with that attempt."""
        paths = self.companions if self.ledger_format is sigmap.ATTEMPT_FORMAT else self.all_paths
        return {path.name: read_input_file(path).data for path in paths}

    def _read_part(self, path: Path, options: ImportOptions) -> Ledger:
        try:
            return self.ledger_format.read(read_input_file(path, self.read_options), options)
        except KeyError as error:
            problem = f"{error} is missing or unknown"
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc']))} is {first['input']!r:.60}"
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            problem = str(error)
        raise GuardianError(
            f"{path} looks like a {self.format}, but is malformed: {problem}. "
            "Use the file as its tool wrote it."
        )


def find_ledgers(path: Path, options: ReadOptions = DEFAULT_READ_OPTIONS) -> list[LedgerFiles]:
    """The ledgers in a file or a directory tree. A malformed one fails only when it is read."""
    if path.is_dir():
        return _detect_ledgers(list(_walk_files(path)), options)
    ledgers = _detect_ledgers([path], options)
    if not ledgers and path.name.endswith(_COMPANION_SUFFIXES) and path.is_file():
        siblings = [item for item in sorted(path.parent.iterdir()) if item.suffix in _SUFFIXES]
        return [item for item in _detect_ledgers(siblings, options) if path in item.companions]
    return ledgers


def _walk_files(directory: Path) -> Iterator[Path]:
    for parent, directories, names in os.walk(directory):
        directories[:] = sorted(set(directories) - _IGNORED_DIRECTORIES)
        yield from (
            Path(parent, name) for name in sorted(names) if name.lower().endswith(_SUFFIXES)
        )


def _detect_ledgers(paths: list[Path], options: ReadOptions) -> list[LedgerFiles]:
    ledgers: list[LedgerFiles] = []
    companion_paths: set[Path] = set()
    experiments: dict[str, LedgerFiles] = {}
    for path in paths:
        if path in companion_paths or not path.is_file():
            continue
        try:
            source = read_input_file(path, options)
            ledger_format = next(item for item in LEDGER_FORMATS if item.matches(source))
        except StopIteration, GuardianError:  # the result parsers report what is wrong with it
            continue
        siblings = (
            path.with_name(name.format(name=path.name)) for name in ledger_format.companions
        )
        companions = [sibling for sibling in siblings if sibling != path and sibling.is_file()]
        ledger = LedgerFiles(ledger_format, [path], companions, options)
        companion_paths.update(companions)
        if ledger_format is sigmap.ATTEMPT_FORMAT:
            with suppress(GuardianError, KeyError):
                experiment = experiments.setdefault(str(source.json["experiment_id"]), ledger)
                if experiment is not ledger:
                    experiment.parts.append(path)
                    continue
        ledgers.append(ledger)
    if len(experiments) != 1:
        return ledgers
    # The tasks, policies and reports in the same tree belong to its only experiment.
    (experiment,) = experiments.values()
    document_formats = (sigmap.DOCUMENT_FORMAT, sigmap.REPORT_FORMAT)
    experiment.companions += [
        item.path for item in ledgers if item.ledger_format in document_formats
    ]
    return [item for item in ledgers if item.ledger_format not in document_formats]
