"""Scores from several sources at once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import numpy as np

from graphcf.backends.protocol import RankingBackend
from graphcf.backends.rows import even_columns, top_with_product
from graphcf.core.tensorfile import join_groups, pick_group
from graphcf.data.pairs import Pairs
from graphcf.graph.edge_weights import faded
from graphcf.scoring.scorers import (
    Ranked,
    Scorer,
    StoredScorer,
    VectorScorer,
    barred_by,
    check_table,
    end_to_end,
)
from graphcf.scoring.table_scorer import TableScorer


class BuyAgain(NamedTuple):
    """What an item gains from being in the user's own history:

    seen + count · ln(events) + recency · 2^(−age / half_life)
    """

    seen: float = 0.0
    count_weight: float = 0.0
    recency: float = 0.0
    half_life: float = 1.0
    now: float = 0.0

    def terms(self, histories: Pairs) -> np.ndarray:
        """The three terms of each pair, without their weights."""
        events = np.zeros(len(histories)) if histories.repeats is None else histories.repeats
        recency = faded(histories, self.now, self.half_life)
        return np.stack([np.ones(len(histories)), np.log1p(events), recency])

    def gains(self, histories: Pairs) -> np.ndarray:
        return np.einsum("t,tp->p", self[:3], self.terms(histories))


class Normalized(Scorer):
    """A filter's scores x as weight · ±√(|x| / their root mean square over the user's items).

    They then compare across users, and a few huge ones do not drown the rest of a blend.
    """

    def __init__(self, scorer: Scorer, weight: float = 1.0) -> None:
        self.scorer, self.weight = scorer, weight

    def fill(
        self, backend: RankingBackend, history: Pairs, rows: np.ndarray, out: np.ndarray
    ) -> None:
        self.scorer.fill(backend, history, rows, out)
        even_columns(backend, out, self.weight)


class PopularityBoost(Scorer):
    """Adds weight · ln(degree), in standard deviations of each user's scores."""

    def __init__(self, scorer: Scorer, weight: float, degrees: np.ndarray) -> None:
        self._scorer = Normalized(scorer) if isinstance(scorer, TableScorer) else scorer
        self._tilt = weight * np.log(np.maximum(degrees, 1))[:, None]

    def fill(
        self, backend: RankingBackend, history: Pairs, rows: np.ndarray, out: np.ndarray
    ) -> None:
        self._scorer.fill(backend, history, rows, out)
        spread = out.std(0, keepdims=True, dtype=np.float64).astype(np.float32)
        backend.add_product(self._tilt, spread, out)


class _FromHistory(Scorer):
    """The parts of a blend that need no user vector."""

    def __init__(self, evened: Normalized | None, again: BuyAgain) -> None:
        self._evened, self._again = evened, again

    def fill(
        self, backend: RankingBackend, history: Pairs, rows: np.ndarray, out: np.ndarray
    ) -> None:
        if self._evened:
            self._evened.fill(backend, history, rows, out)
        if any(self._again[:3]):
            own = history.take(rows)
            out[own.indices, own.user_indices()] += self._again.gains(own)


class BlendScorer(StoredScorer):
    """An inner product, plus an evened filter, plus the gain of the user's own items."""

    kind: ClassVar[str] = "blend"

    def __init__(self, vectors: VectorScorer, evened: Normalized | None, again: BuyAgain) -> None:
        self._vectors, self.evened, self.again = vectors, evened, again
        self._from_history = _FromHistory(evened, again)

    @property
    def vectors(self) -> VectorScorer:
        return self._vectors

    @property
    def learned_vectors(self) -> VectorScorer | None:
        return self._vectors if self._vectors.item_vectors.shape[1] > 1 else None

    def with_users(self, user_vectors: np.ndarray) -> BlendScorer:
        return BlendScorer(self._vectors.with_users(user_vectors), self.evened, self.again)

    def fill(
        self, backend: RankingBackend, history: Pairs, rows: np.ndarray, out: np.ndarray
    ) -> None:
        self._from_history.fill(backend, history, rows, out)
        self.vectors.fill(backend, history, rows, out)

    def top_k(
        self,
        backend: RankingBackend,
        history: Pairs,
        rows: np.ndarray,
        k: int,
        eligible: np.ndarray | None = None,
        repeats: bool = False,
    ) -> Ranked:
        users, items = self.vectors.user_vectors, self.vectors.item_vectors
        seen, lists = barred_by(history, repeats), []
        for some, scores in self._from_history.blocks(backend, history, rows):
            barred = *seen, rows[some], eligible
            lists.append(top_with_product(backend, items, users[rows[some]], scores, k, *barred))
        return end_to_end(lists)

    @property
    def table(self) -> TableScorer | None:
        """Only a filter that has been pruned to a table can be stored."""
        scorer = self.evened and self.evened.scorer
        assert scorer is None or isinstance(scorer, TableScorer)
        return scorer

    def check(self, history: Pairs) -> None:
        self.vectors.check(history)
        if self.table:
            self.table.check(history)
        weights = np.array([*self.again, self.evened.weight if self.evened else 0])
        check_table("blend's weights", weights, weights.shape)
        if self.again.half_life <= 0:
            raise ValueError("the blend's half-life is not positive")

    def to_arrays(self) -> dict[str, np.ndarray]:
        groups = {"vectors": self.vectors.to_arrays()}
        if self.evened and self.table:
            groups["table"] = self.table.to_arrays() | {"weight": np.array([self.evened.weight])}
        return join_groups(groups) | {"again": np.array(self.again, np.float64)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        table = pick_group(arrays, "table")
        evened = (
            Normalized(TableScorer.from_arrays(table), table["weight"].item()) if table else None
        )
        vectors = VectorScorer.from_arrays(pick_group(arrays, "vectors"))
        return cls(vectors, evened, BuyAgain(*arrays["again"].tolist()))
