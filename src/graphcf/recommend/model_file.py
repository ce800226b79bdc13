"""The model file: which arrays and facts it holds, and the checks on them when it is read."""

from dataclasses import replace
from typing import Any

import numpy as np

from graphcf.content.new_items import NewItems
from graphcf.core.errors import ModelFileError
from graphcf.core.files import PathLike, shared_mode
from graphcf.core.tensorfile import damaged, join_groups, pick_group, read_tensors, write_tensors
from graphcf.data import storage
from graphcf.ranker.ranker import Ranker
from graphcf.recommend.erasure import Forgotten
from graphcf.recommend.migration import migrated
from graphcf.recommend.pipeline import Pipeline
from graphcf.scoring import restore, store
from graphcf.scoring.index import ItemIndex, indexed_part

Contents = tuple[Pipeline, dict[str, np.ndarray], dict[str, Any]]
"""What ranks, the trained parameters, and the recipe."""


def write_model(path: PathLike, contents: Contents) -> None:
    pipeline, parameters, recipe = contents
    assert pipeline.fallback is not None
    groups, meta = storage.to_arrays(pipeline.data, histories=bool(pipeline.ranker))
    groups |= {
        "parameters": parameters,
        "scorer": store(pipeline.scorer),
        "fallback": store(pipeline.fallback),
        "index": pipeline.index.to_arrays() if pipeline.index else {},
        "forgotten": pipeline.forgotten.to_arrays(),
        "ranker": pipeline.ranker.to_arrays() if pipeline.ranker else {},
        "new_items": pipeline.new_items.to_arrays() if pipeline.new_items else {},
    }
    meta |= {"recipe": recipe, "repeats": pipeline.repeats, "blocked": pipeline.blocked}
    write_tensors(path, "model", join_groups(groups), meta, pipeline.data.mode)


def read_removals(path: PathLike) -> tuple[tuple[str, ...], Forgotten]:
    """The blocked items and the forgotten users, which any model's file gives without its code."""
    tensors, meta = read_tensors(path, "model")
    try:
        return _removals(tensors, meta)
    except (ValueError, TypeError) as error:
        raise damaged(path, "its blocked items or forgotten users cannot be read") from error


def _removals(
    tensors: dict[str, np.ndarray], meta: dict[str, Any]
) -> tuple[tuple[str, ...], Forgotten]:
    blocked = tuple(map(str, meta.get("blocked", ())))
    return blocked, Forgotten.from_arrays(pick_group(tensors, "forgotten"))


def read_model(path: PathLike) -> Contents:
    """Checksums catch accidents. These checks also stop a crafted file from reaching a kernel."""
    tensors, meta = read_tensors(path, "model")
    try:
        tensors = migrated(tensors, meta)
        data = storage.from_arrays(tensors, meta)
        vars(data)["mode"] = shared_mode([path])  # in place: a copy would lose the mapped caches
        scorer, fallback = (restore(pick_group(tensors, name)) for name in ("scorer", "fallback"))
        scorer.check(data.pairs)
        fallback.check(data.pairs)
        if fallback.vectors or (scorer.vectors and not scorer.vectors.fold_in):
            raise ValueError("it cannot rank for new users")
        index = None
        if stored := pick_group(tensors, "index"):
            items = indexed_part(scorer, len(data.items)).item_vectors
            index = ItemIndex.from_arrays(items, stored)
        stored = pick_group(tensors, "ranker")
        ranker = Ranker.from_arrays(stored, scorer, len(data.items)) if stored else None
        blocked, forgotten = _removals(tensors, meta)
        pipeline = Pipeline(
            data, scorer, bool(meta["repeats"]), fallback, index, ranker, blocked, forgotten
        )
        if stored := pick_group(tensors, "new_items"):
            pipeline = replace(pipeline, new_items=NewItems.from_arrays(stored, data))
        return pipeline, pick_group(tensors, "parameters"), dict(meta["recipe"])
    except ModelFileError:
        raise
    except KeyError as error:
        raise damaged(path, f"its part {error} is missing") from error
    except (ValueError, TypeError, IndexError, RecursionError) as error:
        cause = str(error).rstrip(".")
        raise damaged(path, cause[:1].lower() + cause[1:]) from error
