"""Kernels that keep the k best of many scores.

A heap, with the worst at its root, suits short lists. Hundreds are too many for it, so their
entries wait in a queue of 2k that is thinned in bulk.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray, uint64

from graphcf.backends.cpu.codes import Codes, open_panel, write_bounds
from graphcf.backends.cpu.dense import TILE, dot, multiply
from graphcf.backends.cpu.jit import inlined, kernel, subroutine
from graphcf.backends.cpu.lanes import (
    COLUMN_GROUP,
    LANES,
    WIDE,
    absolute,
    bits_less,
    load,
    load_wide,
    prefetch,
)

_FEW_QUERIES = 6  # below this, a tile product would mostly multiply padding
_LONGEST_HEAP = 48
_LEAST_TERM = np.float32(1e-30)  # a sum of 0 would pass for a column that was not yet met
_ITEMS_FOR_A_SCORE = 20  # bounds that leave more of the items to score are not worth their time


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


@subroutine
def _open_lanes(
    seen_indptr: ndarray, rows: ndarray, first: int, count: int, k: int
) -> tuple[ndarray, ...]:
    """Each lane's score to beat, its place in its row of seen items, and its queue."""
    floors, cursors = np.full((1, WIDE), np.inf, np.float32), np.empty(WIDE, np.int64)
    filled, room = np.empty(WIDE, np.int64), 2 * k if k > _LONGEST_HEAP else 0
    for lane in range(count):
        floors[0, lane], cursors[lane], filled[lane] = -np.inf, seen_indptr[rows[first + lane]], 0
    queues, queued = np.empty((count, room), np.int32), np.empty((count, room), np.float32)
    return floors, cursors, queues, queued, filled


@subroutine
def _offer(
    tile: ndarray, column: int, base: int, size: int, seen_indptr: ndarray, seen_indices: ndarray,
    rows: ndarray, eligible: ndarray, ids: ndarray, scores: ndarray, first: int,
    lanes: tuple[ndarray, ...], vectors: tuple[ndarray, ndarray] | None,
) -> int:  # fmt: skip
    """Each lane is a query, so one comparison tests an item against many k-th best scores.

    Given the queries' and items' `vectors`, the tile has only upper bounds, and what passes is
    scored. It returns how many were.
    """
    floors, cursors, queues, queued, filled = lanes
    k, scored = ids.shape[1], 0
    if vectors is not None:
        queries, items = vectors
    for group in range(0, len(queues), LANES if vectors is None else WIDE):
        for at in range(size):
            item = base + at
            if vectors is None:
                passing = bits_less(load(floors, 0, group), load(tile, at, column + group))
            else:
                passing = bits_less(load_wide(floors, 0, 0), load_wide(tile, at, 0))
                prefetch(items, item + 8, 0)
            if passing == 0 or (eligible.size and not eligible[item]):
                continue
            while passing:
                lane = group + trailing_zeros(passing)
                passing &= passing - 1
                row, score = first + lane, tile[at, column + lane]
                cursor, end = cursors[lane], seen_indptr[rows[row] + 1]
                while cursor < end and seen_indices[cursor] < item:
                    cursor += 1
                cursors[lane] = cursor
                if cursor < end and seen_indices[cursor] == item:
                    continue
                if vectors is not None:
                    score, scored = dot(queries, rows[row], items, item), scored + 1
                    if not score > floors[0, lane]:
                        continue
                if k <= _LONGEST_HEAP:
                    _replace_worst(ids, scores, row, k, np.int32(item), score)
                    floors[0, lane] = scores[row, 0]
                else:
                    place = uint64(filled[lane])
                    queues[lane, place], queued[lane, place] = item, score
                    filled[lane] += 1
                    if filled[lane] == 2 * k:
                        floors[0, lane], filled[lane] = thin(queues[lane], queued[lane], k), k
    return scored


