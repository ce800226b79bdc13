"""The primitives of `Backend`, which documents them, on NumPy arrays."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np
from numpy import ndarray

from graphcf.backends.cpu import codes, dense, losses, ngcf, sampling, selection, sparse, tables
from graphcf.backends.cpu.arrays import NO_TABLE, NO_VALUES, aligned, listed, read_only
from graphcf.backends.cpu.dense import TILE
from graphcf.backends.cpu.lanes import COLUMN_GROUP, LANES, MULTIPLIES_BYTES, WIDE
from graphcf.backends.cpu.pool import Pool
from graphcf.backends.protocol import Sparse

_FUSED = {each.__name__: each for each in (*losses.FUSED, *ngcf.FUSED, *tables.FUSED)}
_ALL_ELIGIBLE = np.empty(0, np.bool_)
_READS_TO_HALVE, _FLOATS_IN_CACHE = 6, 1 << 17
# Codes take a pass over the items, and each item that enters a list is scored twice.
_QUERIES_TO_ENCODE, _ITEMS_FOR_A_PLACE, _NARROWEST_CODES = 768, 200, 24


def _gather_cost(matrix: Sparse, rows: int, width: int) -> float:
    share = rows / max(1, len(matrix.indptr) - 1)
    return (len(matrix.indices) * share + 4 * rows) * (1 + width / 32)


def _gains_from_halves(matrix: Sparse, table: ndarray) -> bool:
    """Rounding takes a pass over the table, which pays if it is read often and from afar."""
    is_often = len(matrix.indices) >= _READS_TO_HALVE * len(table)
    return is_often and table.shape[1] % WIDE == 0 and table.size >= _FLOATS_IN_CACHE


def _groups(table: ndarray) -> int:
    return -(-table.shape[1] // COLUMN_GROUP)


def _empty_lists(rows: int, k: int) -> tuple[ndarray, ndarray]:
    return np.full((rows, k), -1, np.int32), np.full((rows, k), -np.inf, np.float32)


class CpuBackend:
    """With `fused=False`, layers and losses run in their plain NumPy form."""

    xp: ModuleType = np
    lists_rows = True

    def __init__(self, threads: int | None = None, *, fused: bool = True) -> None:
        self.pool = Pool(threads)
        self.fused: Mapping[str, Callable[..., Any]] = _FUSED if fused else {}

    @property
    def threads(self) -> int:
        return self.pool.threads

    @property
    def host(self) -> "CpuBackend":
        return self

    def free_memory(self) -> None:
        return None

    def array(self, host: ndarray) -> ndarray:
        return np.require(host, requirements=["C", "W"])

    def to_numpy(self, array: ndarray) -> ndarray:
        return array

    def zeros(self, rows: int, width: int) -> ndarray:
        return aligned(rows, width)

    def empty(self, rows: int, width: int) -> ndarray:
        return aligned(rows, width, zeroed=False)

    def clear(self, table: ndarray, rows: ndarray | None = None) -> None:
        if rows is None:
            self.pool.run(lambda a, b: table[a:b].fill(0), (), len(table), table.size / 8)
        else:
            sparse.clear_rows(table, rows)

    def repeat(self, values: ndarray, count: int) -> ndarray:
        return np.repeat(values, count)

    def per_entry(self, values: ndarray, matrix: Sparse) -> ndarray:
        return np.repeat(values, matrix.row_sizes)

    def bincount(self, ids: ndarray, weights: ndarray, size: int) -> ndarray:
        out = np.zeros(size)  # in float32, adding 1 has no effect past 17 million
        sparse.bincount(ids, weights, out)
        return out.astype(np.float32)

    def product(
        self,
        matrix: Sparse,
        table: ndarray,
        out: ndarray,
        *,
        rows: ndarray | None = None,
        add: ndarray | None = None,
        add_weights: ndarray | None = None,
        scale: float = 1.0,
        half: bool = False,
    ) -> None:
        chosen, count = listed(rows, len(out))
        matrix = matrix if rows is None else self.take_rows(matrix, rows)
        terms = NO_TABLE if add is None else add, NO_VALUES if add_weights is None else add_weights
        half = half and _gains_from_halves(matrix, table)
        source = self.empty(len(table), WIDE // 2).view(np.uint32) if half else table
        cost = _gather_cost(matrix, count, source.shape[1])
        for strip in range(0, table.shape[1], WIDE) if half else [None]:
            if half:
                self.pool.run(sparse.halve, (table, strip, source), len(table), source.size)
            arguments = *matrix, source, out, chosen, *terms, float(scale), strip
            self.pool.run(sparse.product, arguments, count, cost, offsets=matrix.indptr)

    def product_of_few(self, matrix: Sparse, table: ndarray, rows: ndarray, out: ndarray) -> None:
        wanted = np.zeros(len(table), np.uint8)
        wanted[rows] = 1
        arguments, cost = (*matrix, wanted, table, out), len(matrix.indices) + out.size / 4
        self.pool.run(sparse.product_of_few, arguments, len(out), cost, offsets=matrix.indptr)

    def add_transposed(
        self, matrix: Sparse, table: ndarray, out: ndarray, rows: ndarray | None = None
    ) -> None:
        chosen, count = listed(rows, len(table))
        cost = _gather_cost(matrix, count, out.shape[1])
        # Each thread owns a range of output rows; a sample of the entries evens the ranges out.
        sample = np.sort(matrix.indices[:: 1 + len(matrix.indices) // 509])
        bounds = [0, *sample[1:].tolist(), len(out)]

        def add_range(start: int, stop: int) -> None:
            sparse.add_transposed(*matrix, table, out, chosen, count, bounds[start], bounds[stop])

        self.pool.run(add_range, (), len(bounds) - 1, cost, balanced=False)

    def add_product(self, left: ndarray, right: ndarray, out: ndarray) -> None:
        arguments = *read_only(left, np.ascontiguousarray(right)), out
        self.pool.run(dense.add_product, arguments, len(out), out.size * len(right) / 60)

    def add_spread(self, queries: Sparse, table: Sparse, out: ndarray) -> None:
        cost = 2 * len(queries.indices) * len(table.indices) / max(1, len(table.indptr) - 1)
        self.pool.run(sparse.add_spread, (*read_only(*queries, *table), out), _groups(out), cost)

    def pair_dots(self, pairs: Sparse, left: ndarray, right: ndarray) -> ndarray:
        out = np.empty(len(pairs.indices), np.float32)
        arguments = pairs.indptr, pairs.indices, left, right, out
        cost = _gather_cost(pairs, *left.shape)
        self.pool.run(sparse.pair_dots, arguments, len(left), cost, offsets=pairs.indptr)
        return out

    def take_rows(self, matrix: Sparse, rows: ndarray, entries: int | None = None) -> Sparse:
        indptr = np.zeros(len(rows) + 1, np.int64)
        np.cumsum(matrix.indptr[1:].take(rows) - matrix.indptr.take(rows), out=indptr[1:])
        out = Sparse(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32))
        self.pool.run(sparse.take_rows, (*matrix, rows, *out), len(rows), indptr[-1])
        return out

    def uniform(self, key: int, ids: ndarray, count: int) -> ndarray:
        out = np.empty((len(ids), count), np.float32)
        arguments = key, ids.astype(np.int64, copy=False), out
        self.pool.run(sampling.uniform, arguments, len(ids), 5 * len(ids) + out.size / 4)
        return out

    def sample_entries(self, key: int, ids: ndarray, matrix: Sparse, count: int) -> Sparse:
        shape = len(ids), count
        indices, values = np.empty(shape, np.int32), np.empty(shape, np.float32)
        arguments = key, ids, *matrix, indices, values
        self.pool.run(sampling.sample_entries, arguments, len(ids), 2 * indices.size)
        return Sparse(np.arange(len(ids) + 1) * count, indices.ravel(), values.ravel())

    def sample_absent(
        self, key: int, ids: ndarray, matrix: Sparse, rows: ndarray, columns: int, count: int
    ) -> ndarray:
        out = np.empty((len(ids), count), np.int32)
        arguments = key, ids, matrix.indptr, matrix.indices, rows, columns, out
        cost = out.size * (10 if len(matrix.indices) else 0.5)
        self.pool.run(sampling.sample_absent, arguments, len(ids), cost)
        return out

    def top_of_sums(
        self, left: Sparse, right: Sparse, scale: ndarray, k: int, diagonal: int | None
    ) -> tuple[ndarray, ndarray]:
        size = len(left.indptr) - 1
        lists = _empty_lists(size, k)
        visits = self.empty(size, 1)
        pattern = left.with_values(np.ones(len(left.indices), np.float32))
        self.product(pattern, right.row_sizes.astype(np.float32)[:, None], visits)
        offsets = np.append(0, visits.cumsum(dtype=np.int64))
        cost = 4 * float(offsets[-1])
        room = self.pool.workers(cost), len(scale) + 1
        private = *np.zeros((2, *room), np.float32), np.zeros(room, np.int32)
        arguments = *left, *right, scale, -size if diagonal is None else diagonal, *lists
        self.pool.run(
            selection.top_of_sums, arguments, size, cost, offsets=offsets, private=private
        )
        return lists

    def top_k(
        self,
        queries: ndarray,
        items: ndarray,
        k: int,
        seen_indptr: ndarray,
        seen_indices: ndarray,
        rows: ndarray,
        eligible: ndarray | None = None,
    ) -> tuple[ndarray, ndarray]:
        lists = _empty_lists(len(rows), k)
        if k == 0:
            return lists
        eligible = _ALL_ELIGIBLE if eligible is None else eligible
        inputs = read_only(queries, items, seen_indptr, seen_indices, rows, eligible)
        cost = len(rows) * (items.size / 100 + 100 * k)
        coded = None
        is_large = len(rows) >= _QUERIES_TO_ENCODE and len(items) >= _ITEMS_FOR_A_PLACE * k
        if MULTIPLIES_BYTES and is_large and items.shape[1] >= _NARROWEST_CODES:
            coded = codes.encoded(self.pool, *read_only(queries[rows], items))
        workers, lanes = self.pool.workers(cost), WIDE if coded else LANES
        private = aligned(workers, items.shape[1], lanes), aligned(workers, TILE, lanes)
        blocks = -(-len(rows) // lanes)
        self.pool.run(selection.top_k, (*inputs, coded, *lists), blocks, cost, private=private)
        return lists

    def top_in_columns(
        self,
        scores: ndarray,
        k: int,
        seen_indptr: ndarray,
        seen_indices: ndarray,
        rows: ndarray,
        eligible: ndarray | None = None,
    ) -> tuple[ndarray, ndarray]:
        lists = _empty_lists(len(rows), k)
        eligible = _ALL_ELIGIBLE if eligible is None else eligible
        arguments = scores, *read_only(seen_indptr, seen_indices, rows, eligible), *lists
        self._share_columns(selection.top_in_columns, arguments, scores, k)
        return lists

    def largest_in_columns(self, table: ndarray, k: int) -> tuple[ndarray, ndarray]:
        lists = _empty_lists(table.shape[1], k)
        self._share_columns(selection.largest_in_columns, (table, *lists), table, k)
        return lists

    def _share_columns(self, kernel: Any, arguments: Any, table: ndarray, k: int) -> None:
        """In few pieces, because each makes its own pass over the table."""
        cost = table.size / 4 + 100 * k * table.shape[1]
        self.pool.run(kernel, arguments, _groups(table), cost, balanced=False)
