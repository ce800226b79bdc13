"""Scores by a walk: from a history's items and their neighbours, to terms, to the items with them.

    walk(u, j) = floor + Σ_t profile(u)_t · weight_t · terms[j, t]
    strength(u, j) = gain_j / (1 / walk(u, j) + 1 / ceiling)

A term's weight falls with its number of items, among whom a walk divides. The ceiling keeps one
rare word from making an item a certainty.
"""

from __future__ import annotations

import numpy as np
from numpy import ndarray, uint32

from graphcf.backends.protocol import RankingBackend, Sparse
from graphcf.core.hot_loops import compiled_when_hot
from graphcf.data.histories import STORED, Histories
from graphcf.data.pairs import Pairs, entries_of

_MOST_EVENTS = 50
_FRESH_WEIGHT = 3
_NO_STEPS, _NO_ORIGINS, _NO_MASK = (np.zeros(0, kind) for kind in (np.int32, np.uint8, bool))


def event_weights(histories: Histories) -> Sparse:
    """Users × items. A row adds up to 1. Of events in order, later ones weigh more."""
    indptr, items, steps, _, _, origins = histories
    steps, origins = (
        _NO_STEPS if steps is None else steps,
        _NO_ORIGINS if origins is None else origins,
    )
    return Sparse(*_event_weights(indptr, items, steps, origins))


@compiled_when_hot(lambda indptr, items, *_: 3 * len(items))
def _event_weights(
    indptr: ndarray, items: ndarray, steps: ndarray, origins: ndarray
) -> tuple[ndarray, ndarray, ndarray]:
    ends, size = np.zeros(len(indptr), np.int64), 0
    kept, weights = np.empty(len(items), np.int32), np.empty(len(items), np.float32)
    for user in range(len(indptr) - 1):
        start, stop, total = indptr[user], indptr[user + 1], 0.0
        for at in range(max(start, stop - _MOST_EVENTS) if len(steps) else start, stop):
            weight = 1 / np.sqrt(steps[at] + 1.0) if len(steps) else 1.0
            weight *= _FRESH_WEIGHT if len(origins) and origins[at] != STORED else 1
            kept[size], weights[size], size, total = items[at], weight, size + 1, total + weight
        for at in range(ends[user], size):
            weights[at] /= total
        ends[user + 1] = size
    return ends, kept[:size], weights[:size]


def rows_of(matrix: Sparse, rows: np.ndarray) -> Sparse:
    offsets, entries = entries_of(matrix.indptr, rows)
    return Sparse(offsets, matrix.indices[entries], matrix.values[entries])


def transposed(matrix: Sparse, columns: int) -> Sparse:
    """Importing SciPy for this would be much of a one-off request's time."""
    order = np.sort(matrix.indices.astype(np.int64) << 32 | np.arange(len(matrix.indices)))
    indptr, order = order.searchsorted(np.arange(columns + 1) << 32), order.astype(np.uint32)
    rows = np.arange(len(matrix.indptr) - 1, dtype=np.int32).repeat(matrix.row_sizes)
    return Sparse(indptr, rows[order], matrix.values[order])


class Pool:
    """Some items, in rising order, ready to be scored."""

    def __init__(
        self, items: ndarray, gains: ndarray, terms: Sparse, weights: ndarray, bounds: ndarray
    ) -> None:
        own = rows_of(terms, items)
        self.items, self.gains, self._bounds = items, gains, bounds
        self._having = transposed(own.with_values(own.values * weights[own.indices]), len(weights))

    def strengths(
        self,
        backend: RankingBackend,
        events: Sparse,
        profiles: Sparse,
        gains: ndarray,
        excluded: Pairs,
        mask: ndarray | None,
    ) -> tuple[ndarray, ndarray]:
        """Items × users, with 0 for what is barred; and each user's share that `mask` leaves.

        `profiles` has the terms that a walk from each item reaches.
        """
        out = backend.zeros(len(self.items), len(events.indptr) - 1)
        barred = excluded.indptr, excluded.indices, _NO_MASK if mask is None else mask
        own = self.items, gains, self._bounds
        return out, _strengths(out, *events, *profiles, *self._having, *own, *barred)


@compiled_when_hot(lambda out, _, items, *rest: 10 * out.size + 100 * len(items))
def _strengths(
    out: ndarray, indptr: ndarray, events: ndarray, weights: ndarray,
    profile_indptr: ndarray, terms: ndarray, shares: ndarray,
    term_indptr: ndarray, places: ndarray, values: ndarray,
    items: ndarray, gains: ndarray, bounds: ndarray,
    barred_indptr: ndarray, barred: ndarray, mask: ndarray,
) -> ndarray:  # fmt: skip
    reached, met = np.zeros(len(term_indptr), np.float32), np.empty(len(term_indptr), np.int32)
    walks, left = np.empty(len(items), np.float32), np.ones(out.shape[1])
    floor, ceiling = bounds[0], bounds[1]
    for user in range(out.shape[1]):
        count = 0
        for at in range(indptr[user], indptr[user + 1]):
            for entry in range(profile_indptr[events[at]], profile_indptr[events[at] + 1]):
                term = uint32(terms[entry])
                met[count] = term
                count = min(count + int(reached[term] == 0), len(met) - 1)
                reached[term] += weights[at] * shares[entry]
        walks[:] = floor
        for term in met[:count]:
            start, stop, weight = term_indptr[term], term_indptr[term + 1], reached[term]
            own, steps = places[start:stop], values[start:stop]
            reached[term] = 0
            for entry in range(len(own)):
                walks[uint32(own[entry])] += weight * steps[entry]
        for at in range(len(items)):
            walks[at] *= gains[at] * ceiling / (walks[at] + ceiling)
        if len(mask):
            total = walks.sum()
            for at in range(len(items)):
                walks[at] *= mask[uint32(items[at])]
            left[user] = walks.sum() / total
        for item in barred[barred_indptr[user] : barred_indptr[user + 1]]:
            if items[0] <= item <= items[-1]:
                place = np.searchsorted(items, item)
                walks[place] *= items[place] != item
        for at in range(len(items)):
            out[at, user] = walks[at]
    return left
