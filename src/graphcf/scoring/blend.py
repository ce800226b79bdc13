"""A weighted sum of signals."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Self

import numpy as np

from graphcf.backends.protocol import RankingBackend
from graphcf.backends.rows import top_with_product
from graphcf.core.tensorfile import check_array, join_groups, pick_group
from graphcf.data.pairs import Pairs
from graphcf.graph.edge_weights import EdgeWeights
from graphcf.scoring import base
from graphcf.scoring.base import Arrays, Ranked, Shares, Signal, SparseScores, Weighted
from graphcf.scoring.users import Limits, UserBatch
from graphcf.scoring.vectors import InnerProduct, Vectors, merged


@base.register
class Blend(Signal):
    """Σ weight · signal, over any number of terms.

    The inner products among them are merged into one last term, so that they take a single pass.
    """

    kind, description = "blend", "a blend"

    def __init__(self, terms: Iterable[Weighted]) -> None:
        products, others = [], []
        for signal, weight in terms:
            if product := signal.product:
                products.append((product, float(weight)))
            others += [
                Weighted(each, float(weight * share)) for each, share in signal.beside_product
            ]
        self._product, self._others = merged(products) if products else None, others
        self.terms = [*others, *([Weighted(self._product)] if self._product else [])]
        self._rest = Blend(others) if products and others else None

    @property
    def product(self) -> InnerProduct | None:
        return self._product

    @property
    def beside_product(self) -> list[Weighted]:
        return self._others

    @property
    def vectors(self) -> Vectors | None:
        return self._product.vectors if self._product else None

    def add_scores(
        self, backend: RankingBackend, users: UserBatch, weight: float, out: np.ndarray
    ) -> None:
        for signal, share in self.terms:
            signal.add_scores(backend, users, weight * share, out)

    def write_scores(
        self, backend: RankingBackend, users: UserBatch, weight: float, out: np.ndarray
    ) -> None:
        for at, (signal, share) in enumerate(self.terms):
            (signal.add_scores if at else signal.write_scores)(backend, users, weight * share, out)

    def top_k(self, backend: RankingBackend, users: UserBatch, limits: Limits) -> Ranked:
        if self._product is None:
            return super().top_k(backend, users, limits)
        if self._rest is None:
            return self._product.top_k(backend, users, limits)
        queries, items = self._product.queries(backend, users), self._product.item_vectors
        return base.concatenated(
            top_with_product(backend, items, queries[some], scores, *limits.for_kernel(some))
            for some, scores in self._rest.blocks(backend, users)
        )

    def sparse_scores(self, user: UserBatch) -> SparseScores:
        terms = self._others or self.terms
        items, scores = zip(*(signal.sparse_scores(user) for signal, _ in terms), strict=True)
        weighted = [np.float32(term.weight) * x for term, x in zip(terms, scores, strict=True)]
        if len(terms) == 1:
            return items[0], weighted[0]
        return base.summed(np.concatenate(items), np.concatenate(weighted, dtype="f4"))

    def standardized(self, weight: float = 1.0) -> Weighted:
        return Weighted(self, weight)

    def with_fold_in(
        self, backend: RankingBackend, pairs: Pairs, edges: EdgeWeights, steps: int = 2
    ) -> Signal:
        # Another signal makes up for what a fold-in's start misses, at half the cost of its steps.
        steps = 0 if any(signal.follows_taste for signal, _ in self._others) else steps
        terms = [Weighted(s.with_fold_in(backend, pairs, edges, steps), w) for s, w in self.terms]
        return Blend(terms) if self._others else terms[0].signal

    def without_fold_in_steps(self) -> Signal:
        return Blend(Weighted(each.without_fold_in_steps(), weight) for each, weight in self.terms)

    def explain(self, user: UserBatch, item: int) -> Shares:
        shares = [signal.explain(user, item) for signal, _ in self.terms]
        values = np.dot([weight for _, weight in self.terms], [each.values for each in shares])
        methods = dict.fromkeys(each.method for each in shares)
        return Shares(values, " ".join(methods), all(each.exact for each in shares))

    def check(self, pairs: Pairs) -> None:
        weights = np.array([weight for _, weight in self.terms])
        check_array("blend's weights", weights, (len(weights) or 1,))
        for signal, _ in self.terms:
            signal.check(pairs)

    def to_arrays(self) -> dict[str, np.ndarray]:
        groups = {str(at): base.store(signal) for at, (signal, _) in enumerate(self.terms)}
        return join_groups(groups) | {"weights": np.array([w for _, w in self.terms])}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        weights = arrays["weights"].tolist()
        if f"{len(weights)}/kind" in arrays:
            raise ValueError("a signal of the blend has no weight")
        return cls(
            Weighted(base.restore(pick_group(arrays, str(at))), weight)
            for at, weight in enumerate(weights)
        )
