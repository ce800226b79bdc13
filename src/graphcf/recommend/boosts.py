"""Raising or lowering some items' scores, in standard deviations of each user's scores."""

from __future__ import annotations

from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from graphcf.backends.blas import one_blas_thread
from graphcf.backends.protocol import RankingBackend
from graphcf.backends.rows import top_with_product
from graphcf.scoring.base import Ranked, Signal, concatenated
from graphcf.scoring.blend import Blend
from graphcf.scoring.index import IndexSearch
from graphcf.scoring.one_user import BARRED, inner_products
from graphcf.scoring.users import ItemSet, Limits, UserBatch
from graphcf.scoring.vectors import InnerProduct

_SAMPLED_ITEMS = 320
_COVARIANCE_VALUES = 1 << 22
_MARGIN = 60
_MOST_SEARCHES = 4  # of the index; more would be no quicker than scoring every item


class Boosts:
    """`amounts` has the sum of each item's boosts."""

    def __init__(self, amounts: np.ndarray) -> None:
        self.amounts = amounts

    def top_k(
        self,
        scorer: Signal,
        search: IndexSearch | None,
        backend: RankingBackend,
        users: UserBatch,
        limits: Limits,
    ) -> tuple[Ranked, np.ndarray]:
        """The best items by their boosted scores, and what the boosts added to each."""
        if search and self._groups:
            lists, deviations = self._searched(scorer, search, backend, users, limits)
        else:
            lists, deviations = self._exact(scorer, backend, users, limits)
        return lists, self.amounts[lists[0]] * deviations[:, None]

    @cached_property
    def _groups(self) -> list[tuple[float, ItemSet]]:
        """The items that get each amount, the largest first; nothing if the amounts are many."""
        distinct = np.unique(self.amounts)[::-1].tolist()
        few = distinct if len(distinct) <= _MOST_SEARCHES else []
        return [(amount, ItemSet(self.amounts == amount)) for amount in few]

    def _exact(
        self, scorer: Signal, backend: RankingBackend, users: UserBatch, limits: Limits
    ) -> tuple[Ranked, np.ndarray]:
        product, others = scorer.product, scorer.beside_product
        variances, parts = np.zeros(len(users), np.float32), []
        if product:
            queries, moments = product.queries(backend, users), _moments(product)
            variances = moments.variances(backend, queries)
            if not others and len(users) == 1:  # so quick a request would feel the loop below
                added = (deviations := _deviations(variances)) * self.amounts[:, None]
                asked: Any = product.item_vectors, queries, added, *limits.for_kernel()
                return top_with_product(backend, *asked), deviations
        for some, scores in Blend(others).blocks(backend, users):
            if others:
                sums = np.einsum("iu->u", scores), np.einsum("iu,iu->u", scores, scores)
                variances[some] += _variances(*sums, len(scores))
            if others and product:
                sample = scores[:: moments.step]
                variances[some] += 2 * moments.covariances(backend, queries[some], sample)
            deviations = _deviations(variances[some])
            backend.add_product(self.amounts[:, None], deviations[None], scores)
            asked = scores, *limits.for_kernel(some)
            parts.append(
                top_with_product(backend, product.item_vectors, queries[some], *asked)
                if product
                else backend.top_in_columns(*asked)
            )
        return concatenated(parts), _deviations(variances)

    def _searched(
        self,
        scorer: Signal,
        search: IndexSearch,
        backend: RankingBackend,
        users: UserBatch,
        limits: Limits,
    ) -> tuple[Ranked, np.ndarray]:
        """One longer list, and a search of its own for each group that could rise from below it."""
        deviations, k = _sparse_deviations(scorer, backend, users), limits.k
        top, scores = search.top_k(backend, users, limits._replace(k=k + _MARGIN))[0]
        floors, amounts = scores[:, -1], self.amounts[top]
        lists = _best(top, scores + amounts * deviations[:, None], k)
        for amount, group in self._groups:
            lifts = np.float32(amount) * deviations
            if not len(rows := (floors + lifts > lists[1][:, -1]).nonzero()[0]):
                break
            items = ItemSet(group.mask & limits.allowed.mask) if limits.allowed else group
            asked = backend, users[rows], limits.of(rows)._replace(allowed=items)
            top, scores = scorer.top_k(*asked) if items.is_narrow else search.top_k(*asked)[0]
            earlier = np.where(group.mask[lists[0][rows]], BARRED, lists[1][rows])
            both = (
                np.hstack([lists[0][rows], top]),
                np.hstack([earlier, scores + lifts[rows, None]]),
            )
            lists[0][rows], lists[1][rows] = _best(*both, k)
        return lists, deviations


