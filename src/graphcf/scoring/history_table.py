"""An item table that is read through a history's events."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from graphcf.backends.protocol import RankingBackend, Sparse
from graphcf.data.histories import Histories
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
        self.table, self._reading = table, Readings([reading])

    def add_scores(
        self, backend: RankingBackend, users: UserBatch, weight: float, out: np.ndarray
    ) -> None:
        backend.add_spread(self.queries(users.histories, weight), self.table, out)

    def sparse_scores(self, user: UserBatch) -> SparseScores:
        return spread(self.table, *self.queries(user.histories)[1:])

    def explain(self, user: UserBatch, item: int) -> Shares:
        queries = self.queries(user.histories)
        terms = queries.values * strengths(self.table, queries.indices, item)
        places = user.pairs.indices.searchsorted(queries.indices)
        return Shares(np.bincount(places, terms, len(user.pairs)), "", True)

    def queries(self, histories: Histories, scale: float = 1.0) -> Sparse:
        """Users × items, with an entry for each event that has not faded."""
        (kept,) = ((weights := self._reading.weights(histories).ravel()) > _FADED).nonzero()
        values = weights[kept] if scale == 1 else weights[kept] * np.float32(scale)
        return Sparse(kept.searchsorted(histories.indptr), histories.items[kept], values)
