"""A log as the arrays and facts of a model file, and the checks on them when it is read."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphcf.core.tensorfile import pick_group
from graphcf.data.catalog import Catalog
from graphcf.data.events import COLUMN_TYPES, Events
from graphcf.data.histories import Histories
from graphcf.data.ids import IdMap
from graphcf.data.interactions import Interactions
from graphcf.data.numbering import PairedFirst
from graphcf.data.pairs import Pairs

Arrays = Mapping[str, np.ndarray]

_PAIR_DETAILS = "weights", "times", "repeats"
_EXCLUSIONS = "avoided", "excluded"


def to_arrays(
    data: Interactions, histories: bool = False
) -> tuple[dict[str, Arrays], dict[str, Any]]:
    """Groups of arrays, and JSON-able facts. `histories` spares a load the sorting of events."""
    log = data.log
    groups: dict[str, Arrays] = {
        "users": data.all_users.to_arrays(),
        "items": data.all_items.to_arrays(),
        "history": _pair_arrays(data.pairs),
        "events": {} if log is None else log.columns(),
        "catalog": {} if data.catalog is None else data.catalog.to_arrays(),
    }
    if histories and log is not None:
        groups["histories"] = {n: a for n, a in data.histories._asdict().items() if a is not None}
    if log is not None and (log.avoided is not None or log.targets):
        groups |= dict(zip(_EXCLUSIONS, map(_pair_arrays, data.exclusions), strict=True))
    meta = {
        "weights_requested": data.weights_requested,
        "rated": data.rated,
        "rules": data.rules,
        "crawlers": data.crawlers,
        "event_types": data.type_names,
        "targets": data.targets,
        "ordered": log is not None and log.ordered,
    }
    return groups, meta


def from_arrays(tensors: Arrays, meta: Mapping[str, Any]) -> Interactions:
    """Raises ValueError, TypeError or KeyError for what `to_arrays` cannot have written."""
    (users, all_users), (items, all_items) = (
        _ids(pick_group(tensors, side)) for side in ("users", "items")
    )
    pairs = _pairs(pick_group(tensors, "history"), len(users), len(items))
    _require(len(pairs) and np.diff(pairs.indptr).all(), "its history's offsets are out of order")
    stored = pick_group(tensors, "catalog")
    catalog = Catalog.from_arrays(stored) if stored else None
    _require(not stored or len(catalog or ()) == len(all_items), "its catalogue does not fit")
    stored = pick_group(tensors, "events")
    log = _events(stored, meta, len(all_users), len(all_items)) if stored else None
    avoids = log is not None and log.avoided is not None
    _require(avoids or all_users is users, "it has users without events")
    data = Interactions(
        users,
        items,
        pairs,
        all_users,
        all_items,
        catalog,
        weights_requested=bool(meta["weights_requested"]),
        rated=bool(meta["rated"]),
        log=log,
        rules=dict(meta.get("rules", {})),
        crawlers=tuple(map(str, meta.get("crawlers", ()))),
    )
    if stored := pick_group(tensors, "histories"):
        vars(data)["histories"] = _histories(stored, data)
    if (
        avoids or data.targets
    ):  # mapped, so that no process has to derive them from all of the events
        vars(data)["exclusions"] = tuple(
            _pairs(pick_group(tensors, name), len(all_users), len(items)) for name in _EXCLUSIONS
        )
    return data


def _pair_arrays(pairs: Pairs) -> Arrays:
    names = "indptr", "indices", *_PAIR_DETAILS
    return {name: array for name in names if (array := getattr(pairs, name)) is not None}


def _ids(arrays: dict[str, np.ndarray]) -> tuple[IdMap, IdMap]:
    """Those that have pairs, and all."""
    is_paired, ids = arrays.pop("is_paired", None), IdMap.from_arrays(arrays)
    if is_paired is None:
        return ids, ids
    _require((is_paired.dtype, is_paired.shape) == (bool, (len(ids),)), "its ids do not fit")
    return ids.select(is_paired), PairedFirst(ids, is_paired)


def _pairs(arrays: Arrays, n_users: int, n_items: int) -> Pairs:
    """These checks keep a crafted file from reaching a kernel."""
    indptr, indices = arrays["indptr"], arrays["indices"]
    details = {name: arrays[name] for name in _PAIR_DETAILS if name in arrays}
    _require(
        (indptr.dtype, indptr.shape) == (np.int64, (n_users + 1,)),
        "its history's indptr have the wrong type or shape",
    )
    _check_columns({"items": indices} | details, "history")
    _require(
        indptr[0] == 0 and indptr[-1] == len(indices) and (indptr[1:] >= indptr[:-1]).all(),
        "its history's offsets are out of order",
    )
    _require(_all_below(indices, n_items), "its history has an item out of range")
    rises = np.ones(len(indices) + 1, bool)
    np.greater(indices[1:], indices[:-1], out=rises[1:-1])
    rises[indptr] = True  # a new user starts again
    _require(rises.all(), "its history's items are out of order")
    weights = details.get("weights")
    _require(weights is None or 0 < weights.min() <= weights.max() < np.inf, "it has a bad weight")
    return Pairs(indptr, indices, n_items, **details)


def _events(arrays: Arrays, meta: Mapping[str, Any], n_users: int, n_items: int) -> Events:
    columns: Any = {name: arrays[name] for name in COLUMN_TYPES if name in arrays}
    _check_columns(columns, "log")
    names, targets = (tuple(map(str, meta.get(name, ()))) for name in ("event_types", "targets"))
    rated, ordered = bool(meta["rated"]), bool(meta["ordered"])
    events = Events(**columns, type_names=names, targets=targets, rated=rated, ordered=ordered)
    limits = {"users": n_users, "items": n_items, "types": len(names), "updates": len(events) + 1}
    for name, limit in limits.items():
        _require(name not in columns or _all_below(columns[name], limit), f"its {name} do not fit")
    return events


def _histories(arrays: Arrays, data: Interactions) -> Histories:
    histories = Histories(**arrays)
    indptr, items, steps, _, types, origins = histories
    _check_columns({name: column for name, column in arrays.items() if name != "indptr"}, "order")
    _require(
        (indptr.dtype, indptr.shape) == (np.int64, data.pairs.indptr.shape)
        and (indptr[0], indptr[-1]) == (0, len(items))
        and histories.sizes.min() > 0
        and _all_below(items, len(data.items))
        and (steps is None or _all_below(steps, len(items)))
        and (types is None or _all_below(types, len(data.type_names)))
        and origins is None,
        "its order of events does not fit its pairs",
    )
    return histories


def _check_columns(columns: Arrays, owner: str) -> None:
    for name, column in columns.items():
        _require(
            (column.dtype, column.shape)
            == (COLUMN_TYPES.get(name, np.int32), (columns["items"].size,)),
            f"its {owner}'s {name} have the wrong type or shape",
        )
    repeats = columns.get("repeats")
    _require(repeats is None or repeats.min(initial=0) >= 0, f"its {owner} has a negative count")


def _all_below(numbers: np.ndarray, limit: int) -> bool:
    """And none negative."""
    return not len(numbers) or int(numbers.view(f"u{numbers.itemsize}").max()) < limit


def _require(condition: object, cause: str) -> None:
    if not condition:
        raise ValueError(cause)
