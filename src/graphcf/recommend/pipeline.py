"""From a request to lists of item indices: candidates, then the ranker, then rules.

Python, the command line, HTTP, validation and `evaluate` all get their lists here.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from graphcf.backends.protocol import RankingBackend
from graphcf.content.new_items import NewItems
from graphcf.core.errors import ConfigError
from graphcf.data import histories
from graphcf.data.ids import IdMap
from graphcf.data.interactions import Interactions
from graphcf.data.pairs import Pairs
from graphcf.ranker import ranker as kinds
from graphcf.ranker.ranker import DEPTH, Ranker
from graphcf.recommend.boosts import Boosts
from graphcf.recommend.eligibility import Eligibility, Rules
from graphcf.recommend.erasure import Forgotten
from graphcf.recommend.request import Request
from graphcf.scoring.base import Ranked, Signal
from graphcf.scoring.index import IndexSearch, ItemIndex
from graphcf.scoring.one_user import OneUserRanker
from graphcf.scoring.users import ItemSet, Limits, UserBatch

SOURCES = POPULAR, MODEL, HISTORY = "popular", "model", "history"
_SOURCE_OF = dict.fromkeys(kinds.KINDS, HISTORY) | {kinds.RETURNING: MODEL, POPULAR: POPULAR}
_LONG_HISTORY = 8  # events, which say as much of a stranger as the log does of a known user
_PARTS: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Pipeline:
    """All of a model that ranking reads. For known users, the data and a scorer are enough."""

    data: Interactions
    scorer: Signal
    repeats: bool = False
    """Whether lists may hold the user's own items, unless the request says."""
    fallback: Signal | None = None
    """What ranks for a user without a history."""
    index: ItemIndex | None = None
    ranker: Ranker | None = None
    blocked: tuple[str, ...] = ()
    """The ids that no list may hold, whether or not the data has them yet."""
    forgotten: Forgotten = field(default_factory=Forgotten)
    new_items: NewItems | None = None

    @cached_property
    def items(self) -> IdMap:
        """All that a request may name and a list may hold."""
        return self.data.all_items if self.new_items else self.data.items

    @cached_property
    def eligibility(self) -> Eligibility:
        return Eligibility(self.items, self.data.catalog, self.blocked)

    @cached_property
    def one_user(self) -> OneUserRanker:
        """The backend for a request about one user."""
        vectors = self.scorer.vectors
        return OneUserRanker(vectors.item_vectors if vectors else None)

    @cached_property
    def degrees(self) -> np.ndarray:
        """Each item's number of users."""
        return self.data.pairs.item_degrees()

    @cached_property
    def search(self) -> IndexSearch | None:
        try:
            return IndexSearch(self.index, self.scorer) if self.index else None
        except ConfigError as error:
            warnings.warn(f"Ranking exactly, without the model's index. {error}", stacklevel=5)
            return None

    def kinds(self, users: UserBatch) -> list[str]:
        """Each user's kind of request, or POPULAR for one of whom nothing is known."""
        known, fresh = self.data.pairs.n_users, users.fresh
        found = [kinds.RETURNING if 0 <= row < known else POPULAR for row in users.rows.tolist()]
        if fresh is not None and fresh.origins is not None:
            has_carts = self.ranker is not None and "baskets" in self.ranker.features.graphs
            for at, (start, stop) in enumerate(pairwise(fresh.indptr.tolist())):
                if stop > start and has_carts and fresh.origins[stop - 1] == histories.CART:
                    found[at] = kinds.CART
                elif stop > start:
                    is_brief = found[at] == POPULAR and stop - start < _LONG_HISTORY
                    found[at] = kinds.HISTORY if is_brief else kinds.FRESH
        return found

    def length(self, request: Request, allowed: ItemSet | None) -> int:
        """The longest that a list can be."""
        return int(min(request.k, max(1, allowed.count) if allowed else len(self.items)))

    def rank(
        self,
        backend: RankingBackend,
        request: Request,
        users: UserBatch,
        rules: Rules | None = None,
    ) -> tuple[list[str], Ranked]:
        """Each user's source and list. `rules` spares working out the request's again."""
        rules = rules or self.eligibility.rules(request)
        asked = self.kinds(users)
        sources = [_SOURCE_OF[kind] for kind in asked]
        if len(asked) == 1 or set(asked) == {kinds.RETURNING}:
            return sources, self.rank_as(asked[0], backend, request, users, rules)
        shape = len(users), self.length(request, rules.allowed)
        top, scores = np.empty(shape, np.int32), np.empty(shape, np.float32)
        for kind in set(asked):
            places = some = np.flatnonzero([each == kind for each in asked])
            copies: slice | np.ndarray = slice(None)
            if kind == POPULAR and users.barred is None:  # strangers all get one list
                _, firsts, copies = np.unique(users.rows[places], True, True)
                some = places[firsts]
            lists = self.rank_as(kind, backend, request, users[some], rules)
            top[places], scores[places] = lists[0][copies], lists[1][copies]
        return sources, (top, scores)

    def ranker_for(self, kind: str) -> Ranker | None:
        return self.ranker if self.ranker and kind in self.ranker.networks else None

    def scorer_for(self, users: UserBatch, kind: str) -> tuple[Signal, UserBatch]:
        """The signal that gives a kind its candidates, and the users as it expects them."""
        if users.fresh is not None and _SOURCE_OF[kind] != HISTORY:
            users = UserBatch(self.data, users.rows, barred=users.barred)
        elif self.new_items:
            users = self.new_items.with_stand_ins(users)
        if ranker := self.ranker_for(kind):
            return ranker.sources[kind], users
        scorer = self.fallback if kind == POPULAR else self.scorer
        assert scorer is not None
        return scorer, users

    def rank_as(
        self, kind: str, backend: RankingBackend, request: Request, users: UserBatch, rules: Rules
    ) -> Ranked:
        """The lists of users who all make one kind of request."""
        stages = _Stages(self, kind, request, users, rules)
        ranker, caps = stages.ranker, rules.caps
        depth = k = self.length(request, rules.allowed)
        if caps:  # one past the ranker's candidates shows how its list goes on
            depth = max(caps.depth(k), DEPTH + 1 if ranker else 0)
        limits = Limits(max(depth, DEPTH) if ranker else depth, stages.excluded, rules.allowed)

        candidates, added = stages.candidates(backend, stages.known, limits)
        lists = proven = (
            stages.reordered(backend, candidates, added, depth) if ranker else candidates
        )
        if self.new_items:
            lists = stages.with_new_items(backend, users, lists, limits._replace(k=depth))
        if stages.avoided is not None:
            lists = _avoided_last(lists, stages.avoided)
        return stages.capped(lists, k, depth, candidates, proven) if caps else lists


