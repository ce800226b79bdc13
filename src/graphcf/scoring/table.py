"""Scores from an item-item table."""

from typing import Self

import numpy as np

from graphcf.backends.protocol import RankingBackend, Sparse
from graphcf.core.tensorfile import check_array
from graphcf.data.pairs import Pairs, entries_of
from graphcf.graph.edge_weights import EdgeWeights
from graphcf.scoring.base import Arrays, Shares, Signal, SparseScores, register, summed
from graphcf.scoring.users import UserBatch
from graphcf.scoring.vectors import ItemBias

_TIE_BREAK = 1e-25


@register
class ItemTable(Signal):
    """s(u, i) = Σ_{j in u's history} weight(u, j) · table[j, i].

    Items that a history does not reach follow by `counts`, their number of users.
    """

    kind, description = "table", "a graph filter"

    def __init__(self, table: Sparse, weights: EdgeWeights, counts: np.ndarray) -> None:
        self.table, self.weights, self._counts = table, weights, counts
        self._tie_break = ItemBias(_TIE_BREAK * counts)

    def add_scores(
        self, backend: RankingBackend, users: UserBatch, weight: float, out: np.ndarray
    ) -> None:
        self._tie_break.add_scores(backend, users, 1.0, out)
        backend.add_spread(history_matrix(users.pairs, self.weights, weight), self.table, out)

    def sparse_scores(self, user: UserBatch) -> SparseScores:
        return spread(self.table, user.pairs.indices, self.weights.of(user.pairs))

    def explain(self, user: UserBatch, item: int) -> Shares:
        terms = strengths(self.table, user.pairs.indices, item)
        method = "The score is a sum over the history, and these are its terms."
        return Shares(self.weights.of(user.pairs) * terms, method, True)

    def check(self, pairs: Pairs) -> None:
        check_table(self.table, pairs.n_items, pairs.n_items)
        check_array("item table's weights", np.array(self.weights), (len(self.weights),))
        self._tie_break.check(pairs)

    def to_arrays(self) -> dict[str, np.ndarray]:
        weights = np.array(self.weights, np.float64)
        return self.table._asdict() | {"weights": weights, "counts": self._counts}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        table = Sparse(*(arrays[name] for name in Sparse._fields))
        return cls(table, EdgeWeights(*arrays["weights"].tolist()), arrays["counts"])


def history_matrix(histories: Pairs, weights: EdgeWeights, scale: float = 1.0) -> Sparse:
    """Users × items, with each pair's weight times `scale`."""
    values = weights.of(histories) if scale == 1 else weights.of(histories) * np.float32(scale)
    return Sparse(histories.indptr, histories.indices, values)


def spread(table: Sparse, items: np.ndarray, weights: np.ndarray) -> SparseScores:
    """The weighted sum of those items' rows."""
    offsets, entries = entries_of(table.indptr, items)
    return summed(table.indices[entries], weights.repeat(np.diff(offsets)) * table.values[entries])


def strengths(table: Sparse, items: np.ndarray, target: int) -> np.ndarray:
    """table[items, target]."""
    offsets, entries = entries_of(table.indptr, items)
    (found,) = (table.indices[entries] == target).nonzero()
    sources = offsets.searchsorted(found, "right") - 1
    return np.bincount(sources, table.values[entries[found]], len(items))


def check_table(table: Sparse, rows: int, columns: int) -> None:
    indptr, indices, values = table
    if not (
        (indptr.dtype, indices.dtype, values.dtype) == (np.int64, np.int32, np.float32)
        and (indptr.shape, indices.ndim) == ((rows + 1,), 1)
        and (indptr[0], indptr[-1]) == (0, len(indices))
        and (indptr[1:] >= indptr[:-1]).all()
        and (not len(indices) or int(indices.view(np.uint32).max()) < columns)
    ):
        raise ValueError("the item table is out of shape or range")
    check_array("item table's values", values, indices.shape)
