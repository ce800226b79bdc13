"""What a signal is asked about: a batch of users, and the items that their lists may hold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from graphcf.data.interactions import Interactions
from graphcf.data.pairs import Pairs

# A chunk bounds the memory of ranking, whatever k, and how long Ctrl-C has to wait.
_CHUNK_USERS = 4096
_CHUNK_ENTRIES = 1 << 20
_CHUNK_SCORES = 1 << 29
_NARROW = 64  # under one item in this many, picking them out is quicker than passing over all

_FRESH_EVENTS: WeakKeyDictionary[Pairs, tuple[float, int]] = WeakKeyDictionary()


class UserBatch:
    """Users to score items for.

    `rows` (int32) numbers them in `data.all_users`, with -1 for a stranger. `fresh`, if given, has
    for each of them the items that came with the request, oldest first.
    """

    def __init__(
        self, data: Interactions, rows: np.ndarray, fresh: Sequence[np.ndarray] | None = None
    ) -> None:
        self.data, self.rows, self.fresh = data, rows, fresh

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, some: slice | np.ndarray) -> UserBatch:
        if isinstance(some, slice) and some == slice(0, len(self.rows)):
            return self  # with its cached pairs
        fresh = self.fresh and [self.fresh[at] for at in np.arange(len(self.rows))[some].tolist()]
        return UserBatch(self.data, self.rows[some], fresh)

    def chunks(self, k: int, most: int | None = None) -> Iterator[slice]:
        """The pieces that are ranked in one call, of at most `most` users."""
        limits = _CHUNK_USERS, _CHUNK_ENTRIES // k, _CHUNK_SCORES // self.data.pairs.n_items
        size = max(1, min(*limits, most or _CHUNK_USERS))
        return (slice(at, min(at + size, len(self))) for at in range(0, len(self), size))

    @cached_property
    def pairs(self) -> Pairs:
        """A row for each user: the stored pairs, and the fresh items as events of this moment."""
        stored = _rows_of(self.data.pairs, self.rows)
        if self.fresh is None:
            return stored
        every = np.concatenate([stored.keys(), self._fresh_keys()])
        keys, places, events = np.unique(every, False, True, True)
        old, fresh = places[: len(stored)], places[len(stored) :]
        weight, now = _fresh_event(self.data.pairs)
        weights = times = None
        if stored.weights is not None:
            weights = np.full(len(keys), weight, np.float32)
            weights[old] = stored.weights
        if stored.times is not None:
            times = np.empty(len(keys), np.int64)
            times[old], times[fresh] = stored.times, now
        if stored.repeats is not None:
            events[old] += stored.repeats
        indptr = keys.searchsorted(np.arange(len(self) + 1) << 32)
        repeats = (events - 1).astype(np.int32)
        return Pairs(indptr, keys.astype(np.int32), stored.n_items, weights, times, repeats)

    def excluded(self, repeats: bool) -> Pairs:
        """A row for each user: the items that they avoid, and their own unless `repeats`."""
        if self.fresh is None:
            return _rows_of(self.data.excluded(repeats), self.rows, details=False)
        avoided = self.data.excluded(True)
        if not (len(avoided) or repeats):
            return self.pairs
        avoided = _rows_of(avoided, self.rows)
        if not len(avoided):
            return avoided if repeats else self.pairs
        if repeats:  # taking an item again overrules an old dislike
            keys = np.setdiff1d(avoided.keys(), self._fresh_keys())
        else:
            keys = np.union1d(avoided.keys(), self.pairs.keys())
        return Pairs.from_keys(keys, *avoided.shape)

    def _fresh_keys(self) -> np.ndarray:
        assert self.fresh is not None
        users = np.arange(len(self)).repeat(list(map(len, self.fresh)))
        return users << 32 | np.concatenate(self.fresh)


class ItemSet:
    """Some of the items. Requests share it, so nothing may write to its arrays."""

    def __init__(self, mask: np.ndarray) -> None:
        self.mask, self.count = mask, int(np.count_nonzero(mask))
        self.is_narrow = 0 < self.count <= len(mask) // _NARROW

    @cached_property
    def indices(self) -> np.ndarray:
        return self.mask.nonzero()[0].astype(np.int32)

    @cached_property
    def bits(self) -> np.ndarray:
        return np.packbits(self.mask, bitorder="little")


class Limits(NamedTuple):
    """What lists may hold: up to k `allowed` items, outside each user's row of `excluded`."""

    k: int
    excluded: Pairs
    allowed: ItemSet | None = None

    def of(self, some: np.ndarray) -> Limits:
        return self._replace(excluded=self.excluded.take(some))

    def for_kernel(self, some: slice | None = None) -> tuple[Any, ...]:
        """The arguments of a backend's `top_k` from k on, for `some` of the users or all."""
        k, excluded, allowed = self
        start, stop = (some.start, some.stop) if some else (0, len(excluded.indptr) - 1)
        rows = np.arange(start, stop, dtype=np.int32)
        return k, excluded.indptr, excluded.indices, rows, allowed.mask if allowed else None


def _rows_of(pairs: Pairs, rows: np.ndarray, details: bool = True) -> Pairs:
    """`pairs.take(rows)`, where a row that `pairs` lacks is empty."""
    indptr = pairs.indptr
    extras = (pairs.weights, pairs.times, pairs.repeats) if details else ()
    entries: slice | np.ndarray
    if len(rows) == 1:  # most requests, so it takes views and copies nothing
        row = rows.item()
        start, stop = indptr[row : row + 2].tolist() if 0 <= row < len(indptr) - 1 else (0, 0)
        offsets, entries = np.array((0, stop - start)), slice(start, stop)
    else:
        starts = indptr.take(rows, mode="clip")
        sizes = indptr.take(rows + 1, mode="clip") - starts
        offsets = np.append(0, sizes.cumsum())
        entries = np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(sizes)
    taken = extras and [None if array is None else array[entries] for array in extras]
    return Pairs(offsets, pairs.indices[entries], pairs.n_items, *taken)


def _fresh_event(pairs: Pairs) -> tuple[float, int]:
    """A typical weight and the latest time. Each takes a pass over the log, so they are kept."""
    if (found := _FRESH_EVENTS.get(pairs)) is None:
        weight = 1.0 if pairs.weights is None else float(np.median(pairs.weights))
        found = _FRESH_EVENTS[pairs] = weight, 0 if pairs.times is None else int(pairs.times.max())
    return found
