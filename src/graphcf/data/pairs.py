"""The distinct user-item pairs, and the events that they are merged from."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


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
    repeats: np.ndarray | None = None
    """int32: each pair's events after its first. None if no pair has any."""

    @property
    def n_users(self) -> int:
        return len(self.indptr) - 1

    def __len__(self) -> int:
        return len(self.indices)

    def user_indices(self) -> np.ndarray:
        """The int32 user of each pair."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), np.diff(self.indptr))

    def take(self, rows: np.ndarray) -> Pairs:
        """The given users' pairs, in that order."""
        indptr, entries = entries_of(self.indptr, rows)
        extras = _selected(entries, self.weights, self.times, self.repeats)
        return Pairs(indptr, self.indices[entries], self.n_items, *extras)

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
    repeats: np.ndarray | None = None
    """How many more events each entry stands for, if some have been merged already."""

    def __len__(self) -> int:
        return len(self.users)

    def select(self, keep: np.ndarray) -> Events:
        weights, times, repeats = _selected(keep, self.weights, self.times, self.repeats)
        return Events(self.users[keep], self.items[keep], weights, times, self.rated, repeats)


def entries_of(indptr: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of the chosen rows of a CSR matrix, and where their entries are in it."""
    starts = indptr[rows]
    sizes = indptr[1:][rows] - starts
    offsets = np.zeros(len(rows) + 1, np.int64)
    sizes.cumsum(out=offsets[1:])
    return offsets, np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(sizes)


def _selected(keep: np.ndarray, *arrays: np.ndarray | None) -> list[np.ndarray | None]:
    return [None if array is None else array[keep] for array in arrays]