class _Stages:
    """The steps from users of one kind of request to their lists, and what those steps share."""

    popularity: np.ndarray | None = None
    """What the request's `popularity` adds to each proven item."""
    avoided: Pairs | None = None
    """With the caller's own candidates: those that go last, where a list would exclude them."""

    def __init__(
        self, pipeline: Pipeline, kind: str, request: Request, users: UserBatch, rules: Rules
    ) -> None:
        self.kind, self.users, self.rules, self.pipeline = kind, users, rules, pipeline
        self.scorer, self.known = pipeline.scorer_for(users, kind)
        self.ranker, new = pipeline.ranker_for(kind), pipeline.new_items
        # The index is calibrated on the model's own scores.
        is_exact = request.exact or kind == POPULAR
        if request.popularity and self.scorer.follows_taste:
            logs = np.log(np.maximum(pipeline.degrees, 1), dtype=np.float32)
            self.popularity, is_exact = request.popularity * logs, True
            self.scorer = _PopularityBoost(self.scorer, self.popularity)
        excluded = new.excluded if new else UserBatch.excluded
        self.excluded = excluded(users, pipeline.repeats if request.seen is None else request.seen)
        if request.candidates is not None:
            bare, is_exact = UserBatch(users.data, users.rows, None, users.barred), True
            self.excluded, self.avoided = _apart(self.excluded, excluded(bare, True))
        self.search = None if is_exact else pipeline.search

    def candidates(
        self, backend: RankingBackend, users: UserBatch, limits: Limits
    ) -> tuple[Ranked, np.ndarray | None]:
        """The best proven items by one signal, and what boosts added to their scores."""
        scorer, search, boosts = self.scorer, self.search, self.rules.boosts
        if self.pipeline.new_items:  # the rules cover those too, but no signal knows them
            size = users.data.pairs.n_items
            limits, boosts = _limits_below(limits, size), boosts and _part_below(boosts, size)
            if limits.allowed and not limits.allowed.count:
                shape = len(users), 0
                return (np.zeros(shape, np.int32), np.zeros(shape, np.float32)), None
        if search:  # a few items are quicker without
            search = None if limits.allowed and limits.allowed.is_narrow else search.of(scorer)
        if boosts:
            return boosts.top_k(scorer, search, backend, users, limits)
        if search:
            return search.top_k(backend, users, limits)[0], None
        return scorer.top_k(backend, users, limits), None

    def reordered(
        self, backend: RankingBackend, candidates: Ranked, added: np.ndarray | None, k: int
    ) -> Ranked:
        assert self.ranker is not None
        asked = backend, self.kind, self.known, candidates, self.popularity, added
        top, scores = self.ranker.reordered(*asked)
        return top[:, :k], scores[:, :k]

    def with_new_items(
        self, backend: RankingBackend, users: UserBatch, lists: Ranked, limits: Limits
    ) -> Ranked:
        new, boosts = self.pipeline.new_items, self.rules.boosts
        assert new is not None
        lift = boosts.amounts if boosts else None
        if self.popularity is not None:
            padded = np.pad(self.popularity, (0, len(self.pipeline.items) - len(self.popularity)))
            lift = padded if lift is None else padded + lift
        return new.added_to(lists, backend, users, limits, lift)

    def capped(
        self, lists: Ranked, k: int, depth: int, candidates: Ranked, proven: Ranked
    ) -> Ranked:
        """`proven` is what the ranker made of the `candidates`. Further items follow on from it."""
        (allowed, _, caps), new, alone = self.rules, self.pipeline.new_items, self.pipeline.one_user
        assert caps is not None

        def further(row: int, items: ItemSet, count: int) -> Ranked:
            one = slice(row, row + 1)
            own = self.excluded if len(self.users) == 1 else self.excluded.take(np.array([row]))
            limits = Limits(count, own, items)
            top, scores = self.candidates(alone, self.known[one], limits)[0]
            if proven[0].size and proven[0][row, -1] >= 0:
                scores = scores + (proven[1][row, -1] - candidates[1][row, -1])
            if new:
                return self.with_new_items(alone, self.users[one], (top, scores), limits)
            return top, scores

        top, scores = caps.applied(lists, k, depth, allowed, further)
        return top, np.minimum.accumulate(scores, 1) if new else scores


