"""From a request to lists of item indices: candidates, then the ranker, then rules.

Python, the command line, HTTP, validation and `evaluate` all get their lists here.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from graphcf.backends.protocol import RankingBackend
from graphcf.core.errors import ConfigError
from graphcf.data import histories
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
from graphcf.scoring.users import ItemSet, Limits, UserBatch

SOURCES = POPULAR, MODEL, HISTORY = "popular", "model", "history"
_SOURCE_OF = dict.fromkeys(kinds.KINDS, HISTORY) | {kinds.RETURNING: MODEL, POPULAR: POPULAR}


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

    @cached_property
    def eligibility(self) -> Eligibility:
        return Eligibility(self.data, self.blocked)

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
        return int(min(request.k, max(1, allowed.count) if allowed else self.data.pairs.n_items))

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
        if ranker := self.ranker_for(kind):
            return ranker.sources[kind], users
        scorer = self.fallback if kind == POPULAR else self.scorer
        assert scorer is not None
        return scorer, users

    def rank_as(
        self, kind: str, backend: RankingBackend, request: Request, users: UserBatch, rules: Rules
    ) -> Ranked:
        """The lists of users who all make one kind of request."""
        (scorer, users), ranker = self.scorer_for(users, kind), self.ranker_for(kind)
        (allowed, boosts, caps), lift, avoided = rules, None, None
        depth = k = self.length(request, allowed)
        if request.popularity and scorer.follows_taste:
            lift = request.popularity * np.log(np.maximum(self.degrees, 1), dtype=np.float32)
            scorer = _PopularityBoost(scorer, lift)
        excluded = users.excluded(self.repeats if request.seen is None else request.seen)
        if request.candidates is not None:
            excluded, avoided = _apart_from_avoided(users, excluded)
        if caps:  # one past the ranker's candidates shows how its list goes on
            depth = max(caps.depth(k), DEPTH + 1 if ranker else 0)
        limits = Limits(max(depth, DEPTH) if ranker else depth, excluded, allowed)
        # The index is calibrated on the model's own scores.
        is_exact = request.exact or kind == POPULAR or lift is not None or avoided is not None
        stage = scorer, None if is_exact else self.search, boosts, backend
        candidates, added = _candidates(*stage, users, limits)
        lists = candidates
        if ranker:
            top, scores = ranker.reordered(backend, kind, users, candidates, lift, added)
            lists = top[:, :depth], scores[:, :depth]
        if avoided is not None:
            lists = _avoided_last(lists, avoided)
        if not caps:
            return lists

        def further(row: int, items: ItemSet, count: int) -> Ranked:
            one = np.array([row])
            top, scores = _candidates(*stage, users[one], Limits(count, excluded.take(one), items))[
                0
            ]
            return top, scores + (lists[1][row, -1] - candidates[1][row, -1])

        return caps.applied(lists, k, depth, allowed, further)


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


def _apart_from_avoided(users: UserBatch, excluded: Pairs) -> tuple[Pairs, Pairs]:
    """Given candidates are all ranked, avoided ones too. What stays excluded, and those."""
    keys = excluded.keys()
    avoided = np.isin(
        keys, UserBatch(users.data, users.rows, None, users.barred).excluded(True).keys()
    )
    return Pairs.from_keys(keys[~avoided], *excluded.shape), Pairs.from_keys(
        keys[avoided], *excluded.shape
    )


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
