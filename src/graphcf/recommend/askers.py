"""Whom a request is for, translated from their own ids."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from graphcf.core.errors import DataError
from graphcf.data.ids import IdMap
from graphcf.data.interactions import Interactions
from graphcf.recommend.arguments import id_list

ANONYMOUS = ""  # no id is empty


class UserBatch(NamedTuple):
    rows: np.ndarray
    """Each user's index, or -1."""
    labels: list[Any] | None = None
    """Their ids as the model spells them, or else as given. None if all are the model's."""
    baskets: list[np.ndarray] | None = None
    """The known items that each of them brought."""
    strays: list[list[Any]] | None = None
    """The unknown ones."""

    @classmethod
    def find(cls, data: Interactions, users: Any, history: Any) -> UserBatch:
        """With neither users nor a history, it is for every user."""
        if history is None:
            if users is None:
                return cls(np.arange(len(data.users), dtype=np.int32))
            return cls(*_find_users(data.users, id_list(users)))
        if isinstance(history, Mapping):
            ids = id_list(list(history) if users is None else users)
            given = [history.get(one, ()) for one in ids]
            if strangers := history.keys() - set(ids):
                raise DataError(
                    f"There is a history for {strangers.pop()!r:.60}, who is not among the users. "
                    "Spell the ids alike, or leave the users out."
                )
        elif len(ids := id_list(ANONYMOUS if users is None else users)) == 1:
            given = [history]
        else:
            raise DataError(
                f"One history was given for {len(ids):,} users. Map each user to their own items."
            )
        baskets, strays = [], []
        for items in map(id_list, given):
            indices = data.items.encode(items)
            baskets.append(indices[indices >= 0])
            strays.append([items[at] for at in (indices < 0).nonzero()[0]])
        return cls(*_find_users(data.users, ids), baskets, strays)

    def part(self, some: slice) -> UserBatch:
        parts: list[Any] = [None if each is None else each[some] for each in self]
        return UserBatch(*parts)

    def unknown_items(self) -> Iterator[Any]:
        return (item for items in self.strays or () for item in items)


def _find_users(users: IdMap, ids: list[Any]) -> tuple[np.ndarray, list[Any]]:
    if len(ids) == 1 and (row := users.index(ids[0])) >= 0:
        rows = np.array([row], np.int32)
        return rows, users.decode(rows)
    rows = users.encode(ids)
    labels = users.decode(np.maximum(rows, 0))
    if unknown := (rows < 0).nonzero()[0].tolist():
        # A column holds one type, so integers turn to text beside an id that is text.
        as_integers = isinstance(labels[0], int) and all(
            isinstance(ids[at], int | np.integer) and -(2**63) <= ids[at] < 2**63 for at in unknown
        )
        for at in unknown:
            labels[at] = ids[at]
        labels = list(map(int if as_integers else str, labels))
    return rows, labels
