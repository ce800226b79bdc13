"""Streaming rows to CSV, Parquet, JSON Lines or a database table."""

from __future__ import annotations

import gzip
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from typing import Any

import duckdb
import nanoarrow
import numpy as np

from graphcf.core.errors import ConfigError, OutputError
from graphcf.core.files import atomic_path, check_output
from graphcf.core.scratch import NO_ROOM, scratch_folder, scratch_problem
from graphcf.data.texts import Texts
from graphcf.io.sources import databases, paths
from graphcf.io.tables import connect, file_list, first_line, literal

Chunk = Mapping[str, Sequence[Any] | np.ndarray]
FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
    ".db": "sqlite",
    ".sqlite": "sqlite",
    ".sqlite3": "sqlite",
}
_COPY_OPTIONS = {"csv": "FORMAT csv", "tsv": "FORMAT csv, DELIMITER '\t'", "json": "FORMAT json"}
_SQL_TYPES = {"i": "BIGINT", "f": "DOUBLE PRECISION", "b": "BOOLEAN", "M": "TIMESTAMP"}
# Apostrophes already there count too, so that taking one off always restores the text.
# A signed number is no formula.
_FORMULA = re.compile(r"(?![-+][0-9]+(\.[0-9]+)?\Z)('*[-=+@]|[\t\r]|\s+[-=+@])")
_STARTS_FORMULA = np.isin(np.arange(256), list(b"'-=+@ \t\r\n"))


def check_destination(
    destination: str | None, table: str | None, inputs: Iterable[str | os.PathLike[str]] = ()
) -> None:
    """Refuse, before any work, a file or table that cannot be written or is also an input."""
    if destination is not None and paths.is_path(
        file := destination.removeprefix(paths.SQLITE_SCHEME)
    ):
        check_output(file, inputs)
    if output_format(destination, table) in ("postgres", "sqlite"):
        databases.check_table(_location(destination), table or "")


def _location(destination: str | os.PathLike[str] | None) -> str | Path:
    return str(destination) if paths.is_url(destination) else Path(destination or "")


def output_format(destination: str | os.PathLike[str] | None, table: str | None = None) -> str:
    """The format that the extension or URL of `destination` names."""
    if destination is None:
        format = "csv"
    elif paths.is_url(destination):
        format = "postgres" if databases.sqlite_path(str(destination)) is None else "sqlite"
    else:
        format = FORMATS.get(paths.suffix_of(Path(destination)), "")
        if not format or (_is_gzip(destination) and format not in _COPY_OPTIONS):
            raise ConfigError(
                f"The extension of {destination} names no format. Use {', '.join(FORMATS)} "
                "(text may add .gz), or a database URL."
            )
    if format in ("postgres", "sqlite") and not table:
        raise ConfigError("Writing to a database replaces one table's rows. Name it with --table.")
    if format not in ("postgres", "sqlite") and table is not None:
        raise ConfigError(f"--table {table!r} applies to a database, and none was given. Drop it.")
    return format


def write_rows(
    chunks: Iterable[Chunk],
    destination: str | os.PathLike[str] | None,
    *,
    table: str | None = None,
    raw: bool = False,
    at_most: int | None = None,
) -> None:
    """Write chunks of equal columns, one at a time. A failure leaves the old output as it was.

    `destination` is a file, a database URL, or None for CSV on standard output. Unless `raw`, CSV
    text that a spreadsheet would run as a formula gets an apostrophe in front. `at_most` bounds the
    permissions of a new file.
    """
    format = output_format(destination, table)
    first, arrays = _peek({name: _array(column) for name, column in c.items()} for c in chunks)
    if not first:
        raise OutputError("There are no rows to write, so nothing was changed.")
    types = {name: _SQL_TYPES.get(_kind(column), "TEXT") for name, column in first.items()}
    if format == "sqlite":
        path = databases.sqlite_path(_location(destination))
        assert path is not None
        if at_most is not None and not path.exists():
            with atomic_path(path, at_most):
                pass  # an empty file is an empty database
        rows = chain.from_iterable(
            zip(*map(_plain, chunk.values()), strict=True) for chunk in arrays
        )
        databases.replace_sqlite_rows(path, table or "", types, rows)
        return
    try:
        with scratch_folder() as scratch, closing(connect(scratch)) as connection:
            encoder = _Encoder(connection, scratch, escape=not raw and format in ("csv", "tsv"))
            if format == "postgres":
                blocks = encoder.text(arrays, "csv", header=False)
                databases.replace_postgres_rows(str(destination), table or "", types, blocks)
            elif destination is None:
                _print(encoder.text(arrays, format))
            else:
                with atomic_path(destination, at_most) as path:
                    if format == "parquet":
                        encoder.parquet(arrays, path)
                    else:
                        with _open(path, _is_gzip(destination)) as stream:
                            stream.writelines(encoder.text(arrays, format))
    except BrokenPipeError:
        raise
    except (OSError, duckdb.Error) as error:
        shown = databases.redact(str(destination)) if paths.is_url(destination) else destination
        raise OutputError(f"Cannot write {shown or 'the output'}: {first_line(error)}.") from None
    if encoder.escaped:
        print(
            f"Put an apostrophe before {encoder.escaped:,} values that a spreadsheet would run as "
            "formulas. Use --raw to write them unchanged.",
            file=sys.stderr,
        )


