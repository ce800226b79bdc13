"""Model files of format 1, as format 2 has them. Nothing else knows the older format."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphcf.core.tensorfile import join_groups, pick_group

Arrays = dict[str, np.ndarray]


def migrated(tensors: Arrays, meta: Mapping[str, Any]) -> Arrays:
    """Only the signals and the index differ: format 2 otherwise just adds optional parts."""
    if "scorers" not in meta:
        return tensors
    fold_in = join_groups({"fold_in": pick_group(tensors, "fold_in")})
    signals = {
        name: _signal(meta["scorers"][old], pick_group(tensors, f"scorers/{old}"), fold_in)
        for name, old in (("scorer", "model"), ("fallback", "popular"))
    }
    if "index/calibration" in tensors:  # no candidates came from beside its vectors
        tensors = tensors | {"index/calibration": np.append(tensors["index/calibration"], 0)}
    return tensors | join_groups(signals)


def _signal(kind: str, arrays: Arrays, fold_in: Arrays) -> Arrays:
    if kind == "popularity":
        return _of_kind("bias", {"scores": arrays["counts"]})
    if kind != "blend":
        return _of_kind(kind, arrays | fold_in)
    # A blend had three slots: a table, a gain for repeats, and vectors that ended in a bias.
    terms, vectors = [], pick_group(arrays, "vectors")
    if table := pick_group(arrays, "table"):
        normalized = _of_kind("normalized", join_groups({"of": _of_kind("table", table)}))
        terms.append((normalized, table["weight"].item()))
    if arrays["again"].ravel()[:3].any():
        terms.append((_of_kind("repeats", {"formula": arrays["again"]}), 1.0))
    if vectors["item_vectors"].shape[1:] == (1,):
        terms.append((_of_kind("bias", {"scores": vectors["item_vectors"][:, 0]}), 1.0))
    else:
        terms.append((_of_kind("vectors", vectors | fold_in), 1.0))
    groups = join_groups({str(at): signal for at, (signal, _) in enumerate(terms)})
    return _of_kind("blend", groups | {"weights": np.array([weight for _, weight in terms])})


def _of_kind(kind: str, arrays: Arrays) -> Arrays:
    return arrays | {"kind": np.frombuffer(str(kind).encode(), np.uint8)}
