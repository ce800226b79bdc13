"""The users who are most likely to want an item."""

from __future__ import annotations

import numpy as np

from graphcf.data.interactions import Interactions
from graphcf.data.outliers import DAY
from graphcf.data.pairs import Pairs
from graphcf.scoring.one_user import BARRED, best_of

# Chosen on the months before the benchmark's, where the result was flat around these values.
_MEMORY = 0.5  # as a part of the log's length
_DEGREE_POWER, _SHARPNESS = 0.75, 1.5
_TIE_BREAK = 1e-4


class Audiences:
    """score(u) = u's share of the item's own events + u's share of the events near it

    It reads the log, not the model's scores: those order the items for one user, and do not say
    which of two users will come back. An event counts as 1 / (1 + age / memory)².
    """

    def __init__(self, data: Interactions) -> None:
        self._data, pairs = data, data.pairs
        weights = np.ones(len(pairs), np.float32)
        if pairs.times is not None:
            ages = (pairs.times.max() - pairs.times).astype(np.float32)
            weights /= np.square(1 + ages / np.float32(_MEMORY * max(np.quantile(ages, 0.99), DAY)))
        self._matrix = pairs.to_scipy(weights)
        self._activity = self._matrix @ np.ones(pairs.n_items, np.float32)
        degrees = self._matrix.T @ np.ones(pairs.n_users, np.float32)
        self._damping = (1 + degrees) ** np.float32(-_DEGREE_POWER)

    def best(
        self, item: int, like: tuple[np.ndarray, np.ndarray], k: int, repeats: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Users and their scores, where the average user has 1.

        `like` is the items whose events stand for those of `item`, and their weights.
        """
        pairs, matrix = self._data.pairs, self._matrix
        own, votes = np.zeros((2, pairs.n_users), np.float32)
        for each, weight in zip(*like, strict=True):
            entries, users = _column(pairs, each)
            recency = matrix.data[entries]
            events = recency if pairs.repeats is None else recency * (1 + pairs.repeats[entries])
            own[users] += weight * _shares(events)
            votes[users] += weight * _shares(recency / self._activity[users])
        (voters,) = votes.nonzero()
        nearness = matrix[voters].T @ votes[voters] * self._damping
        nearness[like[0]] = 0
        near = matrix @ _shares(nearness) ** np.float32(_SHARPNESS)
        scores = pairs.n_users * _shares(own + _shares(near) + _TIE_BREAK * _shares(self._activity))
        barred = self._barred(item, repeats)
        scores[barred[barred < pairs.n_users]] = BARRED
        best = best_of(scores, k)
        return best, scores[best]

    def _barred(self, item: int, repeats: bool) -> np.ndarray:
        """Those whose own lists may not hold it."""
        data, log = self._data, self._data.log
        if item < len(data.items):
            return _column(data.excluded(repeats), item)[1]
        if log is None or log.avoided is None:
            return np.zeros(0, np.int32)
        return log.users[log.avoided & (log.items == item)]


def _column(pairs: Pairs, item: int) -> tuple[np.ndarray, np.ndarray]:
    """The item's entries, and their users."""
    (entries,) = (pairs.indices == item).nonzero()
    return entries, pairs.indptr.searchsorted(entries, "right") - 1


def _shares(values: np.ndarray) -> np.ndarray:
    return values / np.float32(values.sum() or 1)
