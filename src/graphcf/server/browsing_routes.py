"""What the model holds: its size, catalogue, users and histories.

A function's docstring is its description in OpenAPI.
"""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from graphcf.core.errors import UnknownIdError
from graphcf.data.interactions import Interactions
from graphcf.scoring import UserBatch
from graphcf.server import questions
from graphcf.server.served import Served


def describe(served: Served, asked: questions.Question) -> dict[str, Any]:
    """The model that this worker is serving."""
    model, data = served.model, served.model.data
    return {
        "model": model.recipe.get("model"),
        "sha256": served.sha256,
        "written": served.written,
        "newest_event": served.newest_event,
        "users": len(data.users),
        "items": len(data.items),
        "new_items": len(data.all_items) - len(data.items),
        "pairs": len(data.pairs),
        "attributes": data.catalog.attributes if data.catalog else [],
        "repeats": model.repeats,
    }


def search(served: Served, asked: questions.Search) -> dict[str, Any]:
    """The item with this very id, then exact names, then other matches, the popular first."""
    found = served.finder.items(asked.q, asked.k, asked.new)
    return {"items": _named(served.model.data, found)}


def catalog(served: Served, asked: questions.AboutItems) -> dict[str, Any]:
    """All that is known of these items. Those that the model lacks are left out."""
    data, degrees = served.model.data, served.model.pipeline.degrees
    indices = [index for index in data.all_items.encode(asked.items).tolist() if index >= 0]
    known = data.catalog
    cells = {name: known.values(name, indices) for name in known.attributes} if known else {}
    items, blocked = _named(data, indices), set(served.model.blocked)
    for at, (index, item) in enumerate(zip(indices, items, strict=True)):
        item["attributes"] = {name: column[at] for name, column in cells.items() if column[at]}
        item["users"] = int(degrees[index]) if index < len(data.items) else 0
        item["blocked"] = str(item["item"]) in blocked
    return {"items": items}


def values(served: Served, asked: questions.AboutAttribute) -> dict[str, Any]:
    """The values of an attribute, those of the most items first."""
    known = served.model.data.catalog
    if known is None or asked.attribute not in known.attributes:
        raise UnknownIdError(f"There is no attribute {asked.attribute!r:.60}. /model lists them.")
    found = islice(served.finder.values(asked.attribute, asked.q), asked.k)
    return {"values": [{"value": value, "items": count} for value, count in found]}


def users(served: Served, asked: questions.Page) -> dict[str, Any]:
    """The model's user ids, k at a time."""
    ids = served.model.data.users
    return {"users": ids.decode(range(len(ids))[asked.offset : asked.offset + asked.k])}


def history(served: Served, asked: questions.AboutUser) -> dict[str, Any]:
    """A user's stored items, the latest first if the log had times."""
    data = served.model.data
    if (rows := data.all_users.encode([asked.user]))[0] < 0:
        raise UnknownIdError(f"The model has no user {asked.user!r:.60}. Check the id.")
    own = UserBatch(data, rows).pairs
    items = own.indices if own.times is None else own.indices[np.argsort(-own.times, kind="stable")]
    return {"items": _named(data, items[: asked.k].tolist()), "total": len(items)}


def _named(data: Interactions, indices: Sequence[int]) -> list[dict[str, Any]]:
    ids = data.all_items.decode(indices)
    if data.catalog is None:
        return [{"item": item} for item in ids]
    names = data.catalog.names(indices)
    return [{"item": item, "name": name} for item, name in zip(ids, names, strict=True)]
