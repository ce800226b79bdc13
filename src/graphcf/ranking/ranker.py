"""Ranking a chunk of users, each from the source that suits them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphcf.backends.protocol import RankingBackend
from graphcf.data.pairs import Pairs
from graphcf.ranking.blend_scorer import Tilted
from graphcf.ranking.histories import Histories
from graphcf.ranking.model_file import MODEL, POPULAR, ModelContents
from graphcf.ranking.scorers import PopularityScorer, Ranked, Scorer

SOURCES = np.array([POPULAR, MODEL, "history"], dtype=object)
_POPULAR, _MODEL, _HISTORY = range(3)

Baskets = Sequence[np.ndarray] | None
"""For each user, the items that came with the request."""


class Ranker(NamedTuple):
    """The checked options of one request."""

    contents: ModelContents
    histories: Histories
    backend: RankingBackend
    k: int
    eligible: np.ndarray | None
    seen: bool
    popularity: float

    def lists(self, rows: np.ndarray, baskets: Baskets) -> tuple[np.ndarray, Ranked]:
        """Each user's place in SOURCES, and their lists. An unknown user's row is -1."""
        sources = (rows >= 0).astype(np.intp)
        if baskets is not None:
            sources[[len(basket) > 0 for basket in baskets]] = _HISTORY
        kinds = set(sources.tolist())
        if len(kinds) == 1:
            return sources, self._from(kinds.pop(), rows, baskets)
        top, scores = np.empty((len(rows), self.k), np.int32), np.empty((len(rows), self.k), "f4")
        for kind in kinds:
            (some,) = (sources == kind).nonzero()
            theirs = None if baskets is None else [baskets[at] for at in some]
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
            scorer = Tilted(scorer, self.popularity, self.contents.degrees)
        return scorer.top_k(self.backend, history, rows, self.k, self.eligible, self.seen)
