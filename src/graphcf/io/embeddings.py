"""A catalogue's columns of embeddings: telling them from attributes, and reading them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import nanoarrow
import numpy as np

from graphcf.core.errors import DataError
from graphcf.io.tables import Table, shorten

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_TITLE = re.compile(r"(?i)embed|vector|(\b|_)(embs?|vecs?)(\b|_)")
_BETWEEN = r"[\s,;|\[\]{}()]+"
_SHORTEST_UNNAMED = 8  # fewer numbers may be sizes, or a place on a map
_SAMPLED = 50


def embedding_columns(table: Table) -> dict[int, str]:
    """SQL for each column of lists of numbers that is called so, or has long ones of one length."""
    found = {}
    for column, kind in enumerate(table.types):
        if _is_embedding(table, column):
            parts = f"regexp_split_to_array(c{column}::VARCHAR, '{_BETWEEN}')"
            parts = f"TRY_CAST(list_filter({parts}, lambda x: x <> '') AS FLOAT[])"
            is_typed = re.fullmatch(r"(FLOAT|DOUBLE)\[\d*\]", kind)
            # The plain cast is many times quicker, and takes what most files have.
            plain = f"TRY_CAST(c{column} AS FLOAT[])"
            whole = f"CASE WHEN len({plain}) > 1 THEN {plain} ELSE {parts} END"
            found[column] = plain if is_typed else whole
    return found


def _is_embedding(table: Table, column: int) -> bool:
    is_named, lists = _TITLE.search(table.name(column)), []
    if not (values := table.values(column)[:_SAMPLED]):
        return bool(is_named) and table.holds_lists(column)
    for value in values:
        if is_named and re.search(r"\d\s+(\.\.\.|…)\s+-?\d", value):
            raise DataError(
                f"The embeddings in {table.name(column)!r} were cut short with '...' when they "
                "were saved. Save them as lists, with .tolist(), or as Parquet."
            )
        parts = [part for part in re.split(_BETWEEN, value) if part]
        try:
            lists += [np.array(parts, float)] * (len(parts) > 1)
        except ValueError:
            lists += [np.zeros(0)]
    lengths = set(map(len, lists))
    if is_named:
        return 2 * sum(len(each) > 0 for each in lists) > len(lists)
    is_long = len(lengths) == 1 and min(lengths) >= _SHORTEST_UNNAMED
    return is_long and 2 * len(lists) > len(values) and any((each % 1).any() for each in lists)


def read_embeddings(
    connection: DuckDBPyConnection, title: str, selects: list[str], size: int
) -> np.ndarray:
    """Unit vectors, in the order of the `size` ids of the table `listed`. Gaps are zeros."""
    places = (
        "SELECT item, row_number() OVER (ORDER BY strlen(item), item) - 1 AS place "
        "FROM (SELECT DISTINCT item FROM listed)"
    )
    rows = connection.sql(
        "SELECT place, len(vector), list_transform(vector, lambda x: coalesce(x, 'nan'::FLOAT)), "
        f"item FROM ({' UNION ALL '.join(selects)}) JOIN ({places}) USING (item) "
        "WHERE len(vector) > 1"
    )
    table = np.zeros((size, 0), np.float16)
    for batch in nanoarrow.c_array_stream(rows):
        own, lengths = (np.frombuffer(batch.child(n).view().buffer(1), np.int64) for n in (0, 1))
        if not table.shape[1]:
            table = np.zeros((size, lengths[0]), np.float16)
        width, numbers = table.shape[1], batch.child(2).child(0).view().buffer(1)
        if len(odd := (lengths[: len(batch)] != width).nonzero()[0]):
            item = nanoarrow.Array(batch.child(3))[int(odd[0])].as_py()
            raise DataError(
                f"The item {shorten(item)} has {lengths[odd[0]]:,} numbers in {title!r}, where "
                f"others have {width:,}. Give embeddings of one length."
            )
        vectors = np.frombuffer(numbers, np.float32, len(batch) * width).reshape(-1, width)
        norms = np.sqrt(np.einsum("nd,nd->n", vectors, vectors, dtype=np.float64))
        (usable,) = (np.isfinite(norms) & (norms > 0)).nonzero()
        table[own[usable]] = vectors[usable] / norms[usable, None]
    return table