def _best(top: np.ndarray, scores: np.ndarray, k: int) -> Ranked:
    best = np.arange(len(top))[:, None], np.lexsort((top, -scores))[:, :k]
    return np.where((scores := scores[best]) > BARRED, top[best], -1), scores


class _Moments:
    """How an inner product varies over the items, without scoring them all."""

    def __init__(self, items: np.ndarray) -> None:
        many = items[:: 1 + items.size // _COVARIANCE_VALUES].astype(np.float64)
        many -= (mean := many.mean(0))
        with one_blas_thread():
            self._covariance = (many.T @ many / len(many)).astype(np.float32)
        self.step = 1 + (len(items) - 1) // _SAMPLED_ITEMS
        self._sample = (items[:: self.step] - mean).astype(np.float32)

    def variances(self, backend: RankingBackend, queries: np.ndarray) -> np.ndarray:
        if len(queries) == 1:
            return queries.dot(inner_products(self._covariance, queries[0]))
        return _bilinear(backend, queries.T, self._covariance, queries)

    def covariances(
        self, backend: RankingBackend, queries: np.ndarray, others: np.ndarray
    ) -> np.ndarray:
        """With `others`, which are other scores of every `step`-th item."""
        return _bilinear(backend, others, self._sample, queries) / len(others)


_MOMENTS: WeakKeyDictionary[InnerProduct, _Moments] = WeakKeyDictionary()


def _moments(product: InnerProduct) -> _Moments:
    if (found := _MOMENTS.get(product)) is None:
        found = _MOMENTS[product] = _Moments(product.item_vectors)
    return found


def _sparse_deviations(scorer: Signal, backend: RankingBackend, users: UserBatch) -> np.ndarray:
    """The deviations that `_exact` finds, from the scores that an index has."""
    product, size = scorer.product, users.data.pairs.n_items
    variances = np.zeros(len(users), np.float32)
    if product:
        queries, moments = product.queries(backend, users), _moments(product)
        variances = moments.variances(backend, queries)
    for at in range(len(users) if scorer.beside_product else 0):
        items, scores = scorer.sparse_scores(users[one := slice(at, at + 1)])
        variances[one] += _variances(scores.sum(), np.square(scores).sum(), size)
        if product:
            sample = np.zeros((1 + (size - 1) // moments.step, 1), np.float32)
            (sampled,) = (items % moments.step == 0).nonzero()
            sample[items[sampled] // moments.step, 0] = scores[sampled]
            variances[one] += 2 * moments.covariances(backend, queries[one], sample)
    return _deviations(variances)


def _bilinear(
    backend: RankingBackend, left: np.ndarray, table: np.ndarray, queries: np.ndarray
) -> np.ndarray:
    """left[:, u] · table · queries[u] for each user."""
    backend.add_product(table, queries.T, out := backend.zeros(len(table), len(queries)))
    return np.einsum("iu,iu->u", left, out)


def _variances(sums: np.ndarray, squares: np.ndarray, size: int) -> np.ndarray:
    return squares / size - np.square(sums / size)


def _deviations(variances: np.ndarray) -> np.ndarray:
    """Where all scores tie, any unit will do."""
    return np.sqrt(np.where(variances > 1e-30, variances, np.float32(1)))
