"""Kernels over CSR matrices. An empty `rows` stands for every row."""

import numpy as np
from numpy import ndarray, uint64

from graphcf.backends.cpu.dense import dot
from graphcf.backends.cpu.jit import kernel
from graphcf.backends.cpu.lanes import (
    COLUMN_GROUP,
    LANES,
    WIDE,
    broadcast,
    broadcast_wide,
    load,
    load_wide,
    prefetch,
    store,
    store_wide,
)

_AHEAD = 32  # entries between asking for a row and using it
_QUEUE = 2048


@kernel
def product(
    indptr: ndarray, indices: ndarray, values: ndarray, table: ndarray, out: ndarray,
    rows: ndarray, add: ndarray, add_weights: ndarray, scale: float, strip: int | None,
    start: int, stop: int,
) -> None:  # fmt: skip
    """The matrix holds only the wanted rows, so that prefetching never runs into others.

    With `strip`, it works out only the WIDE columns from there, and `table` is that strip.
    """
    last, ahead, first, whole = indices.size - 1, _AHEAD, 0, table.shape[1] // WIDE * WIDE
    if strip is not None:
        ahead, first, whole = 2 * _AHEAD, strip, strip + WIDE
    floats = table.view(np.float32)  # for the remainder, which a strip never has
    for at in range(start, stop):
        row = rows[at] if rows.size else at
        weight = add_weights[row] if add_weights.size else np.float32(1)
        for column in range(first, whole, WIDE):
            if strip is not None:  # the processor does not foresee strides as long as a wide row
                prefetch(add, row + 4, column)
                prefetch(out, row + 4, column)
            wide = weight * load_wide(add, row, column) if add.size else broadcast_wide(0.0)
            for entry in range(indptr[at], indptr[at + 1]):
                prefetch(table, indices[uint64(min(entry + ahead, last))], column)
                wide += values[uint64(entry)] * load_wide(table, indices[uint64(entry)], column)
            store_wide(out, row, column, wide * scale)
        for column in range(whole, floats.shape[1], LANES):
            sums = weight * load(add, row, column) if add.size else broadcast(0.0)
            for entry in range(indptr[at], indptr[at + 1]):
                if column == whole:
                    prefetch(table, indices[uint64(min(entry + ahead, last))], column)
                sums += values[uint64(entry)] * load(floats, indices[uint64(entry)], column)
            store(out, row, column, sums * scale)


@kernel
def halve(table: ndarray, strip: int, out: ndarray, start: int, stop: int) -> None:
    for row in range(start, stop):
        prefetch(table, row + 8, strip)
        store_wide(out, row, 0, load_wide(table, row, strip))


@kernel
def product_of_few(
    indptr: ndarray, indices: ndarray, values: ndarray, wanted: ndarray, table: ndarray,
    out: ndarray, start: int, stop: int,
) -> None:  # fmt: skip
    """The product with only those rows of the table that `wanted` marks."""
    entries, ends = (
        np.empty(indptr[stop] - indptr[start] + 1, uint64),
        np.empty(stop - start, uint64),
    )
    found = uint64(0)
    for row in range(start, stop):
        for entry in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            entries[found] = entry
            found += wanted[uint64(indices[entry])]
        ends[uint64(row - start)] = found
    begin = uint64(0)
    for row in range(start, stop):
        end = ends[uint64(row - start)]
        for column in range(0, table.shape[1], LANES):
            sums = broadcast(0.0)
            for place in range(begin, end):
                sums += values[entries[place]] * load(table, indices[entries[place]], column)
            store(out, row, column, sums)
        begin = end


@kernel
def clear_rows(table: ndarray, rows: ndarray) -> None:
    for row in rows:
        for column in range(0, table.shape[1], LANES):
            store(table, row, column, broadcast(0.0))


