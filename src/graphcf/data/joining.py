"""Adding later events to the log that a model was trained on, so that each counts once."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from graphcf.core.errors import DataError
from graphcf.data.catalog import Catalog
from graphcf.data.events import Events
from graphcf.data.ids import IdMap
from graphcf.data.interactions import Interactions
from graphcf.data.numbering import present, union

_MOST_TYPES = 256


def joined(old: Interactions, new: Interactions) -> tuple[Interactions, int]:
    """The log with the events of `new` that it lacked, and how many those were.

    Its report says what was left out of the whole: crawlers are told beside everyone else.
    """
    new = new.unscreened or new
    users, old_users, new_users = union(old.all_users, new.all_users)
    items, old_items, new_items = union(old.all_items, new.all_items)
    before, after, counts = old.events(), new.events(), _unseen_counts(old, new)
    after = after if after.repeats is None else replace(after, repeats=counts - 1)
    after = after.select(counts > 0)
    listed = np.zeros(len(items), bool)
    for data, places in (old, old_items), (new, new_items):
        listed[places[~present(data.events().items, len(places))]] = True
    before = replace(before, users=old_users[before.users], items=old_items[before.items])
    after = replace(after, users=new_users[after.users], items=new_items[after.items])
    catalog = None
    if old.catalog is not None or new.catalog is not None:
        new_items = np.where(_described(new), new_items, -1)
        catalog = Catalog.overlay(len(items), (old.catalog, old_items), (new.catalog, new_items))
    # Otherwise the next update would drop the events that this one was told to keep.
    rules = {**old.rules, "keep_crawlers": True} if new.rules.get("keep_crawlers") else old.rules
    both = Interactions.from_events(
        users,
        items,
        Events.concatenate(_with_same_columns(before, after, old.weights_requested)),
        catalog=catalog,
        listed=listed,
        weights_requested=old.weights_requested,
        rules=rules,
        crawlers=old.crawlers,
        mode=old.mode if new.mode is None else new.mode & (0o777 if old.mode is None else old.mode),
    ).screened(bool(rules.get("keep_crawlers")))
    by_crawlers = np.isin(after.users, users.encode(both.crawlers if both.unscreened else ()))
    return both, int(after.counts()[~by_crawlers].sum())


def with_later_catalog(old: Interactions, new: Interactions) -> Interactions:
    """`old` with whatever catalogue `new` was read with. Names from its events change nothing."""
    if new.catalog is None or not (
        new.catalog.is_descriptive or len(new.all_items) > len(new.items)
    ):
        return old
    (rows,) = _described(new).nonzero()
    ids, places = IdMap.factorize(list(map(str, new.all_items.decode(rows))))
    return old.with_catalog(ids, new.catalog.take(rows[places.argsort()]))


def _described(data: Interactions) -> np.ndarray:
    """The items whose rows count. An item that a catalogue did not list must keep its cells."""
    if data.catalog is not None and data.catalog.is_descriptive:
        return data.catalog.has_attributes()
    return np.ones(len(data.all_items), bool)


def unseen_events(known: Interactions, new: Interactions) -> np.ndarray:
    """Which of `new.events()` are not in `known`."""
    return _unseen_counts(known, new) > 0


def _unseen_counts(known: Interactions, new: Interactions) -> np.ndarray:
    """For each entry of `new.events()`, how many of its events `known` lacks.

    With times, events are equal if their user, item, time and type are. Without, a repeat looks
    just like an event that is given twice. Those count as seen only where `new` holds the whole of
    the first log, or of an earlier update.
    """
    before, after = known.events(), new.events()
    users = known.all_users.translate(new.all_users)[after.users]
    items = known.all_items.translate(new.all_items)[after.items]
    (places,) = ((users >= 0) & (items >= 0)).nonzero()
    unseen = after.counts()
    if not len(places):
        return unseen
    after = replace(after, users=users, items=items).select(places)
    timed = before.times is not None and after.times is not None
    updates = np.zeros(len(before), np.int32) if before.updates is None else before.updates
    sizes = np.bincount(updates)
    near = present(after.users, len(known.all_users))[before.users]
    near &= present(after.items, len(known.all_items))[before.items]
    before, updates = before.select(near), updates[near]
    old_groups, new_groups, n_groups = _equal_events(before, after, timed)
    old_counts, new_counts = before.counts(), after.counts()
    offered = np.bincount(new_groups, new_counts, n_groups)
    if timed:
        seen = np.bincount(old_groups, old_counts, n_groups)
    else:
        seen = np.zeros_like(offered)
        for update in (np.bincount(updates, minlength=len(sizes)) == sizes).nonzero()[0]:
            groups, inverse = np.unique(old_groups[updates == update], return_inverse=True)
            wanted = seen[groups] + np.bincount(inverse, old_counts[updates == update])
            if (wanted <= offered[groups]).all():
                seen[groups] = wanted
    order = np.argsort(new_groups, kind="stable")
    nth = new_counts[order].cumsum() - (offered.cumsum() - offered)[new_groups[order]]
    unseen[places[order]] = np.clip(nth - seen[new_groups[order]], 0, new_counts[order])
    return unseen


def _equal_events(before: Events, after: Events, timed: bool) -> tuple[np.ndarray, np.ndarray, int]:
    """A number for each event of both, equal for equal events; and how many numbers there are."""
    keys = np.concatenate([before.pair_keys(), after.pair_keys()])
    columns = [keys, np.concatenate([_filled(each, "avoided", False) for each in (before, after)])]
    if before.types is not None and after.types is not None:
        columns.append(np.concatenate([before.types, _retyped(after, before.type_names)[0]]))
    details = [each.times if timed else each.weights for each in (before, after)]
    if details[0] is not None and details[1] is not None:
        detail = np.concatenate([details[0], details[1]])
        if before.repeats is not None and len(merged := before.repeats.nonzero()[0]):
            # An entry of merged events has only their latest time, so it matches any up to that.
            merged = merged[keys[merged].argsort()]
            entry = merged.take(keys[merged].searchsorted(keys), mode="clip")
            covered = (keys[entry] == keys) & ((detail <= detail[entry]) | (not timed))
            detail = np.where(covered, detail[entry], detail)
        columns.append(detail)
    order = np.lexsort(columns[::-1])
    differs = np.any([each[order[1:]] != each[order[:-1]] for each in columns], axis=0)
    groups = np.zeros(len(order), np.int64)
    groups[order[1:]] = differs.cumsum()
    return groups[: len(before)], groups[len(before) :], int(differs.sum()) + 1


def _with_same_columns(before: Events, after: Events, weighted: bool) -> list[Events]:
    """The model's times and weights set the form. Other columns may begin with any update."""
    if before.times is None:
        updates = _filled(before, "updates", np.int32(0))
        this = np.full(len(after), updates.max() + 1, np.int32)
        before, after = replace(before, updates=updates), replace(after, times=None, updates=this)
    elif after.times is None:
        raise DataError(
            "The model's data has times, and the new data has none. Name them with --time-col."
        )
    if before.weights is None:
        after = replace(after, weights=None)
    elif after.weights is None or before.rated != after.rated:
        if weighted:
            raise DataError(
                f"The model is weighted by {'ratings' if before.rated else 'counts'}, and the new "
                "data has none. Name their column with --weight-col."
            )
        typical = np.median(before.weights[before.weights > 0])
        after = replace(after, weights=np.full(len(after), typical, np.float32))
    if before.targets and after.types is None:  # as in a request, they are what lists predict
        after = replace(after, types=np.zeros(len(after), np.uint8), type_names=before.targets[:1])
    if before.types is not None or after.types is not None:
        old_types, names = _retyped(before, before.type_names)
        new_types, names = _retyped(after, names)
        if len(names) > _MOST_TYPES:
            raise DataError(f"There are over {_MOST_TYPES} types of event. Check --event-col.")
        before = replace(before, types=old_types.astype(np.uint8), type_names=names)
        after = replace(after, types=new_types.astype(np.uint8))
    if before.baskets is not None and after.baskets is not None:
        shifted = after.baskets + before.baskets.max() + 1
        after = replace(after, baskets=np.where(after.baskets < 0, after.baskets, shifted))
    halves = [before, after]
    for name, blank in ("repeats", np.int32(0)), ("avoided", False), ("baskets", np.int32(-1)):
        if any(name in each.columns() for each in halves):
            halves = [replace(each, **{name: _filled(each, name, blank)}) for each in halves]  # type: ignore[arg-type]
    return halves


def _retyped(events: Events, names: tuple[str, ...]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each event's place in `names`, and those with the ones that they lacked."""
    own = ("",) if events.types is None else events.type_names
    spellings = {name.casefold(): name for name in (*own, *names)}
    own = tuple(spellings[name.casefold()] if name not in names else name for name in own)
    names = tuple(dict.fromkeys(names + own))
    return np.array(list(map(names.index, own)))[_filled(events, "types", 0)], names


def _filled(events: Events, name: str, blank: object) -> np.ndarray:
    column = getattr(events, name)
    return np.full(len(events), blank) if column is None else column
