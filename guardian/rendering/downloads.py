"""Tables and sets of files, serialized for download."""

import io
import zipfile
from collections.abc import Mapping

import polars as pl
import polars.selectors as cs

# What a spreadsheet would run as a formula (OWASP, "CSV Injection").
_FORMULA_PREFIX = r"^(\s*[=+\-@]|[\t\r])"


def to_csv(frame: pl.DataFrame) -> bytes:
    """CSV in which text stays text: a cell that starts like a formula gets an apostrophe."""
    stringified = [
        pl.Series(column.name, [None if v is None else str(v) for v in column.to_list()], pl.String)
        for column in frame.select(cs.nested() | cs.binary() | cs.duration())
    ]
    cells = frame.with_columns(*stringified, (cs.categorical() | cs.enum()).cast(pl.String))
    cells = cells.with_columns(cs.string().str.replace(_FORMULA_PREFIX, "'$1"))
    cells.columns = pl.Series(cells.columns).str.replace(_FORMULA_PREFIX, "'$1").to_list()
    return cells.write_csv().encode()


def to_parquet(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


def to_zip(files: Mapping[str, bytes]) -> bytes:
    """The same files give the same bytes, since no entry has a timestamp."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
