"""The evaluation protocol: which test pairs count, and ranking every item for their users."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from graphcf.core.errors import ConfigError, DataError
from graphcf.evaluation.given_lists import GivenLists
from graphcf.evaluation.metrics import MetricTotals
from graphcf.recommend.pipeline import Pipeline
from graphcf.recommend.request import Request, as_list, checked_k
from graphcf.scoring import Signal, UserBatch

if TYPE_CHECKING:
    from graphcf.backends import Backend
    from graphcf.data.ids import IdMap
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
    - An item that is not in `train` stays: a model that could not offer it has missed it.
    - A user with no test pair left is left out of the means.

    Past `max_users`, one fixed sample of users is scored; `counts` still covers them all.
    Items are numbered as in `train.all_items`, and those that only `test` has come after them.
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
        self._users, self._test_items = test.users if new_users else train.users, test.items
        self._new_users = new_users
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
        numbers = train.all_items.translate(test.items)
        is_unknown, n_known = numbers < 0, len(train.all_items)
        self.n_items = n_known + int(is_unknown.sum())
        numbers[is_unknown] = np.arange(n_known, self.n_items)
        self._test_numbers, items = numbers, numbers[wanted.indices]

        known = users >= 0
        keys = users.astype(np.int64) << 32 | items
        keys = np.sort(keys[known if seen is None else known & ~seen])
        keys = keys[np.diff(keys, prepend=-1) > 0]  # two spellings may name one id
        self._truth = keys[~self.is_left_out(keys >> 32, keys.astype(np.int32))]
        n_unknown = int(np.count_nonzero(self._truth.astype(np.int32) >= n_known))
        self.n_relevant = np.bincount(self._truth >> 32, minlength=len(self._numbers))
        self.rows = np.flatnonzero(self.n_relevant).astype(np.int32)

        self.counts = PairCounts(
            test_users=len(user_of),
            scored_users=len(self.rows),
            unknown_users=int(np.count_nonzero(user_of < 0)),
            test_pairs=len(users),
            scored_pairs=len(self._truth) - n_unknown,
            unknown_item_pairs=n_unknown,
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

    def truth(self, with_new_items: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The user and the item of each scored pair, by default only of items that have users."""
        keys = self._truth
        kept = keys if with_new_items else keys[keys.astype(np.int32) < self.history.n_items]
        return np.divmod(kept, 1 << 32)

    def user_ids(self, rows: np.ndarray) -> list[Any]:
        return self._users.decode(rows)

    def item_id(self, number: int) -> Any:
        if number < len(self.train.all_items):
            return self.train.all_items.decode([number])[0]
        found = self._test_items.decode((self._test_numbers == number).nonzero()[0])
        return found[0] if found else "(an unknown item)"

    def item_numbers(self, ids: IdMap) -> np.ndarray:
        """The number of each of `ids`, or `n_items` if neither half has it."""
        numbers = self.train.all_items.translate(ids)
        (others,) = (numbers < 0).nonzero()
        places = self._test_items.encode(ids.decode(others))
        numbers[others] = np.append(self._test_numbers, self.n_items)[places]
        return numbers

    def is_left_out(self, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Whether each pair is in the training data, and so cannot be a hit."""
        if self.repeats or self._new_users:
            return np.zeros(len(items), bool)
        return _contains(self.train.target_pairs.keys(), rows.astype(np.int64) << 32 | items)

    def batch(self, rows: np.ndarray) -> UserBatch:
        return UserBatch(self.train, self._numbers[rows])

    def chunks(self, k: int) -> Iterator[np.ndarray]:
        """Some of `rows` at a time."""
        for some in UserBatch(self.train, self.rows).chunks(min(k, self.history.n_items)):
            yield self.rows[some]

    def measure(
        self, scorer: Signal | Pipeline | GivenLists, backend: Backend, ks: int | Iterable[int]
    ) -> dict[str, float]:
        """Every metric at every k, from one list for each user of every process."""
        cutoffs = checked_cutoffs(ks)
        totals = MetricTotals(cutoffs, self.history.n_items)
        for rows, top in self.lists(scorer, backend, cutoffs[-1]):
            totals.add(top, self.hits(rows, top), self.n_relevant[rows])
        first, *others = self.train.processes.gather(totals)
        return sum(others, first).means()

    def lists(
        self, scorer: Signal | Pipeline | GivenLists, backend: Backend, k: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of `rows` at a time, with their lists. -1 is an empty place."""
        request = Request(k=k, seen=self.repeats)
        for rows in self.chunks(k):
            if isinstance(scorer, GivenLists):
                yield rows, scorer.of(rows)
            else:
                yield rows, self.lists_of(rows, scorer, backend, request)

    def lists_of(
        self, rows: np.ndarray, scorer: Signal | Pipeline, backend: Backend, request: Request
    ) -> np.ndarray:
        """What a caller would get from a trained model's pipeline, or from one signal."""
        pipeline = Pipeline(self.train, scorer) if isinstance(scorer, Signal) else scorer
        return pipeline.rank(backend, request, self.batch(rows))[1][0]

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
