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
        "users": len(data.users),
        "items": len(data.items),
        "pairs": len(data.pairs),
        "attributes": data.catalog.attributes if data.catalog else [],
        "repeats": model.repeats,
    }


def search(served: Served, asked: questions.Search) -> dict[str, Any]:
    """The item with this very id, then the most popular ones that match."""
    data, words = served.model.data, set(asked.q.casefold().split())
    exact = [index for index in data.items.encode([asked.q]).tolist() if index >= 0]
    matches = (index for index, text in served.search_index if all(map(text.__contains__, words)))
    found = list(dict.fromkeys([*exact, *islice(matches, asked.k)]))
    return {"items": _named(data, found[: asked.k])}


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
    ids = data.items.decode(indices)
    if data.catalog is None:
        return [{"item": item} for item in ids]
    names = data.catalog.names(indices)
    return [{"item": item, "name": name} for item, name in zip(ids, names, strict=True)]
