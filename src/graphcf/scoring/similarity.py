"""How alike two items are, or two users."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from graphcf.backends.blas import one_blas_thread
from graphcf.data.pairs import Pairs, entries_of
from graphcf.scoring.one_user import BARRED, LateSketch, best_of, inner_products, likely_among
from graphcf.scoring.vectors import Vectors

Closest = tuple[np.ndarray, np.ndarray]

_SAMPLE = 8192
_BLOCK = 16_384
_SMALL = 1 << 16  # values; a copy this small is worth a few microseconds a call


class Correlation:
    """Of two rows of scores, after taking out each row's and column's mean.

    A plain cosine would count the columns that only hold popularity or an offset.
    """

    def __init__(self, own: np.ndarray, other: np.ndarray) -> None:
        self._own, self._mean = own, own.mean(0, dtype=np.float64).astype(np.float32)
        self._inverse = inverse = np.zeros(len(own), np.float32)
        with one_blas_thread():
            sample = other[:: 1 + len(other) // _SAMPLE].astype(np.float64)
            sample -= sample.mean(0)
            self._metric = (sample.T @ sample / len(sample)).astype(np.float32)
            for start in range(0, len(own), _BLOCK):
                block = own[start : start + _BLOCK] - self._mean
                squares = np.einsum("nd,nd->n", block @ self._metric, block)
                np.power(squares, -0.5, out=inverse[start : start + _BLOCK], where=squares > 1e-30)
            self._held = None
            if own.size <= _SMALL:
                units = self._units()
                self._held = units, units @ self._metric
        self._sketch = LateSketch(self._units, own.size)

    def scores(self, index: int) -> np.ndarray:
        if self._held:
            units, queries = self._held
            return inner_products(units, queries[index])
        scores = inner_products(self._own, query := self._query(index))
        scores -= np.einsum("d,d->", self._mean, query)
        scores *= self._inverse
        return scores

    def closest(
        self, index: int, k: int, eligible: np.ndarray | None = None, lift: np.ndarray | None = None
    ) -> Closest:
        """`lift` is added to the scores."""
        if self._held or not (sketch := self._sketch.when_due()):
            if lift is None:
                return _best_others(self.scores(index), index, k, eligible)
            best = best_of(scores := _barring(self.scores(index) + lift, index, eligible), k)
            return best, scores[best]
        estimates, error = sketch.estimates(query := self._query(index))
        if lift is not None:
            estimates += lift
        likely = likely_among(_barring(estimates, index, eligible), error, k)
        scores = np.einsum("id,d->i", self._units(likely), query)
        best = best_of(scores := scores if lift is None else scores + lift[likely], k)
        return likely[best], _within_one(scores[best]) if lift is None else scores[best]

    def deviation(self, index: int) -> float:
        """Of `scores(index)`, without working them out."""
        query = self._query(index)
        return max(float(inner_products(self._covariance, query) @ query), 0) ** 0.5

    @cached_property
    def _covariance(self) -> np.ndarray:
        units = self._units(slice(None, None, 1 + len(self._own) // _SAMPLE))
        units -= units.mean(0)
        with one_blas_thread():
            return units.T @ units / np.float32(len(units))

    def _query(self, index: int) -> np.ndarray:
        return inner_products(self._metric, self._units(index))

    def _units(self, rows: int | slice | np.ndarray = slice(None)) -> np.ndarray:
        """Centred, and of length 1 under the metric."""
        units = self._own[rows] - self._mean
        units *= self._inverse[rows, None]
        return units


class Cosine:
    """Of two columns, or rows, of the interaction matrix."""

    def __init__(self, pairs: Pairs, items: bool) -> None:
        matrix = pairs.to_scipy(np.ones(len(pairs), bool))
        self._sides = (matrix.tocsc(), matrix) if items else (matrix, matrix.tocsc())
        self._inverse = np.diff(self._sides[0].indptr) ** -0.5

    def scores(self, index: int) -> np.ndarray:
        (own, other), inverse = self._sides, self._inverse
        _, entries = entries_of(
            other.indptr, own.indices[own.indptr[index] : own.indptr[index + 1]]
        )
        shared = np.bincount(other.indices[entries], minlength=len(inverse))
        return (shared * inverse * inverse[index]).astype(np.float32)

    def closest(self, index: int, k: int, eligible: np.ndarray | None = None) -> Closest:
        return _best_others(self.scores(index), index, k, eligible)


def similarity_of(vectors: Vectors | None, pairs: Pairs, items: bool) -> Correlation | Cosine:
    """Among items or users. Its `closest` gives the k most alike, with scores from -1 to 1."""
    if vectors is None:
        return Cosine(pairs, items)
    tables = vectors.item_vectors, vectors.user_vectors
    return Correlation(*(tables if items else reversed(tables)))


def _best_others(scores: np.ndarray, index: int, k: int, eligible: np.ndarray | None) -> Closest:
    best = best_of(_barring(scores, index, eligible), k)
    return best, _within_one(scores[best])


def _barring(scores: np.ndarray, index: int, eligible: np.ndarray | None) -> np.ndarray:
    scores[index] = BARRED
    return scores if eligible is None else np.where(eligible, scores, BARRED)


def _within_one(falling: np.ndarray) -> np.ndarray:
    """Rounding can take a score just past either end."""
    if len(falling) and (falling.item(0) > 1 or falling.item(-1) < -1):
        return falling.clip(-1, 1)
    return falling
