"""Adding later events to the interactions that a model was trained on."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphcf.core.errors import DataError
from graphcf.data.catalog import Catalog
from graphcf.data.ids import PLAIN_INTEGER, IdMap
from graphcf.data.interactions import Interactions
from graphcf.data.pairs import Events


def joined(old: Interactions, new: Interactions) -> Interactions:
    """With times, an event no later than its pair's latest in `old` is taken to be in it."""
    users, old_users, new_users = _union(old.users, new.users)
    items, old_items, new_items = _union(old.items, new.items)
    before, after = old.events(), new.events()
    if before.times is not None:
        if after.times is None:
            raise DataError(
                "The model's data has times, and the new data has none. Name them with --time-col."
            )
        known = old.users.translate(new.users)[after.users], old.items.translate(new.items)
        places = old.pairs.find(known[0], known[1][after.items])
        assert old.pairs.times is not None
        after = after.select((places < 0) | (after.times > old.pairs.times[places]))
    weights = times = None
    if before.weights is not None and after.weights is not None and old.rated == new.rated:
        weights = np.concatenate([before.weights, after.weights])
    elif before.weights is not None and old.weights_requested:
        raise DataError(
            f"The model is weighted by {'ratings' if old.rated else 'counts'}, and the new data "
            "has none. Name their column with --weight-col."
        )
    elif before.weights is not None:
        weights = np.append(before.weights, np.full(len(after), np.median(before.weights)))
    if before.times is not None and after.times is not None:
        times = np.concatenate([before.times, after.times])
    events = Events(
        np.concatenate([old_users[before.users], new_users[after.users]]),
        np.concatenate([old_items[before.items], new_items[after.items]]),
        weights,
        times,
        old.rated,
        np.concatenate(
            [
                np.zeros(len(e), np.int32) if e.repeats is None else e.repeats
                for e in (before, after)
            ]
        ),
    )
    catalog = _catalog(len(items), (old.catalog, old_items), (new.catalog, new_items))
    return Interactions.from_events(
        users, items, events, catalog=catalog, weights_requested=old.weights_requested
    )


def _union(old: IdMap, new: IdMap) -> tuple[IdMap, np.ndarray, np.ndarray]:
    """Both sets of ids, spelt as `old` has them, and each side's indices in that."""
    places = old.translate(new)
    (added,) = (places < 0).nonzero()
    kept: list[Any] = old.decode(np.arange(len(old)))
    texts = list(map(str, [*kept, *new.decode(added)]))
    integers = isinstance(kept[0], int) and all(map(PLAIN_INTEGER.fullmatch, texts[len(old) :]))
    union, indices = IdMap.factorize(texts, integers=integers)
    places[added] = len(old) + np.arange(len(added))
    return union, indices[: len(old)], indices[places]


def _catalog(size: int, *sources: tuple[Catalog | None, np.ndarray]) -> Catalog | None:
    """A later source's cell wins, unless it is empty."""
    columns: dict[str | None, np.ndarray] = {}
    for catalog, places in sources:
        if catalog is None:
            continue
        everyone = np.arange(len(places))
        for name in None, *catalog.attributes:
            cells = catalog.names(everyone) if name is None else catalog.values(name, everyone)
            values = np.array(cells, dtype=object)
            filled = values != ""
            columns.setdefault(name, np.full(size, "", object))[places[filled]] = values[filled]
    if not columns:
        return None
    attributes = {name: cells.tolist() for name, cells in columns.items() if name is not None}
    return Catalog.from_columns(columns[None].tolist(), attributes)