@subroutine
def _close_lanes(ids: ndarray, scores: ndarray, first: int, lanes: tuple[ndarray, ...]) -> None:
    _, _, queues, queued, filled = lanes
    k = ids.shape[1]
    for lane in range(len(queues)):
        if k <= _LONGEST_HEAP:
            _sort_best_first(ids, scores, first + lane)
            continue
        if filled[lane] > k:
            thin(queues[lane, : filled[lane]], queued[lane, : filled[lane]], k)
        size, row = min(k, filled[lane]), first + lane
        sort_queue(queues[lane], queued[lane], ids[row], scores[row], size)


@subroutine
def sort_queue(queue: ndarray, queued: ndarray, ids: ndarray, scores: ndarray, size: int) -> None:
    """Best first into `ids` and `scores`: a radix sort, which leaves ties in their order."""
    ends = np.empty(256, np.int64)
    for at in range(size):
        ids[at], scores[at] = queue[at], queued[at] + np.float32(0)  # no −0, whose bits differ
    for shift in range(0, 32, 8):
        for digit in range(256):
            ends[digit] = 0
        for at in range(size):
            ends[_digit(scores[at], shift)] += 1
        for digit in range(255):
            ends[digit + 1] += ends[digit]
        for at in range(size - 1, -1, -1):
            place = ends[_digit(scores[at], shift)] - 1
            ends[_digit(scores[at], shift)] = place
            queue[uint64(place)], queued[uint64(place)] = ids[at], scores[at]
        ids, scores, queue, queued = queue, queued, ids, scores


@inlined
def _digit(score: float, shift: int) -> np.uint64:
    """A byte of a number that falls as the score rises."""
    return uint64((_in_order(np.float32(score).view(np.int32)) ^ 0x7FFFFFFF) >> shift & 255)


@inlined
def _in_order(bits: np.int32) -> np.int32:
    """From a float's bits to an integer that orders as the float does, and back."""
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


@kernel
def top_k(
    queries: ndarray, items: ndarray, seen_indptr: ndarray, seen_indices: ndarray, rows: ndarray,
    eligible: ndarray, codes: Codes | None, ids: ndarray, scores: ndarray, panel: ndarray,
    tile: ndarray, start: int, stop: int,
) -> None:  # fmt: skip
    """`start` and `stop` count blocks of as many queries as the panel has columns."""
    block, bounds_pay = panel.shape[1], True
    for first in range(start * block, min(stop * block, rows.size), block):
        count, scored = min(block, rows.size - first), 0
        lanes = _open_lanes(seen_indptr, rows, first, count, ids.shape[1])
        lists = seen_indptr, seen_indices, rows, eligible, ids, scores, first, lanes
        if codes is not None:
            opened = open_panel(codes, first, count)
        for lane in range(count):
            for column in range(queries.shape[1]):
                panel[column, lane] = queries[rows[first + lane], column]
        for base in range(0, items.shape[0], TILE):
            size = min(TILE, items.shape[0] - base)
            if codes is not None:  # noqa: SIM102 (Numba drops a branch only on this test alone)
                if bounds_pay:
                    write_bounds(codes, opened, base, size, tile)
                    scored += _offer(tile, np.int64(0), base, size, *lists, (queries, items))
                    bounds_pay = scored * _ITEMS_FOR_A_SCORE <= count * len(items)
                    continue
            if count >= _FEW_QUERIES:
                multiply(items[base : base + size], panel, tile, False)
            else:
                for lane in range(count):
                    for at in range(size):
                        tile[at, lane] = dot(queries, rows[first + lane], items, base + at)
            _offer(tile, np.int64(0), base, size, *lists, None)
        _close_lanes(ids, scores, first, lanes)


@kernel
def top_in_columns(
    table: ndarray, seen_indptr: ndarray, seen_indices: ndarray, rows: ndarray, eligible: ndarray,
    ids: ndarray, scores: ndarray, start: int, stop: int,
) -> None:  # fmt: skip
    """`start` and `stop` count groups of COLUMN_GROUP columns."""
    end = min(stop * COLUMN_GROUP, rows.size)
    for first in range(start * COLUMN_GROUP, end, LANES):
        count = min(LANES, end - first)
        lanes = _open_lanes(seen_indptr, rows, first, count, ids.shape[1])
        _offer(
            table, first, np.int64(0), len(table), seen_indptr, seen_indices, rows, eligible, ids,
            scores, first, lanes, None,
        )  # fmt: skip
        _close_lanes(ids, scores, first, lanes)


