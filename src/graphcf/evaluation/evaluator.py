"""The evaluation protocol: which test pairs count, and ranking every item for their users."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from graphcf.core.errors import ConfigError, DataError
from graphcf.evaluation.metrics import MetricTotals
from graphcf.recommend.arguments import as_list, checked_k
from graphcf.scoring.scorers import Scorer, user_chunks

if TYPE_CHECKING:
    from graphcf.backends import Backend
    from graphcf.data.interactions import Interactions
    from graphcf.data.pairs import Pairs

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
    """Scores rankings against a test set, whose ids it aligns with the training set's once.

    - A user who is not in `train` is left out: their list would say nothing about the model.
    - A pair that is also in `train` is left out, unless lists may hold `repeats`.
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
    ) -> None:
        self.history = history = train.pairs
        self.repeats, self._ranks = repeats, train.ranks
        user_of = train.users.translate(test.users)
        users = user_of[test.pairs.user_indices()]
        items = train.items.translate(test.items)[test.pairs.indices]

        known = (users >= 0) & (items >= 0)
        keys = np.sort(users[known] * np.int64(history.n_items) + items[known])
        keys = keys[np.diff(keys, prepend=-1) > 0]  # two spellings may name one id
        self._truth = keys if repeats else keys[~_contains(_pair_keys(history), keys)]
        missed = users[(users >= 0) & (items < 0)]
        self.n_relevant = np.bincount(
            np.concatenate([self._truth // history.n_items, missed]), minlength=history.n_users
        )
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
        if not self._ranks.total(self.counts.scored_pairs):
            raise _nothing_to_score(self.counts)
        if max_users is not None and len(self.rows) > max_users:
            sample = np.random.default_rng(0).choice(self.rows, max_users, replace=False)
            self.rows = np.sort(sample)

    @property
    def n_users(self) -> int:
        """The number of users that `measure` averages over."""
        return len(self.rows)

    def truth(self) -> tuple[np.ndarray, np.ndarray]:
        """The user and the item of each scored pair."""
        return np.divmod(self._truth, self.history.n_items)

    def measure(
        self, scorer: Scorer, backend: Backend, ks: int | Iterable[int]
    ) -> dict[str, float]:
        """Every metric at every k, from one ranking of each user of every rank."""
        cutoffs = checked_cutoffs(ks)
        totals = MetricTotals(cutoffs, self.history.n_items)
        for rows, top in self.lists(scorer, backend, cutoffs[-1]):
            totals.add(top, self.hits(rows, top), self.n_relevant[rows])
        first, *others = self._ranks.gather(totals)
        return sum(others, first).means()

    def lists(
        self, scorer: Scorer, backend: Backend, k: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of `rows` at a time, with their k best items. -1 is an empty place."""
        history, depth = self.history, min(k, self.history.n_items)
        for chunk in user_chunks(self.n_users, history.n_items, depth):
            rows = self.rows[chunk]
            yield rows, scorer.top_k(backend, history, rows, depth, repeats=self.repeats)[0]

    def hits(self, rows: np.ndarray, top: np.ndarray) -> np.ndarray:
        """Whether top[n, r] is a test item of the user rows[n]."""
        keys = rows[:, None] * np.int64(self.history.n_items) + top
        return _contains(self._truth, keys) & (top >= 0)


def checked_cutoffs(ks: int | Iterable[int]) -> list[int]:
    """One or several values of k, in rising order."""
    cutoffs = sorted({checked_k(k) for k in as_list(ks)})
    if not 1 <= len(cutoffs) <= MAX_CUTOFFS:
        raise ConfigError(f"{len(cutoffs):,} values of k were given. Give 1 to {MAX_CUTOFFS:,}.")
    return cutoffs


def _pair_keys(pairs: Pairs) -> np.ndarray:
    """One rising 64-bit number per pair."""
    return pairs.user_indices() * np.int64(pairs.n_items) + pairs.indices


def _contains(rising: np.ndarray, keys: np.ndarray) -> np.ndarray:
    if not len(rising):  # a rank may have no test pair
        return np.zeros(keys.shape, bool)
    return rising.take(np.searchsorted(rising, keys), mode="clip") == keys


def _nothing_to_score(counts: PairCounts) -> DataError:
    return DataError(
        f"None of the {counts.test_pairs:,} held-out pairs can be scored: "
        f"{counts.seen_pairs:,} are in the training data, "
        f"{counts.unknown_user_pairs:,} have an unknown user and "
        f"{counts.unknown_item_pairs:,} an unknown item. Give interactions of the same users and "
        "items that were left out of training, as `graphcf split` writes them."
    )
