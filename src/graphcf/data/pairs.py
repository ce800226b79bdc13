"""The distinct user-item pairs of a log."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

_BLOCK_PAIRS = 1 << 22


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
    """int64 microseconds since 1970 (UTC) of each pair's latest event, within the log's period."""
    repeats: np.ndarray | None = None
    """int32: each pair's events after its first. None if no pair has any."""

    @classmethod
    def from_keys(cls, keys: np.ndarray, n_users: int, n_items: int) -> Pairs:
        """The inverse of `keys`."""
        indptr = keys.searchsorted(np.arange(n_users + 1, dtype=np.int64) << 32)
        return cls(indptr, keys.astype(np.int32), n_items)

    def keys(self) -> np.ndarray:
        """One rising 64-bit number for each pair."""
        if len(self.indptr) == 2:  # most requests
            return self.indices.astype(np.int64)
        return self.user_indices().astype(np.int64) << 32 | self.indices

    @property
    def n_users(self) -> int:
        return len(self.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_users, self.n_items

    def __len__(self) -> int:
        return len(self.indices)

    def user_indices(self) -> np.ndarray:
        """The int32 user of each pair."""
        return np.arange(self.n_users, dtype=np.int32).repeat(self.indptr[1:] - self.indptr[:-1])

    def take(self, rows: np.ndarray) -> Pairs:
        """The given users' pairs, in that order."""
        indptr, entries = entries_of(self.indptr, rows)
        extras = _selected(entries, self.weights, self.times, self.repeats)
        return Pairs(indptr, self.indices[entries], self.n_items, *extras)

    def blocks(self) -> Iterator[Pairs]:
        """Views of runs of users, small enough that arrays computed from them do not count."""
        for users in runs(self.indptr, _BLOCK_PAIRS):
            indptr = self.indptr[users.start : users.stop + 1]
            entries = slice(indptr[0], indptr[-1])
            extras = _selected(entries, self.weights, self.times, self.repeats)
            yield Pairs(indptr - indptr[0], self.indices[entries], self.n_items, *extras)

    def item_degrees(self) -> np.ndarray:
        """Each item's number of users. `bincount` copies its input to 64 bits, hence the blocks."""
        counts = (np.bincount(part.indices, minlength=self.n_items) for part in self.blocks())
        return sum(counts, np.zeros(self.n_items, np.int64))

    def to_scipy(self, values: np.ndarray) -> Any:
        """The CSR matrix with a value for each pair."""
        import scipy.sparse

        return scipy.sparse.csr_matrix((values, self.indices, self.indptr), self.shape)

    def find(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The position of each (user, item) among the pairs, or -1."""
        keys, wanted = self.keys(), users.astype(np.int64) << 32 | items
        if not len(keys):
            return np.full(wanted.shape, -1)
        at = keys.searchsorted(wanted)
        return np.where(keys.take(at, mode="clip") == wanted, at, -1)


def entries_of(indptr: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of the chosen rows of a CSR matrix, and where their entries are in it."""
    starts = indptr[rows]
    sizes = indptr[1:][rows] - starts
    offsets = np.zeros(len(rows) + 1, np.int64)
    sizes.cumsum(out=offsets[1:])
    return offsets, np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(sizes)


def runs(offsets: np.ndarray, most: int) -> Iterator[slice]:
    """Runs of rows with at most `most` entries in all, or else of one row."""
    start = 0
    while start < len(offsets) - 1:
        stop = max(start + 1, int(offsets.searchsorted(offsets[start] + most, "right")) - 1)
        yield slice(start, stop)
        start = stop


def _selected(keep: np.ndarray | slice, *arrays: np.ndarray | None) -> list[np.ndarray | None]:
    return [None if array is None else array[keep] for array in arrays]