def _limits_below(limits: Limits, size: int) -> Limits:
    """For the first `size` items alone."""
    k, excluded, allowed = limits
    if excluded.indices.max(initial=0) >= size:
        keys = excluded.keys()[excluded.indices < size]
        excluded = Pairs.from_keys(keys, excluded.n_users, size)
    return Limits(min(k, size), excluded, allowed and _part_below(allowed, size))


def _part_below(rule: Any, size: int) -> Any:
    """Of an ItemSet or of Boosts. Requests share those, and so what they have worked out."""
    if (part := _PARTS.get(rule)) is None:
        is_set = isinstance(rule, ItemSet)
        part = _PARTS[rule] = ItemSet(rule.mask[:size]) if is_set else Boosts(rule.amounts[:size])
    return part


class _PopularityBoost(Signal):
    """Adds a number for each item, in standard deviations of each user's scores."""

    add_scores = Signal.add_through_scratch

    def __init__(self, scorer: Signal, lift: np.ndarray) -> None:
        self._scorer = scorer if scorer.product else scorer.standardized().signal
        self._lift = lift[:, None]

    def write_scores(
        self, backend: RankingBackend, users: UserBatch, weight: float, out: np.ndarray
    ) -> None:
        self._scorer.write_scores(backend, users, weight, out)
        spread = out.std(0, keepdims=True, dtype=np.float64).astype(np.float32)
        backend.add_product(self._lift, spread, out)


def _apart(excluded: Pairs, avoided: Pairs) -> tuple[Pairs, Pairs]:
    """Those of the excluded pairs that are not avoided, and those that are."""
    is_avoided = np.isin(keys := excluded.keys(), avoided.keys())
    shape = excluded.shape
    return Pairs.from_keys(keys[~is_avoided], *shape), Pairs.from_keys(keys[is_avoided], *shape)


def _avoided_last(lists: Ranked, avoided: Pairs) -> Ranked:
    """Their scores are lowered below all the others, so that sorting by score keeps them last."""
    top, scores = lists
    if not len(avoided):
        return lists
    filled = top >= 0
    is_avoided = filled & (avoided.find(np.arange(len(top))[:, None], top) >= 0)
    drop = 1 + 2 * np.abs(np.where(filled, scores, 0)).max(1, keepdims=True, initial=0)
    scores = np.where(is_avoided, scores - drop, scores)
    order = np.argsort(is_avoided | ~filled, kind="stable")
    return np.take_along_axis(top, order, 1), np.take_along_axis(scores, order, 1)
