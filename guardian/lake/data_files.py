"""Reading and writing the Parquet files that hold a table's rows."""

import io
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from guardian.lake.log_entries import DataFile, compute_run_tag
from guardian.lake.stores import ObjectStore, read_verified
from guardian.lake.tables import TABLES, list_distinct_values
from guardian.model.errors import GuardianError
from guardian.model.run import compute_sha256


def encode_rows(table: str, rows: pl.DataFrame, superseded: bool = False) -> tuple[DataFile, bytes]:
    """A new file's log record and content."""
    definition = TABLES[table]
    run_ids = list_distinct_values(rows, "run_id")
    if len(run_ids) > 1 or definition.sort_columns != ("run_id",):
        rows = rows.sort(definition.sort_columns, maintain_order=True)
    buffer = io.BytesIO()
    # A column's minimum and maximum would be two more copies of a huge comparison.
    is_huge_row = rows.height == 1 and rows.estimated_size("mb") > 1
    rows.write_parquet(buffer, row_group_size=definition.row_group_size, statistics=not is_huge_row)
    content = buffer.getvalue()
    file = DataFile(
        name=f"{'superseded' if superseded else table}/{secrets.token_hex(12)}.parquet",
        table=table,
        rows=rows.height,
        size=len(content),
        sha256=compute_sha256(content),
        runs=" ".join(sorted(map(compute_run_tag, run_ids))),
    )
    return file, content


def load_rows(store: ObjectStore, file: DataFile) -> pl.DataFrame:
    """All rows of `file`, verified, so that corruption is never copied under a new hash."""
    with translate_read_errors(store):
        return pl.read_parquet(read_verified(store, file.name, file.sha256))


def get_local_paths(store: ObjectStore, files: Sequence[DataFile]) -> list[str]:
    """Local paths of `files`. Only sizes are checked, because hashing would slow every query."""
    paths = store.get_local_paths({file.name: file.sha256 for file in files})
    for file, path in zip(files, paths, strict=True):
        with suppress(OSError):
            if Path(path).stat().st_size == file.size:
                continue
        read_verified(store, file.name, file.sha256)
    return paths


def scan_rows(store: ObjectStore, table: str, files: Sequence[DataFile]) -> pl.LazyFrame:
    if not files:
        return pl.LazyFrame(schema=TABLES[table].schema)
    return pl.scan_parquet(
        get_local_paths(store, files),
        schema=TABLES[table].schema,
        glob=False,
        hive_partitioning=False,
        missing_columns="insert",
        extra_columns="ignore",
    )


def read_record_columns(
    store: ObjectStore, files: Sequence[DataFile], *columns: str
) -> pl.DataFrame:
    """`columns` of the run events and attempts in `files`, superseded ones included."""
    scans = [
        scan_rows(store, table, [file for file in files if file.table == table]).select(columns)
        for table in ("runs", "attempts")
    ]
    with translate_read_errors(store):
        return pl.concat(scans).collect()


@contextmanager
def translate_read_errors(store: ObjectStore) -> Iterator[None]:
    """Convert the errors that polars raises on a corrupt file to GuardianError."""
    try:
        yield
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise GuardianError(
            f"Cannot read the lake at {store.location}: {cause}. Run `guardian lake verify`."
        ) from None
