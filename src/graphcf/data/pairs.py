"""The distinct user-item pairs, and the events that they are merged from."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

_FLOAT32 = np.finfo(np.float32)


@dataclass(frozen=True, eq=False)
class Pairs:
    """A users × items matrix in CSR form, with each user's items in increasing order."""

    indptr: np.ndarray
    """int64, one more than there are users."""
    indices: np.ndarray
    """int32 items."""
    n_items: int
    weights: np.ndarray | None = None
    """float32, positive and finite."""
    times: np.ndarray | None = None
    """int64 microseconds since 1970 (UTC) of each pair's latest event."""

    @property
    def n_users(self) -> int:
        return len(self.indptr) - 1

    def __len__(self) -> int:
        return len(self.indices)

    def user_indices(self) -> np.ndarray:
        """The int32 user of each pair."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), np.diff(self.indptr))

    def find(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The position of each (user, item) among the pairs, or -1."""
        keys = self.user_indices().astype(np.int64) << 32 | self.indices
        wanted = users.astype(np.int64) << 32 | items
        at = keys.searchsorted(wanted)
        return np.where(keys.take(at, mode="clip") == wanted, at, -1)


@dataclass(frozen=True, eq=False)
class Events:
    """One entry per row of a log, in any order. A pair may occur many times."""

    users: np.ndarray
    items: np.ndarray
    weights: np.ndarray | None = None
    times: np.ndarray | None = None
    rated: bool = False
    """The weights are ratings, which average over a pair's events. Counts add up."""

    def __len__(self) -> int:
        return len(self.users)

    def select(self, keep: np.ndarray) -> Events:
        return replace(
            self,
            users=self.users[keep],
            items=self.items[keep],
            weights=None if self.weights is None else self.weights[keep],
            times=None if self.times is None else self.times[keep],
        )

    def merge(self, n_users: int, n_items: int) -> Pairs:
        """The distinct pairs, each with its total weight (or mean rating) and its latest time."""
        item_bits = max(n_items - 1, 1).bit_length()
        keys = self.users.astype(np.int64)
        keys <<= item_bits
        keys |= self.items
        weights = times = None
        if self.weights is None and self.times is None:
            keys.sort()
            keys = keys[_run_starts(keys)]
        else:
            order = _sort_with_order(keys, (n_users << item_bits).bit_length())
            is_first = _run_starts(keys)
            keys = keys[is_first]
            repeats = np.flatnonzero(~is_first)
            # Most pairs have one event, so start from the first events and fold in the others.
            pair_of_repeat = repeats - np.arange(1, len(repeats) + 1)
            firsts, repeats = order[is_first], order[repeats]
            del order
            if self.times is not None:
                times = self.times.take(firsts)
                np.maximum.at(times, pair_of_repeat, self.times.take(repeats))
            if self.weights is not None:
                weights = self._merge_weights(self.weights, firsts, repeats, pair_of_repeat)
        indptr = keys.searchsorted(np.arange(n_users + 1, dtype=np.int64) << item_bits)
        keys &= (1 << item_bits) - 1
        return Pairs(indptr.astype(np.int64), keys.astype(np.int32), n_items, weights, times)

    def _merge_weights(
        self, weights: np.ndarray, firsts: np.ndarray, repeats: np.ndarray, pair: np.ndarray
    ) -> np.ndarray:
        merged = weights.take(firsts).astype(np.float32, copy=False)
        starts = np.flatnonzero(_run_starts(pair))
        repeated = pair[starts]
        totals = merged[repeated] + np.add.reduceat(weights.take(repeats), starts, dtype=np.float64)
        if self.rated:
            totals /= 1 + np.diff(starts, append=len(pair))
        merged[repeated] = np.minimum(totals, _FLOAT32.max)
        return merged


def _run_starts(ordered: np.ndarray) -> np.ndarray:
    starts = np.ones(len(ordered), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts


def _sort_with_order(keys: np.ndarray, key_bits: int) -> np.ndarray:
    """Sort `keys` in place, and return where each came from."""
    row_bits = len(keys).bit_length()
    if key_bits + row_bits > 64:
        order = keys.argsort(kind="stable")
        keys[:] = keys[order]
        return order
    # A plain sort is several times faster than argsort, so the row rides in the spare bits.
    packed = keys.view(np.uint64)
    packed <<= np.uint64(row_bits)
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    order = keys & ((1 << row_bits) - 1)
    packed >>= np.uint64(row_bits)
    return order
