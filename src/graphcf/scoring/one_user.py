"""The primitives of ranking for a request about one user.

The kernels earn their speed by ranking many users at once, and loading their compiler would be
most of the time that `graphcf recommend --user` takes. So these are plain NumPy, until a process
has made enough requests to be worth kernels of their own, and a large model a sketch.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from inspect import unwrap
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from graphcf.backends.protocol import Sparse
from graphcf.backends.rows import even_columns
from graphcf.core.hot_loops import is_hot, stop_interpreting
from graphcf.data.pairs import entries_of

if TYPE_CHECKING:
    from graphcf.backends.cpu.sketch import Sketch

CALLS_BEFORE_SKETCH = 16
_WORTH_A_SKETCH = 1 << 17  # values; smaller tables stay in the cache
# BLAS keeps a product this small on the calling thread. Its own threads stall on busy cores.
_BLOCK_VALUES = 8192
_ONE_CALL_VALUES = 1 << 16  # NumPy's own builds of OpenBLAS go well beyond this on one thread
BARRED = np.float32(-np.inf)
_ENTRIES_PER_STEP = 60  # what NumPy does in the time of one interpreted step
_NO_TABLE, _EVERY_ITEM = np.zeros((0, 0), np.float32), np.zeros(0, bool)


class LateSketch:
    """The sketch of a large table, made once it has been asked for often enough."""

    def __init__(self, table: Callable[[], np.ndarray], size: int) -> None:
        self._table, self._is_worth_it = table, size >= _WORTH_A_SKETCH
        self._calls = 0
        self.made: Sketch | None = None

    def when_due(self) -> Sketch | None:
        self._calls += 1
        if self._is_worth_it and self._calls >= CALLS_BEFORE_SKETCH:
            self._is_worth_it = False  # other threads go on without it meanwhile
            from graphcf.backends.cpu.sketch import Sketch

            self.made = Sketch(self._table())
            stop_interpreting()
        return self.made


class OneUserRanker:
    """A `RankingBackend` for queries and exclusions of one row. Its list needs no padding."""

    xp: ModuleType = np

    def __init__(self, items: np.ndarray | None = None) -> None:
        """`items` is the table of vectors that requests will be about."""
        self.fused: Mapping[str, Callable[..., Any]] = {
            "top_with_product": OneUserRanker._top,
            "even_columns": _even_columns,
        }
        self._items = items = np.empty((0, 0)) if items is None else items
        self._sketch = LateSketch(items.view, items.size)

    def zeros(self, rows: int, width: int) -> np.ndarray:
        return np.zeros((rows, width), np.float32)

    def clear(self, table: np.ndarray, rows: np.ndarray | None = None) -> None:
        table[slice(None) if rows is None else rows] = 0

    def add_product(self, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
        out[:, 0] += inner_products(left, right[:, 0])

    def add_spread(self, queries: Sparse, table: Sparse, out: np.ndarray) -> None:
        usual_row = len(table.values) / len(table.indptr)
        if is_hot(50 + len(queries.indices) * usual_row / _ENTRIES_PER_STEP):
            return _kernels().add_spread(queries.indices, queries.values, *table, out)
        offsets, entries = entries_of(table.indptr, queries.indices)
        terms = table.values[entries] * queries.values.repeat(offsets[1:] - offsets[:-1])
        np.add.at(out[:, 0], table.indices[entries], terms)

    def top_k(
        self, queries: np.ndarray, items: np.ndarray, k: int, *barred: Any, **_: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._top(items, queries, None, k, *barred)

    def top_in_columns(
        self, scores: np.ndarray, k: int, *barred: Any, **_: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        return _listed(scores.ravel(), None, k, barred)

    def _top(
        self, items: np.ndarray, queries: np.ndarray, added: np.ndarray | None, k: int, *barred: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """A sketch only rules out items that cannot be in the list, so the list is exact."""
        query, sketch = queries[0], self._sketch.when_due() if items is self._items else None
        if not sketch:
            return _listed(inner_products(items, query), added, k, barred)
        estimates, error = sketch.estimates(query)
        return _listed(estimates, added, k, barred, (error, items, queries))


@cache
def _kernels() -> Any:
    from graphcf.scoring import one_user_kernels

    return one_user_kernels


def _even_columns(backend: Any, scores: np.ndarray, weight: float) -> None:
    if is_hot():
        _kernels().even_column(scores, float(weight))
    else:
        unwrap(even_columns)(backend, scores, weight)


def _listed(
    scores: np.ndarray,
    added: np.ndarray | None,
    k: int,
    barred: tuple[Any, ...],
    rescoring: tuple[float, np.ndarray, np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """With one row of exclusions, neither its offsets nor its number is needed."""
    excluded, eligible = barred[1], barred[3] if len(barred) > 3 else None
    if rescoring or is_hot():
        terms = _NO_TABLE if added is None else added, *(rescoring or (0.0, _NO_TABLE, _NO_TABLE))
        limits = k, excluded, _EVERY_ITEM if eligible is None else eligible
        return _kernels().top(scores, *terms, *limits)
    if added is not None:
        scores += added[:, 0]
    if eligible is not None:
        scores = np.where(eligible, scores, BARRED)
    scores[excluded] = BARRED
    best = best_of(scores, k)[None]
    return best.astype(np.int32), scores[best]


def _reaching(scores: np.ndarray, floor: Any) -> np.ndarray:
    return (scores >= floor if floor > BARRED else scores > floor).nonzero()[0]


def likely_among(estimates: np.ndarray, error: float, k: int) -> np.ndarray:
    """The places that could be among the k best, if no estimate is further out than `error`."""
    floor = _at_most_kth_best(estimates, k)
    return _reaching(estimates, floor - 2 * error - 1e-6 * abs(floor))


def best_of(scores: np.ndarray, k: int) -> np.ndarray:
    """The places of the k largest scores above −∞, in order. Ties go to the lower place."""
    best = _reaching(scores, _at_most_kth_best(scores, k))
    return best[(-scores[best]).argsort(kind="stable")[:k]]


def _at_most_kth_best(scores: np.ndarray, k: int) -> np.float32:
    """The k-th largest of the maxima of many strands, which is far quicker to find."""
    if k >= len(scores):
        return BARRED
    if len(scores) >= 4096 and len(scores) >= 16 * k:
        strands = max(1024, 4 * k)
        maxima = scores[: len(scores) // strands * strands].reshape(-1, strands).max(0)
    else:
        maxima = scores.copy()
    maxima.partition(-k)
    return maxima[-k]


def inner_products(items: np.ndarray, query: np.ndarray) -> np.ndarray:
    size, width = items.shape
    if width == 1:
        return items[:, 0] * query
    if size * width <= _ONE_CALL_VALUES:
        return items.dot(query)
    block = max(1, _BLOCK_VALUES // width)
    whole = size - size % block
    scores = np.empty(size, np.float32)
    np.matmul(items[:whole].reshape(-1, block, width), query, out=scores[:whole].reshape(-1, block))
    np.matmul(items[whole:], query, out=scores[whole:])
    return scores
