"""Pieces that several objectives share."""

import math

import numpy as np

from graphcf.backends.keys import generator
from graphcf.backends.protocol import Array, Device

_GOLDEN = (math.sqrt(5) - 1) / 2


def softplus_and_sigmoid(backend: Device, x: Array) -> tuple[Array, Array]:
    """ln(1 + eˣ) and its derivative, without overflow."""
    xp = backend.xp
    small = xp.exp(-abs(x))
    return xp.clip(x, 0, None) + xp.log1p(small), xp.where(x < 0, small, 1.0) / (1 + small)


class SharedNegatives:
    """A set J of items for a whole batch, with weights: Σ_{j∈J} w_j f(j) estimates Σ_j f(j).

    Items are drawn without replacement, in proportion to `appeal`, and w is one over the chance of
    being drawn. A comb slides over the items by the golden ratio, so each item comes up at nearly
    even intervals, which is much less noisy than independent draws.
    """

    def __init__(self, backend: Device, appeal: np.ndarray, count: int, key: int) -> None:
        draws = generator(key, "negatives")
        self._backend, self._phase = backend, draws.random()
        self._order = draws.permutation(len(appeal)).astype(np.int32)
        self._count = min(count, len(appeal))
        self._chances = _chances(appeal[self._order].astype(np.float64), self._count)
        self._ends = np.cumsum(self._chances)

    def at(self, step: int) -> tuple[Array, Array]:
        teeth = np.arange(self._count) + (self._phase + step * _GOLDEN) % 1
        drawn = self._ends.searchsorted(np.minimum(teeth, self._ends[-1]))
        weights = (1 / self._chances[drawn]).astype(np.float32)
        return self._backend.array(self._order[drawn]), self._backend.array(weights)


def _chances(appeal: np.ndarray, count: int) -> np.ndarray:
    """min(1, c · appeal), with c such that they add up to `count`."""
    falling = np.sort(appeal)[::-1]
    # If the n most appealing items are certain, the others share count - n draws.
    scales = (count - np.arange(count)) / np.cumsum(falling[::-1])[::-1][:count]
    return np.minimum(1, appeal * scales[np.argmax(scales * falling[:count] <= 1 + 1e-12)])
