"""A file's content, decoded once for all parsers that inspect it."""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from gzip import GzipFile, decompress
from io import BytesIO
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json

from guardian.formats import limits
from guardian.model.errors import GuardianError
from guardian.model.measurement import ResultSet
from guardian.model.read_options import AssignableRole, ReadOptions
from guardian.model.text import decode_text, iterate_line_blocks

Role = AssignableRole | Literal["spread", "measure", "value", "unit", "direction", "status"]
DEFAULT_READ_OPTIONS = ReadOptions.model_construct()

_ANSI_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\(B)")
_CODE_FENCE = re.compile(r"\n```\w*+$", re.M)
# The line prefixes of CI logs: a timestamp (GitHub, with job and step from `gh run view`; GitLab;
# Azure; Jenkins), a Docker build step, or a Compose service.
_TIMESTAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z"
_LOG_PREFIX = re.compile(
    rf"\n(?:(?:[^\t\n]{{1,200}}+\t[^\t\n]{{1,200}}+\t\ufeff?)?{_TIMESTAMP}(?: \d\d[OE]\+?)?(?: |$)"
    rf"|\[(?:{_TIMESTAMP}|\d\d:\d\d:\d\d)\] |#\d+ \d+\.\d+ "
    r"|[\w.-]{1,60}+(?<=\d)(?:(?<=[-_]\d)|(?<=[-_]\d\d)) +\| (?!\d+ \| [\d-]))",
    re.M,
)
_JSON_START = re.compile(
    r"""\s*+(?://.*+\s*+)*+(?:[\[\s]*+\{\s*+(?:["'}/]|$)|\[[\[\s]*+(?:\]|$))"""
)
# C's printf writes these, and older Google Benchmark versions copied them into JSON.
_BARE_NAN = re.compile(r'": *+-?(?:nan|inf)(?= *+[,}\n])')
_ARCHIVE_SIGNATURE = re.compile(
    rb"(?P<zip>PK\x03\x04)|(?P<xz>\xfd7zXZ\0)|(?P<bzip2>BZh\d1AY&SY)|(?P<zstd>\x28\xb5\x2f\xfd)"
    rb"|(?P<rar>Rar!\x1a\x07)|(?P<sevenzip>7z\xbc\xaf\x27\x1c)|(?P<tar>.{257}ustar(?:\0|  \0))",
    re.S,
)


class UnknownFormatError(GuardianError):
    """The content is in no supported format, as opposed to malformed in a supported one."""


class MalformedDataError(GuardianError):
    """Invalid or ambiguous JSON or CSV: damaged results, or a program's ordinary output."""


class MalformedJsonError(MalformedDataError):
    """Text that starts like JSON and does not parse."""


class FieldRole(NamedTuple):
    """How a column or a JSON key was interpreted, and why."""

    name: str
    role: Role
    reason: str


@dataclass(frozen=True)
class InputFile:
    """`name` appears in messages. `path` is set when the content came from a file.

    Parsers append to `field_roles` through `record_role`.
    """

    name: str
    data: bytes
    path: Path | None = None
    options: ReadOptions = DEFAULT_READ_OPTIONS
    field_roles: list[FieldRole] = field(default_factory=list, compare=False)

    @cached_property
    def text(self) -> str:
        """The text with `\\n` line ends, and without ANSI escapes, log prefixes or code fences."""
        text = decode_text(self._decompress())
        limits.check_value_count(self.name, max(text.count("\n"), text.count("\r")))
        # Blocks are held as UTF-8, since one emoji makes a string take four bytes a character.
        cleaned = bytearray()
        for block in iterate_line_blocks(text):
            cleaned += _remove_log_decoration(block).encode(errors="replace")
        del text
        return cleaned.decode()

    @cached_property
    def json(self) -> Any:
        """The parsed document, or None when the text does not start like JSON."""
        return self.parse_json(self.text) if _JSON_START.match(self.text) else None

    def parse_json(self, text: str) -> Any:
        """Parse `text`, which is this file's text or a part of it."""
        if len(text) > limits.MAX_VALUES:
            limits.check_value_count(self.name, sum(map(text.count, ",[{")))
        try:
            return from_json(normalize_nan_literals(text))
        except ValueError as error:
            problem, _, location = str(error).rpartition(" at ")
            if "recursion" in problem:
                problem = f"nested deeper than the limit of {limits.MAX_NESTING} levels"
            raise MalformedJsonError(
                f"{self.name}, {location}: malformed JSON ({problem}). "
                "Correct it, or run the benchmark again and check that it finishes."
            ) from None

    def record_role(self, name: str, role: Role, reason: str) -> None:
        self.field_roles.append(FieldRole(name, role, reason))

    def create_error(self, offset: int, problem: str) -> GuardianError:
        """Create an error about the line that contains `offset` of the text."""
        line_number = self.text.count("\n", 0, offset) + 1
        return GuardianError(f"{self.name}, line {line_number}: {problem}")

    def _decompress(self) -> bytes:
        data = self.data
        if data.startswith(b"\x1f\x8b"):
            try:
                # Seeking counts the decompressed bytes without retaining them.
                size = GzipFile(fileobj=BytesIO(data)).seek(limits.MAX_BYTES + 1)
                limits.check_byte_count(self.name, size)
                data = decompress(data)
            except (OSError, EOFError, zlib.error) as error:
                message = f"{self.name} is a corrupt gzip file ({error}). Save it again."
                raise GuardianError(message) from None
        limits.check_byte_count(self.name, len(data))
        if archive := _ARCHIVE_SIGNATURE.match(data):
            if b"[Content_Types].xml" in data[:2000] or self.name.endswith((".xlsx", ".ods")):
                raise UnknownFormatError(f"{self.name} is a workbook. Export its sheet as CSV.")
            kind = str(archive.lastgroup).replace("sevenzip", "7z")
            raise UnknownFormatError(
                f"{self.name} is an archive ({kind}). Unpack it, and pass the results inside."
            )
        return data


def read_input_file(path: Path, options: ReadOptions = DEFAULT_READ_OPTIONS) -> InputFile:
    """Read a file within the size limit. It may be a pipe, whose size is not known in advance."""
    try:
        limits.check_byte_count(str(path), path.stat().st_size)
        with path.open("rb") as file:
            data = file.read() if path.is_file() else file.read(limits.MAX_BYTES + 1)
    except OSError as error:
        raise create_read_error(path, error) from None
    return InputFile(str(path), data, path, options)


def create_read_error(path: Path, error: OSError) -> GuardianError:
    return GuardianError(f"Cannot read {path}: {error.strerror}. Check the path.")


def normalize_nan_literals(text: str) -> str:
    return _BARE_NAN.sub('": NaN', text) if "nan" in text or "inf" in text else text


def _remove_log_decoration(block: str) -> str:
    block = block.replace("\r\n", "\n").replace("\r", "\n").replace("\u00a0", " ")
    # Patterns that start with a literal newline are searched faster than those with `^`.
    block = "\n" + _ANSI_ESCAPE.sub("", block)
    return _CODE_FENCE.sub("\n", _LOG_PREFIX.sub("\n", block))[1:]


FormatParser = Callable[[InputFile], list[ResultSet] | None]


class ResultFormat(NamedTuple):
    """`read` returns None when the input is in another format.

    A `generic` format, such as JSON or CSV, may also be a program's ordinary output. `summary`
    states which of a tool's numbers are read, and which are left out.
    """

    name: str
    read: FormatParser
    generic: bool = False
    summary: str = ""
