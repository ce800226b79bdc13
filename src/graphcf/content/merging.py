"""Putting new items into lists of proven ones.

Scores of the two kinds do not compare, but ranks do: a new item goes to the rank at which a proven
item is as likely to be taken. Ranks are logarithms here, so that boosts add to them.
"""

from __future__ import annotations

import numpy as np
from numpy import ndarray

from graphcf.core.hot_loops import compiled_when_hot

RANK_DECAY = 0.6
"""The proven item at rank r is taken in proportion to r^−RANK_DECAY."""

_MARGIN = 0.1  # how far a score may go beyond the proven ones, as a share of the nearest


@compiled_when_hot(lambda places, *_: 5 * places.size)
def log_ranks(
    places: ndarray, scores: ndarray, items: ndarray, kept: ndarray, odds: float, lift: ndarray,
    intercept: float, slope: float, max_share: float,
) -> tuple[ndarray, ndarray]:  # fmt: skip
    """The `items` at each user's best `places`, and their log ranks. `lift` may be empty.

    A filter moves the proven items up, so new ones must move with them. It leaves the share
    `kept` of a user's content scores, and a proven item `odds` times as often as a new one.
    """
    share = max_share / odds
    new, ranks = np.full(places.shape, -1, np.int32), np.full(places.shape, np.inf)
    for row in range(len(places)):
        rank, start = -np.inf, intercept + np.log(min(max(kept[row] * odds, 1e-6), 1.0))
        for at in range(places.shape[1]):
            if places[row, at] >= 0 and scores[row, at] > 0:
                item = items[places[row, at]]
                boost = lift[item] / RANK_DECAY if len(lift) else 0
                earliest = np.log((at + 0.75) / share) - boost
                rank = max(rank, earliest, start - slope * np.log(scores[row, at]))
                new[row, at], ranks[row, at] = item, rank
    return new, ranks


@compiled_when_hot(lambda top, *rest: 10 * len(top) * rest[-1])
def merged(
    top: ndarray, scores: ndarray, lift: ndarray, new: ndarray, new_ranks: ndarray, k: int
) -> tuple[ndarray, ndarray]:
    """The first k of both, by rank. An item that is in both keeps its better place.

    Proven items keep their scores, and a boosted one also gains on the new ones. A new one's
    score lies between those of its proven neighbours.
    """
    items = np.full((len(top), k), -1, np.int32)
    values, ranks = np.full(items.shape, -np.inf, np.float32), np.empty(top.shape[1])
    for row in range(len(top)):
        n_proven, n_new, rank = (top[row] >= 0).sum(), (new[row] >= 0).sum(), -np.inf
        for at in range(n_proven):
            boost = lift[top[row, at]] / RANK_DECAY if len(lift) else 0
            ranks[at] = rank = max(rank, np.log(at + 1) - boost)
        at, other, size, taken = 0, 0, 0, {np.int64(-1)}
        while size < k and at + other < n_proven + n_new:
            if other == n_new or (at < n_proven and ranks[at] <= new_ranks[row, other]):
                item, score, at = np.int64(top[row, at]), float(scores[row, at]), at + 1
            else:
                item, rank, other = np.int64(new[row, other]), new_ranks[row, other], other + 1
                if not n_proven:
                    score = 0.5 - 0.5 * rank / (5 + abs(rank))
                elif 0 < at < n_proven:
                    share = (rank - ranks[at - 1]) / (ranks[at] - ranks[at - 1] + 1e-9)
                    score = scores[row, at - 1] + (scores[row, at] - scores[row, at - 1]) * share
                else:
                    edge, beyond = scores[row, max(at - 1, 0)], ranks[max(at - 1, 0)] - rank
                    score = edge + _MARGIN * (abs(edge) + 1e-3) * beyond / (1 + abs(beyond))
            if item not in taken:
                taken.add(item)
                items[row, size], values[row, size], size = item, score, size + 1
    return items, values
