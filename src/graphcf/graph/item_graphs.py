"""Graphs between items: what follows what, what goes together, and what shares attributes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphcf.backends.protocol import Backend, Sparse
from graphcf.data.catalog import Catalog
from graphcf.data.histories import Histories
from graphcf.data.pairs import Pairs
from graphcf.graph.terms import terms_of

_MOST_EVENTS = 3_000_000  # the latest ones; more would add little to a pruned table
_MOST_IN_A_GROUP = 200
_USUAL_USERS = 200  # of the item of a random pair
_WINDOW = 10


def succession(
    backend: Backend,
    histories: Histories,
    scale: np.ndarray,
    decay: float,
    k: int,
    back: bool = False,
) -> Sparse:
    """Row i has the k items that most often come soon after i, or before it if `back`.

    Each time counts decay^(baskets between them) · scale[item]. A basket has no order inside.
    """
    assert histories.steps is not None
    places, users, items = _latest(histories), histories.users(), histories.items
    others = places[:, None] + np.arange(1, _WINDOW + 1, dtype=np.int32) * (-1 if back else 1)
    inside = (others >= 0) & (others < len(items))
    others = others.clip(0, len(items) - 1)
    gaps = abs(histories.steps[others] - histories.steps[places, None])
    inside &= (users[others] == users[places, None]) & (gaps > 0)
    indptr = np.append(0, inside.sum(1).cumsum())
    targets = Sparse(indptr, items[others[inside]], decay ** (gaps[inside] - 1.0))
    return _top_sums(backend, items[places], np.arange(len(places)), targets, scale, k)


def cooccurrence(
    backend: Backend, groups: Histories, weights: np.ndarray, scale: np.ndarray, k: int
) -> Sparse:
    """Row i has the k items most often in one of the `groups` with i, such as users or baskets.

    Each time counts the group's weight · scale[item]. A large group gives only its last items.
    """
    groups = groups.spans(
        np.maximum(groups.indptr[:-1], groups.indptr[1:] - _MOST_IN_A_GROUP), groups.indptr[1:]
    )
    owners = groups.users()
    members = Sparse(groups.indptr, groups.items, weights[owners])
    chosen = _latest(groups)
    return _top_sums(backend, groups.items[chosen], owners[chosen], members, scale, k)


def users_of_items(pairs: Pairs) -> Sparse:
    """Items × users, with values whose sum over some items is a cosine but for their own length.

    Each item counts 1 / √(its users). Only every n-th user is kept if items have very many.
    """
    usual = np.square(pairs.item_degrees(), dtype=float).sum() / len(pairs)
    some = pairs.take(np.arange(0, pairs.n_users, math.ceil(usual / _USUAL_USERS)))
    weights = np.maximum(some.item_degrees(), 1, dtype=np.float32)[some.indices] ** -0.5
    lengths = np.sqrt(np.bincount(owners := some.user_indices(), weights))
    return from_scipy(some.to_scipy(weights / lengths[owners]).T)


def attribute_matrix(
    catalog: Catalog | None, n_items: int, common_share: float = 0.95
) -> tuple[Sparse, list[str]]:
    """Items × terms such as "genre=Drama", by TF-IDF with rows of length 1; and those terms."""
    terms = terms_of(catalog or Catalog.from_columns([]), n_items, False, common_share)
    return terms.tf_idf(), terms.labels


def nearest(backend: Backend, queries: np.ndarray, items: np.ndarray, k: int) -> Sparse:
    """Row i has the k other items of largest inner product with queries[i], less the k-th."""
    size = len(items)
    own = np.arange(size, dtype=np.int32)
    ids, scores = backend.top_k(queries, items, min(k, size), np.arange(size + 1), own, own)
    floor = scores.min(1, where=ids >= 0, initial=np.inf, keepdims=True)
    return _without_padding(ids, np.where(ids >= 0, scores - floor, 0))


def scaled_rows(matrix: Sparse, scale: np.ndarray) -> Sparse:
    return matrix.with_values(matrix.values * scale.astype("f4").repeat(matrix.row_sizes))


def to_scipy(matrix: Sparse, columns: int) -> Any:
    """A copy, because SciPy may sort the columns in place."""
    import scipy.sparse

    shape = len(matrix.indptr) - 1, columns
    return scipy.sparse.csr_array(tuple(matrix[::-1]), shape, copy=True)


def from_scipy(matrix: Any) -> Sparse:
    matrix = matrix.tocsr()
    return Sparse(matrix.indptr.astype("i8"), matrix.indices.astype("i4"), matrix.data.astype("f4"))


def _latest(histories: Histories) -> np.ndarray:
    """The places of as many events as are worth reading."""
    size = len(histories.items)
    if size <= _MOST_EVENTS or histories.times is None:
        return np.arange(0, size, 1 + (size - 1) // _MOST_EVENTS or 1)
    return np.sort(np.argpartition(histories.times, -_MOST_EVENTS)[-_MOST_EVENTS:])


def _top_sums(
    backend: Backend,
    sources: np.ndarray,
    rows: np.ndarray,
    targets: Sparse,
    scale: np.ndarray,
    k: int,
) -> Sparse:
    """Row i adds up targets[rows[n]] for each n with sources[n] = i, and keeps its k largest."""
    order = np.argsort(sources, kind="stable")
    indptr = sources[order].searchsorted(np.arange(len(scale) + 1))
    chosen = Sparse(indptr, rows[order].astype(np.int32), np.ones(len(order), np.float32))
    targets = targets.with_values(targets.values.astype(np.float32))
    return _without_padding(*backend.top_of_sums(chosen, targets, scale.astype(np.float32), k, 0))


def _without_padding(ids: np.ndarray, values: np.ndarray) -> Sparse:
    kept = ids >= 0
    return Sparse(np.append(0, kept.sum(1).cumsum()), ids[kept], values[kept].astype(np.float32))
