"""The distinct user-item pairs, and the events that they are merged from."""

from __future__ import annotations

from dataclasses import dataclass, replace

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
