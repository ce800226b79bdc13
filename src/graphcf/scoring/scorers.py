"""Scorers: what a trained model keeps in order to rank items. They see indices, never ids."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from graphcf.backends.rows import block_width
from graphcf.data.pairs import Pairs

if TYPE_CHECKING:
    from graphcf.backends.protocol import RankingBackend

Ranked = tuple[np.ndarray, np.ndarray]
"""Item indices (int32) and scores (float32), both users × k. Short lists end in index -1."""

# A chunk bounds the memory of ranking, whatever k, and how long Ctrl-C has to wait.
_CHUNK_USERS = 4096
_CHUNK_ENTRIES = 1 << 20
_CHUNK_SCORES = 1 << 29


class Scorer(ABC):
    """Ranks items for the users of a history."""

    @abstractmethod
    def fill(
        self, backend: RankingBackend, history: Pairs, rows: np.ndarray, out: np.ndarray
    ) -> None:
        """Turn `out`, zeros with a row for each item and a column for each of `rows`, to scores."""

    def blocks(
        self, backend: RankingBackend, history: Pairs, rows: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """The scores of a few of `rows` at a time. Each block overwrites the one before."""
        size, out = block_width(history.n_items), np.empty((0, 0))
        for start in range(0, len(rows), size):
            some = slice(start, min(start + size, len(rows)))
            if out.shape[1] == some.stop - start:
                backend.clear(out)
            else:
                out = backend.zeros(history.n_items, some.stop - start)
            self.fill(backend, history, rows[some], out)
            yield some, out

    def top_k(
        self,
        backend: RankingBackend,
        history: Pairs,
        rows: np.ndarray,
        k: int,
        eligible: np.ndarray | None = None,
        repeats: bool = False,
    ) -> Ranked:
        """The k best eligible items for each of `rows`; from its history only with `repeats`."""
        barred = barred_by(history, repeats)
        lists = [
            backend.top_in_columns(scores, k, *barred, rows[some], eligible)
            for some, scores in self.blocks(backend, history, rows)
        ]
        return end_to_end(lists)

    def at(
        self, backend: RankingBackend, history: Pairs, rows: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """The score of items[n, c] for the user rows[n]."""
        return np.concatenate(
            [
                scores[items[some], np.arange(scores.shape[1])[:, None]]
                for some, scores in self.blocks(backend, history, rows)
            ]
        )


class StoredScorer(Scorer):
    """A scorer that a model file can hold. A new kind also goes into `model_file.SCORERS`."""

    kind: ClassVar[str]

    @property
    def vectors(self) -> VectorScorer | None:
        """The inner product that is a part of it, if any. All else follows from a history."""
        return None

    @property
    def learned_vectors(self) -> VectorScorer | None:
        """`vectors`, unless they hold nothing but one number for each item."""
        return self.vectors

    def with_users(self, user_vectors: np.ndarray) -> StoredScorer:
        """The same scorer with other users in its `vectors`."""
        return self

    @abstractmethod
    def check(self, history: Pairs) -> None:
        """Raise ValueError unless ranking for this history is safe: kernels check no bounds."""

    @abstractmethod
    def to_arrays(self) -> dict[str, np.ndarray]: ...

    @classmethod
    @abstractmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self: ...


class VectorScorer(StoredScorer):
    """s(u, i) = user_vectors[u] · item_vectors[i]."""

    kind: ClassVar[str] = "vectors"

    def __init__(self, user_vectors: np.ndarray, item_vectors: np.ndarray) -> None:
        self.user_vectors = np.ascontiguousarray(user_vectors, dtype=np.float32)
        self.item_vectors = np.ascontiguousarray(item_vectors, dtype=np.float32)

    @property
    def vectors(self) -> VectorScorer:
        return self

    def with_users(self, user_vectors: np.ndarray) -> VectorScorer:
        return VectorScorer(user_vectors, self.item_vectors)

    def spread(self) -> float:
        """About how much a user's scores vary over the items."""
        users, items = self.user_vectors, self.item_vectors
        sample = np.einsum(
            "ud,id->ui", users[:: 1 + len(users) // 256], items[:: 1 + len(items) // 512]
        )
        return float(sample.std(1).mean()) or 1.0

    def fill(
        self, backend: RankingBackend, history: Pairs, rows: np.ndarray, out: np.ndarray
    ) -> None:
        backend.add_product(self.item_vectors, self.user_vectors[rows].T, out)

    def top_k(
        self,
        backend: RankingBackend,
        history: Pairs,
        rows: np.ndarray,
        k: int,
        eligible: np.ndarray | None = None,
        repeats: bool = False,
    ) -> Ranked:
        vectors = self.user_vectors, self.item_vectors
        return backend.top_k(*vectors, k, *barred_by(history, repeats), rows, eligible)

    def top_among(
        self,
        backend: RankingBackend,
        history: Pairs,
        rows: np.ndarray,
        k: int,
        items: np.ndarray,
        repeats: bool = False,
    ) -> Ranked:
        """`top_k` that reads only the vectors of `items`, which are one or more and rising."""
        own = history.take(rows)
        places = items.searchsorted(own.indices).astype(np.int32)
        (kept,) = (items.take(places, mode="clip") == own.indices).nonzero()
        own = Pairs(kept.searchsorted(own.indptr), places[kept], len(items))
        few = VectorScorer(self.user_vectors.take(rows, 0), self.item_vectors.take(items, 0))
        everyone = np.arange(len(rows), dtype=np.int32)
        top, scores = few.top_k(backend, own, everyone, k, None, repeats)
        return np.where(top < 0, top, items[top]), scores

    def check(self, history: Pairs) -> None:
        width = max(self.item_vectors.shape[-1], 1)
        check_table("user vectors", self.user_vectors, (history.n_users, width))
        check_table("item vectors", self.item_vectors, (history.n_items, width))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"user_vectors": self.user_vectors, "item_vectors": self.item_vectors}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["user_vectors"], arrays["item_vectors"])


