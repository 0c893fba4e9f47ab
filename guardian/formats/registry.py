"""The entry points of all formats: from bytes, a file or a directory to parsed results."""

import gc
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from guardian.formats import known
from guardian.formats.input_file import (
    DEFAULT_READ_OPTIONS,
    FieldRole,
    InputFile,
    MalformedDataError,
    MalformedJsonError,
    ResultFormat,
    UnknownFormatError,
    create_read_error,
    read_input_file,
)
from guardian.model.errors import GuardianError
from guardian.model.measurement import ResultSet
from guardian.model.read_options import ReadOptions
lazy from guardian.formats.parsers import asv, criterion
lazy from guardian.formats.timing_report import detect_timing_report

_DirectoryReader = Callable[[Path, Callable[[Path], InputFile]], list[ResultSet]]
_JSON_OPENING_LINE = re.compile(r"^(?:\{|\[(?: \{)?)$", re.M)
_PROMOTED_OBJECT_COUNT = 200_000
_EXCLUDED_DIRECTORIES = {".git", ".guardian"}
_RESULT_SUFFIXES = {".json", ".csv", ".tsv", ".txt", ".gz", ".out"}


class ParsedFile(NamedTuple):
    """At least one result set, oldest first, and the original files by name.

    `field_roles` records how a generic format's columns or keys were interpreted.
    """

    format: ResultFormat
    result_sets: list[ResultSet]
    files: dict[str, bytes]
    field_roles: Sequence[FieldRole] = ()


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Parsers allocate many objects and no cycles. Cycle detection would double their time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if gc.get_count()[0] > _PROMOTED_OBJECT_COUNT and not gc.get_freeze_count():
                # This moves them to the oldest generation, which saves traversing them on the way.
                gc.freeze()
                gc.unfreeze()
            gc.enable()


@pause_garbage_collection()
def parse_results(
    data: bytes, name: str, options: ReadOptions = DEFAULT_READ_OPTIONS
) -> ParsedFile:
    """Parse an upload or a benchmark's output. `name` appears in messages."""
    return _parse_input(InputFile(name, data, options=options))


@pause_garbage_collection()
def load_results(path: Path, options: ReadOptions = DEFAULT_READ_OPTIONS) -> ParsedFile:
    """Read a result file, a tool's result directory, or Criterion's `DIRECTORY@BASELINE`."""
    directory_name, _, baseline = path.name.partition("@")
    if baseline and not path.exists() and (directory := path.parent / directory_name).is_dir():
        reader = partial(criterion.read_directory, baseline=baseline)
        return _load_directory(directory, known.CARGO, reader)
    if not path.is_dir():
        return _parse_input(read_input_file(path, options))
    if not (format_and_reader := _find_directory_reader(path)):
        raise UnknownFormatError(
            f"{path} is not a result directory of asv or Criterion. Pass a file in it."
        )
    return _load_directory(path, *format_and_reader)


def walk_results(
    path: Path, options: ReadOptions = DEFAULT_READ_OPTIONS
) -> Iterator[tuple[Path, ParsedFile | GuardianError]]:
    """Yield everything at or under `path`, sorted by name, with its results or its error.

    A tool's directory is one item. `UnknownFormatError` means that a file is not a result file, and
    any other error that it is an unreadable one. Symbolic links to directories are not followed.
    """
    try:
        if path.is_dir() and not _find_directory_reader(path):
            for child in sorted(path.iterdir()):
                is_subdirectory = child.is_dir() and not child.is_symlink()
                if child.is_file() or (is_subdirectory and child.name not in _EXCLUDED_DIRECTORIES):
                    yield from walk_results(child, options)
        else:
            yield path, load_results(path, options)
    except OSError as error:
        yield path, create_read_error(path, error)
    except UnknownFormatError as error:
        # A benchmark that crashes leaves an empty result file.
        is_empty_result = path.suffix.lower() in _RESULT_SUFFIXES and not path.stat().st_size
        yield path, GuardianError(str(error)) if is_empty_result else error
    except GuardianError as error:
        yield path, error


