"""What a log said, row by row."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

NO_TIME = np.iinfo(np.int64).min
"""The time of an event whose cell was blank."""

_CART = re.compile("(?i)cart|basket|bag|wish")

COLUMN_TYPES = {
    "users": np.int32,
    "items": np.int32,
    "weights": np.float32,
    "times": np.int64,
    "repeats": np.int32,
    "avoided": np.bool_,
    "types": np.uint8,
    "baskets": np.int32,
    "updates": np.int32,
}


@dataclass(frozen=True, eq=False)
class Events:
    """One entry for each row of a log, in the log's order. A column that it lacks is None."""

    users: np.ndarray
    items: np.ndarray
    weights: np.ndarray | None = None
    times: np.ndarray | None = None
    """Microseconds since 1970 (UTC) as the log gave them, stray ones too."""
    rated: bool = False
    """The weights are ratings, which average over a pair's events. Counts add up."""
    repeats: np.ndarray | None = None
    """How many earlier events of its pair have been merged into each entry."""
    avoided: np.ndarray | None = None
    """Which events count against their item: low ratings, dislikes and the like."""
    types: np.ndarray | None = None
    """Each event's place in `type_names`."""
    type_names: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    """The types to predict, such as purchases. With none, all are."""
    baskets: np.ndarray | None = None
    """A user's events with one number are a basket. -1 is none."""
    ordered: bool = False
    """There are no times, but each user's events are oldest first."""
    updates: np.ndarray | None = None
    """Without times: the update that brought each event, or 0 for the first log."""

    def __len__(self) -> int:
        return len(self.users)

    def columns(self) -> dict[str, Any]:
        """The arrays that it has, by name."""
        return {name: array for name in COLUMN_TYPES if (array := getattr(self, name)) is not None}

    def select(self, keep: np.ndarray | slice) -> Events:
        return replace(self, **{name: array[keep] for name, array in self.columns().items()})

    @staticmethod
    def concatenate(parts: Sequence[Events]) -> Events:
        """Events with the same columns and numbering, end to end."""
        columns = [part.columns() for part in parts]
        joined: Any = {n: np.concatenate([each[n] for each in columns]) for n in columns[0]}
        return replace(parts[0], **joined)

    def pair_keys(self) -> np.ndarray:
        """One 64-bit number for each event, equal for events of one user and item."""
        return self.users.astype(np.int64) << 32 | self.items

    def counts(self) -> np.ndarray:
        """How many events each entry stands for."""
        return np.ones(len(self), np.int32) if self.repeats is None else 1 + self.repeats

    def liked(self) -> Events:
        """Those to learn from. An avoided event cancels its pair's likings up to that moment."""
        if self.avoided is None or not self.avoided.any():
            return self
        moments = self.updates if self.times is None else self.times
        if moments is None:
            moments = np.arange(len(self)) if self.ordered else np.zeros(len(self), np.int64)
        keys = self.pair_keys()
        avoided_keys, groups = np.unique(keys[self.avoided], return_inverse=True)
        last_avoided = np.full(len(avoided_keys), NO_TIME)
        np.maximum.at(last_avoided, groups, moments[self.avoided])
        at = avoided_keys.searchsorted(keys).clip(max=len(avoided_keys) - 1)
        kept = (avoided_keys[at] != keys) | (moments > last_avoided[at])
        if self.types is not None and self.targets:
            # A shop empties the cart after a purchase, which takes nothing back.
            of_carts = np.array([bool(_CART.search(name)) for name in self.type_names])[self.types]
            is_target = np.isin(self.type_names, self.targets)[self.types] & ~self.avoided
            kept |= is_target & ~np.isin(keys, keys[self.avoided & ~of_carts])
        return self.select(kept)


def format_time(microseconds: int | np.integer) -> str:
    return str(np.datetime64(int(microseconds), "us")).removesuffix(".000000").replace("T", " ")
