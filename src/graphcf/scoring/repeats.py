"""What an item gains from being in the user's own history."""

from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from graphcf.backends.protocol import RankingBackend
from graphcf.core.tensorfile import check_array
from graphcf.data.pairs import Pairs
from graphcf.graph.edge_weights import faded
from graphcf.scoring.base import Arrays, Shares, Signal, SparseScores, register
from graphcf.scoring.users import UserBatch


@register
@dataclass
class Repeats(Signal):
    """s(u, i) = seen + count · ln(events) + recency · 2^(−age / half_life), if u has had i."""

    kind, description, follows_taste = "repeats", "a gain for repeats", False

    seen: float = 0.0
    count: float = 0.0
    recency: float = 0.0
    half_life: float = 1.0
    now: float = 0.0

    def terms(self, histories: Pairs) -> np.ndarray:
        """The three terms of each pair, without their weights."""
        terms = np.zeros((3, len(histories)))
        terms[0], terms[2] = 1, faded(histories, self.now, self.half_life)
        if histories.repeats is not None:
            np.log1p(histories.repeats, out=terms[1])
        return terms

    def gains(self, histories: Pairs) -> np.ndarray:
        _, count, recency = self.terms(histories)
        return self.seen + self.count * count + self.recency * recency

    def add_scores(
        self, backend: RankingBackend, users: UserBatch, weight: float, out: np.ndarray
    ) -> None:
        out[users.pairs.indices, users.pairs.user_indices()] += weight * self.gains(users.pairs)

    def sparse_scores(self, user: UserBatch) -> SparseScores:
        return user.pairs.indices, self.gains(user.pairs).astype(np.float32)

    def explain(self, user: UserBatch, item: int) -> Shares:
        method = "An item that the user has had before gains from that itself."
        return Shares(self.gains(user.pairs) * (user.pairs.indices == item), method, True)

    def check(self, pairs: Pairs) -> None:
        check_array("weights of repeats", np.array(list(vars(self).values())), (5,))
        if self.half_life <= 0:
            raise ValueError("the half-life of repeats is not positive")

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"formula": np.array(astuple(self), np.float64)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(*arrays["formula"].reshape(5).tolist())
