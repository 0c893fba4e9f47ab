"""Result files of any supported format, recognised by their content."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

lazy import polars as pl

from guardian.formats.input_file import MalformedDataError, MalformedJsonError, UnknownFormatError
from guardian.formats.registry import ParsedFile, load_results, parse_results, walk_results
from guardian.model.read_options import AssignableRole, DateOrder, DecimalSeparator, ReadOptions
from guardian.model.units import infer_direction
lazy from guardian.formats.timing_report import detect_timing_report
lazy from guardian.model.measurement_table import build_attempts_frame, summarize_measurements

__all__ = [
    "MalformedDataError",
    "MalformedJsonError",
    "ParsedFile",
    "UnknownFormatError",
    "detect_timing_report",
    "load_results",
    "parse_results",
    "read",
    "walk_results",
]


def read(
    path: str | PathLike[str],
    *,
    columns: Mapping[str, AssignableRole] | None = None,
    date_order: DateOrder | None = None,
    decimal_separator: DecimalSeparator | None = None,
) -> pl.DataFrame:
    """Return one row for each metric of each recorded run, oldest run first.

    `value` is the median of the samples, in seconds or bytes where the file states such a unit.
    It is null unless `status` is "ok". The keywords are those of `[formats]` in guardian.toml.
    """
    options = ReadOptions().with_options(
        columns=columns, date_order=date_order, decimal_separator=decimal_separator
    )
    result_sets = load_results(Path(path), options).result_sets
    runs = pl.DataFrame(
        [
            (str(index), run.commit, run.branch, run.time, run.machine)
            for index, run in enumerate(result_sets)
        ],
        schema={
            "attempt_id": pl.String,
            "commit": pl.String,
            "branch": pl.String,
            "time": pl.Datetime("us", "UTC"),
            "machine": pl.String,
        },
        orient="row",
    )
    samples = build_attempts_frame({str(i): run.measurements for i, run in enumerate(result_sets)})
    summaries = summarize_measurements(samples, by=["attempt_id"])
    metrics = summaries.select("name", "unit", "direction").iter_rows()
    directions = [stated or infer_direction(name, unit) for name, unit, stated in metrics]
    return (
        summaries.with_columns(direction=pl.Series(directions, dtype=pl.String))
        .join(runs, on="attempt_id", maintain_order="left")
        .drop("attempt_id")
    )
