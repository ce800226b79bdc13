"""Readings of a history, and an item table that is read through one."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from graphcf.backends.protocol import RankingBackend, Sparse
from graphcf.data.histories import CART, FRESH, Histories
from graphcf.scoring.base import Shares, Signal, SparseScores
from graphcf.scoring.table import spread, strengths

if TYPE_CHECKING:
    from graphcf.scoring.users import UserBatch

CONTEXT = 20
"""How many of the last events the sequence model reads."""

_FADED = 1e-3


def _places_from_end(histories: Histories) -> np.ndarray:
    return histories.indptr[1:].repeat(histories.sizes) - np.arange(len(histories.items))


def _origin(histories: Histories, origin: int) -> np.ndarray:
    origins = histories.origins
    return np.zeros(len(histories.items), bool) if origins is None else origins == origin


def _steps(histories: Histories) -> np.ndarray:
    return np.zeros(len(histories.items)) if histories.steps is None else histories.steps


READINGS: dict[str, Callable[[Histories], np.ndarray]] = {
    "all": lambda h: np.ones(len(h.items), np.float32),
    "last": lambda h: _steps(h) == 0,
    "recent": lambda h: 0.6 ** _steps(h),
    "lasting": lambda h: 0.95 ** _steps(h),
    "context": lambda h: ((places := _places_from_end(h)) <= CONTEXT) / places,
    "fresh": lambda h: _origin(h, FRESH),
    "cart": lambda h: _origin(h, CART),
}
"""Ways to give each event of a history a weight."""


class HistoryTable(Signal):
    """s(u, i) = Σ over u's events of their weight in a reading · table[the event's item, i]."""

    description = "what comes next"

    def __init__(self, table: Sparse, reading: str) -> None:
        self._table, self._reading = table, READINGS[reading]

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
        (kept,) = ((weights := self._reading(histories)) > _FADED).nonzero()
        values = weights[kept].astype(np.float32) * np.float32(scale)
        return Sparse(kept.searchsorted(histories.indptr), histories.items[kept], values)
