"""Putting new items into lists of proven ones.

Scores of the two kinds do not compare, but ranks do: a new item goes to the rank at which a proven
item is as likely to be taken. Ranks are logarithms here, so that boosts add to them.
"""

from __future__ import annotations

import numpy as np
from numpy import ndarray

from graphcf.core.hot_loops import compiled_when_hot
from graphcf.scoring.base import Ranked

FALL = 0.6
"""The proven item at rank r is taken in proportion to r^−FALL."""

_LAST = 1e9  # the rank of an empty place
_MARGIN = 0.1  # how far a score may go beyond the proven ones, as a share of the nearest


def log_ranks(top: np.ndarray, lift: np.ndarray | None) -> np.ndarray:
    """Of lists of proven items. A boosted item also gains on the new ones."""
    ranks = np.log(np.arange(1.0, top.shape[1] + 1))[None]
    if lift is not None:
        ranks = np.maximum.accumulate(ranks - lift[top] / FALL, 1)
    return np.where(top < 0, _LAST, ranks)


def merged(
    proven: Ranked, ranks: np.ndarray, new: np.ndarray, new_ranks: np.ndarray, k: int
) -> Ranked:
    """The first k of both, by rank. An item that is in both keeps its better place.

    Proven items keep their scores. A new one's lies between those of its proven neighbours.
    """
    return _merged(*proven, ranks.astype(float), new, new_ranks.astype(float), k)


@compiled_when_hot(lambda top, *rest: 10 * len(top) * rest[-1])
def _merged(
    top: ndarray, scores: ndarray, ranks: ndarray, new: ndarray, new_ranks: ndarray, k: int
) -> tuple[ndarray, ndarray]:
    shape = len(top), min(k, top.shape[1] + new.shape[1])
    items, values = np.full(shape, -1, np.int32), np.full(shape, -np.inf, np.float32)
    for row in range(len(top)):
        n_proven, n_new = (top[row] >= 0).sum(), (new[row] >= 0).sum()
        at, other, size, taken = 0, 0, 0, {np.int64(-1)}
        while size < shape[1] and at + other < n_proven + n_new:
            if other == n_new or (at < n_proven and ranks[row, at] <= new_ranks[row, other]):
                item, score, at = np.int64(top[row, at]), float(scores[row, at]), at + 1
            else:
                item, rank, other = np.int64(new[row, other]), new_ranks[row, other], other + 1
                if not n_proven:
                    score = 0.5 - 0.5 * rank / (5 + abs(rank))
                elif 0 < at < n_proven:
                    share = (rank - ranks[row, at - 1]) / (
                        ranks[row, at] - ranks[row, at - 1] + 1e-9
                    )
                    score = scores[row, at - 1] + (scores[row, at] - scores[row, at - 1]) * share
                else:
                    edge, beyond = scores[row, max(at - 1, 0)], ranks[row, max(at - 1, 0)] - rank
                    score = edge + _MARGIN * (abs(edge) + 1e-3) * beyond / (1 + abs(beyond))
            if item not in taken:
                taken.add(item)
                items[row, size], values[row, size], size = item, score, size + 1
    return items, values
