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
                    found[at] = kinds.HISTORY if found[at] == POPULAR else kinds.FRESH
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
        (scorer, known), ranker = self.scorer_for(users, kind), self.ranker_for(kind)
        (allowed, boosts, caps), lift, avoided = rules, None, None
        new, depth = self.new_items, (k := self.length(request, allowed))
        if request.popularity and scorer.follows_taste:
            lift = request.popularity * np.log(np.maximum(self.degrees, 1), dtype=np.float32)
            scorer = _PopularityBoost(scorer, lift)
        excluded_for = new.excluded if new else UserBatch.excluded
        excluded = excluded_for(users, self.repeats if request.seen is None else request.seen)
        if request.candidates is not None:  # they are all ranked, avoided ones too
            bare = UserBatch(users.data, users.rows, None, users.barred)
            excluded, avoided = _apart(excluded, excluded_for(bare, True))
        if caps:  # one past the ranker's candidates shows how its list goes on
            depth = max(caps.depth(k), DEPTH + 1 if ranker else 0)
        limits = Limits(max(depth, DEPTH) if ranker else depth, excluded, allowed)
        # The index is calibrated on the model's own scores.
        is_exact = request.exact or kind == POPULAR or lift is not None or avoided is not None
        find = _proven_candidates if new else _candidates
        stage = scorer, None if is_exact else self.search, boosts
        candidates, added = find(*stage, backend, known, limits)
        lists = candidates
        if ranker:
            top, scores = ranker.reordered(backend, kind, known, candidates, lift, added)
            lists = top[:, :depth], scores[:, :depth]
        proven = lists
        if new:
            amounts = _all_lifts(len(self.items), lift, boosts)
            lists = new.added_to(lists, backend, users, excluded, depth, allowed, amounts)
        if avoided is not None:
            lists = _avoided_last(lists, avoided)
        if not caps:
            return lists

        def further(row: int, items: ItemSet, count: int) -> Ranked:
            one, alone = slice(row, row + 1), self.one_user
            own = excluded if len(users) == 1 else excluded.take(np.array([row]))
            top, scores = find(*stage, alone, known[one], Limits(count, own, items))[0]
            if proven[0].size and proven[0][row, -1] >= 0:
                scores = scores + (proven[1][row, -1] - candidates[1][row, -1])
            if new:
                return new.added_to((top, scores), alone, users[one], own, count, items, amounts)
            return top, scores

        top, scores = caps.applied(lists, k, depth, allowed, further)
        return top, np.minimum.accumulate(scores, 1) if new else scores


def _proven_candidates(
    scorer: Signal,
    search: IndexSearch | None,
    boosts: Boosts | None,
    backend: RankingBackend,
    users: UserBatch,
    limits: Limits,
) -> tuple[Ranked, np.ndarray | None]:
    """`_candidates` under rules that cover new items too, which no signal knows."""
    (k, excluded, allowed), size = limits, users.data.pairs.n_items
    if allowed and not (allowed := _part_below(allowed, size)).count:
        return (np.zeros((len(users), 0), np.int32), np.zeros((len(users), 0), np.float32)), None
    if excluded.indices.max(initial=0) >= size:
        excluded = Pairs.from_keys(excluded.keys()[excluded.indices < size], len(users), size)
    limits = Limits(min(k, size), excluded, allowed)
    return _candidates(scorer, search, boosts and _part_below(boosts, size), backend, users, limits)


def _part_below(rule: Any, size: int) -> Any:
    """Of an ItemSet or of Boosts. Requests share those, and so what they have worked out."""
    if (part := _PARTS.get(rule)) is None:
        is_set = isinstance(rule, ItemSet)
        part = _PARTS[rule] = ItemSet(rule.mask[:size]) if is_set else Boosts(rule.amounts[:size])
    return part


def _all_lifts(size: int, lift: np.ndarray | None, boosts: Boosts | None) -> np.ndarray | None:
    if lift is None:
        return boosts.amounts if boosts else None
    return np.pad(lift, (0, size - len(lift))) + (boosts.amounts if boosts else np.float32(0))


def _candidates(
    scorer: Signal,
    search: IndexSearch | None,
    boosts: Boosts | None,
    backend: RankingBackend,
    users: UserBatch,
    limits: Limits,
) -> tuple[Ranked, np.ndarray | None]:
    """The best items by one signal, and what boosts added to their scores."""
    if search:  # a few items are quicker without
        search = None if limits.allowed and limits.allowed.is_narrow else search.of(scorer)
    if boosts:
        return boosts.top_k(scorer, search, backend, users, limits)
    if search:
        return search.top_k(backend, users, limits)[0], None
    return scorer.top_k(backend, users, limits), None


class _PopularityBoost(Signal):
    """Adds a number for each item, in standard deviations of each user's scores."""

    add_scores = Signal.add_through_scratch

    def __init__(self, scorer: Signal, lift: np.ndarray) -> None:
        self._scorer = scorer if scorer.product else scorer.standardized().signal
        self._tilt = lift[:, None]

    def write_scores(
        self, backend: RankingBackend, users: UserBatch, weight: float, out: np.ndarray
    ) -> None:
        self._scorer.write_scores(backend, users, weight, out)
        spread = out.std(0, keepdims=True, dtype=np.float64).astype(np.float32)
        backend.add_product(self._tilt, spread, out)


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
