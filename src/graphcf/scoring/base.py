"""What every signal does: score items, explain a score, and store itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from graphcf.backends.protocol import RankingBackend
from graphcf.backends.rows import SMALLEST_SPREAD, block_width, even_columns
from graphcf.core.errors import ConfigError, ModelFileError
from graphcf.core.tensorfile import join_groups, pick_group
from graphcf.data.pairs import Pairs
from graphcf.graph.edge_weights import EdgeWeights
from graphcf.scoring.one_user import OneUserRanker
from graphcf.scoring.users import Limits, UserBatch

if TYPE_CHECKING:
    from graphcf.scoring.vectors import InnerProduct, Vectors

Arrays = Mapping[str, np.ndarray]
Ranked = tuple[np.ndarray, np.ndarray]
"""Item indices (int32) and scores (float32), both users × k. Short lists end in index -1."""
SparseScores = tuple[np.ndarray, np.ndarray]
"""Distinct items in rising order, and one user's scores of them."""


class Shares(NamedTuple):
    """What each of a user's pairs adds to one item's score, and a sentence on how that is known."""

    values: np.ndarray
    method: str
    exact: bool


class Signal(ABC):
    """One source of scores. It sees indices, never ids.

    Only `add_scores` is needed to rank. To be a part of a trained model, a signal also has a
    `kind`, `explain`, `check`, `to_arrays` and `from_arrays`, and is passed to `register`.
    """

    kind: ClassVar[str]
    """Its name in a model file."""
    description: str = "a signal of its own"
    """Its name in messages."""
    follows_taste = True
    """False if the items that are new to a user come in the same order for everyone."""

    @abstractmethod
    def add_scores(
        self, backend: RankingBackend, users: UserBatch, weight: float, out: np.ndarray
    ) -> None:
        """Add weight · scores to `out`, which is items × users."""

    def explain(self, user: UserBatch, item: int) -> Shares:
        """The shares of one user's score of `item`, with a value for each of `user.pairs`."""
        raise NotImplementedError

    def check(self, pairs: Pairs) -> None:
        """Raise ValueError unless it fits these users and items: kernels check no bounds."""
        raise NotImplementedError

    def to_arrays(self) -> dict[str, np.ndarray]:
        raise NotImplementedError

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        raise NotImplementedError

    def sparse_scores(self, user: UserBatch) -> SparseScores:
        """One user's scores beside those of `product`, where they are not 0. An index needs it."""
        raise ConfigError(f"An index cannot find the best items of {self.description}. Go without.")

    @property
    def product(self) -> InnerProduct | None:
        """The part of it that is an inner product, which is ranked in one fused pass."""
        return None

    @property
    def beside_product(self) -> list[Weighted]:
        """The terms that `product` leaves out."""
        return [] if self.product else [Weighted(self)]

    @property
    def vectors(self) -> Vectors | None:
        """Its learned user and item vectors."""
        return None

    def standardized(self, weight: float = 1.0) -> Weighted:
        """A term whose scores vary by about `weight` over a user's items."""
        return Weighted(Normalized(self), weight)

    def with_fold_in(
        self, backend: RankingBackend, pairs: Pairs, edges: EdgeWeights, steps: int = 2
    ) -> Signal:
        """The signal, ready for histories that it was not trained on."""
        return self

    def without_fold_in_steps(self) -> Signal:
        """The signal with a fold-in that stops at its linear start, which is far quicker."""
        return self

    def write_scores(
        self, backend: RankingBackend, users: UserBatch, weight: float, out: np.ndarray
    ) -> None:
        """`add_scores` to an `out` of zeros, which a signal may therefore work in."""
        self.add_scores(backend, users, weight, out)

    def add_through_scratch(
        self, backend: RankingBackend, users: UserBatch, weight: float, out: np.ndarray
    ) -> None:
        """The `add_scores` of a signal that defines `write_scores`."""
        scratch = backend.zeros(*out.shape)
        self.write_scores(backend, users, weight, scratch)
        out += scratch

    def blocks(
        self, backend: RankingBackend, users: UserBatch
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """The scores of a few users at a time. Each block overwrites the one before."""
        n_items, out = users.data.pairs.n_items, None
        for start in range(0, len(users), size := block_width(n_items)):
            some = slice(start, min(start + size, len(users)))
            if out is not None and out.shape[1] == some.stop - start:
                backend.clear(out)
            else:
                out = backend.zeros(n_items, some.stop - start)
            self.write_scores(backend, users[some], 1.0, out)
            yield some, out

    def top_k(self, backend: RankingBackend, users: UserBatch, limits: Limits) -> Ranked:
        return concatenated(
            backend.top_in_columns(scores, *limits.for_kernel(some))
            for some, scores in self.blocks(backend, users)
        )

    def scores_at(self, backend: RankingBackend, users: UserBatch, items: np.ndarray) -> np.ndarray:
        """The score of items[n, c] for the user n."""
        blocks = self.blocks(backend, users)
        return np.concatenate([np.take_along_axis(out.T, items[some], 1) for some, out in blocks])

    def score(self, user: UserBatch, item: int) -> float:
        return self.scores_at(OneUserRanker(), user, np.array([[item]])).item()


class Weighted(NamedTuple):
    """A term of a blend."""

    signal: Signal
    weight: float = 1.0


SIGNALS: dict[str, type[Signal]] = {}
_Kind = TypeVar("_Kind", bound=type[Signal])


def register(signal: _Kind) -> _Kind:
    """A class decorator that lets model files hold the signal, under its `kind`."""
    SIGNALS[signal.kind] = signal
    return signal


def store(signal: Signal) -> dict[str, np.ndarray]:
    """A registered signal's arrays, and its kind as one more."""
    if SIGNALS.get(getattr(signal, "kind", "")) is not type(signal):
        raise ConfigError(f"{type(signal).__name__} cannot be saved. Give it a kind, and register.")
    return signal.to_arrays() | {"kind": np.frombuffer(signal.kind.encode(), np.uint8)}


def restore(arrays: Arrays) -> Signal:
    """The inverse of `store`. Call `check` on the result before ranking with it."""
    if (kind := arrays["kind"].tobytes().decode()) not in SIGNALS:
        raise ModelFileError(
            f"The model needs the signal {kind!r:.60}, which this graphcf lacks. "
            "Upgrade graphcf, or first import the module that registers it."
        )
    return SIGNALS[kind].from_arrays(arrays)


@register
class Normalized(Signal):
    """A signal's scores x as ±√(|x| / their root mean square over the user's items).

    They then compare across users, and a few huge ones do not drown the rest of a blend.
    """

    kind = "normalized"
    add_scores = Signal.add_through_scratch

    def __init__(self, signal: Signal) -> None:
        self.signal, self.description = signal, signal.description
        self.follows_taste = signal.follows_taste

    def write_scores(
        self, backend: RankingBackend, users: UserBatch, weight: float, out: np.ndarray
    ) -> None:
        self.signal.write_scores(backend, users, 1.0, out)
        even_columns(backend, out, weight)

    def sparse_scores(self, user: UserBatch) -> SparseScores:
        items, scores = self.signal.sparse_scores(user)
        spread = np.sqrt(np.square(scores).sum() / user.data.pairs.n_items)
        return items, np.copysign(np.sqrt(np.abs(scores) / max(spread, SMALLEST_SPREAD)), scores)

    def standardized(self, weight: float = 1.0) -> Weighted:
        return Weighted(self, weight)

    def explain(self, user: UserBatch, item: int) -> Shares:
        terms = self.signal.explain(user, item).values
        scale = self.score(user, item) / total if (total := terms.sum()) else 0.0
        method = f"The part of {self.description} is shared out in proportion to its terms."
        return Shares(terms * scale, method, False)

    def check(self, pairs: Pairs) -> None:
        self.signal.check(pairs)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return join_groups({"of": store(self.signal)})

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(restore(pick_group(arrays, "of")))


def concatenated(lists: Iterable[Ranked]) -> Ranked:
    first, *others = lists
    if not others:
        return first
    top, scores = map(np.concatenate, zip(first, *others, strict=True))
    return top, scores


def summed(items: np.ndarray, scores: np.ndarray) -> SparseScores:
    """Add up each item's float32 scores. They are sorted inside the keys, which beats `argsort`."""
    keys = np.sort(items.astype(np.int64) << 32 | scores.view(np.uint32))
    (starts,) = np.diff(items := keys >> 32, prepend=-1).nonzero()
    return items[starts], np.add.reduceat(keys.astype(np.uint32).view(np.float32), starts)
