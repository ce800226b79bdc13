"""The primitives of ranking for a request about one user.

The kernels earn their speed by ranking many users at once, and loading their compiler would be
most of the time that `graphcf recommend --user` takes. So these are plain NumPy, until a large
model has been asked often enough to be worth a sketch.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from graphcf.backends.protocol import Sparse
from graphcf.data.pairs import entries_of

if TYPE_CHECKING:
    from graphcf.backends.cpu.sketch import Sketch

CALLS_BEFORE_SKETCH = 16
_WORTH_A_SKETCH = 1 << 19  # values; smaller tables stay in the cache
# BLAS keeps a product this small on the calling thread. Its own threads stall on busy cores.
_BLOCK_VALUES = 8192
_BARRED = np.float32(-np.inf)


class OneUserRanker:
    """A `RankingBackend` for tables of one column. Its one list needs no padding."""

    xp: ModuleType = np

    def __init__(self, items: np.ndarray | None = None) -> None:
        """`items` is the table of vectors that requests will be about."""
        self.fused: Mapping[str, Callable[..., Any]] = {"top_with_product": OneUserRanker._top}
        self._items = items if items is not None and items.size >= _WORTH_A_SKETCH else None
        self._sketch: Sketch | None = None
        self._calls = 0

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
        barred = seen_indptr, seen_indices, rows, eligible
        return self._top(items, queries[rows], None, k, *barred)

    def top_in_columns(
        self,
        scores: np.ndarray,
        k: int,
        seen_indptr: np.ndarray,
        seen_indices: np.ndarray,
        rows: np.ndarray,
        eligible: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        scores = _barring(scores[:, 0], seen_indptr, seen_indices, rows, eligible)
        best = best_of(scores, k)
        return best.astype(np.int32)[None], scores[best][None]

    def _top(
        self, items: np.ndarray, queries: np.ndarray, added: np.ndarray | None, k: int, *barred: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """A sketch only rules out items that cannot be in the list, so the list is exact."""
        query, sketch = queries[0], self._sketch_of(items)
        scores, error = sketch.estimates(query) if sketch else (inner_products(items, query), 0)
        if added is not None:
            scores += added[:, 0]
        if not sketch:
            return self.top_in_columns(scores[:, None], k, *barred)
        scores = _barring(scores, *barred)
        floor = _at_most_kth_best(scores, k)
        likely = _reaching(scores, floor - 2 * error - 1e-6 * abs(floor))
        scores = np.einsum("id,d->i", items.take(likely, 0), query)
        if added is not None:
            scores += added[likely, 0]
        best = (-scores).argsort(kind="stable")[:k]
        return likely[best].astype(np.int32)[None], scores[best][None]

    def _sketch_of(self, items: np.ndarray) -> Sketch | None:
        if items is not self._items:
            return None
        self._calls += 1
        if self._sketch is None and self._calls >= CALLS_BEFORE_SKETCH:
            from graphcf.backends.cpu.sketch import Sketch

            self._sketch = Sketch(items)
        return self._sketch


def _barring(
    scores: np.ndarray,
    seen_indptr: np.ndarray,
    seen_indices: np.ndarray,
    rows: np.ndarray,
    eligible: np.ndarray | None,
) -> np.ndarray:
    if eligible is not None:
        scores = np.where(eligible, scores, _BARRED)
    row = rows.item()
    scores[seen_indices[seen_indptr[row] : seen_indptr[row + 1]]] = _BARRED
    return scores


def _reaching(scores: np.ndarray, floor: Any) -> np.ndarray:
    return (scores >= floor if floor > _BARRED else scores > floor).nonzero()[0]


def best_of(scores: np.ndarray, k: int) -> np.ndarray:
    """The places of the k largest scores above −∞, in order. Ties go to the lower place."""
    best = _reaching(scores, _at_most_kth_best(scores, min(k, len(scores))))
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
