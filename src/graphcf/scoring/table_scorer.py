"""Scores from an item-item table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np

from graphcf.backends.protocol import RankingBackend, Sparse
from graphcf.data.pairs import Pairs, entries_of
from graphcf.graph.edge_weights import EdgeWeights
from graphcf.scoring.scorers import PopularityScorer, StoredScorer, check_table

_TIE_BREAK = 1e-25


class TableScorer(StoredScorer):
    """s(u, i) = Σ_{j in u's history} weight(u, j) · table[j, i].

    Items that a history does not reach follow by their number of users.
    """

    kind: ClassVar[str] = "table"

    def __init__(self, table: Sparse, weights: EdgeWeights, counts: np.ndarray) -> None:
        self.table, self.weights, self._counts = table, weights, counts
        self._tie_break = PopularityScorer(_TIE_BREAK * counts)

    def fill(
        self, backend: RankingBackend, history: Pairs, rows: np.ndarray, out: np.ndarray
    ) -> None:
        self._tie_break.fill(backend, history, rows, out)
        backend.add_spread(queries(history.take(rows), self.weights), self.table, out)

    def terms(self, history: Pairs, item: int) -> np.ndarray:
        """What each item of one history adds to the score of `item`."""
        offsets, entries = entries_of(self.table.indptr, history.indices)
        (found,) = (self.table.indices[entries] == item).nonzero()
        sources = offsets.searchsorted(found, "right") - 1
        strengths = np.bincount(sources, self.table.values[entries[found]], len(history))
        return self.weights.of(history) * strengths

    def check(self, history: Pairs) -> None:
        indptr, indices, values = self.table
        size = history.n_items
        if not (
            (indptr.dtype, indices.dtype, values.dtype) == (np.int64, np.int32, np.float32)
            and (indptr.shape, indices.ndim) == ((size + 1,), 1)
            and (indptr[0], indptr[-1]) == (0, len(indices))
            and (indptr[1:] >= indptr[:-1]).all()
            and indices.view(np.uint32).max(initial=0) < size
        ):
            raise ValueError("the item table is out of shape or range")
        check_table("item table's values", values, indices.shape)
        check_table("item table's weights", np.array(self.weights), (len(self.weights),))
        self._tie_break.check(history)

    def to_arrays(self) -> dict[str, np.ndarray]:
        weights = np.array(self.weights, np.float64)
        return self.table._asdict() | {"weights": weights, "counts": self._counts}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        table = Sparse(*(arrays[name] for name in Sparse._fields))
        return cls(table, EdgeWeights(*arrays["weights"].tolist()), arrays["counts"])


def queries(histories: Pairs, weights: EdgeWeights) -> Sparse:
    return Sparse(histories.indptr, histories.indices, weights.of(histories))
