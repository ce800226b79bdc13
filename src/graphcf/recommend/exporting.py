"""A model's vectors as files for other systems."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from graphcf.core.errors import ConfigError
from graphcf.core.files import PathLike, atomic_path, make_folder
from graphcf.io.writing import write_rows
from graphcf.recommend.model_file import MODEL, ModelContents
from graphcf.scoring.blend_scorer import BlendScorer
from graphcf.scoring.scorers import VectorScorer

_ROWS_AT_ONCE = 65_536
FILES = [
    *(name.format(side) for side in ("user", "item") for name in ("{}s.parquet", "{}_ids.npy")),
    "user_vectors.npy",
    "item_vectors.npy",
    "export.json",
]


def export(contents: ModelContents, folder: PathLike) -> dict[str, Any]:
    """Returns the content of export.json."""
    if (vectors := contents.scorers[MODEL].learned_vectors) is None:
        raise ConfigError(
            f"This {contents.recipe.get('model')} model has no learned vectors. Export its lists "
            "with `graphcf recommend --all`, or train lightgcn, ultragcn, ngcf or mf."
        )
    make_folder(folder)
    # No file is replaced until all are written: vectors of two models do not go together.
    with ExitStack() as files:
        return _write(
            contents, vectors, lambda name: files.enter_context(atomic_path(Path(folder, name)))
        )


def _write(
    contents: ModelContents, vectors: VectorScorer, new_file: Callable[[str], Path]
) -> dict[str, Any]:
    scorer, data = contents.scorers[MODEL], contents.data
    sides = ("user", data.users, vectors.user_vectors), ("item", data.items, vectors.item_vectors)
    for side, id_map, table in sides:
        everyone = np.arange(len(id_map))
        columns: dict[str, Any] = {side: id_map.decode(everyone)}
        if side == "item" and data.catalog is not None:
            columns["name"] = data.catalog.names(everyone)
        columns["vector"] = table
        chunks = (
            {name: column[at : at + _ROWS_AT_ONCE] for name, column in columns.items()}
            for at in range(0, len(table), _ROWS_AT_ONCE)
        )
        write_rows(chunks, new_file(f"{side}s.parquet"))
        ids = np.array(columns[side])
        if ids.dtype.kind not in "iU":  # integers past 64 bits
            ids = np.array(list(map(str, columns[side])))
        for name, array in ("ids", ids), ("vectors", table):
            np.save(new_file(f"{side}_{name}.npy"), array, allow_pickle=False)
    left_out = []
    if isinstance(scorer, BlendScorer):
        left_out += ["a graph filter"] * bool(scorer.evened)
        left_out += ["a gain for repeats"] * any(scorer.again[:3])
    facts = {
        "model": contents.recipe.get("model"),
        "score": "inner product",
        "width": vectors.item_vectors.shape[1],
        "lists_hold_seen_items": contents.repeats,
        "left_out": left_out,
    }
    new_file("export.json").write_text(json.dumps(facts, indent=2) + "\n", encoding="utf-8")
    return facts
