"""A model's vectors as files for other systems."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from graphcf.core.errors import ConfigError
from graphcf.core.files import PathLike, atomic_path, make_folder
from graphcf.io.writing import write_rows
from graphcf.ranker.ranker import RETURNING
from graphcf.recommend.pipeline import Pipeline

_ROWS_AT_ONCE = 65_536
_MOST_PADDING, _FEW_CHARACTERS = 8, 1 << 18
_ID_FILES = "{}_ids.npy", "{}_ids.json"
_NAMES = "{}s.parquet", "{}_vectors.npy", *_ID_FILES
FILES = [*(name.format(side) for side in ("user", "item") for name in _NAMES), "export.json"]


def export(pipeline: Pipeline, model: str | None, folder: PathLike) -> dict[str, Any]:
    """Returns the content of export.json."""
    data, vectors = pipeline.data, pipeline.scorer.vectors
    if vectors is None:
        raise ConfigError(
            f"This {model} model has no learned vectors. Export its lists "
            "with `graphcf recommend --all`, or train lightgcn, ultragcn, ngcf or mf."
        )
    facts: dict[str, Any] = {
        "model": model,
        "score": "inner product",
        "width": vectors.item_vectors.shape[1],
        "lists_hold_seen_items": pipeline.repeats,
        "blocked": list(pipeline.blocked),
        "left_out": [signal.description for signal, _ in pipeline.scorer.beside_product]
        + ["the ranker"] * bool(pipeline.ranker_for(RETURNING)),
    }
    make_folder(folder)
    sides = ("user", data.users, vectors.user_vectors), ("item", data.items, vectors.item_vectors)
    # No file is replaced until all are written: vectors of two models do not go together.
    with ExitStack() as files:

        def new_file(name: str) -> Path:
            return files.enter_context(atomic_path(Path(folder, name), at_most=data.mode))

        for side, id_map, table in sides:
            ids = id_map.decode(everyone := np.arange(len(id_map)))
            columns: dict[str, Any] = {side: ids}
            if side == "item" and data.catalog is not None:
                columns["name"] = data.catalog.names(everyone)
            columns["vector"] = table
            chunks = (
                {name: column[at : at + _ROWS_AT_ONCE] for name, column in columns.items()}
                for at in range(0, len(table), _ROWS_AT_ONCE)
            )
            write_rows(chunks, new_file(f"{side}s.parquet"))
            np.save(new_file(f"{side}_vectors.npy"), table, allow_pickle=False)
            array = _id_array(ids)
            name = facts[f"{side}_ids"] = _ID_FILES[array is None].format(side)
            if array is None:
                new_file(name).write_text(json.dumps(ids), encoding="utf-8")
            else:
                np.save(new_file(name), array, allow_pickle=False)
        new_file("export.json").write_text(json.dumps(facts, indent=2) + "\n", encoding="utf-8")
    for side, _, _ in sides:  # an earlier export's ids would not fit these vectors
        for name in {each.format(side) for each in _ID_FILES} - {facts[f"{side}_ids"]}:
            Path(folder, name).unlink(missing_ok=True)
    return facts


def _id_array(ids: list[Any]) -> np.ndarray | None:
    """None if it would be mostly padding, as an array of text gives each id the longest's room."""
    if not isinstance(ids[0], str) and (numbers := np.array(ids)).dtype.kind == "i":
        return numbers
    lengths = list(map(len, texts := list(map(str, ids))))
    padded = max(lengths) * len(ids)
    return np.array(texts) if padded <= _MOST_PADDING * sum(lengths) + _FEW_CHARACTERS else None
