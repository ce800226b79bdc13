"""The items that are like one item, under a request's rules."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from graphcf.backends.protocol import RankingBackend
from graphcf.data.histories import FRESH
from graphcf.data.pairs import Pairs
from graphcf.ranker.ranker import SIMILAR
from graphcf.recommend.eligibility import Rules
from graphcf.recommend.pipeline import Pipeline
from graphcf.recommend.request import Request
from graphcf.scoring.base import Ranked
from graphcf.scoring.one_user import BARRED, best_of
from graphcf.scoring.similarity import Closest, Correlation, Cosine, similarity_of
from graphcf.scoring.users import ItemSet, Limits, UserBatch, fresh_events

_SCALE = 6  # of the ranker's scores, which are logarithms of odds


class SimilarItems:
    def __init__(self, pipeline: Pipeline, backend: RankingBackend) -> None:
        self._pipeline, self._backend = pipeline, backend

    def closest(self, item: int, k: int, rules: Rules) -> Closest:
        """By the same users' events, or by content for a new item."""
        pipeline, new = self._pipeline, self._pipeline.new_items
        if new and new.describes(item):
            return self._by_scores(new.cosines(item), item, k, rules, False)
        if pipeline.ranker_for(SIMILAR):
            asked = self._backend, Request(k=k), self._asking(item), rules
            top, scores = pipeline.rank_as(SIMILAR, *asked)
            return top[top >= 0], np.tanh(scores[top >= 0] / _SCALE)
        similarity, (allowed, boosts, caps) = self._similarity, rules
        if not (new or boosts or caps):
            return similarity.closest(item, k, allowed.mask if allowed else None)
        if new or not isinstance(similarity, Correlation):
            return self._by_scores(similarity.scores(item), item, k, rules, bool(new))
        lift = boosts.amounts * np.float32(similarity.deviation(item) or 1) if boosts else None

        def best(_: int, items: ItemSet | None, count: int) -> Ranked:
            top, scores = similarity.closest(item, count, items.mask if items else None, lift)
            return top[None].astype(np.int32), scores[None]

        return self._capped(best, k, rules)

    def _by_scores(
        self, scores: np.ndarray, item: int, k: int, rules: Rules, adds_new: bool
    ) -> Closest:
        boosts, size, new = rules.boosts, len(scores), self._pipeline.new_items
        if boosts:
            scores[item] = 0  # or its likeness to itself would count in the deviation
            scores += (scores.std() or np.float32(1)) * boosts.amounts[:size]
        scores[item] = BARRED

        def best(_: int, items: ItemSet | None, count: int) -> Ranked:
            top = best_of(np.where(items.mask[:size], scores, BARRED) if items else scores, count)
            lists = top[None].astype(np.int32), scores[top[None]]
            if not (new and adds_new):
                return lists
            users, lift = self._asking(item), boosts.amounts if boosts else None
            assert users.barred is not None
            return new.added_to(
                lists, self._backend, users, Limits(count, users.barred, items), lift
            )

        top, values = self._capped(best, k, rules)
        values = np.minimum.accumulate(values)
        return top, values if boosts else values.clip(-1, 1)

    def _capped(
        self, best: Callable[[int, ItemSet | None, int], Ranked], k: int, rules: Rules
    ) -> Closest:
        (allowed, _, caps), k = rules, min(k, len(self._pipeline.items))
        top, scores = best(0, allowed, depth := caps.depth(k) if caps else k)
        if caps:
            top, scores = caps.applied((top, scores), k, depth, allowed, best)
        return top[filled := top >= 0], scores[filled]

    def _asking(self, item: int) -> UserBatch:
        """A stranger who has had the item, and must not get it back."""
        data, items = self._pipeline.data, np.array([item], np.int32)
        fresh = fresh_events(data, np.arange(2), items, np.array([FRESH], np.uint8))
        barred = Pairs(fresh.indptr, items, len(data.items))
        return UserBatch(data, np.array([-1], np.int32), fresh, barred)

    @cached_property
    def _similarity(self) -> Correlation | Cosine:
        return similarity_of(self._pipeline.scorer.vectors, self._pipeline.data.pairs, items=True)