class _Encoder:
    """Turns chunks into CSV, JSON or Parquet through DuckDB."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, scratch: Path, escape: bool) -> None:
        self.connection, self.scratch, self.escape = connection, scratch, escape
        self.escaped = 0

    def text(self, chunks: Iterable[Chunk], format: str, header: bool = True) -> Iterator[bytes]:
        path = self.scratch / "chunk"
        for chunk in chunks:
            options = _COPY_OPTIONS[format] + ("" if format == "json" else f", HEADER {header}")
            self._copy(self._select(chunk), path, options)
            header = False
            yield path.read_bytes()

    def parquet(self, chunks: Iterable[Chunk], path: Path) -> None:
        # A Parquet file cannot be appended to, so the chunks wait on disk.
        parts: list[Path] = []
        for chunk in chunks:
            if not parts or len(next(iter(chunk.values()))):
                parts.append(self.scratch / f"{len(parts)}.parquet")
                self._copy(self._select(chunk), parts[-1], "FORMAT parquet")
        parts_sql = f"FROM read_parquet({file_list(parts)}, hive_partitioning = false)"
        if paths.is_utf8(path):
            self._copy(parts_sql, path, "FORMAT parquet")
        else:
            self._copy(parts_sql, self.scratch / "whole", "FORMAT parquet")
            shutil.copyfile(self.scratch / "whole", path)

    def _copy(self, query: str, path: Path, options: str) -> None:
        try:
            self.connection.execute(
                f"COPY ({query}) TO {literal(path)} ({options}, USE_TMP_FILE false)"
            )
        except duckdb.IOException as error:
            code = next((code for code in NO_ROOM if os.strerror(code) in str(error)), None)
            if code is None:
                raise
            if path.parent == self.scratch:
                raise OutputError(scratch_problem(os.strerror(code))) from None
            raise OSError(code, os.strerror(code)) from None

    def _select(self, chunk: Chunk) -> str:
        arrays = []
        for column in chunk.values():
            if isinstance(column, np.ndarray):
                arrays.append(_arrow_numbers(column))
            else:
                texts = self._escape(Texts.of(column), column)
                buffers = [None, np.concatenate([[0], texts.ends]), texts.text]
                arrays.append(
                    nanoarrow.c_array_from_buffers(
                        nanoarrow.large_string(), len(texts), buffers, validation_level="none"
                    )
                )
        schema = nanoarrow.struct(
            {name: array.schema for name, array in zip(chunk, arrays, strict=True)}
        )
        batch = nanoarrow.c_array_from_buffers(schema, len(arrays[0]), [None], children=arrays)
        self.connection.register("chunk", nanoarrow.Array(batch))
        return "FROM chunk"

    def _escape(self, texts: Texts, column: Sequence[str]) -> Texts:
        if not self.escape:
            return texts
        doubtful = np.flatnonzero(_STARTS_FORMULA[texts.byte(0)]).tolist()
        formulas = [at for at in doubtful if _FORMULA.match(column[at])]
        if not formulas:
            return texts
        self.escaped += len(formulas)
        escaped = list(column)
        for at in formulas:
            escaped[at] = f"'{column[at]}"
        return Texts.of(escaped)


def _array(column: Sequence[Any] | np.ndarray) -> Sequence[str] | np.ndarray:
    """A NumPy array of numbers or times, masked where floats have gaps, or else a list of text."""
    if not isinstance(column, np.ndarray):
        if not len(column) or isinstance(column[0], str):
            return column
        numbers = np.array(column)
        if numbers.dtype.kind == "O" and all(isinstance(v, float | None) for v in column):
            return np.ma.array(numbers.astype(float), mask=[v is None for v in column])
        # Integers past 64 bits would be rounded to floats.
        if isinstance(column[0], int) and numbers.dtype.kind not in "ib":
            return list(map(str, column))
        column = numbers
    if column.dtype.kind in "OUT":
        return ["" if value is None else str(value) for value in column.tolist()]
    return column


def _kind(column: Sequence[Any] | np.ndarray) -> str:
    return column.dtype.kind.replace("u", "i") if isinstance(column, np.ndarray) else "U"


def _plain(column: Sequence[Any] | np.ndarray) -> Sequence[Any]:
    if not isinstance(column, np.ndarray):
        return column
    return (column.astype(str) if column.dtype.kind == "M" else column).tolist()


def _arrow_numbers(column: np.ndarray) -> Any:
    data: np.ndarray
    if column.ndim == 2:
        values = nanoarrow.c_array(_arrow_numbers(column.ravel()))
        kind = nanoarrow.fixed_size_list(values.schema, column.shape[1])
        return nanoarrow.c_array_from_buffers(kind, len(column), [None], children=[values])
    if column.dtype.kind == "M":
        kind, data = nanoarrow.timestamp("us"), column.astype("datetime64[us]").view(np.int64)
    elif column.dtype.kind == "b":
        kind, data = nanoarrow.bool_(), np.packbits(column, bitorder="little")
    else:
        kind, data = getattr(nanoarrow, column.dtype.name)(), np.ascontiguousarray(column)
    valid = np.packbits(~column.mask, bitorder="little") if hasattr(column, "mask") else None
    return nanoarrow.c_array_from_buffers(kind, len(column), [valid, data])


def _peek(chunks: Iterator[Any]) -> tuple[Any, Iterator[Any]]:
    """The first chunk with rows, which shows the types, and all chunks from that one on."""
    first = None
    for first in chunks:
        if len(next(iter(first.values()))):
            break
    return first, chain([first], chunks)


def _is_gzip(destination: str | os.PathLike[str]) -> bool:
    return os.fspath(destination).lower().endswith(".gz")


def _open(path: Path, compressed: bool) -> BufferedIOBase:
    return gzip.open(path, "wb", 3) if compressed else path.open("wb")


def _print(blocks: Iterable[bytes]) -> None:
    sys.stdout.flush()
    binary = getattr(sys.stdout, "buffer", None)
    for block in blocks:
        if binary is None:  # a notebook
            sys.stdout.write(block.decode())
        else:
            binary.write(block)
    sys.stdout.flush()
