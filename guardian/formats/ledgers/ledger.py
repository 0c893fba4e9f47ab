"""What every ledger parser returns, and the helpers that the parsers share."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from guardian.formats.input_file import InputFile, read_input_file
from guardian.formats.ledgers.detail import LedgerDetail
from guardian.model.measurement import Measurement
from guardian.model.units import Direction


class LedgerEntry(NamedTuple):
    """An attempt that has no run yet. Without a `number`, it is numbered by its index."""

    role: str
    detail: dict[str, Any]
    measurements: Sequence[Measurement] = ()
    decision: str | None = None
    reason: str | None = None
    commit: str | None = None
    time: datetime | None = None
    files: Mapping[str, bytes] = {}
    number: int | None = None


class StatedPolicy(NamedTuple):
    """The policy under which another tool compared a ledger's two entries."""

    threshold: float | None
    direction: Direction
    directions: Mapping[str, str]


@dataclass
class Ledger:
    """A run that is not stored yet. `identity` is JSON that is stable while the ledger grows.

    With a `policy`, the entries are the baseline and the current side of a comparison.
    """

    identity: Any
    title: str
    entries: list[LedgerEntry] = field(default_factory=list)
    kind: str = "ledger"
    detail: LedgerDetail = field(default_factory=LedgerDetail)
    policy: StatedPolicy | None = None
    warnings: list[str] = field(default_factory=list)


class ImportOptions(NamedTuple):
    """The user's values for what a ledger does not state."""

    metric: str | None = None
    direction: Direction | None = None


class LedgerFormat(NamedTuple):
    """`companions` are the names of sibling files that belong to a ledger of this format."""

    name: str
    matches: Callable[[InputFile], bool]
    read: Callable[[InputFile, ImportOptions], Ledger]
    companions: tuple[str, ...] = ()


def read_sibling_json(source: InputFile, *names: str) -> dict[str, Any]:
    """The JSON object in the first of these siblings that exists, or an empty one."""
    paths = (Path(source.name).with_name(name) for name in names)
    document = next((read_input_file(path).json for path in paths if path.is_file()), None)
    return document if isinstance(document, dict) else {}


def contains_json_keys(text: str, *keys: str) -> bool:
    """Whether JSON text has all `keys`. It is not parsed, so a malformed file matches too."""
    return text.lstrip().startswith("{") and all(re.search(rf'"{key}"\s*:', text) for key in keys)


def get_first_line(source: InputFile) -> str:
    return source.text.lstrip().partition("\n")[0]


def parse_json_lines(source: InputFile) -> tuple[list[dict[str, Any] | None], list[str]]:
    """The objects of a JSONL file, and warnings.

    None stands for a malformed object, which may have been a trial. A malformed last line is
    omitted instead, because its writer may not have finished.
    """
    lines = source.text.rstrip().split("\n")
    objects: list[dict[str, Any] | None] = []
    warnings = []
    for line_number, line in enumerate(lines, 1):
        try:
            value = json.loads(line)
        except ValueError:
            value = None
        if isinstance(value, dict):
            objects.append(value)
        elif line_number == len(lines):
            warnings.append(describe_truncated_line(line_number))
        elif line.lstrip().startswith("{"):
            objects.append(None)
            warnings.append(f"Line {line_number} is malformed JSON, so its trial has no value.")
        elif line.strip():
            warnings.append(describe_ignored_line(line_number))
    return objects, warnings


def describe_truncated_line(line_number: int) -> str:
    return f"Line {line_number}, the last, is half-written and was omitted. Import it again later."


def describe_ignored_line(line_number: int) -> str:
    return f"Line {line_number} is not a trial, and was omitted."


def parse_commit_id(text: object) -> str | None:
    """None for `baseline`, `HEAD`, `-` and other text that does not identify a commit."""
    is_commit_id = isinstance(text, str) and re.fullmatch("(?i)[0-9a-f]{6,64}", text)
    return str(text).lower() if is_commit_id else None