@kernel
def largest_in_columns(
    table: ndarray, ids: ndarray, values: ndarray, start: int, stop: int
) -> None:
    k, end = ids.shape[1], min(stop * COLUMN_GROUP, len(ids))
    queues, sizes = np.empty((LANES, 2 * k), np.int32), np.empty((LANES, 2 * k), np.float32)
    for first in range(start * COLUMN_GROUP, end, LANES):
        count = min(LANES, end - first)
        floors, filled = np.full((1, LANES), np.inf, np.float32), np.zeros(LANES, np.int64)
        floors[0, :count] = 0
        for row in range(len(table)):
            passing = bits_less(load(floors, 0, 0), absolute(load(table, row, first)))
            while passing:
                lane = trailing_zeros(passing)
                passing &= passing - 1
                at = uint64(filled[lane])
                queues[lane, at], sizes[lane, at] = row, abs(table[row, first + lane])
                filled[lane] += 1
                if filled[lane] == 2 * k:
                    floors[0, lane], filled[lane] = thin(queues[lane], sizes[lane], k), k
        for lane in range(count):
            if filled[lane] > k:
                thin(queues[lane, : filled[lane]], sizes[lane, : filled[lane]], k)
            for place in range(min(k, filled[lane])):
                ids[first + lane, place] = queues[lane, place]
                values[first + lane, place] = table[queues[lane, place], first + lane]


@subroutine
def thin(ids: ndarray, sizes: ndarray, k: int) -> np.float32:
    """Move the k largest to the front, in their order, and return the least of them."""
    # A search bit by bit, from the sign down, has no branch to mispredict.
    found, least = np.int32(-(1 << 31)), np.float32(-np.inf)
    for bit in range(31, -1, -1):
        trial, reaching = np.int32(found ^ (1 << bit)), np.int32(0)
        floor = np.int32(_in_order(trial)).view(np.float32)
        for at in range(sizes.size):
            reaching = np.int32(reaching + (sizes[at] >= floor))
        if reaching >= k:
            found, least = trial, floor
    ties, kept = k, 0
    for at in range(sizes.size):
        ties -= sizes[at] > least
    for at in range(sizes.size):
        size, tied = sizes[at], sizes[at] == least
        ids[uint64(kept)], sizes[uint64(kept)] = ids[at], size
        kept += (size > least) | (tied & (ties > 0))
        ties -= tied
    return least


@kernel
def top_of_sums(
    indptr: ndarray, indices: ndarray, values: ndarray, back_indptr: ndarray, back_indices: ndarray,
    back_values: ndarray, scale: ndarray, diagonal: int, ids: ndarray, scores: ndarray,
    sums: ndarray, found: ndarray, met: ndarray, start: int, stop: int,
) -> None:  # fmt: skip
    """One row of the sums at a time. `sums` is all zero between rows."""
    k = ids.shape[1]
    for row in range(start, stop):
        size = 0
        for entry in range(indptr[row], indptr[row + 1]):
            weight, middle = values[entry], indices[entry]
            for back in range(uint64(back_indptr[middle]), uint64(back_indptr[middle + 1])):
                other = uint64(back_indices[back])
                met[uint64(size)] = other
                size += sums[other] == 0
                sums[other] += max(weight * back_values[back], _LEAST_TERM)
        kept = 0
        for at in range(size):
            column = met[at]
            met[uint64(kept)], found[uint64(kept)] = (
                column,
                sums[uint64(column)] * scale[uint64(column)],
            )
            sums[uint64(column)] = 0
            kept += column != diagonal + row
        if k > _LONGEST_HEAP:
            if kept > k:
                thin(met[:kept], found[:kept], k)
            sort_queue(met, found, ids[row], scores[row], min(k, kept))
            continue
        for at in range(kept):
            if _worse(scores[row, 0], ids[row, 0], found[at], met[at]):
                _replace_worst(ids, scores, row, k, met[at], found[at])
        _sort_best_first(ids, scores, row)