class PopularityScorer(StoredScorer):
    """s(u, i) = the number of users who have item i. It ranks for any history, an empty one too."""

    kind: ClassVar[str] = "popularity"

    def __init__(self, counts: np.ndarray) -> None:
        self.counts = np.ascontiguousarray(counts, dtype=np.float32)
        self._ones = np.ones((0, 1), np.float32)

    @classmethod
    def from_pairs(cls, pairs: Pairs, weights: np.ndarray | None = None) -> Self:
        if weights is None:
            return cls(pairs.item_degrees())
        return cls(np.bincount(pairs.indices, weights, pairs.n_items))

    def fill(
        self, backend: RankingBackend, history: Pairs, rows: np.ndarray, out: np.ndarray
    ) -> None:
        backend.add_product(self.counts[:, None], np.ones((1, len(rows)), np.float32), out)

    def top_k(
        self,
        backend: RankingBackend,
        history: Pairs,
        rows: np.ndarray,
        k: int,
        eligible: np.ndarray | None = None,
        repeats: bool = False,
    ) -> Ranked:
        return self.as_vectors(history.n_users).top_k(backend, history, rows, k, eligible, repeats)

    def as_vectors(self, n_users: int) -> VectorScorer:
        ones = self._ones
        if len(ones) < n_users:
            ones = self._ones = np.ones((n_users, 1), np.float32)
        return VectorScorer(ones[:n_users], self.counts[:, None])

    def check(self, history: Pairs) -> None:
        check_table("popularity counts", self.counts, (history.n_items,))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"counts": self.counts}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["counts"])


def user_chunks(n_users: int, n_items: int, k: int) -> Iterator[slice]:
    """Cut a list of users into the pieces that are ranked in one call."""
    size = max(1, min(_CHUNK_USERS, _CHUNK_ENTRIES // k, _CHUNK_SCORES // n_items))
    return (slice(start, min(start + size, n_users)) for start in range(0, n_users, size))


def check_table(name: str, table: np.ndarray, shape: tuple[int, ...]) -> None:
    if table.shape != shape:
        raise ValueError(f"the {name} have shape {table.shape}, where {shape} is needed")
    # One quick pass settles it, unless the sum of finite numbers has overflowed.
    if not (np.isfinite(np.einsum("i->", table.ravel())) or np.isfinite(table).all()):
        raise ValueError(f"the {name} are not all finite")


def end_to_end(lists: list[Ranked]) -> Ranked:
    top, scores = map(np.concatenate, zip(*lists, strict=True))
    return top, scores


def barred_by(history: Pairs, repeats: bool) -> tuple[np.ndarray, np.ndarray]:
    indptr = np.zeros(len(history.indptr), np.int64) if repeats else history.indptr
    return indptr, history.indices
