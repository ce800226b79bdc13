"""Content scores: how well an item's terms match a user's profile.

    affinity(u, j) = floor + Σ_t profile(u)_t · weight_t · terms[j, t]
    score(u, j) = prior_j / (1 / affinity(u, j) + 1 / ceiling)

A profile has the terms of the history's items and of their neighbours. A term's weight falls with
its number of items. The ceiling keeps one rare word from making an item a certainty.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray, uint32

from graphcf.backends.protocol import RankingBackend, Sparse
from graphcf.content.merging import RANK_DECAY
from graphcf.core.hot_loops import compiled_when_hot
from graphcf.data.histories import STORED, Histories
from graphcf.data.pairs import Pairs, entries_of

_MOST_EVENTS = 50
_FRESH_WEIGHT = 3
_NO_STEPS, _NO_ORIGINS, _NO_MASK = (np.zeros(0, kind) for kind in (np.int32, np.uint8, bool))


class Calibration(NamedTuple):
    """What turns affinities into places in a list. It is learned on validation."""

    floor: float
    ceiling: float
    intercept: float
    slope: float
    """An item belongs at the log rank intercept − slope · ln score."""
    max_share: float
    """The most of a list that new items take."""

    @property
    def power(self) -> float:
        """An item is taken in proportion to score^power."""
        return RANK_DECAY * self.slope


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


class ContentScorer:
    """Scores some `items`, which are in rising order."""

    def __init__(
        self,
        items: ndarray,
        priors: ndarray,
        terms: Sparse,
        profiles: Sparse,
        term_weights: ndarray,
        calibration: Calibration,
    ) -> None:
        own = rows_of(terms, items)
        weighted = own.with_values(own.values * term_weights[own.indices])
        self.items, self.priors = items, priors
        bounds = np.float32(calibration.floor), np.float32(calibration.ceiling)
        self._model = *profiles, *transposed(weighted, len(term_weights)), items, *bounds

    def scores(
        self,
        backend: RankingBackend,
        events: Sparse,
        priors: ndarray,
        excluded: Pairs,
        mask: ndarray | None,
    ) -> tuple[ndarray, ndarray]:
        """Items × users, with 0 for what is barred; and the share of each sum that `mask` keeps."""
        out = backend.zeros(len(self.items), len(events.indptr) - 1)
        barred = excluded.indptr, excluded.indices, _NO_MASK if mask is None else mask
        arguments: Any = *events, *self._model, priors, *barred
        return out, _scores(out, *arguments)


@compiled_when_hot(lambda out, _, items, *rest: 10 * out.size + 100 * len(items))
def _scores(
    out: ndarray, indptr: ndarray, events: ndarray, weights: ndarray,
    profile_indptr: ndarray, terms: ndarray, shares: ndarray,
    term_indptr: ndarray, places: ndarray, values: ndarray,
    items: ndarray, floor: float, ceiling: float, priors: ndarray,
    barred_indptr: ndarray, barred: ndarray, mask: ndarray,
) -> ndarray:  # fmt: skip
    profile, used = np.zeros(len(term_indptr), np.float32), np.empty(len(term_indptr), np.int32)
    scores, kept = np.empty(len(items), np.float32), np.ones(out.shape[1])
    for user in range(out.shape[1]):
        count = 0
        for at in range(indptr[user], indptr[user + 1]):
            for entry in range(profile_indptr[events[at]], profile_indptr[events[at] + 1]):
                term = uint32(terms[entry])
                used[count] = term  # it stays only if it is new, which spares a branch
                count = min(count + int(profile[term] == 0), len(used) - 1)
                profile[term] += weights[at] * shares[entry]
        scores[:] = floor
        for term in used[:count]:
            start, stop, weight = term_indptr[term], term_indptr[term + 1], profile[term]
            own, own_values = places[start:stop], values[start:stop]
            profile[term] = 0
            for entry in range(len(own)):
                scores[uint32(own[entry])] += weight * own_values[entry]
        for at in range(len(items)):
            scores[at] *= priors[at] * ceiling / (scores[at] + ceiling)
        if len(mask):
            total = scores.sum()
            for at in range(len(items)):
                scores[at] *= mask[uint32(items[at])]
            kept[user] = scores.sum() / total
        for item in barred[barred_indptr[user] : barred_indptr[user + 1]]:
            if items[0] <= item <= items[-1]:
                place = np.searchsorted(items, item)
                scores[place] *= items[place] != item
        for at in range(len(items)):
            out[at, user] = scores[at]
    return kept
