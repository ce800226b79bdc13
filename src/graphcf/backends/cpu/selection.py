"""Kernels that keep the k best of many scores, in a heap with the worst at its root."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray, uint64

from graphcf.backends.cpu.dense import TILE, dot, multiply
from graphcf.backends.cpu.jit import inlined, kernel, subroutine
from graphcf.backends.cpu.lanes import LANES, bits_less, load

_FEW_QUERIES = 6  # below this, a tile product would mostly multiply padding


@inlined
def _worse(score: float, item: int, other_score: float, other_item: int) -> bool:
    return (score < other_score) | ((score == other_score) & (item > other_item))


@inlined
def _replace_worst(
    ids: ndarray, scores: ndarray, row: int, size: int, item: int, score: float
) -> None:
    heap, hole, child = uint64(row), 0, 1
    while child < size:
        left, right = uint64(child), uint64(min(child + 1, size - 1))
        child += _worse(scores[heap, right], ids[heap, right], scores[heap, left], ids[heap, left])
        child_score, child_item = scores[heap, uint64(child)], ids[heap, uint64(child)]
        if not _worse(child_score, child_item, score, item):
            break
        ids[heap, uint64(hole)], scores[heap, uint64(hole)] = child_item, child_score
        hole, child = child, 2 * child + 1
    ids[heap, uint64(hole)], scores[heap, uint64(hole)] = item, score


@subroutine
def _sort_best_first(ids: ndarray, scores: ndarray, row: int) -> None:
    for size in range(ids.shape[1] - 1, 0, -1):
        item, score = ids[row, size], scores[row, size]
        ids[row, size], scores[row, size] = ids[row, 0], scores[row, 0]
        _replace_worst(ids, scores, row, size, item, score)


@kernel
def top_k(
    queries: ndarray, items: ndarray, seen_indptr: ndarray, seen_indices: ndarray, rows: ndarray,
    eligible: ndarray, ids: ndarray, scores: ndarray, panel: ndarray, tile: ndarray,
    start: int, stop: int,
) -> None:  # fmt: skip
    """Each lane is a query, so one comparison tests an item against many k-th best scores."""
    floors, cursors = np.empty((1, LANES), np.float32), np.empty(LANES, np.int64)
    for first in range(start * LANES, min(stop * LANES, rows.size), LANES):
        count = min(LANES, rows.size - first)
        for lane in range(LANES):
            floors[0, lane] = -np.inf if lane < count else np.inf
        for lane in range(count):
            cursors[lane] = seen_indptr[rows[first + lane]]
            for column in range(queries.shape[1]):
                panel[column, lane] = queries[rows[first + lane], column]
        for base in range(0, items.shape[0], TILE):
            size = min(TILE, items.shape[0] - base)
            if count >= _FEW_QUERIES:
                multiply(items[base : base + size], panel, tile, False)
            else:
                for lane in range(count):
                    for at in range(size):
                        tile[at, lane] = dot(queries, rows[first + lane], items, base + at)
            for at in range(size):
                item, passing = base + at, bits_less(load(floors, 0, 0), load(tile, at, 0))
                if passing == 0 or (eligible.size and not eligible[item]):
                    continue
                while passing:
                    lane = trailing_zeros(passing)
                    passing &= passing - 1
                    cursor, end = cursors[lane], seen_indptr[rows[first + lane] + 1]
                    while cursor < end and seen_indices[cursor] < item:
                        cursor += 1
                    cursors[lane] = cursor
                    if cursor == end or seen_indices[cursor] != item:
                        row, score = first + lane, tile[at, lane]
                        _replace_worst(ids, scores, row, ids.shape[1], np.int32(item), score)
                        floors[0, lane] = scores[row, 0]
        for lane in range(count):
            _sort_best_first(ids, scores, first + lane)


@kernel
def top_cooccurrences(
    indptr: ndarray, indices: ndarray, back_indptr: ndarray, back_indices: ndarray, scale: ndarray,
    keep_self: bool, ids: ndarray, scores: ndarray, counts: ndarray, met: ndarray,
    start: int, stop: int,
) -> None:  # fmt: skip
    """One row of the co-occurrence matrix at a time. `counts` is all zero between rows."""
    for row in range(start, stop):
        found = 0
        for entry in range(indptr[row], indptr[row + 1]):
            for back in range(back_indptr[indices[entry]], back_indptr[indices[entry] + 1]):
                other = uint64(back_indices[uint64(back)])
                met[uint64(found)] = other
                found += counts[other] == 0
                counts[other] += 1
        for at in range(found):
            column = met[at]
            score = np.float32(counts[column]) * scale[column]
            counts[column] = 0
            if (keep_self or column != row) and _worse(scores[row, 0], ids[row, 0], score, column):
                _replace_worst(ids, scores, row, ids.shape[1], column, score)
        _sort_best_first(ids, scores, row)
