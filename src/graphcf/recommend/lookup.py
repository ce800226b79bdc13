"""From a request in the caller's own ids to the model's users, and the events that they bring."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import numpy as np

from graphcf.core.errors import DataError
from graphcf.data.events import NO_TIME
from graphcf.data.histories import CART, FRESH
from graphcf.data.ids import IdMap
from graphcf.data.interactions import Interactions
from graphcf.data.pairs import Pairs
from graphcf.data.splits import to_microseconds
from graphcf.recommend.pipeline import Pipeline
from graphcf.recommend.request import ANONYMOUS, Event, Request
from graphcf.scoring.users import UserBatch, fresh_events, usual_type

_AVOIDED, _IGNORED = -1, -2


def find_users(
    pipeline: Pipeline, request: Request
) -> tuple[UserBatch, list[Any] | None, list[Any]]:
    """The request's users, their ids for the rows unless it is everyone, and unknown items."""
    data = pipeline.data
    if request.users is None:
        return UserBatch(data, np.arange(len(data.all_users), dtype=np.int32)), None, []
    rows, labels = _rows_and_labels(data.all_users, request.users)
    users, unknown = UserBatch(data, rows), list[Any]()
    if request.history is not None or request.cart is not None:
        users, unknown = _with_events(data, pipeline.items, rows, request)
    if request.candidates is not None:
        missing = (pipeline.items.encode(request.candidates) < 0).nonzero()[0]
        unknown += [request.candidates[at] for at in missing]
    return users, labels, unknown


def _with_events(
    data: Interactions, known: IdMap, rows: np.ndarray, request: Request
) -> tuple[UserBatch, list[Any]]:
    nothing: list[list[Any]] = [[]] * len(rows)
    both = list(zip(request.history or nothing, request.cart or nothing, strict=True))
    ids = [entry for history, cart in both for entry in history + cart]
    origins = np.array([o for h, cart in both for o in [FRESH] * len(h) + [CART] * len(cart)], "u1")
    indptr = np.array([0, *accumulate(len(history) + len(cart) for history, cart in both)])
    types = times = barred = None
    if any(history and isinstance(history[0], Event) for history, _ in both):
        events = [entry if isinstance(entry, Event) else Event(entry) for entry in ids]
        numbers = {name: _type_number(data, name) for name in {each.event for each in events}}
        ids, types = [each.item for each in events], np.array([numbers[e.event] for e in events])
        times = np.array([NO_TIME if e.time is None else to_microseconds(e.time) for e in events])
    items = known.encode(ids)
    unknown, kept = [ids[at] for at in (items < 0).nonzero()[0]], (items >= 0).nonzero()[0]
    if types is not None and times is not None:
        owners = np.arange(len(rows)).repeat(np.diff(indptr))
        keys = (owners << 32 | items)[kept[types[kept] == _AVOIDED]]
        barred = Pairs.from_keys(np.unique(keys), len(rows), len(known))
        kept = kept[(types[kept] >= 0) & (barred.find(owners[kept], items[kept]) < 0)]
        indptr = kept.searchsorted(indptr)
        # An event without a time is of this moment, so it comes after those that have one.
        moments = np.where(times == NO_TIME, np.iinfo(np.int64).max, times)
        kept = kept[np.lexsort((moments[kept], owners[kept]))]
        types, times = types[kept].astype(np.uint8) if data.type_names else None, times[kept]
    else:
        indptr = kept.searchsorted(indptr)
    fresh = fresh_events(data, indptr, items[kept], origins[kept], types, times)
    return UserBatch(data, rows, fresh, barred), unknown


def _type_number(data: Interactions, name: Any) -> int:
    """A type's place among the model's, or what becomes of an event that is no liking."""
    from graphcf.io.columns.meanings import Meaning, is_named, meaning

    if name is None:
        return usual_type(data)
    said = meaning(name := str(name))
    if said == Meaning.AVOIDED or is_named(name, data.rules.get("avoid", ())):
        return _AVOIDED
    if said != Meaning.LIKED and not is_named(name, data.targets):
        return _IGNORED
    known = [at for at, own in enumerate(data.type_names) if is_named(own, [name])]
    if data.type_names and not known:
        raise DataError(
            f"The model has no events of the type {name!r:.60}. "
            f"Choose from {', '.join(map(repr, data.type_names)):.400}, or leave the type out."
        )
    return known[0] if known else 0


def _rows_and_labels(users: IdMap, ids: list[Any]) -> tuple[np.ndarray, list[Any]]:
    """Their rows, and their ids as the model spells them, or else as given."""
    if len(ids) == 1 and ids[0] == ANONYMOUS:
        return np.array([-1], np.int32), ids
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
