"""Putting new items into lists of proven ones.

Scores of the two kinds do not compare, but ranks do: a new item goes to the rank at which a proven
item is as likely to be taken. Ranks are logarithms here, so that boosts add to them.
"""

from __future__ import annotations

import numpy as np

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
    (top, scores), width = proven, proven[0].shape[1]
    rows, new_ranks = np.arange(len(top))[:, None], np.where(new < 0, _LAST, new_ranks)
    all_ranks = np.hstack([ranks, new_ranks])
    order = all_ranks.argsort(1, kind="stable")
    items, own = np.hstack([top, new])[rows, order], all_ranks[rows, order]
    is_proven = (order < width) & (items >= 0)
    ahead = is_proven.cumsum(1)
    # With a spare column, both "before the first" and "after the last" find an empty place.
    ranks = np.hstack([ranks, np.full((len(top), 1), _LAST)])
    scores = np.hstack([np.where(top < 0, 0, scores), np.zeros((len(top), 1), np.float32)])
    before, high = ranks[rows, ahead - 1], scores[rows, ahead - 1]
    after, low = ranks[rows, ahead], scores[rows, ahead]
    is_first, is_last = ahead == 0, after == _LAST
    edge, beyond = np.where(is_first, low, high), np.where(is_first, after, before) - own
    outside = edge + _MARGIN * (abs(edge) + 1e-3) * beyond / (1 + abs(beyond))
    alone = 0.5 - 0.5 * own / (5 + abs(own))
    between = high + (low - high) * (own - before) / (after - before + 1e-9)
    scores = np.where(is_first & is_last, alone, np.where(is_first | is_last, outside, between))
    scores = np.where(is_proven, high, scores).astype(np.float32)
    if new.min(where=new >= 0, initial=2**31 - 1) <= top.max(initial=-1):
        is_first = np.zeros(items.shape, bool)
        is_first.flat[np.unique(rows << 32 | items.view(np.uint32), return_index=True)[1]] = True
        order = (~is_first).argsort(1, kind="stable")
        items, scores = np.where(is_first, items, -1)[rows, order], scores[rows, order]
    scores[items < 0] = -np.inf
    return items[:, :k], scores[:, :k]
