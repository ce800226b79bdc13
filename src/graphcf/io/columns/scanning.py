"""One pass over each table, into arrays of numbers."""

from __future__ import annotations

import zlib
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import nanoarrow
import numpy as np
from duckdb import DuckDBPyConnection

from graphcf.core.processes import Processes
from graphcf.data.shards import DIFFERENT_DATA, own_rows
from graphcf.io.columns.conditions import KEEP, with_condition
from graphcf.io.columns.dictionary import Dictionary
from graphcf.io.columns.ids import is_empty
from graphcf.io.columns.meanings import answers_sql
from graphcf.io.columns.numbers import number_sql
from graphcf.io.columns.roles import NUMBER, Columns, mostly
from graphcf.io.columns.times import ORDERS, text_time_sql
from graphcf.io.options import ReadOptions
from graphcf.io.tables import Table, reading_errors

_NUMBER_TYPES = {"g": np.float64, "f": np.float32, "c": np.int8}


@dataclass
class Scan:
    """The rows of all tables, one array for each part of a role.

    Text is numbered by the dictionary of the same name, with -1 for none; an absent number is
    NaN. A value that is not plainly written is in the part `<role>_text`. A part that no row has
    is left out. Processes take the rows in turn, and each has the whole dictionaries.
    """

    rows: int
    parts: dict[str, np.ndarray]
    dictionaries: dict[str, Dictionary]
    processes: Processes


def scan(
    connection: DuckDBPyConnection,
    tables: list[tuple[Table, Columns]],
    options: ReadOptions,
    processes: Processes,
) -> Scan:
    dictionaries: dict[str, Dictionary] = defaultdict(Dictionary)
    expected_rows = -(-sum(table.expected_rows for table, _ in tables) // processes.count)
    arrays: dict[str, _Part] = defaultdict(lambda: _Part(expected_rows))
    checksums: dict[str, int] = defaultdict(int)
    rows = all_rows = 0
    for table, columns in tables:
        with reading_errors(table.label):
            parts = _parts(connection, table, columns, options)
            source = table.sql
            if options.condition is not None:
                source = with_condition(connection, table, columns, options)
                parts["keep"] = f"{KEEP}::TINYINT"
            relation = connection.sql(f"SELECT {', '.join(parts.values())} FROM {source}")
            for batch in nanoarrow.c_array_stream(relation):
                own = own_rows(processes, all_rows)
                for name, column in zip(parts, batch.children, strict=True):
                    if column.null_count != len(column):
                        values = _values(column, dictionaries[name])
                        arrays[name].write(rows, values[own])
                        if processes.count > 1:
                            checksums[name] = zlib.crc32(values.data, checksums[name])
                rows, all_rows = rows + len(range(len(batch))[own]), all_rows + len(batch)
    if processes.count > 1:
        texts = [zlib.crc32(dictionaries[name].texts().text.data) for name in sorted(checksums)]
        processes.require_same((dict(checksums), texts), DIFFERENT_DATA)
    finished = {name: part.finish(rows) for name, part in arrays.items()}
    return Scan(rows, finished, dictionaries, processes)


def _parts(
    connection: DuckDBPyConnection, table: Table, columns: Columns, options: ReadOptions
) -> dict[str, str]:
    parts = {"user": table.id_sql(columns.user), "item": table.id_sql(columns.item)}
    for role in ("name", "event", "basket"):
        if (column := getattr(columns, role)) is not None:
            parts[role] = f"c{column}::VARCHAR"
    if columns.feedback:
        parts["feedback"] = answers_sql(table, columns.feedback)
    for role in ("weight", "quantity", "rating"):
        column = getattr(columns, role)
        if column is not None and (role == "weight" or column != columns.weight):
            parts[role], parts[f"{role}_text"] = number_sql(table, column)
    if columns.time is None:
        return parts
    cell, kind = f"c{columns.time}", table.types[columns.time]
    if columns.clock is None and kind.startswith(("TIMESTAMP", "DATE")):
        parts["time"] = f"CASE WHEN isfinite({cell}) THEN epoch_us({cell}::TIMESTAMP)::DOUBLE END"
    elif options.time_format in (None, *ORDERS) and _holds_numbers(connection, table, columns.time):
        plain = f"TRY_CAST({cell} AS DOUBLE)"
        if kind == "VARCHAR":
            plain = f"coalesce({plain}, TRY_CAST(replace({cell}, ',', '.') AS DOUBLE))"
            parts["epoch_text"] = f"CASE WHEN {plain} IS NULL THEN {cell} END"
        parts["epoch"] = plain
    else:
        cell = f"{cell}::VARCHAR"
        if columns.clock is not None:
            cell = f"({cell} || coalesce(' ' || c{columns.clock}::VARCHAR, ''))"
        parts["time"], parts["time_text"] = text_time_sql(cell, options.time_format)
    return parts


def _holds_numbers(connection: DuckDBPyConnection, table: Table, column: int) -> bool:
    values = [value for value in table.values(column) if not is_empty(value)]
    if not values:
        later = f"SELECT c{column}::VARCHAR AS v FROM {table.sql} WHERE v ~ '.*\\d.*' LIMIT 100"
        values = [value.strip() for (value,) in connection.sql(later).fetchall()]
    return mostly(NUMBER.fullmatch, values)


def _values(column: Any, dictionary: Dictionary) -> np.ndarray:
    """One Arrow column of a batch. DuckDB gives a null string no bytes, so it counts as empty."""
    size, view = len(column), column.view()
    validity, data, *text = view.buffers
    if text:
        offsets = np.frombuffer(data, dtype=np.int32, count=size + 1)
        values = dictionary.add(np.frombuffer(text[0], dtype=np.uint8), offsets)
    else:
        values = np.frombuffer(data, _NUMBER_TYPES[column.schema.format], count=size)
    if view.null_count and not text:
        valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=size, bitorder="little")
        values = np.where(valid, values, _absent(values))
    return values


def _absent(values: np.ndarray) -> float:
    return np.nan if values.dtype.kind == "f" else -1


class _Part:
    """One array that batches are copied into, so that a column is never in memory twice."""

    def __init__(self, expected_rows: int) -> None:
        self._array = np.empty(0)
        self._expected_rows, self._end = expected_rows, 0

    def write(self, start: int, values: np.ndarray) -> None:
        end = start + len(values)
        if end > len(self._array):
            # The system gives no memory to the pages that are never written.
            size = self._expected_rows if self._expected_rows >= end else 2 * end
            larger = np.empty(size, dtype=values.dtype)
            larger[: self._end] = self._array[: self._end]
            self._array = larger
        self._array[self._end : start] = _absent(values)
        self._array[start:end] = values
        self._end = end

    def finish(self, rows: int) -> np.ndarray:
        self.write(rows, self._array[:0])
        return self._array[:rows]
