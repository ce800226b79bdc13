"""Histories that come with a request: a stranger's basket, or a known user's fresh events."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from graphcf.backends.protocol import RankingBackend
from graphcf.data.pairs import Pairs
from graphcf.recommend.model_file import MODEL, ModelContents
from graphcf.scoring.scorers import StoredScorer


class Histories:
    def __init__(self, contents: ModelContents) -> None:
        self._pairs, self._scorer = contents.data.pairs, contents.scorers[MODEL]
        self._fold_in = contents.fold_in

    def joined(self, rows: np.ndarray, baskets: Sequence[np.ndarray]) -> Pairs:
        """Each basket's items as events of this moment, after the stored pairs of a row ≥ 0."""
        pairs, (known,) = self._pairs, (rows >= 0).nonzero()
        stored = pairs.take(rows[known])
        fresh_users = np.arange(len(rows)).repeat(list(map(len, baskets)))
        users = np.concatenate([known[stored.user_indices()], fresh_users])
        items = np.concatenate([stored.indices, *baskets])
        keys, places, events = np.unique(users << 32 | items, False, True, True)
        old, fresh = places[: len(stored)], places[len(stored) :]
        weights = times = None
        if stored.weights is not None:
            weights = np.full(len(keys), self._typical_weight, np.float32)
            weights[old] = stored.weights
        if stored.times is not None:
            times = np.empty(len(keys), np.int64)
            times[old], times[fresh] = stored.times, self._now
        if stored.repeats is not None:
            events[old] += stored.repeats
        indptr = keys.searchsorted(np.arange(len(rows) + 1) << 32)
        repeats = (events - 1).astype(np.int32)
        return Pairs(indptr, keys.astype(np.int32), pairs.n_items, weights, times, repeats)

    def scorer(self, backend: RankingBackend, rows: np.ndarray, joined: Pairs) -> StoredScorer:
        """The model with the `joined` histories for its users.

        A known user keeps what training learned, and moves as far as their fresh events say.
        """
        fold_in, trained = self._fold_in, self._scorer.vectors
        if fold_in is None or trained is None:
            return self._scorer
        users = np.empty((len(rows), trained.user_vectors.shape[1]), np.float32)
        (known,), (new,) = (rows >= 0).nonzero(), (rows < 0).nonzero()
        if len(known):
            moved = fold_in.start(joined.take(known)) - fold_in.start(self._pairs.take(rows[known]))
            users[known] = trained.user_vectors[rows[known]] + moved
        if len(new):
            users[new] = fold_in.vectors(backend, joined.take(new))
        return self._scorer.with_users(users)

    @cached_property
    def _now(self) -> int:
        assert self._pairs.times is not None
        return int(self._pairs.times.max())

    @cached_property
    def _typical_weight(self) -> float:
        assert self._pairs.weights is not None
        return float(np.median(self._pairs.weights))