def _load_directory(path: Path, result_format: ResultFormat, read: _DirectoryReader) -> ParsedFile:
    files = {}
    directory_name = path.absolute().name

    def read_file(file_path: Path) -> InputFile:
        input_file = read_input_file(file_path)
        files[f"{directory_name}/{file_path.relative_to(path)}"] = input_file.data
        return input_file

    return _require_measurements(str(path), ParsedFile(result_format, read(path, read_file), files))


def _parse_input(input_file: InputFile) -> ParsedFile:
    if not input_file.text or input_file.text.isspace():
        raise UnknownFormatError(
            f"{input_file.name} is empty. Check that the benchmark ran and wrote results."
        )
    try:
        document = input_file.json
    except MalformedJsonError:
        if parsed := _parse_log(input_file):  # a log may start with a brace
            return parsed
        raise
    if document is None:
        parsed = _parse_log(input_file) or _parse_with_first_match(known.TABLE_FORMATS, input_file)
    else:
        json_formats = (*known.JSON_FORMATS, *known.GENERIC_JSON_FORMATS)
        parsed = _parse_with_first_match(json_formats, input_file)
    if parsed:
        return parsed
    if (report := detect_timing_report(input_file.data)) and report.tool:
        raise UnknownFormatError(f"{input_file.name} contains {report}")
    raise UnknownFormatError(
        f"{input_file.name} holds no benchmark results. "
        f"The supported formats are: {', '.join(known.FORMAT_NAMES)}."
    )


def _parse_log(input_file: InputFile) -> ParsedFile | None:
    """Parse a text format, or else a tool's JSON that is surrounded by other output."""
    if parsed := _parse_with_first_match(known.TEXT_FORMATS, input_file):
        return parsed
    for block in _find_json_blocks(input_file.text):
        embedded = InputFile(input_file.name, block.encode(), input_file.path)
        with suppress(MalformedJsonError):
            if parsed := _parse_with_first_match(known.JSON_FORMATS, embedded):
                return parsed._replace(files={Path(input_file.name).name: input_file.data})
    return None


def _find_json_blocks(text: str) -> Iterator[str]:
    """Yield the text's indented JSON, and its last line of compact JSON."""
    if opening := _JSON_OPENING_LINE.search(text):
        closing_start = max(text.rfind(closing) for closing in ("\n}", "\n]", "\n} ]")) + 1
        yield text[opening.start() : _find_line_end(text, closing_start)]
    if start := max(text.rfind('\n{"'), text.rfind('\n[{"')) + 1:
        yield text[start : _find_line_end(text, start)]


def _find_line_end(text: str, offset: int) -> int:
    return text.find("\n", offset) + 1 or len(text)


def _parse_with_first_match(
    formats: Iterable[ResultFormat], input_file: InputFile
) -> ParsedFile | None:
    for result_format in formats:
        input_file.field_roles.clear()
        try:
            if (result_sets := result_format.read(input_file)) is not None:
                files = {Path(input_file.name).name: input_file.data}
                parsed = ParsedFile(result_format, result_sets, files, input_file.field_roles)
                return _require_measurements(input_file.name, parsed)
        except GuardianError as error:
            raise (MalformedDataError(str(error)) if result_format.generic else error) from None
    return None


def _find_directory_reader(directory: Path) -> tuple[ResultFormat, _DirectoryReader] | None:
    if asv.is_result_directory(directory):
        return known.ASV, asv.read_directory
    if criterion.is_result_directory(directory):
        return known.CARGO, criterion.read_directory
    return None


def _require_measurements(name: str, parsed: ParsedFile) -> ParsedFile:
    if not any(result_set.measurements for result_set in parsed.result_sets):
        raise GuardianError(
            f"{name} is {parsed.format.name} output without a single benchmark. "
            "Check that benchmarks are enabled, and that the filter matches some."
        )
    return parsed
