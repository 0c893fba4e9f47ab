"""BenchmarkDotNet's summary table: its CSV export, its Markdown export and the console."""

import html
import re
from collections.abc import Iterator

from guardian.formats.delimited_text import iterate_bar_rows
from guardian.formats.input_file import InputFile
from guardian.formats.measurement_builder import create_single_run
from guardian.formats.naming import append_parameters, format_metric_name
from guardian.formats.numbers import infer_decimal_separator, parse_quantity
from guardian.formats.parsers.benchmarkdotnet import GENERATED_JOB_ID
from guardian.formats.table import find_table
from guardian.model.measurement import Measurement, ResultSet, create_measurement

# Job settings, which precede the benchmark's parameters. The CSV lists all of them.
_JOB_SETTING = re.compile(
    r"(Min|Max)?(Warmup|Launch|Invocation|Invoke|(Warmup)?Iteration|Target|Heap)Count"
    r"|(Min)?IterationTime|Max(Absolute|Relative)Error|AnalyzeLaunchVariance|EvaluateOverhead"
    r"|OutlierMode|RemoveOutliers|Affinity|EnvironmentVariables|Jit|LargeAddressAware|Platform"
    r"|PowerPlanMode|Runtime|AllowVeryLargeObjects|Concurrent|CpuGroups|Force|HeapAffinitizeMask"
    r"|NoAffinitize|RetainVm|Server|Arguments|BuildConfiguration|Clock|EngineFactory|IsMutator"
    r"|NuGetReferences|Toolchain|MemoryRandomization|RunStrategy|UnrollFactor|Categories"
)
_NAME_HEADERS = ("Namespace", "Type", "Method")
_COMPANION_HEADERS = {"Job", "Error", "StdDev", "Allocated"}
_SECONDARY_MEASURE = re.compile(r"Allocated( native memory)?|Code Size|P[1-9]\d")
_HEADER_UNIT = re.compile(r"(.+) \[(.+)\]")
_TIME_CELL = re.compile(r"NA|[\d., ]+ (?:\S{0,2}s|m|h)")
# BenchmarkDotNet's kilobyte is 1,024 bytes, and `m` is a minute.
_UNITS = {"KB": "KiB", "MB": "MiB", "GB": "GiB", "TB": "TiB", "m": "min"}


def parse_csv(input_file: InputFile) -> list[ResultSet] | None:
    if not (table := find_table(input_file, _is_header)):
        return None
    rows = [list(row) for row in zip(*table.columns, strict=True)]
    return create_single_run(input_file, _parse_table(input_file, table.header, rows))


def parse_markdown(input_file: InputFile) -> list[ResultSet] | None:
    tables: list[list[list[str]]] = []
    is_within_table = False
    for cells in iterate_bar_rows(input_file.text):
        if "Method" in cells and any(cell.startswith("Mean") for cell in cells):
            tables.append([cells])
            is_within_table = True
        elif is_within_table and len(cells) == len(tables[-1][0]):
            tables[-1].append([html.unescape(cell) for cell in cells])
        else:
            is_within_table = False
    measurements = (
        measurement
        for header, *rows in tables
        if rows and _is_header(header, rows[0])
        for measurement in _parse_table(input_file, header, rows)
    )
    return create_single_run(input_file, measurements)


def _is_header(row: list[str], next_row: list[str]) -> bool:
    titles = [cell.partition(" [")[0] for cell in row]
    if not {"Method", "Mean"} <= {*titles} or _COMPANION_HEADERS.isdisjoint(titles):
        return False
    following_titles = titles[titles.index("Mean") :]
    if "Method" in following_titles or {"Error", "StdDev"} & {*titles} - {*following_titles}:
        return False  # the columns were reordered, so parameters cannot be told by position
    first_mean = dict(zip(row, next_row, strict=False)).get("Mean")
    return "Mean" not in row or bool(first_mean and _TIME_CELL.fullmatch(first_mean))


def _parse_table(
    input_file: InputFile, header: list[str], rows: list[list[str]]
) -> Iterator[Measurement]:
    """The mean is the primary measure, since the median is only printed for skewed samples."""
    matches = [_HEADER_UNIT.fullmatch(cell) for cell in header]
    titles = [match[1] if match else cell for match, cell in zip(matches, header, strict=True)]
    mean_index = titles.index("Mean")
    key_indexes = [
        index
        for index, title in enumerate(titles[:mean_index])
        if not _JOB_SETTING.fullmatch(title) or len({row[index] for row in rows}) > 1
    ]
    numbers = (cell.rpartition(" ")[0] or cell for row in rows for cell in row[mean_index:])
    separator = input_file.options.decimal_separator or infer_decimal_separator(numbers) or "."
    for row in rows:
        name, params = _format_name({titles[index]: row[index] for index in key_indexes})
        for index, title in enumerate(titles[mean_index:], mean_index):
            is_primary = index == mean_index
            if not is_primary and (
                row[index] in ("NA", "?") or not _SECONDARY_MEASURE.fullmatch(title)
            ):
                continue
            header_match = matches[index]
            number, unit = row[index], header_match[2] if header_match else None
            if number[-1:].isalpha() and " " in number:
                number, _, unit = number.rpartition(" ")
            quantity = (0.0, None) if number == "-" else parse_quantity(number, separator)
            unit = _UNITS.get(unit or "", unit) or ("s" if is_primary else "bytes")
            metric = format_metric_name(name, None if is_primary else title)
            yield create_measurement(metric, quantity[:1] if quantity else [], unit, params=params)


def _format_name(cells: dict[str, str]) -> tuple[str, dict[str, str]]:
    """Return the metric's name and the parameters. `?` marks a parameter that does not apply."""
    method = ".".join(cells.pop(key).strip("'") for key in _NAME_HEADERS if key in cells)
    job = GENERATED_JOB_ID.sub("", cells.pop("Job", ""))
    params = {key: value for key, value in cells.items() if value not in ("", "?")}
    return f"{append_parameters(method, params)} {job}".strip(), params
