"""At most so many items of a list may share a value of an attribute."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from graphcf.core.hot_loops import compiled_when_hot
from graphcf.data.pairs import Pairs
from graphcf.scoring.base import Ranked
from graphcf.scoring.users import ItemSet

Further = Callable[[int, ItemSet, int], Ranked]
"""For one row of some lists: the best so many of these items, scored to follow on from it."""

_FIRST_DEPTH, _LEAST_DEPTH, _GROWTH = 3, 16, 4


class Caps:
    """Goes down a list and skips each item that has a value which is used up.

    An item counts towards each of its values, and one with none is never skipped.
    """

    def __init__(self, attributes: Sequence[tuple[Pairs, int]]) -> None:
        """For each attribute: its values × items, and the most items for one value."""
        sizes = np.concatenate([np.diff(pairs.indptr) for pairs, _ in attributes])
        items, size = np.concatenate([p.indices for p, _ in attributes]), attributes[0][0].n_items
        members = Pairs(np.append(0, sizes.cumsum()), items, size)
        keys = np.sort(items.astype(np.int64) << 32 | members.user_indices())
        values = Pairs.from_keys(keys, size, len(sizes))
        limits = np.concatenate([np.full(p.n_users, most, np.int32) for p, most in attributes])
        self._values, self._members = (values.indptr, values.indices, limits), members

    @staticmethod
    def depth(k: int) -> int:
        """How many items to rank at first. Most lists of k are filled from those."""
        return max(_FIRST_DEPTH * k, _LEAST_DEPTH)

    def applied(
        self, lists: Ranked, k: int, depth: int, allowed: ItemSet | None, further: Further
    ) -> Ranked:
        """Up to k items of each list, which was asked to be `depth` long."""
        items, scores, short = _taken(*lists, k, depth, *self._values)
        for row in short.tolist():
            left = allowed.mask if allowed else np.ones(self._members.n_items, bool)
            asked, goes_on = depth, True
            while goes_on:
                own, left = items[row][items[row] >= 0], left.copy()
                _close(own, *self._values, self._members.indptr, self._members.indices, left)
                if not (remaining := ItemSet(left)).count:
                    break
                top, values = further(
                    row, remaining, asked := min(_GROWTH * asked, remaining.count)
                )
                top = np.concatenate([own[None], top], 1)
                values = np.concatenate([scores[row : row + 1, : len(own)], values], 1)
                found = _taken(top, values, k, len(own) + asked, *self._values)
                items[row], scores[row], goes_on = found[0][0], found[1][0], len(found[2]) > 0
        return items, scores


def warm_caps() -> None:
    """Load the kernels, so that a server's first capped list does not wait for them."""
    lists = np.zeros((1, 1), np.int32), np.zeros((1, 1), np.float32)
    caps = Caps([(Pairs.from_keys(np.zeros(1, np.int64), 1, 1), 1)])
    caps.applied(lists, 2, 1, None, lambda *_: lists)


def _steps(items: ndarray, *_: Any) -> int:
    return 4 * items.size


@compiled_when_hot(_steps)
def _taken(
    top: ndarray, scores: ndarray, k: int, depth: int,
    indptr: ndarray, values: ndarray, limits: ndarray,
) -> tuple[ndarray, ndarray, ndarray]:  # fmt: skip
    """Each row's first k items that fit, and the rows that have fewer but could go on."""
    items, kept = np.full((len(top), k), -1, np.int32), np.full((len(top), k), -np.inf, np.float32)
    counts, is_short = np.zeros(len(limits), np.int32), np.zeros(len(top), np.bool_)
    for row in range(len(top)):
        size = place = 0
        while size < k and place < top.shape[1] and top[row, place] >= 0:
            item, fits = top[row, place], True
            for entry in range(indptr[item], indptr[item + 1]):
                fits = fits and counts[values[entry]] < limits[values[entry]]
            if fits:
                items[row, size], kept[row, size], size = item, scores[row, place], size + 1
                for entry in range(indptr[item], indptr[item + 1]):
                    counts[values[entry]] += 1
            place += 1
        is_short[row] = size < k and place >= depth
        for item in items[row, :size]:
            for entry in range(indptr[item], indptr[item + 1]):
                counts[values[entry]] = 0
    return items, kept, is_short.nonzero()[0]


@compiled_when_hot(_steps)
def _close(
    items: ndarray, indptr: ndarray, values: ndarray, limits: ndarray,
    starts: ndarray, members: ndarray, out: ndarray,
) -> None:  # fmt: skip
    """Make `out` false for the items of a list, and for those that cannot join it."""
    counts = np.zeros(len(limits), np.int32)
    for item in items:
        out[item] = False
        for value in values[indptr[item] : indptr[item + 1]]:
            counts[value] += 1
            if counts[value] == limits[value]:
                out[members[starts[value] : starts[value + 1]]] = False