@kernel
def add_transposed(
    indptr: ndarray, indices: ndarray, values: ndarray, table: ndarray, out: ndarray,
    rows: ndarray, count: int, low: int, high: int,
) -> None:  # fmt: skip
    """Add to the rows of `out` from `low` to `high` only, so that threads never collide."""
    # Queueing the entries in range costs less than a branch that cannot be predicted.
    entries, sources = np.empty(_QUEUE + 1, np.int64), np.empty(_QUEUE + 1, np.int64)
    at, entry, end, row, width = 0, 0, 0, 0, table.shape[1]
    while at < count or entry < end:
        queued = 0
        while queued < _QUEUE and (at < count or entry < end):
            if entry == end:
                row = rows[at] if rows.size else at
                entry, end, at = indptr[row], indptr[row + 1], at + 1
            until = min(end, entry + _QUEUE - queued)
            for each in range(entry, until):
                entries[uint64(queued)], sources[uint64(queued)] = each, row
                queued += int(uint64(indices[uint64(each)] - low) < uint64(high - low))
            entry = until
        for first in range(0, width, WIDE):
            for place in range(queued):
                coming = entries[uint64(min(place + _AHEAD, queued - 1))]
                prefetch(out, indices[uint64(coming)], first)
                due, source = uint64(entries[uint64(place)]), sources[uint64(place)]
                value, target = values[due], indices[due]
                if first + WIDE <= width:
                    wide = value * load_wide(table, source, first)
                    store_wide(out, target, first, load_wide(out, target, first) + wide)
                    continue
                for column in range(first, width, LANES):
                    term = value * load(table, source, column)
                    store(out, target, column, load(out, target, column) + term)


@kernel
def add_spread(
    indptr: ndarray, indices: ndarray, values: ndarray, table_indptr: ndarray,
    table_indices: ndarray, table_values: ndarray, out: ndarray, start: int, stop: int,
) -> None:  # fmt: skip
    """`start` and `stop` count groups of COLUMN_GROUP columns of `out`."""
    sums = np.zeros(len(out), np.float32)
    for column in range(start * COLUMN_GROUP, min(stop * COLUMN_GROUP, indptr.size - 1)):
        terms = 0
        for entry in range(indptr[column], indptr[column + 1]):
            terms += table_indptr[indices[entry] + 1] - table_indptr[indices[entry]]
        # A column takes a cache line for each item, so many terms are first summed beside it.
        is_dense = terms > 2 * len(out)
        target = sums if is_dense else out[:, column]
        for entry in range(indptr[column], indptr[column + 1]):
            source, weight = indices[entry], values[entry]
            for at in range(uint64(table_indptr[source]), uint64(table_indptr[source + 1])):
                target[uint64(table_indices[at])] += weight * table_values[at]
        for item in range(len(out) if is_dense else 0):
            out[item, uint64(column)] += sums[item]
            sums[item] = 0


@kernel
def pair_dots(
    indptr: ndarray, indices: ndarray, left: ndarray, right: ndarray, out: ndarray,
    start: int, stop: int,
) -> None:  # fmt: skip
    last = indices.size - 1
    for row in range(start, stop):
        for entry in range(indptr[row], indptr[row + 1]):
            prefetch(right, indices[uint64(min(entry + _AHEAD, last))], 0)
            out[uint64(entry)] = dot(left, row, right, indices[uint64(entry)])


@kernel
def take_rows(
    indptr: ndarray, indices: ndarray, values: ndarray, rows: ndarray,
    out_indptr: ndarray, out_indices: ndarray, out_values: ndarray, start: int, stop: int,
) -> None:  # fmt: skip
    for at in range(start, stop):
        shift = indptr[rows[at]] - out_indptr[at]
        for entry in range(out_indptr[at], out_indptr[at + 1]):
            out_indices[uint64(entry)] = indices[uint64(entry + shift)]
            out_values[uint64(entry)] = values[uint64(entry + shift)]


@kernel
def bincount(ids: ndarray, weights: ndarray, out: ndarray) -> None:
    for at in range(ids.size):
        out[uint64(ids[at])] += weights[at]
