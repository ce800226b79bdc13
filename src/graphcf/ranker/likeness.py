"""How like a history's items each candidate is, by the learned vectors.

A user's one vector averages their tastes. These features also see a candidate that is very like
just one of their items.
"""

from __future__ import annotations

import numpy as np

from graphcf.core.hot_loops import is_hot
from graphcf.data.histories import Histories
from graphcf.scoring import Vectors

NAMES = "mean", "near", "nearest"
"""The mean cosine, and ln(mean of exp(s · cosine)) / s at each of these:"""
SHARPNESS = 8.0, 30.0
TINY = 1e-30

_SAMPLE = 512
_PRODUCTS_PER_STEP = 1000  # what NumPy does in the time of one interpreted step


class Likeness:
    """Cosines of the centred item vectors, with each column scaled by how much users differ in it.

    A column that only holds popularity or an offset then counts for nothing.
    """

    def __init__(self, vectors: Vectors) -> None:
        self._table = table = vectors.item_vectors
        users, items = (t[:: 1 + len(t) // _SAMPLE] for t in (vectors.user_vectors, table))
        self._form = np.array([items.mean(0, dtype=float), users.std(0, dtype=float)], np.float32)

    def write(
        self, histories: Histories, most: int, candidates: np.ndarray, out: np.ndarray
    ) -> None:
        """Fill users × candidates × NAMES, from each history's last `most` events."""
        indptr, items = histories.indptr, histories.items
        products = min(len(items), most * len(candidates)) * candidates.shape[1] * self._form.size
        if is_hot(100 * len(candidates) + products / _PRODUCTS_PER_STEP):
            from graphcf.ranker.tiles import write_likeness

            return write_likeness(indptr, items, most, candidates, self._table, self._form, out)
        for own, start, stop, row in zip(candidates, indptr, indptr[1:], out, strict=False):
            if start < stop:
                had = self._units(items[max(start, stop - most) : stop])
                cosines = np.einsum("cd,ed->ce", self._units(own[own >= 0]), had)
                soft = (np.log(np.exp(s * cosines).mean(1)) / s for s in SHARPNESS)
                row[own >= 0] = np.column_stack([cosines.mean(1), *soft])

    def _units(self, items: np.ndarray) -> np.ndarray:
        rows = (self._table[items] - self._form[0]) * self._form[1]
        return rows / np.sqrt(np.square(rows).sum(1, keepdims=True) + np.float32(TINY))
