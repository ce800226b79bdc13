"""An item table that is read through a history's events."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from graphcf.backends.protocol import RankingBackend, Sparse
from graphcf.scoring.base import Shares, Signal, SparseScores
from graphcf.scoring.readings import Readings
from graphcf.scoring.table import spread, strengths

if TYPE_CHECKING:
    from graphcf.scoring.users import UserBatch

_FADED = 1e-3


class HistoryTable(Signal):
    """s(u, i) = Σ over u's events of their weight in a reading · table[the event's item, i]."""

    description = "what comes next"

    def __init__(self, table: Sparse, reading: str) -> None:
        self._table, self._reading = table, Readings([reading])

    def add_scores(
        self, backend: RankingBackend, users: UserBatch, weight: float, out: np.ndarray
    ) -> None:
        backend.add_spread(self._queries(users, weight), self._table, out)

    def sparse_scores(self, user: UserBatch) -> SparseScores:
        return spread(self._table, *self._queries(user, 1.0)[1:])

    def explain(self, user: UserBatch, item: int) -> Shares:
        queries = self._queries(user, 1.0)
        terms = queries.values * strengths(self._table, queries.indices, item)
        places = user.pairs.indices.searchsorted(queries.indices)
        return Shares(np.bincount(places, terms, len(user.pairs)), "", True)

    def _queries(self, users: UserBatch, scale: float) -> Sparse:
        histories = users.histories
        (kept,) = ((weights := self._reading.weights(histories).ravel()) > _FADED).nonzero()
        values = weights[kept] if scale == 1 else weights[kept] * np.float32(scale)
        return Sparse(kept.searchsorted(histories.indptr), histories.items[kept], values)
