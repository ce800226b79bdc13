"""From indices and scores to columns in the caller's own ids."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphcf.data.ids import IdMap
from graphcf.data.interactions import Interactions
from graphcf.recommend.askers import UserBatch
from graphcf.recommend.ranker import SOURCES, Ranker
from graphcf.recommend.recommendations import Recommendations


def lists(ranker: Ranker, askers: UserBatch) -> Recommendations:
    data = ranker.contents.data
    sources, (top, scores) = ranker.lists(askers.rows, askers.baskets)
    labels = data.users.decode(askers.rows) if askers.labels is None else askers.labels
    filled = top >= 0
    items, (row, position) = top[filled], filled.nonzero()
    users, kinds = [], []
    sizes = np.bincount(row, minlength=len(top)).tolist()
    for label, source, size in zip(labels, sources, sizes, strict=True):
        users += [label] * size
        kinds += [SOURCES[source]] * size
    columns = {
        "user": users,
        "item": data.items.decode(items),
        "rank": position + 1,
        "score": scores[filled],
        "source": kinds,
    }
    if data.catalog is not None:
        columns["name"] = data.catalog.names(items)
    return Recommendations(columns, askers.unknown_items())


def entries(
    data: Interactions, ids: IdMap, indices: np.ndarray, scores: np.ndarray
) -> dict[str, Any]:
    columns = {"id": ids.decode(indices), "rank": np.arange(1, len(indices) + 1), "score": scores}
    if ids is data.items and data.catalog is not None:
        columns["name"] = data.catalog.names(indices)
    return columns
