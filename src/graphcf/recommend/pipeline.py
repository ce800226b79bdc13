"""From a request to lists of item indices: candidates, then scores, then rules.

Python, the command line, HTTP, validation and `evaluate` all get their lists here.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphcf.backends.protocol import RankingBackend
from graphcf.core.errors import ConfigError
from graphcf.data.interactions import Interactions
from graphcf.data.pairs import Pairs
from graphcf.recommend.request import Request
from graphcf.scoring.base import Ranked, Signal
from graphcf.scoring.index import IndexSearch, ItemIndex
from graphcf.scoring.users import ItemSet, Limits, UserBatch

SOURCES = POPULAR, MODEL, HISTORY = "popular", "model", "history"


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

    def sources(self, users: UserBatch) -> list[str]:
        """What each user's list comes from."""
        known = self.data.pairs.n_users
        sources = [MODEL if 0 <= row < known else POPULAR for row in users.rows.tolist()]
        for at, items in enumerate(users.fresh or ()):
            if len(items):
                sources[at] = HISTORY
        return sources

    def length(self, request: Request, allowed: ItemSet | None) -> int:
        """The longest that a list can be."""
        return int(min(request.k, max(1, allowed.count) if allowed else self.data.pairs.n_items))

    def rank(
        self,
        backend: RankingBackend,
        request: Request,
        users: UserBatch,
        allowed: ItemSet | None = None,
    ) -> tuple[list[str], Ranked]:
        """Each user's source and list. `allowed` is what the request's conditions leave."""
        sources = self.sources(users)
        if len(sources) == 1 or set(sources) == {MODEL}:
            return sources, self._rank(backend, request, users, sources[0], allowed)
        shape = len(users), self.length(request, allowed)
        top, scores = np.empty(shape, np.int32), np.empty(shape, np.float32)
        for source in set(sources):
            places = some = np.flatnonzero([each == source for each in sources])
            copies: slice | np.ndarray = slice(None)
            if source == POPULAR:  # strangers all get one list
                _, firsts, copies = np.unique(users.rows[places], True, True)
                some = places[firsts]
            lists = self._rank(backend, request, users[some], source, allowed)
            top[places], scores[places] = lists[0][copies], lists[1][copies]
        return sources, (top, scores)

    def scorer_for(self, users: UserBatch, source: str) -> tuple[Signal, UserBatch]:
        """The signal that ranks for a source, and its users as that signal expects them."""
        if source != HISTORY and users.fresh is not None:
            users = UserBatch(self.data, users.rows)
        scorer = self.fallback if source == POPULAR else self.scorer
        assert scorer is not None
        return scorer, users

    def _rank(
        self,
        backend: RankingBackend,
        request: Request,
        users: UserBatch,
        source: str,
        allowed: ItemSet | None,
    ) -> Ranked:
        scorer, users = self.scorer_for(users, source)
        if request.popularity and scorer.follows_taste:
            scorer = _PopularityBoost(scorer, request.popularity, self.degrees)
        k, seen = (
            self.length(request, allowed),
            self.repeats if request.seen is None else request.seen,
        )
        if request.candidates is not None:
            own = Pairs.from_keys(np.zeros(0, np.int64), len(users), users.data.pairs.n_items)
            lists = scorer.top_k(backend, users, Limits(k, own if seen else users.pairs, allowed))
            return _avoided_last(lists, users.excluded(True))
        asked = backend, users, Limits(k, users.excluded(seen), allowed)
        # The index is calibrated on the model's own scores, and a few items are quicker without.
        is_exact = request.exact or scorer is not self.scorer or (allowed and allowed.is_narrow)
        if is_exact or self.search is None:
            return scorer.top_k(*asked)
        return self.search.top_k(*asked)[0]


class _PopularityBoost(Signal):
    """Adds weight · ln(degree), in standard deviations of each user's scores."""

    add_scores = Signal.add_through_scratch

    def __init__(self, scorer: Signal, weight: float, degrees: np.ndarray) -> None:
        self._scorer = scorer if scorer.product else scorer.standardized().signal
        self._tilt = weight * np.log(np.maximum(degrees, 1), dtype=np.float32)[:, None]

    def write_scores(
        self, backend: RankingBackend, users: UserBatch, weight: float, out: np.ndarray
    ) -> None:
        self._scorer.write_scores(backend, users, weight, out)
        spread = out.std(0, keepdims=True, dtype=np.float64).astype(np.float32)
        backend.add_product(self._tilt, spread, out)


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
