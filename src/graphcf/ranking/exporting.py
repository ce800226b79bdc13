"""A model's vectors as files for other systems."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from graphcf.data.writing import write_rows
from graphcf.errors import ConfigError, OutputError
from graphcf.files import PathLike, atomic_path, check_output
from graphcf.ranking.blend_scorer import BlendScorer
from graphcf.ranking.model_file import MODEL, ModelContents

_ROWS_AT_ONCE = 65_536
FILES = [
    *(name.format(side) for side in ("user", "item") for name in ("{}s.parquet", "{}_ids.npy")),
    "user_vectors.npy",
    "item_vectors.npy",
    "export.json",
]


def export(contents: ModelContents, folder: PathLike) -> dict[str, Any]:
    """Returns the content of export.json."""
    scorer, data, target = contents.scorers[MODEL], contents.data, Path(folder)
    if (vectors := scorer.learned_vectors) is None:
        raise ConfigError(
            f"This {contents.recipe.get('model')} model has no learned vectors. Export its lists "
            "with `graphcf recommend --all`, or train lightgcn, ultragcn, ngcf or mf."
        )
    try:
        target.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    for name in FILES:
        check_output(target / name)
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
        write_rows(chunks, target / f"{side}s.parquet")
        ids = np.array(columns[side])
        if ids.dtype.kind not in "iU":  # integers past 64 bits
            ids = np.array(list(map(str, columns[side])))
        for name, array in ("ids", ids), ("vectors", table):
            with atomic_path(target / f"{side}_{name}.npy") as path:
                np.save(path, array, allow_pickle=False)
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
    with atomic_path(target / "export.json") as path:
        path.write_text(json.dumps(facts, indent=2) + "\n", encoding="utf-8")
    return facts
