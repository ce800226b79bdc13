"""Scores by a walk: from a history's items and their neighbours, to terms, to the items with them.

    walk(u, j) = floor + Σ_t profile(u)_t · weight_t · terms[j, t]
    strength(u, j) = gain_j / (1 / walk(u, j) + 1 / ceiling)

A term's weight falls with its number of items, among whom a walk divides. The ceiling keeps one
rare word from making an item a certainty.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from graphcf.backends.protocol import RankingBackend, Sparse
from graphcf.data.histories import STORED, Histories
from graphcf.data.pairs import Pairs, entries_of
from graphcf.graph.item_graphs import to_scipy

_MOST_EVENTS = 50
_FRESH_WEIGHT = 3
_CALLS_BEFORE_SCIPY = 8  # importing it would be much of a one-off request's time


def event_weights(histories: Histories) -> Sparse:
    """Users × items. A row adds up to 1, and later events weigh more."""
    if histories.steps is not None and len(histories.items) > _MOST_EVENTS:
        ends = histories.indptr[1:]
        histories = histories.spans(np.maximum(histories.indptr[:-1], ends - _MOST_EVENTS), ends)
    indptr, items, steps, _, _, origins = histories
    weights = np.ones(len(items)) if steps is None else (steps + 1.0) ** -0.5
    if origins is not None:
        weights[origins != STORED] *= _FRESH_WEIGHT
    if len(indptr) == 2:
        weights /= weights.sum()
    else:
        weights /= np.bincount(users := histories.users(), weights)[users]
    return Sparse(indptr, items, weights.astype(np.float32))


def rows_of(matrix: Sparse, rows: np.ndarray) -> Sparse:
    offsets, entries = entries_of(matrix.indptr, rows)
    return Sparse(offsets, matrix.indices[entries], matrix.values[entries])


class Product:
    """A sparse matrix that is multiplied by dense columns again and again."""

    def __init__(self, matrix: Sparse, columns: int) -> None:
        self.matrix, self._columns, self._calls = matrix, columns, 0

    def __matmul__(self, dense: np.ndarray) -> np.ndarray:
        self._calls += dense.shape[1]
        if self._calls > _CALLS_BEFORE_SCIPY or dense.shape[1] > 1:
            return self._fast @ dense
        indptr, indices, values = self.matrix
        rows = np.arange(size := len(indptr) - 1).repeat(self.matrix.row_sizes)
        sums = np.zeros(size, np.float32)
        np.add.at(sums, rows, values * dense[indices, 0])
        return sums[:, None]

    @cached_property
    def _fast(self) -> Any:
        return to_scipy(self.matrix, self._columns)


class Pool:
    """Some items, in rising order, ready to be scored."""

    def __init__(
        self,
        items: np.ndarray,
        gains: np.ndarray,
        terms: Sparse,
        weights: np.ndarray,
        bounds: np.ndarray,
    ) -> None:
        own = rows_of(terms, items)
        values = own.values * weights[own.indices]
        self._floor, self._ceiling = bounds.tolist()
        self.items, self._most = items, (self._ceiling * gains)[:, None]
        self._product, self._n_terms = Product(own.with_values(values), len(weights)), len(weights)

    def places_of(self, pairs: Pairs) -> Pairs:
        """The pairs whose items it has, numbered as it has them."""
        indptr, places = np.zeros(len(pairs.indptr), np.int64), pairs.indices[:0]
        if pairs.indices.max(initial=-1) >= self.items[0]:
            places = self.items.searchsorted(pairs.indices).astype(np.int32)
            (found,) = (self.items.take(places, mode="clip") == pairs.indices).nonzero()
            indptr, places = found.searchsorted(pairs.indptr), places[found]
        return Pairs(indptr, places, len(self.items))

    def strengths(self, backend: RankingBackend, events: Sparse, profiles: Sparse) -> np.ndarray:
        """Items × users. `profiles` has the terms that a walk from each item reaches."""
        users = len(events.indptr) - 1
        reached, out = backend.zeros(self._n_terms, users), backend.zeros(len(self.items), users)
        backend.add_spread(events, profiles, reached)
        walks = self._product @ reached
        walks += self._floor
        np.multiply(walks, self._most, out=out)
        walks += self._ceiling
        return np.divide(out, walks, out=out)
