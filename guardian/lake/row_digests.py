"""Digests of rows, which survive compaction and merging. lake/README.md defines them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from hashlib import sha256
from typing import Any

import polars as pl

from guardian.lake.log_entries import GroupHashes, LogEntry
from guardian.lake.tables import INTERNAL_COLUMNS, TABLES
from guardian.model.run import compute_sha256

_SLICE_ROWS = 8192  # the hashed text is far larger than the rows, so it is built in slices


class RowDigests:
    """Accumulates the hash of each row group, whichever files the groups are in."""

    def __init__(self) -> None:
        self.group_hashes: GroupHashes = {}

    def add_rows(self, table: str, rows: pl.DataFrame) -> None:
        """`rows` must hold each of its groups completely."""
        if rows.is_empty():
            return
        definition = TABLES[table]
        keys = ("batch", definition.group_column)
        order = (definition.group_column, *definition.digest_order)
        constants = _find_constant_cells(rows)
        if definition.digest_order and (columns := [c for c in order if c not in constants]):
            rows = rows.sort(columns, maintain_order=True)
        hashes: dict[tuple[str, str], Any] = {}
        if rows.height == 1:  # its comparison may be many megabytes, so no line is built
            row_hash = hashes[rows.select(keys).row(0)] = sha256()
            for name, content in constants.items():
                for part in (f"{name}={len(content)}:".encode(), content, b";"):
                    row_hash.update(part)
        else:
            for batch_id, group, lines in _iterate_line_blocks(rows, keys, constants):
                if (batch_id, group) in hashes:
                    hashes[batch_id, group].update(b"\n")
                hashes.setdefault((batch_id, group), sha256()).update(lines)
        for (batch_id, _), group_hash in hashes.items():
            self._get_hashes(batch_id, table).append(group_hash.hexdigest())

    def add_group_hashes(self, group_hashes: GroupHashes) -> None:
        for batch_id, tables in group_hashes.items():
            for table, hashes in tables.items():
                self._get_hashes(batch_id, table).extend(hashes)

    def add_purged_rows(self, entries: Iterable[LogEntry]) -> None:
        for entry in entries:
            if entry.purged:
                self.add_group_hashes(entry.purged.rows)

    def compute_batch_digests(self) -> dict[str, dict[str, str]]:
        """{batch id: {table: digest}}, as in the batches' manifests."""
        return {
            batch_id: {
                table: compute_sha256("".join(sorted(hashes)).encode())
                for table, hashes in tables.items()
            }
            for batch_id, tables in self.group_hashes.items()
        }

    def _get_hashes(self, batch_id: str, table: str) -> list[str]:
        return self.group_hashes.setdefault(batch_id, {}).setdefault(table, [])


def _list_hashed_columns(rows: pl.DataFrame) -> list[str]:
    """The columns that have a value in some row, in order of name."""
    names = (column.name for column in rows if column.null_count() < rows.height)
    return sorted(set(names).difference(INTERNAL_COLUMNS))


def _find_constant_cells(rows: pl.DataFrame) -> dict[str, bytes]:
    """The UTF-8 text of each column that has one value and no null, in order of name.

    It is not worth the search in a few rows. Floats are left out, because -0.0 equals 0.0.
    """
    names = _list_hashed_columns(rows)
    if 1 < rows.height < _SLICE_ROWS:
        return {}
    if rows.height > 1:
        columns = (rows[name] for name in names if rows.schema[name] != pl.Float64)
        names = [column.name for column in columns if column.eq_missing(column.head(1)).all()]
    # Strings are read directly, because a query would copy a long one several times.
    texts = rows.head(1).with_columns(
        _build_text_expression(name, rows.schema[name])
        for name in names
        if rows.schema[name] != pl.String
    )
    return {name: texts[name].item().encode() for name in names}


def _iterate_line_blocks(
    rows: pl.DataFrame, keys: tuple[str, str], constants: Mapping[str, bytes]
) -> Iterator[tuple[str, str, bytes]]:
    """Yield the values of `keys` and consecutive lines of that group, joined by line feeds."""
    line = _build_line_expression(rows, constants)
    text = pl.col("line").str.join("\n").cast(pl.Binary)
    for part in rows.iter_slices(_SLICE_ROWS):
        groups = part.lazy().select(*keys, line=line).group_by(keys).agg(text)
        yield from groups.collect(engine="in-memory").iter_rows()


def _build_line_expression(rows: pl.DataFrame, constants: Mapping[str, bytes]) -> pl.Expr:
    """The cells `name=length:text;` of a row's non-null columns, in order of name."""
    parts: list[pl.Expr] = []
    literal = ""  # consecutive constant text becomes one part
    for name in _list_hashed_columns(rows):
        if name in constants:
            literal += f"{name}={len(constants[name])}:{constants[name].decode()};"
            continue
        text = _build_text_expression(name, rows.schema[name])
        length = text.str.len_bytes()
        if rows[name].has_nulls():
            parts += [pl.lit(literal), pl.format(name + "={}:{};", length, text).fill_null("")]
            literal = ""
        else:
            parts += [pl.lit(f"{literal}{name}="), length, pl.lit(":"), text]
            literal = ";"
    return pl.concat_str(*parts, pl.lit(literal))


@cache
def _build_text_expression(name: str, dtype: pl.DataType) -> pl.Expr:
    """Floats and times are written as integers, whose text never varies between versions."""
    value = pl.col(name)
    if dtype == pl.Float64:
        value = value.reinterpret(dtype=pl.Int64)
    return value if dtype == pl.String else value.to_physical().cast(pl.String)
