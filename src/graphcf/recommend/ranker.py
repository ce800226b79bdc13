"""Ranking a chunk of users, each from the source that suits them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphcf.backends.protocol import RankingBackend
from graphcf.data.pairs import Pairs
from graphcf.recommend.eligibility import Choice
from graphcf.recommend.histories import Histories
from graphcf.recommend.index_search import IndexSearch
from graphcf.recommend.model_file import MODEL, POPULAR, ModelContents
from graphcf.scoring.blend_scorer import PopularityBoost
from graphcf.scoring.scorers import PopularityScorer, Ranked, Scorer, VectorScorer

SOURCES = POPULAR, MODEL, "history"
_POPULAR, _MODEL, _HISTORY = range(3)

Baskets = Sequence[np.ndarray] | None
"""For each user, the items that came with the request."""


class Ranker(NamedTuple):
    """The checked options of one request."""

    contents: ModelContents
    histories: Histories
    backend: RankingBackend
    k: int
    choice: Choice | None
    seen: bool
    popularity: float
    search: IndexSearch | None

    def lists(self, rows: np.ndarray, baskets: Baskets) -> tuple[list[int], Ranked]:
        """Each user's place in SOURCES, and their lists. An unknown user's row is -1."""
        sources = [_MODEL if row >= 0 else _POPULAR for row in rows.tolist()]
        for at, basket in enumerate(baskets or ()):
            if len(basket):
                sources[at] = _HISTORY
        kinds = set(sources)
        if len(kinds) == 1:
            return sources, self._from(kinds.pop(), rows, baskets)
        top, scores = np.empty((len(rows), self.k), np.int32), np.empty((len(rows), self.k), "f4")
        for kind in kinds:
            (some,) = np.equal(sources, kind).nonzero()
            theirs = None if baskets is None else [baskets[at] for at in some.tolist()]
            top[some], scores[some] = self._from(kind, rows[some], theirs)
        return sources, (top, scores)

    def _from(self, source: int, rows: np.ndarray, baskets: Baskets) -> Ranked:
        pairs, scorers = self.contents.data.pairs, self.contents.scorers
        if source == _MODEL:
            return self._top(scorers[MODEL], pairs, rows)
        if source == _HISTORY and baskets is not None:
            joined = self.histories.joined(rows, baskets)
            scorer = self.histories.scorer(self.backend, rows, joined)
            return self._top(scorer, joined, np.arange(len(rows), dtype=np.int32))
        nobody = Pairs(np.zeros(2, np.int64), np.zeros(0, np.int32), pairs.n_items)
        top, scores = self._top(scorers[POPULAR], nobody, np.zeros(1, np.int32))
        return top.repeat(len(rows), 0), scores.repeat(len(rows), 0)

    def _top(self, scorer: Scorer, history: Pairs, rows: np.ndarray) -> Ranked:
        # Popularity has no taste to trade against itself.
        if self.popularity and not isinstance(scorer, PopularityScorer):
            scorer = PopularityBoost(scorer, self.popularity, self.contents.degrees)
        asked, choice = (self.backend, history, rows, self.k), self.choice
        if type(scorer) is VectorScorer:
            if choice and choice.is_narrow:
                return scorer.top_among(*asked, choice.indices, self.seen)
            if self.search:
                return self.search.top_k(scorer, *asked, choice, self.seen)[0]
        return scorer.top_k(*asked, choice.mask if choice else None, self.seen)
