"""The primitives of ranking in plain NumPy, for a request about one user.

The kernels earn their speed by ranking many users at once, and loading their compiler would be
most of the time that `graphcf recommend --user` takes.
"""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from graphcf.backends.protocol import Sparse
from graphcf.data.pairs import entries_of

# BLAS keeps a product this small on the calling thread. Its own threads stall on busy cores.
_BLOCK_VALUES = 8192
_BARRED = np.float32(-np.inf)


class OneUserRanker:
    """A `RankingBackend` for tables of one column. Its one list needs no padding."""

    xp: ModuleType = np
    fused: Mapping[str, Callable[..., Any]] = {}

    def zeros(self, rows: int, width: int) -> np.ndarray:
        return np.zeros((rows, width), np.float32)

    def clear(self, table: np.ndarray, rows: np.ndarray | None = None) -> None:
        table[slice(None) if rows is None else rows] = 0

    def add_product(self, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
        out[:, 0] += inner_products(left, right[:, 0])

    def add_spread(self, queries: Sparse, table: Sparse, out: np.ndarray) -> None:
        offsets, entries = entries_of(table.indptr, queries.indices)
        terms = table.values[entries] * queries.values.repeat(offsets[1:] - offsets[:-1])
        np.add.at(out[:, 0], table.indices[entries], terms)

    def top_k(
        self,
        queries: np.ndarray,
        items: np.ndarray,
        k: int,
        seen_indptr: np.ndarray,
        seen_indices: np.ndarray,
        rows: np.ndarray,
        eligible: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        scores = inner_products(items, queries[rows.item()])[:, None]
        return self.top_in_columns(scores, k, seen_indptr, seen_indices, rows, eligible)

    def top_in_columns(
        self,
        scores: np.ndarray,
        k: int,
        seen_indptr: np.ndarray,
        seen_indices: np.ndarray,
        rows: np.ndarray,
        eligible: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        row, scores = rows.item(), scores[:, 0]
        if eligible is not None:
            scores = np.where(eligible, scores, _BARRED)
        scores[seen_indices[seen_indptr[row] : seen_indptr[row + 1]]] = _BARRED
        best = best_of(scores, k)
        return best.astype(np.int32)[None], scores[best][None]


def best_of(scores: np.ndarray, k: int) -> np.ndarray:
    """The places of the k largest scores above −∞, in order. Ties go to the lower place."""
    floor = _at_most_kth_best(scores, min(k, len(scores)))
    (best,) = (scores >= floor if floor > _BARRED else scores > floor).nonzero()
    return best[(-scores[best]).argsort(kind="stable")[:k]]


def _at_most_kth_best(scores: np.ndarray, k: int) -> np.float32:
    """The k-th largest of the maxima of many strands, which is far quicker to find."""
    strands = max(1024, 4 * k)
    if len(scores) >= 4 * strands:
        scores = scores[: len(scores) // strands * strands].reshape(-1, strands).max(0)
    return np.partition(scores, -k)[-k]


def inner_products(items: np.ndarray, query: np.ndarray) -> np.ndarray:
    size, width = items.shape
    if width == 1:
        return items[:, 0] * query
    block = max(1, _BLOCK_VALUES // width)
    whole = size - size % block
    scores = np.empty(size, np.float32)
    np.matmul(items[:whole].reshape(-1, block, width), query, out=scores[:whole].reshape(-1, block))
    np.matmul(items[whole:], query, out=scores[whole:])
    return scores
