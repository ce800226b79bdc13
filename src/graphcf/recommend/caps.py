"""At most so many items of a list may share a value of an attribute."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from graphcf.scoring.base import Ranked
from graphcf.scoring.users import ItemSet

Further = Callable[[int, ItemSet, int], Ranked]
"""For one row of some lists: the best so many of these items, scored to follow on from it."""

_DEPTH_FACTOR, _LEAST_DEPTH = 4, 32


class Caps:
    """Goes down a list and skips each item that has a value which is used up.

    An item counts towards each of its values, and one with none is never skipped.
    """

    def __init__(self, attributes: Iterable[tuple[list[tuple[str, ...]], int]]) -> None:
        """For each attribute: every item's values, and the most items for one value."""
        numbers: dict[tuple[int, str], int] = {}
        columns, limits = zip(*attributes, strict=True)
        rows = list(zip(*columns, strict=True))
        numbered = {
            row: tuple(
                numbers.setdefault((column, value), len(numbers))
                for column, values in enumerate(row)
                for value in values
            )
            for row in dict.fromkeys(rows)
        }
        self._values = [numbered[row] for row in rows]
        self._limits = [limits[column] for column, _ in numbers]
        members = defaultdict(list)
        for item, values in enumerate(self._values):
            for value in values:
                members[value].append(item)
        self._members = {value: np.array(items) for value, items in members.items()}

    @staticmethod
    def depth(k: int) -> int:
        """How many items to rank at first. Most lists of k are filled from those."""
        return max(_DEPTH_FACTOR * k, _LEAST_DEPTH)

    def applied(
        self, lists: Ranked, k: int, depth: int, allowed: ItemSet | None, further: Further
    ) -> Ranked:
        """Up to k items of each list, which was asked to be `depth` long."""
        top, scores = lists
        shape = len(top), k
        items, values = np.full(shape, -1, np.int32), np.full(shape, -np.inf, np.float32)
        for row in range(len(top)):
            ranked, ranked_scores, asked = top[row], scores[row], depth
            counts: dict[int, int] = {}
            size, left = 0, None
            while True:
                places = self._taken(ranked, counts, k - size)
                new = slice(size, size := size + len(places))
                items[row, new], values[row, new] = ranked.take(places), ranked_scores.take(places)
                if size == k or len(ranked) < asked or ranked[-1] < 0:
                    break
                if left is None:
                    left = allowed.mask.copy() if allowed else np.ones(len(self._values), bool)
                left[ranked] = False
                for value, count in counts.items():
                    if count == self._limits[value]:
                        left[self._members[value]] = False
                if not (remaining := ItemSet(left.copy())).count:
                    break
                asked = min(_DEPTH_FACTOR * asked, remaining.count)
                (ranked,), (ranked_scores,) = further(row, remaining, asked)
        return items, values

    def _taken(self, items: np.ndarray, counts: dict[int, int], room: int) -> list[int]:
        """The places of the first `room` items that fit. They are added to `counts`."""
        places, values_of, limits = list[int](), self._values, self._limits
        for place, item in enumerate(items.tolist()):
            if item < 0 or len(places) == room:
                break
            for value in (values := values_of[item]):
                if counts.get(value) == limits[value]:
                    break
            else:
                places.append(place)
                for value in values:
                    counts[value] = counts.get(value, 0) + 1
        return places
