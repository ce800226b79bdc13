"""The model file: which arrays and facts it holds, and the checks on them when it is read."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from graphcf.core.errors import ModelFileError
from graphcf.core.files import PathLike
from graphcf.core.tensorfile import damaged, join_groups, pick_group, read_tensors, write_tensors
from graphcf.data import storage
from graphcf.data.interactions import Interactions
from graphcf.scoring.blend_scorer import BlendScorer
from graphcf.scoring.fold_in import FoldIn
from graphcf.scoring.index import ItemIndex
from graphcf.scoring.scorers import PopularityScorer, StoredScorer, VectorScorer
from graphcf.scoring.table_scorer import TableScorer

# The two scorers that every model has. Their names are also a list's `source`.
MODEL = "model"
POPULAR = "popular"

SCORERS: dict[str, type[StoredScorer]] = {
    each.kind: each for each in (VectorScorer, PopularityScorer, TableScorer, BlendScorer)
}


@dataclass(frozen=True, eq=False)
class ModelContents:
    """Everything that a trained model is."""

    data: Interactions
    scorers: dict[str, StoredScorer]
    parameters: dict[str, np.ndarray]
    recipe: dict[str, Any]
    repeats: bool = False
    """Whether lists may hold the user's own items."""
    fold_in: FoldIn | None = None
    """There is one if the model's scorer has vectors."""
    index: ItemIndex | None = None

    @property
    def degrees(self) -> np.ndarray:
        """Each item's number of users."""
        return cast(PopularityScorer, self.scorers[POPULAR]).counts


def write_model(path: PathLike, contents: ModelContents) -> None:
    groups, meta = storage.to_arrays(contents.data)
    groups |= {
        "parameters": contents.parameters,
        "fold_in": {} if contents.fold_in is None else contents.fold_in.to_arrays(),
        "index": {} if contents.index is None else contents.index.to_arrays(),
    } | {f"scorers/{name}": scorer.to_arrays() for name, scorer in contents.scorers.items()}
    meta |= {
        "recipe": contents.recipe,
        "repeats": contents.repeats,
        "scorers": {name: scorer.kind for name, scorer in contents.scorers.items()},
    }
    write_tensors(path, "model", join_groups(groups), meta)


def read_model(path: PathLike) -> ModelContents:
    """Checksums catch accidents. These checks also stop a crafted file from reaching a kernel."""
    tensors, meta = read_tensors(path, "model")
    try:
        data = storage.from_arrays(tensors, meta)
        scorers = {}
        for name in dict.fromkeys([MODEL, POPULAR, *meta["scorers"]]):
            kind = meta["scorers"][name]
            if kind not in SCORERS:
                raise ModelFileError(
                    f"{path} needs the scorer {kind!r}, which this graphcf lacks. Upgrade graphcf."
                )
            scorers[name] = SCORERS[kind].from_arrays(pick_group(tensors, f"scorers/{name}"))
            scorers[name].check(data.pairs)
        _require(meta["scorers"][POPULAR] == "popularity", "it has no fallback for unknown users")
        parameters, recipe = pick_group(tensors, "parameters"), dict(meta["recipe"])
        fold_in = None
        if vectors := scorers[MODEL].vectors:
            fold_in = FoldIn.from_arrays(vectors.item_vectors, pick_group(tensors, "fold_in"))
        stored, repeats = pick_group(tensors, "index"), bool(meta["repeats"])
        index = ItemIndex.from_arrays(scorers[MODEL], stored) if stored else None
        return ModelContents(data, scorers, parameters, recipe, repeats, fold_in, index)
    except ModelFileError:
        raise
    except KeyError as error:
        raise damaged(path, f"its part {error} is missing") from error
    except (ValueError, TypeError) as error:
        cause = str(error).rstrip(".")
        raise damaged(path, cause[:1].lower() + cause[1:]) from error


def _require(condition: object, cause: str) -> None:
    if not condition:
        raise ValueError(cause)
