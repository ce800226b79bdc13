"""The evaluation protocol: which test pairs count, and ranking every item for their users."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from graphcf.core.errors import ConfigError, DataError
from graphcf.evaluation.metrics import MetricTotals
from graphcf.recommend.pipeline import Pipeline
from graphcf.recommend.request import Request, as_list, checked_k
from graphcf.scoring import Signal, UserBatch

if TYPE_CHECKING:
    from graphcf.backends import Backend
    from graphcf.data.interactions import Interactions

MAX_CUTOFFS = 1000


@dataclass(frozen=True)
class PairCounts:
    """What became of the test set. The last four numbers add up to `test_pairs`."""

    test_users: int
    scored_users: int
    unknown_users: int
    test_pairs: int
    scored_pairs: int
    unknown_item_pairs: int
    seen_pairs: int
    unknown_user_pairs: int


class Evaluator:
    """Scores lists against a test set, whose ids it aligns with the training set's once.

    - It scores the users who have pairs in `train`, or with `new_users` all the others.
    - If `train` has target types, only events of those types count, in either half.
    - A pair that is also in `train` is left out, unless lists may hold `repeats`. So is one that
      is true in `seen`, which has a value for each of `test.pairs`.
    - An item that is not in `train` stays, as a miss: the model could not offer what was wanted.
    - A user with no test pair left is left out of the means.

    Past `max_users`, one fixed sample of users is scored; `counts` still covers them all.
    """

    def __init__(
        self,
        train: Interactions,
        test: Interactions,
        max_users: int | None = None,
        repeats: bool = False,
        *,
        new_users: bool = False,
        seen: np.ndarray | None = None,
        may_be_empty: bool = False,
    ) -> None:
        self.train, self.history, self.repeats = train, train.pairs, repeats
        history, user_of = train.pairs, train.all_users.translate(test.users)
        is_new = (user_of < 0) | (user_of >= history.n_users)
        if new_users:  # they keep their numbers in the test set
            self._numbers = user_of
            user_of = np.where(is_new, np.arange(len(user_of)), -1)
        else:
            self._numbers = np.arange(history.n_users, dtype=np.int32)
            user_of = np.where(is_new, -1, user_of)
        wanted = test.pairs_of(train.targets)
        if seen is not None and wanted is not test.pairs:
            seen = seen[test.pairs.keys().searchsorted(wanted.keys())]
        users = user_of[wanted.user_indices()]
        items = train.items.translate(test.items)[wanted.indices]

        known = (users >= 0) & (items >= 0)
        keys = users.astype(np.int64) << 32 | items
        keys = np.sort(keys[known if seen is None else known & ~seen])
        keys = keys[np.diff(keys, prepend=-1) > 0]  # two spellings may name one id
        self._truth = (
            keys if repeats or new_users else keys[~_contains(train.target_pairs.keys(), keys)]
        )
        missed = users[(users >= 0) & (items < 0)]
        scored = np.concatenate([self._truth >> 32, missed])
        self.n_relevant = np.bincount(scored, minlength=len(self._numbers))
        self.rows = np.flatnonzero(self.n_relevant).astype(np.int32)

        self.counts = PairCounts(
            test_users=len(user_of),
            scored_users=len(self.rows),
            unknown_users=int(np.count_nonzero(user_of < 0)),
            test_pairs=len(users),
            scored_pairs=len(self._truth),
            unknown_item_pairs=len(missed),
            seen_pairs=int(np.count_nonzero(known)) - len(self._truth),
            unknown_user_pairs=int(np.count_nonzero(users < 0)),
        )
        if not (may_be_empty or train.processes.total(self.counts.scored_pairs)):
            raise nothing_to_score(self.counts)
        if max_users is not None and len(self.rows) > max_users:
            sample = np.random.default_rng(0).choice(self.rows, max_users, replace=False)
            self.rows = np.sort(sample)

    @property
    def n_users(self) -> int:
        """The number of users that `measure` averages over."""
        return len(self.rows)

    def truth(self) -> tuple[np.ndarray, np.ndarray]:
        """The user and the item of each scored pair."""
        return np.divmod(self._truth, 1 << 32)

    def measure(
        self, scorer: Signal | Pipeline, backend: Backend, ks: int | Iterable[int]
    ) -> dict[str, float]:
        """Every metric at every k, from one list for each user of every process."""
        cutoffs = checked_cutoffs(ks)
        totals = MetricTotals(cutoffs, self.history.n_items)
        for rows, top in self.lists(scorer, backend, cutoffs[-1]):
            totals.add(top, self.hits(rows, top), self.n_relevant[rows])
        first, *others = self.train.processes.gather(totals)
        return sum(others, first).means()

    def lists(
        self, scorer: Signal | Pipeline, backend: Backend, k: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of `rows` at a time, with their lists. -1 is an empty place."""
        for some in UserBatch(self.train, self.rows).chunks(min(k, self.history.n_items)):
            rows = self.rows[some]
            yield rows, self.lists_of(rows, scorer, backend, Request(k=k, seen=self.repeats))

    def lists_of(
        self, rows: np.ndarray, scorer: Signal | Pipeline, backend: Backend, request: Request
    ) -> np.ndarray:
        """What a caller would get from a trained model's pipeline, or from one signal."""
        pipeline = Pipeline(self.train, scorer) if isinstance(scorer, Signal) else scorer
        return pipeline.rank(backend, request, UserBatch(self.train, self._numbers[rows]))[1][0]

    def hits(self, rows: np.ndarray, top: np.ndarray) -> np.ndarray:
        """Whether top[n, r] is a test item of the user rows[n]."""
        return _contains(self._truth, rows[:, None].astype(np.int64) << 32 | top)


def checked_cutoffs(ks: int | Iterable[int]) -> list[int]:
    """One or several values of k, in rising order."""
    cutoffs = sorted({checked_k(k) for k in as_list(ks)})
    if not 1 <= len(cutoffs) <= MAX_CUTOFFS:
        raise ConfigError(f"{len(cutoffs):,} values of k were given. Give 1 to {MAX_CUTOFFS:,}.")
    return cutoffs


def _contains(rising: np.ndarray, keys: np.ndarray) -> np.ndarray:
    if not len(rising):  # a process may have no test pair
        return np.zeros(keys.shape, bool)
    return rising.take(np.searchsorted(rising, keys), mode="clip") == keys


def nothing_to_score(counts: PairCounts) -> DataError:
    return DataError(
        f"None of the {counts.test_pairs:,} held-out pairs can be scored: "
        f"{counts.seen_pairs:,} are in the training data, "
        f"{counts.unknown_user_pairs:,} have an unknown user and "
        f"{counts.unknown_item_pairs:,} an unknown item. Give interactions of the same users and "
        "items that were left out of training, as `graphcf split` writes them."
    )
