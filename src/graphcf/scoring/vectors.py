"""Signals that are inner products: learned vectors, and one score for each item."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from graphcf.backends.protocol import RankingBackend
from graphcf.core.tensorfile import check_array, join_groups, pick_group
from graphcf.data.pairs import Pairs
from graphcf.graph.edge_weights import EdgeWeights
from graphcf.scoring.base import Arrays, Ranked, Shares, Signal, SparseScores, Weighted, register
from graphcf.scoring.fold_in import FoldIn, fit_fold_in
from graphcf.scoring.users import Limits, UserBatch


class InnerProduct(Signal):
    """s(u, i) = queries[u] · item_vectors[i]."""

    item_vectors: np.ndarray

    @abstractmethod
    def queries(self, backend: RankingBackend, users: UserBatch) -> np.ndarray:
        """A float32 vector for each user."""

    @property
    def product(self) -> InnerProduct:
        return self

    def add_scores(
        self, backend: RankingBackend, users: UserBatch, weight: float, out: np.ndarray
    ) -> None:
        backend.add_product(self.item_vectors, weight * self.queries(backend, users).T, out)

    def sparse_scores(self, user: UserBatch) -> SparseScores:
        return np.zeros(0, np.int32), np.zeros(0, np.float32)

    def top_k(self, backend: RankingBackend, users: UserBatch, limits: Limits) -> Ranked:
        queries, (k, excluded, allowed) = self.queries(backend, users), limits
        if not (allowed and allowed.is_narrow):
            return backend.top_k(queries, self.item_vectors, *limits.for_kernel())
        # Only the few allowed vectors are read, so the excluded items are numbered among them.
        few = allowed.indices
        places = few.searchsorted(excluded.indices).astype(np.int32)
        (kept,) = (few.take(places, mode="clip") == excluded.indices).nonzero()
        among = Limits(k, Pairs(kept.searchsorted(excluded.indptr), places[kept], len(few)))
        top, scores = backend.top_k(queries, self.item_vectors.take(few, 0), *among.for_kernel())
        return np.where(top < 0, top, few[top]), scores


@register
class Vectors(InnerProduct):
    """s(u, i) = user_vectors[u] · item_vectors[i]. The fold-in gives vectors to fresh histories."""

    kind, description = "vectors", "learned vectors"

    def __init__(
        self, user_vectors: np.ndarray, item_vectors: np.ndarray, fold_in: FoldIn | None = None
    ) -> None:
        self.user_vectors = np.ascontiguousarray(user_vectors, dtype=np.float32)
        self.item_vectors = np.ascontiguousarray(item_vectors, dtype=np.float32)
        self.fold_in = fold_in

    @property
    def vectors(self) -> Vectors:
        return self

    def queries(self, backend: RankingBackend, users: UserBatch) -> np.ndarray:
        if users.fresh is None:
            return self.user_vectors.take(users.rows, 0)
        if (found := users.folded_in.get(self)) is None:
            found = users.folded_in[self] = self._folded_in(backend, users)
        return found

    def _folded_in(self, backend: RankingBackend, users: UserBatch) -> np.ndarray:
        """A known user keeps what training learned, and moves as far as their fresh events say."""
        fold_in = self.fold_in
        assert fold_in is not None
        is_known = users.rows.view(np.uint32) < len(self.user_vectors)
        if (known := np.count_nonzero(is_known)) == len(users):
            moved = fold_in.start(users.pairs) - fold_in.start(users.stored_pairs)
            return self.user_vectors.take(users.rows, 0) + moved
        if not known:
            return fold_in.vectors(backend, users.pairs)
        queries = np.empty((len(users), self.user_vectors.shape[1]), np.float32)
        for some in is_known, ~is_known:
            queries[some] = self.queries(backend, users[some])
        return queries

    def spread(self) -> float:
        """About how much a user's scores vary over the items."""
        users, items = self.user_vectors, self.item_vectors
        sample = np.einsum(
            "ud,id->ui", users[:: 1 + len(users) // 256], items[:: 1 + len(items) // 512]
        )
        return float(sample.std(1).mean()) or 1.0

    def standardized(self, weight: float = 1.0) -> Weighted:
        return Weighted(self, weight / self.spread())

    def with_fold_in(
        self, backend: RankingBackend, pairs: Pairs, edges: EdgeWeights, steps: int = 2
    ) -> Vectors:
        fold_in = fit_fold_in(backend, self, pairs, edges, steps)
        return Vectors(self.user_vectors, self.item_vectors, fold_in)

    def without_fold_in_steps(self) -> Vectors:
        fold_in = self.fold_in and replace(self.fold_in, steps=self.fold_in.steps[:0])
        return Vectors(self.user_vectors, self.item_vectors, fold_in)

    def explain(self, user: UserBatch, item: int) -> Shares:
        assert self.fold_in is not None
        method = "Each item's term in a linear estimate of the user's vector from their history."
        return Shares(self.fold_in.shares(user.pairs, item), method, False)

    def check(self, pairs: Pairs) -> None:
        width = max(self.item_vectors.shape[-1], 1)
        check_array("user vectors", self.user_vectors, (pairs.n_users, width))
        check_array("item vectors", self.item_vectors, (pairs.n_items, width))

    def to_arrays(self) -> dict[str, np.ndarray]:
        fold_in = join_groups({"fold_in": self.fold_in.to_arrays()}) if self.fold_in else {}
        return {"user_vectors": self.user_vectors, "item_vectors": self.item_vectors} | fold_in

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        vectors = cls(arrays["user_vectors"], arrays["item_vectors"])
        if stored := pick_group(arrays, "fold_in"):
            vectors.fold_in = FoldIn.from_arrays(vectors.item_vectors, stored)
        return vectors


@register
class ItemBias(InnerProduct):
    """s(u, i) = scores[i], such as the item's popularity or its trend."""

    kind, description, follows_taste = "bias", "the items' popularity", False

    def __init__(self, scores: np.ndarray) -> None:
        self.scores = np.ascontiguousarray(scores, dtype=np.float32)
        self.item_vectors = self.scores[:, None]

    @classmethod
    def popularity(cls, pairs: Pairs, weights: np.ndarray | None = None) -> Self:
        """Each item's number of users, or the sum of its pairs' `weights`."""
        if weights is None:
            return cls(pairs.item_degrees())
        return cls(np.bincount(pairs.indices, weights, pairs.n_items))

    def queries(self, backend: RankingBackend, users: UserBatch) -> np.ndarray:
        return np.ones((len(users), 1), np.float32)

    def standardized(self, weight: float = 1.0) -> Weighted:
        return Weighted(self, weight / (float(self.scores.std()) or 1.0))

    def explain(self, user: UserBatch, item: int) -> Shares:
        method = "The item's popularity counts, and no history changes it."
        return Shares(np.zeros(len(user.pairs)), method, True)

    def check(self, pairs: Pairs) -> None:
        check_array("items' scores", self.scores, (pairs.n_items,))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"scores": self.scores}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(arrays["scores"])


def merged(terms: Sequence[tuple[InnerProduct, float]]) -> InnerProduct:
    """One inner product for a weighted sum: vectors side by side, and one column for all biases."""
    if len(terms) == 1 and terms[0][1] == 1:
        return terms[0][0]
    users, items, biases = [], [], []
    for product, weight in terms:
        if vectors := product.vectors:
            users.append(vectors.user_vectors * np.float32(weight))
            items.append(vectors.item_vectors)
        else:
            biases.append(weight * product.item_vectors.astype(np.float64))
    if not users:
        return ItemBias(np.sum(biases, 0)[:, 0])
    if biases:
        users.append(np.ones((len(users[0]), 1), np.float32))
        items.append(np.sum(biases, 0).astype(np.float32))
    return Vectors(np.hstack(users), np.hstack(items))
