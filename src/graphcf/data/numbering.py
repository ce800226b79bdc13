"""Numbering a log's ids, so that those which models learn from come first."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from graphcf.data.ids import PLAIN_INTEGER, IdMap


class PairedFirst(IdMap):
    """Sorted ids, renumbered: first those that are true in `is_paired`, and then the others."""

    def __init__(self, ids: IdMap, is_paired: np.ndarray) -> None:
        self.ids, self.is_paired = ids, is_paired
        self.order = np.argsort(~is_paired, kind="stable").astype(np.int32)
        self._numbers = np.full(len(ids) + 1, -1, np.int32)  # the last place takes unknown ids
        self._numbers[self.order] = np.arange(len(ids))

    def __len__(self) -> int:
        return len(self.ids)

    def encode(self, ids: Iterable[Any]) -> np.ndarray:
        return self._numbers[self.ids.encode(ids)]

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.ids.to_arrays() | {"is_paired": self.is_paired}

    def _decode(self, indices: np.ndarray) -> list[Any]:
        return self.ids.decode(self.order[indices])


class Numbering(NamedTuple):
    """Some of the ids of an old map, with new numbers."""

    paired: IdMap
    all: IdMap
    numbers: np.ndarray | None
    """For each old index, the new one or -1. None if they are the same."""

    @classmethod
    def of(cls, old: IdMap, is_paired: np.ndarray, is_kept: np.ndarray) -> Numbering:
        order = None
        if isinstance(old, PairedFirst):
            order, back, old = old.order, old.order.argsort(), old.ids
            is_paired, is_kept = is_paired[back], is_kept[back]
        elif is_paired.all():
            return cls(old, old, None)
        paired = everything = old.select(is_paired)
        numbers = np.where(is_paired, is_paired.cumsum(dtype=np.int32) - 1, np.int32(-1))
        if (others := is_kept & ~is_paired).any():
            everything = PairedFirst(old.select(is_kept), is_paired[is_kept])
            numbers[others] = np.arange(len(paired), len(everything))
        return cls(paired, everything, numbers if order is None else numbers[order])

    def of_old(self, indices: np.ndarray) -> np.ndarray:
        return indices if self.numbers is None else self.numbers[indices]

    def old_indices(self) -> np.ndarray:
        """For each new number, the old one."""
        if self.numbers is None:
            return np.arange(len(self.all), dtype=np.int32)
        return self.numbers.argsort()[len(self.numbers) - len(self.all) :].astype(np.int32)


def present(indices: np.ndarray, size: int) -> np.ndarray:
    """Which of the numbers below `size` occur."""
    found = np.zeros(size, dtype=bool)
    found[indices] = True
    return found


def union(
    old: IdMap, new: IdMap, keep_integers: bool = False
) -> tuple[IdMap, np.ndarray, np.ndarray]:
    """Both sets of ids in sorted order, spelt as `old` has them, and each side's indices in that.

    One new id that is text turns integers into text. With `keep_integers` it gets -1 instead.
    """
    places = old.translate(new)
    (added,) = (places < 0).nonzero()
    if not len(added) and not isinstance(old, PairedFirst):
        return old, np.arange(len(old), dtype=np.int32), places
    kept = old.decode(np.arange(len(old)))
    texts = list(map(str, new.decode(added)))
    if integers := bool(kept) and isinstance(kept[0], int):
        is_integer = np.array([bool(PLAIN_INTEGER.fullmatch(text)) for text in texts], bool)
        if keep_integers:
            added, texts = added[is_integer], np.array(texts, object)[is_integer].tolist()
        integers = keep_integers or bool(is_integer.all())
    both, indices = IdMap.factorize([*map(str, kept), *texts], integers=integers)
    places[added] = len(old) + np.arange(len(added))
    return both, indices[: len(old)], np.where(places < 0, places, indices[places])
