"""Scorers: what a trained model keeps in order to rank items. They see indices, never ids."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, ClassVar, Protocol, Self

import numpy as np

if TYPE_CHECKING:
    from graphcf.backends import Backend
    from graphcf.data.pairs import Pairs
    from graphcf.ranking.one_user import OneUserRanker

Ranked = tuple[np.ndarray, np.ndarray]
"""Item indices (int32) and scores (float32), both users × k. Short lists end in index -1."""

# A chunk bounds the memory of ranking, whatever k, and how long Ctrl-C has to wait.
_CHUNK_USERS = 4096
_CHUNK_ENTRIES = 1 << 20
_CHUNK_SCORES = 1 << 29


class Scorer(Protocol):
    """Ranks items for the users of a history. A new kind also goes into `SCORERS`."""

    kind: ClassVar[str]

    def top_k(
        self,
        backend: Backend | OneUserRanker,
        history: Pairs,
        rows: np.ndarray,
        k: int,
        eligible: np.ndarray | None = None,
    ) -> Ranked:
        """The k best eligible items outside the history of each user in `rows`."""

    def check(self, history: Pairs) -> None:
        """Raise ValueError unless ranking for this history is safe: kernels check no bounds."""

    def to_arrays(self) -> dict[str, np.ndarray]: ...

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self: ...


class VectorScorer:
    """s(u, i) = user_vectors[u] · item_vectors[i]."""

    kind: ClassVar[str] = "vectors"

    def __init__(self, user_vectors: np.ndarray, item_vectors: np.ndarray) -> None:
        self.user_vectors = np.ascontiguousarray(user_vectors, dtype=np.float32)
        self.item_vectors = np.ascontiguousarray(item_vectors, dtype=np.float32)

    def top_k(
        self,
        backend: Backend | OneUserRanker,
        history: Pairs,
        rows: np.ndarray,
        k: int,
        eligible: np.ndarray | None = None,
    ) -> Ranked:
        return backend.top_k(
            self.user_vectors, self.item_vectors, k, history.indptr, history.indices, rows, eligible
        )

    def check(self, history: Pairs) -> None:
        width = max(self.item_vectors.shape[-1], 1)
        _check_table("user vectors", self.user_vectors, (history.n_users, width))
        _check_table("item vectors", self.item_vectors, (history.n_items, width))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"user_vectors": self.user_vectors, "item_vectors": self.item_vectors}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["user_vectors"], arrays["item_vectors"])


class PopularityScorer:
    """s(u, i) = the number of users who have item i. It ranks for any history, an empty one too."""

    kind: ClassVar[str] = "popularity"

    def __init__(self, counts: np.ndarray) -> None:
        self.counts = np.ascontiguousarray(counts, dtype=np.float32)
        self._ones = np.ones((0, 1), np.float32)

    @classmethod
    def from_pairs(cls, pairs: Pairs) -> Self:
        return cls(np.bincount(pairs.indices, minlength=pairs.n_items))

    def top_k(
        self,
        backend: Backend | OneUserRanker,
        history: Pairs,
        rows: np.ndarray,
        k: int,
        eligible: np.ndarray | None = None,
    ) -> Ranked:
        # As vectors of width one, so that filters and ties follow the one ranker.
        ones = self._ones
        if len(ones) < history.n_users:
            ones = self._ones = np.ones((history.n_users, 1), np.float32)
        vectors = VectorScorer(ones[: history.n_users], self.counts[:, None])
        return vectors.top_k(backend, history, rows, k, eligible)

    def check(self, history: Pairs) -> None:
        _check_table("popularity counts", self.counts, (history.n_items,))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"counts": self.counts}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["counts"])


SCORERS: dict[str, type[Scorer]] = {
    VectorScorer.kind: VectorScorer,
    PopularityScorer.kind: PopularityScorer,
}


def user_chunks(n_users: int, n_items: int, k: int) -> Iterator[slice]:
    """Cut a list of users into the pieces that are ranked in one call."""
    size = max(1, min(_CHUNK_USERS, _CHUNK_ENTRIES // k, _CHUNK_SCORES // n_items))
    return (slice(start, min(start + size, n_users)) for start in range(0, n_users, size))


def _check_table(name: str, table: np.ndarray, shape: tuple[int, ...]) -> None:
    if table.shape != shape:
        raise ValueError(f"the {name} have shape {table.shape}, where {shape} is needed")
    # NaN spreads to both ends, and this needs no temporary table.
    if not np.isfinite([table.min(), table.max()]).all():
        raise ValueError(f"the {name} are not all finite")
