"""Merging events into distinct pairs, in cache-sized blocks on several threads."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from graphcf.core import threads
from graphcf.core.resources import usable_cores
from graphcf.data.events import Events
from graphcf.data.pairs import Pairs

_BLOCK = 1 << 15
_KEY_BITS = 63
_MOST_THREADS = 8  # beyond this, memory sets the pace


def merge(events: Events, n_users: int, n_items: int) -> Pairs:
    """The distinct pairs, each with its total weight (or mean rating), latest time and repeats."""
    if not len(events):
        return Pairs.from_keys(np.zeros(0, np.int64), n_users, n_items)
    item_bits = (n_items - 1).bit_length()
    keys, row_bits, order = _sorted_keys(events, n_users, item_bits)
    # A block ends where a pair does, so that no pair is in two.
    edges = np.unique(keys.searchsorted(keys[::_BLOCK] >> row_bits << row_bits)).tolist()
    blocks = list(map(slice, edges, [*edges[1:], len(keys)]))
    # Each block's results go to its own start, and are closed up at the end. Its keys are no
    # longer needed by then, so the times take their place.
    indices = np.empty(len(keys), dtype=np.int32)
    weights = None if events.weights is None else np.empty(len(keys), dtype=np.float32)
    times = None if events.times is None else keys
    extra = np.zeros(len(keys), dtype=np.int32)

    def merge_block(block: slice) -> tuple[np.ndarray, np.ndarray]:
        pairs = keys[block] >> row_bits
        rows = keys[block] & ((1 << row_bits) - 1) if order is None else order[block]
        is_first = _is_first(pairs)
        # Most pairs have one event, so start from the first events and fold in the others.
        later = np.flatnonzero(~is_first)
        pair_of_repeat = later - np.arange(1, len(later) + 1)
        pairs, firsts, repeats = pairs[is_first], rows[is_first], rows[later]
        out = slice(block.start, block.start + len(pairs))
        indices[out] = pairs & ((1 << item_bits) - 1)
        np.add.at(extra[out], pair_of_repeat, np.int32(1))
        if events.repeats is not None:
            np.add.at(extra[out], is_first.cumsum() - 1, events.repeats[rows])
        if times is not None and events.times is not None:
            times[out] = events.times.take(firsts)
            np.maximum.at(times[out], pair_of_repeat, events.times[repeats])
        if weights is not None and events.weights is not None:
            totals = events.weights.take(firsts).astype(np.float64)
            np.add.at(totals, pair_of_repeat, events.weights[repeats].astype(np.float64))
            if events.rated:
                repeated, counts = np.unique(pair_of_repeat, return_counts=True)
                totals[repeated] /= 1 + counts
            weights[out] = np.minimum(totals, np.finfo(np.float32).max, out=totals)
        users = pairs >> item_bits
        heads = np.flatnonzero(_is_first(users))
        return users[heads], np.append(heads[1:], len(users))

    indptr, size = np.zeros(n_users + 1, dtype=np.int64), 0
    for block, (users, ends) in zip(blocks, in_parallel(merge_block, blocks), strict=True):
        indptr[users + 1] = size + ends
        for array in (indices, weights, times, extra):
            if array is not None and size < block.start:
                array[size : size + ends[-1]] = array[block.start : block.start + ends[-1]]
        size += ends[-1]

    def trimmed(array: Any) -> Any:
        return (
            None
            if array is None
            else np.array(array[:size], copy=bool(2 * size < len(keys)) or None)
        )

    repeated = size < len(keys) or (events.repeats is not None and events.repeats.any())
    extras = map(trimmed, (weights, times, extra if repeated else None))
    return Pairs(np.maximum.accumulate(indptr), trimmed(indices), n_items, *extras)


def in_parallel(function: Callable[[Any], Any], jobs: Iterable[Any]) -> list[Any]:
    """`map` on threads. NumPy releases the interpreter, and results keep the order of `jobs`."""
    return threads.in_parallel(function, list(jobs), _threads())


def row_blocks(size: int) -> list[slice]:
    """Slices small enough that the arrays computed from them stay in the cache."""
    return [slice(start, min(start + _BLOCK, size)) for start in range(0, size, _BLOCK)]


def _threads() -> int:
    return min(usable_cores(), _MOST_THREADS)


def _sorted_keys(
    events: Events, n_users: int, item_bits: int
) -> tuple[np.ndarray, int, np.ndarray | None]:
    """The events as sorted numbers of the bits (user, item, row), and how many are the row's.

    A plain sort is several times faster than argsort. Only where the row does not fit is there an
    argsort, whose order is returned instead.
    """
    bare = events.weights is None and events.times is None and events.repeats is None
    row_bits = 0 if bare else len(events).bit_length()
    fits = (n_users - 1).bit_length() + item_bits + row_bits <= _KEY_BITS
    keys = np.empty(len(events), dtype=np.int64)

    def pack(rows: slice) -> None:
        block = keys[rows]
        block[:] = events.users[rows]
        block <<= item_bits
        block |= events.items[rows]
        if fits and row_bits:
            block <<= row_bits
            block |= np.arange(rows.start, rows.stop)

    in_parallel(pack, row_blocks(len(keys)))
    if not fits:
        order = keys.argsort(kind="stable")
        return keys[order], 0, order
    parts = [keys]
    while 2 * len(parts) <= _threads() and len(parts[0]) > _BLOCK:
        in_parallel(lambda part: part.partition(len(part) // 2), parts)
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    in_parallel(np.ndarray.sort, parts)
    return keys, row_bits, None


def _is_first(ordered: np.ndarray) -> np.ndarray:
    starts = np.ones(len(ordered), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts
