"""What a signal is asked about: a batch of users, and the items that their lists may hold."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from graphcf.core.hot_loops import compiled_when_hot
from graphcf.data.events import NO_TIME
from graphcf.data.histories import CART, Histories, steps_back
from graphcf.data.interactions import Interactions
from graphcf.data.pairs import Pairs

# A chunk bounds the memory of ranking, whatever k, and how long Ctrl-C has to wait.
_CHUNK_USERS = 4096
_CHUNK_ENTRIES = 1 << 20
_CHUNK_SCORES = 1 << 29
_NARROW = 64  # under one item in this many, picking them out is quicker than passing over all

_NO_COLUMNS = np.zeros(0, np.float32), np.zeros(0, np.int64), np.zeros(0, np.int32)
_FRESH_EVENTS: WeakKeyDictionary[Pairs, tuple[float, int]] = WeakKeyDictionary()


class UserBatch:
    """Users to score items for.

    `rows` (int32) numbers them in `data.all_users`, with -1 for a stranger. `fresh` has a row for
    each of them with the events that came with the request, and `barred` one with the items that
    the request says not to offer them.
    """

    def __init__(
        self,
        data: Interactions,
        rows: np.ndarray,
        fresh: Histories | None = None,
        barred: Pairs | None = None,
    ) -> None:
        self.data, self.rows, self.fresh, self.barred = data, rows, fresh, barred
        self.folded_in: dict[Any, np.ndarray] = {}
        """The users' vectors by signal. Boosts and caps may ask for them several times."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, some: slice | np.ndarray) -> UserBatch:
        if isinstance(some, slice) and some == slice(0, len(self.rows)):
            return self  # with its cached pairs
        places = np.arange(len(self))[some]
        fresh = None if self.fresh is None else self.fresh.take(places)
        barred = None if self.barred is None else self.barred.take(places)
        return UserBatch(self.data, self.rows[some], fresh, barred)

    def chunks(self, k: int, most: int | None = None) -> Iterator[slice]:
        """The pieces that are ranked in one call, of at most `most` users."""
        limits = _CHUNK_USERS, _CHUNK_ENTRIES // k, _CHUNK_SCORES // self.data.pairs.n_items
        size = max(1, min(*limits, most or _CHUNK_USERS))
        return (slice(at, min(at + size, len(self))) for at in range(0, len(self), size))

    @cached_property
    def stored_pairs(self) -> Pairs:
        return _rows_of(self.data.pairs, self.rows)

    @cached_property
    def pairs(self) -> Pairs:
        """A row for each user: the stored pairs, and the fresh items as events of this moment."""
        stored = self.stored_pairs
        if self.fresh is None:
            return stored
        keys = self._fresh_keys.copy()
        keys.sort()
        columns = stored.weights, stored.times, stored.repeats
        given: Any = [no if c is None else c for c, no in zip(columns, _NO_COLUMNS, strict=True)]
        asked: Any = stored.indptr, stored.indices, keys, *given, *_fresh_event(self.data.pairs)
        indptr, items, *extras = _merged(*asked)
        weights = None if stored.weights is None else extras[0]
        times = None if stored.times is None else extras[1]
        return Pairs(indptr, items, stored.n_items, weights, times, extras[2])

    @cached_property
    def histories(self) -> Histories:
        """A row for each user: the stored events in order, and then the fresh ones."""
        stored = self.data.histories.take(self.rows)
        return stored if self.fresh is None else stored.followed_by(self.fresh)

    def excluded(self, repeats: bool) -> Pairs:
        """A row for each user: avoided items, the cart, and their own items unless `repeats`."""
        data, fresh = self.data, self.fresh
        if fresh is None and self.barred is None:
            return _rows_of(data.excluded(repeats), self.rows, details=False)
        if self.barred is None and not data.targets and data.excluded(repeats) is data.pairs:
            return self.pairs
        stored = _rows_of(data.excluded(repeats), self.rows, details=False)
        parts = [stored.keys()]
        if fresh is not None:
            keys, is_target = self._fresh_keys, data.is_target(fresh.types)
            own = keys if is_target is None else keys[is_target]
            if not repeats:
                parts.append(own)
            elif len(stored):  # taking an item again overrules an old dislike
                parts = [np.setdiff1d(parts[0], own)]
            parts.append(keys[fresh.origins == CART])
        if self.barred is not None:
            parts.append(self.barred.keys())
        keys = np.concatenate(parts)
        keys.sort()  # `np.unique` takes several times as long on a few keys
        return Pairs.from_keys(
            np.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]]), *stored.shape
        )

    @cached_property
    def _fresh_keys(self) -> np.ndarray:
        assert self.fresh is not None
        items = self.fresh.items
        return items.astype(np.int64) if len(self) == 1 else self.fresh.users() << 32 | items


def fresh_events(
    data: Interactions,
    indptr: np.ndarray,
    items: np.ndarray,
    origins: np.ndarray,
    types: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> Histories:
    """A request's events. By default they are of this moment, and of a type to predict.

    A cart is one basket, and so are events with one time.
    """
    size = len(items)
    begins = np.empty(size, bool)
    begins[:1], begins[1:] = True, origins[:-1] != CART
    if times is not None:
        begins[1:] &= (times[1:] != times[:-1]) | (times[1:] == NO_TIME)
    if data.pairs.times is not None:
        now = np.array([_fresh_event(data.pairs)[1]])
        times = now.repeat(size) if times is None else np.where(times == NO_TIME, now, times)
    if types is None and data.type_names:
        types = np.full(size, usual_type(data), np.uint8)
    return Histories(indptr, items, steps_back(indptr, begins), times, types, origins)


def usual_type(data: Interactions) -> int:
    """The type of an event that names none: the first target, or else a common one."""
    if data.targets and data.targets[0] in data.type_names:
        return data.type_names.index(data.targets[0])
    types = data.histories.types if data.type_names else None
    return 0 if types is None else int(np.bincount(types[:1000]).argmax())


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


@compiled_when_hot(lambda indptr, items, keys, *_: 5 * (len(items) + len(keys)))
def _merged(
    indptr: np.ndarray, items: np.ndarray, keys: np.ndarray, weights: np.ndarray,
    times: np.ndarray, repeats: np.ndarray, fresh_weight: float, now: int,
) -> tuple[np.ndarray, ...]:  # fmt: skip
    """The arrays of `Pairs`, with an event added for each of the sorted `keys`."""
    room, size, fresh = len(items) + len(keys), 0, 0
    ends, all_items = np.zeros(len(indptr), np.int64), np.empty(room, np.int32)
    all_weights, all_times = np.empty(room, np.float32), np.empty(room, np.int64)
    all_repeats = np.empty(room, np.int32)
    for user in range(len(indptr) - 1):
        old, first, past = indptr[user], user << 32, (user + 1) << 32
        while True:
            stored = first + np.int64(items[old]) if old < indptr[user + 1] else past
            key = min(stored, keys[fresh] if fresh < len(keys) else past)
            if key == past:
                break
            weight, time, again = fresh_weight, now, -1
            if key == stored:
                weight = weights[old] if len(weights) else weight
                time, again = times[old] if len(times) else now, repeats[old] if len(repeats) else 0
                old += 1
            while fresh < len(keys) and keys[fresh] == key:
                time, again, fresh = now, again + 1, fresh + 1
            all_items[size], all_weights[size] = key - first, weight
            all_times[size], all_repeats[size], size = time, again, size + 1
        ends[user + 1] = size
    return ends, all_items[:size], all_weights[:size], all_times[:size], all_repeats[:size]


def _fresh_event(pairs: Pairs) -> tuple[float, int]:
    """A typical weight and the latest time. Each takes a pass over the log, so they are kept."""
    if (found := _FRESH_EVENTS.get(pairs)) is None:
        weight = 1.0 if pairs.weights is None else float(np.median(pairs.weights))
        found = _FRESH_EVENTS[pairs] = weight, 0 if pairs.times is None else int(pairs.times.max())
    return found
