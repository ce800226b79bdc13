"""Held-out cases for each kind of request: what is asked, and what the right answers were."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from graphcf.data.histories import CART, FRESH, Histories
from graphcf.data.interactions import Interactions
from graphcf.data.pairs import Pairs
from graphcf.evaluation.evaluator import Evaluator
from graphcf.ranker.building import baskets_of
from graphcf.scoring.users import UserBatch, fresh_events, usual_type

_ORDERED_LENGTHS = 1, 1, 2, 3, 3, 5, 10, 30
_UNORDERED_LENGTHS = 1, 1, 2, 3, 3, 5, 15, 100
_CART_SIZES = 1, 2, 3, 3, 5, 10
_NEXT_EVENTS, _NEAR_EVENTS = 3, 5
_MOST_OF_A_USER = 40


class Cases(NamedTuple):
    users: UserBatch
    truth: Pairs
    """A row for each case."""
    owners: np.ndarray
    """Whose each case is, so that no user's are both learned from and judged on."""


class CaseMaker:
    """Cases from `test`, for signals that were fitted to `train`.

    After a cut in time, a history is some of a user's later events. Without times only their last
    or a few random events are held out, so it is some training events, told as a stranger's.
    """

    def __init__(self, train: Interactions, test: Interactions, repeats: bool, seed: int) -> None:
        self._train, self._test, self._repeats = train, test, repeats
        self._draws = np.random.default_rng(seed)
        self._rows = train.users.translate(test.users)
        later = test.histories
        later = later._replace(items=train.items.translate(test.items)[later.items])
        if later.types is not None and (names := train.type_names):
            own = [names.index(n) if n in names else usual_type(train) for n in test.type_names]
            later = later._replace(types=np.array(own, np.uint8)[later.types])
        else:
            later = later._replace(types=None)
        self._later = later = later.select(later.items >= 0)
        is_target = train.is_target(later.types)
        self._is_target = np.ones(len(later.items), bool) if is_target is None else is_target
        self.timed = train.pairs.times is not None and later.times is not None

    def returning(self, count: int) -> Cases:
        evaluator = Evaluator(self._train, self._test, count, self._repeats, may_be_empty=True)
        users, items = evaluator.truth()
        truth = Pairs.from_keys(users << 32 | items, *self._train.pairs.shape).take(evaluator.rows)
        return Cases(UserBatch(self._train, evaluator.rows), truth, evaluator.rows)

    def histories(self, count: int) -> Cases:
        lengths = _ORDERED_LENGTHS if self._train.is_ordered else _UNORDERED_LENGTHS
        if not self.timed:
            return self._as_strangers(count, lengths)
        later, users = self._later, self._later.users()
        is_target = self._is_target
        ends = self._sample(
            (is_target & (np.arange(len(users)) > later.indptr[users])).nonzero()[0], users, count
        )
        owners = users[ends]
        starts = np.maximum(ends - self._draws.choice(lengths, len(ends)), later.indptr[owners])
        targets = later.select(is_target)
        first = is_target.cumsum()[ends] - 1
        truth = targets.spans(first, np.minimum(first + _NEXT_EVENTS, targets.indptr[owners + 1]))
        return self._cases(owners, self._half_known(owners), later.spans(starts, ends), truth)

    def similar(self, count: int) -> Cases:
        if not self.timed:
            return self._as_strangers(count, (1,))
        later, users = self._later, self._later.users()
        places = self._sample((later.sizes[users] > 1).nonzero()[0], users, count)
        owners = users[places]
        near = later.spans(
            np.maximum(places - _NEAR_EVENTS, later.indptr[owners]),
            np.minimum(places + _NEAR_EVENTS + 1, later.indptr[owners + 1]),
        )
        given = later.spans(places, places + 1)._replace(types=None)
        return self._cases(owners, np.full(len(owners), -1), given, near, bars_given=True)

    def carts(self, count: int) -> Cases:
        later = self._later.select(self._is_target)
        baskets = baskets_of(
            later if later.steps is not None else later._replace(steps=0 * later.items)
        )
        users = later.users()[baskets.indptr[:-1]]
        # A log with few baskets has each in several carts.
        (full,) = (baskets.sizes > 1).nonzero()
        chosen = self._sample(full.repeat(1 + 2 * (len(full) < count)), users, count)
        baskets, owners = self._shuffled(baskets.take(chosen)), users[chosen]
        sizes = np.minimum(self._draws.choice(_CART_SIZES, len(chosen)), baskets.sizes - 1)
        given = baskets.spans(baskets.indptr[:-1], baskets.indptr[:-1] + sizes)
        return self._cases(owners, self._half_known(owners), given, baskets, CART)

    def _as_strangers(self, count: int, lengths: tuple[int, ...]) -> Cases:
        """Their other items are barred, since the graphs were made from those very links."""
        returning = self.returning(count)
        own = returning.users.histories
        own = own if self._train.is_ordered else self._shuffled(own)
        starts = np.maximum(
            own.indptr[1:] - self._draws.choice(lengths, len(own.sizes)), own.indptr[:-1]
        )
        given = own.spans(starts, own.indptr[1:])
        others = np.setdiff1d(returning.users.pairs.keys(), given.users() << 32 | given.items)
        barred = Pairs.from_keys(others, *returning.truth.shape)
        truth = Histories(returning.truth.indptr, returning.truth.indices)
        strangers = np.full(len(starts), -1)
        return self._cases(
            returning.owners, strangers, given, truth, barred=barred, bars_given=lengths == (1,)
        )

    def _cases(
        self,
        owners: np.ndarray,
        rows: np.ndarray,
        given: Histories,
        truth: Histories,
        origin: int = FRESH,
        barred: Pairs | None = None,
        bars_given: bool = False,
    ) -> Cases:
        """The `given` events as a request brings them: bare, and of this moment."""
        train, shape = self._train, (len(owners), len(self._train.items))
        origins = np.full(len(given.items), origin, np.uint8)
        fresh = fresh_events(train, given.indptr, given.items, origins, given.types)
        if bars_given:
            keys = given.users() << 32 | given.items
            barred = Pairs.from_keys(np.union1d(keys, barred.keys() if barred else keys), *shape)
        users = UserBatch(train, rows.astype(np.int32), fresh, barred)
        wanted = np.setdiff1d(
            truth.users() << 32 | truth.items, users.excluded(self._repeats).keys()
        )
        answers = Pairs.from_keys(wanted, *shape)
        (useful,) = np.diff(answers.indptr).nonzero()
        return Cases(users[useful], answers.take(useful), owners[useful])

    def _sample(self, places: np.ndarray, users: np.ndarray, count: int) -> np.ndarray:
        """Each user's first, then each one's second, and so on: heavy users must not fill it."""
        places = self._draws.permutation(places)
        order = np.argsort(users[places], kind="stable")
        owners = users[places[order]]
        nth = np.empty(len(places), np.int64)
        nth[order] = np.arange(len(places)) - owners.searchsorted(owners)
        chosen = np.argsort(nth, kind="stable")[:count]
        return places[chosen[nth[chosen] < _MOST_OF_A_USER]]

    def _half_known(self, owners: np.ndarray) -> np.ndarray:
        return np.where(self._draws.random(len(owners)) < 0.5, self._rows[owners], -1)

    def _shuffled(self, rows: Histories) -> Histories:
        return rows.at(rows.indptr, np.lexsort((self._draws.random(len(rows.items)), rows.users())))
