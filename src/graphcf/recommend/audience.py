"""The users who are most likely to want an item.

It reads the log, not the model's scores: those order the items for one user, and do not say which
of two users will come back.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphcf.backends.blas import one_blas_thread
from graphcf.data.interactions import Interactions
from graphcf.data.merging import merge
from graphcf.data.numbering import present
from graphcf.data.outliers import DAY
from graphcf.data.pairs import Pairs
from graphcf.data.summary import MANY_REPEATS, repeat_share
from graphcf.scoring.one_user import BARRED, best_of

Like = tuple[np.ndarray, np.ndarray]
"""The items whose events stand for those of a new item, and their weights."""

_LONG_MEMORY, _SHORT_MEMORY = 1 / 2, 1 / 12  # as parts of the log's length
_DEGREE_POWER, _SHARPNESS = 0.75, 1.5
PRIOR = np.array([0.8, 0, 0, 0, 0, 0, 0.05, 0, 0])  # the weights of `Evidence.features`
_L2_PRIOR = 10
_HELD_OUT, _MOST_EVENTS, _ITEMS, _RIVALS, _STEPS = 0.1, 400_000, 100, 300, 8


class Evidence:
    """What a log says of each user and an item. An event counts as 1 / (1 + age / memory)²."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs, ones = pairs, np.ones(len(pairs), np.float32)
        lasting = self._recent = ones
        if pairs.times is not None:
            ages = (pairs.times.max() - pairs.times).astype(np.float32)
            ages /= max(np.quantile(ages, 0.99), DAY)
            lasting, self._recent = ((1 + ages / m) ** -2 for m in (_LONG_MEMORY, _SHORT_MEMORY))
        self._counts = ones if pairs.repeats is None else ones + pairs.repeats.astype(np.float32)
        self._matrix = pairs.to_scipy(lasting)
        degrees = self._matrix.T @ np.ones(pairs.n_users, np.float32)
        self._damping = (1 + degrees) ** -_DEGREE_POWER
        self._activity, recent, events, repeated = (
            pairs.to_scipy(values.astype(np.float32)) @ np.ones(pairs.n_items, np.float32)
            for values in (lasting, self._recent * self._counts, self._counts, self._counts > 1)
        )
        sizes = np.diff(pairs.indptr)
        logs = np.log([0.5 + recent, 0.5 + events, 1 + sizes])
        self._of_users = np.vstack([logs, (1 + repeated) / (10 + sizes)]).astype(np.float32)

    def features(self, item: int, like: Like | None = None) -> np.ndarray:
        """Features × users: their shares of the events on and near the item, and of those near it;
        whether, how often and how lately they had it; their recent events, all events and items;
        and how many of those items they took again."""
        pairs, matrix = self._pairs, self._matrix
        out = np.zeros((len(PRIOR), pairs.n_users), np.float32)
        own, votes = np.zeros((2, pairs.n_users), np.float32)
        items, weights = like or ([item], [1])
        for each, weight in zip(items, weights, strict=True):
            entries, users = _column(pairs, each)
            own[users] += weight * _shares(matrix.data[entries] * self._counts[entries])
            votes[users] += weight * _shares(matrix.data[entries] / self._activity[users])
            if like is None:
                out[2, users], out[3, users] = 1, np.log1p(self._counts[entries])
                out[4, users] = self._recent[entries]
        (voters,) = votes.nonzero()
        nearness = matrix[voters].T @ votes[voters] * self._damping
        nearness[items] = 0
        near = _shares(matrix @ _shares(nearness) ** _SHARPNESS)
        out[:2] = (own + near, near) if like is None else _shares(own + near)  # none has a new item
        np.log(pairs.n_users * out[:2] + 0.1, out=out[:2])
        out[5:] = self._of_users
        return out


class Case(NamedTuple):
    """For one item: all the users who took it after a cut, and a sample of the others."""

    features: np.ndarray
    offsets: np.ndarray
    """The logarithm of how many users each stands for."""
    took: np.ndarray


class Audiences:
    """P(user | item) = softmax over the users of weights · features."""

    def __init__(self, data: Interactions) -> None:
        self._data, self._evidence = data, Evidence(data.pairs)
        self._weights: dict[bool, np.ndarray] = {}
        self.often_repeated = repeat_share(data) >= MANY_REPEATS
        """If so, an item's earlier buyers are its likeliest next ones."""

    def best(
        self, item: int, like: Like | None, k: int, repeats: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Users and their scores. The average of those who qualify is 1."""
        weights = self.weights(repeats and like is None).astype(np.float32)
        scores = np.einsum("f,fu->u", weights, self._evidence.features(item, like))
        barred = self._barred(item, repeats)
        scores[barred[barred < len(scores)]] = BARRED
        if not len(best := best_of(scores, k)):
            return best, scores[best]
        odds = np.exp(scores - scores[best[0]])
        return best, odds[best] / odds[scores > BARRED].mean()

    def weights(self, repeats: bool) -> np.ndarray:
        """Those that best foretell the log's last events from the earlier ones."""
        if repeats not in self._weights:
            cases = list(held_out_cases(self._data, repeats))
            self._weights[repeats] = fitted(cases) if cases else PRIOR
        return self._weights[repeats]

    def _barred(self, item: int, repeats: bool) -> np.ndarray:
        """Those whose own lists may not hold it."""
        data, log = self._data, self._data.log
        if item < len(data.items):
            return _column(data.excluded(repeats), item)[1]
        if log is None or log.avoided is None:
            return np.zeros(0, np.int32)
        return log.users[log.avoided & (log.items == item)]


def held_out_cases(data: Interactions, repeats: bool) -> Iterator[Case]:
    """From a sample of the users and of the items. A log without times has none."""
    events, times = data.events().liked(), data.pairs.times
    if events.times is None or times is None:
        return
    step, draws = 1 + len(events) // _MOST_EVENTS, np.random.default_rng(0)
    events = replace(
        events, users=events.users // step, times=events.times.clip(times.min(), times.max())
    ).select(events.users % step == 0)
    assert events.times is not None
    is_past = events.times < np.quantile(events.times, 1 - _HELD_OUT)
    is_target = data.is_target(events.types)
    shape = 1 + (len(data.users) - 1) // step, len(data.items)
    past, had, later = (
        merge(events.select(some), *shape)
        for some in (
            is_past,
            *(side if is_target is None else side & is_target for side in (is_past, ~is_past)),
        )
    )
    is_known, demand = np.diff(past.indptr) > 0, later.item_degrees() * (past.item_degrees() > 0)
    if not (count := min(_ITEMS, int(np.count_nonzero(demand)))):
        return
    evidence = Evidence(past)
    for item in draws.choice(len(demand), count, replace=False, p=demand / demand.sum()):
        qualifies, took = is_known.copy(), present(_column(later, item)[1], len(is_known))
        if not repeats:
            qualifies[_column(had, item)[1]] = False
        if (took & qualifies).any():
            features = evidence.features(item)
            chances = (_RIVALS * _shares(np.exp(features[0]) * qualifies)).clip(max=1)
            chances[took & qualifies] = 1
            (kept,) = (draws.random(len(chances)) < chances).nonzero()
            yield Case(features.T[kept].astype(float), -np.log(chances[kept]), took[kept])


def fitted(cases: list[Case]) -> np.ndarray:
    """Newton's method on the likelihood of the takers, with a pull towards the prior."""
    features, offsets, took = map(np.concatenate, zip(*cases, strict=True))
    sizes = [len(case.took) for case in cases]
    starts, weights = np.cumsum([0, *sizes[:-1]]), PRIOR
    takers = np.add.reduceat(took, starts, dtype=float).repeat(sizes)
    with one_blas_thread():
        for _ in range(_STEPS):
            odds = np.exp(features @ weights + offsets)
            shares = odds / np.add.reduceat(odds, starts).repeat(sizes)
            centred = features - np.add.reduceat(features * shares[:, None], starts).repeat(
                sizes, 0
            )
            slope = took @ centred - _L2_PRIOR * (weights - PRIOR)
            curvature = (centred.T * shares * takers) @ centred + _L2_PRIOR * np.eye(len(weights))
            step = np.linalg.solve(curvature, slope)
            weights = weights + step / max(1, np.abs(step).max())  # a whole step can overshoot
    return weights


def _column(pairs: Pairs, item: int) -> tuple[np.ndarray, np.ndarray]:
    """The item's entries, and their users."""
    (entries,) = (pairs.indices == item).nonzero()
    return entries, pairs.indptr.searchsorted(entries, "right") - 1


def _shares(values: np.ndarray) -> np.ndarray:
    return values / np.float32(values.sum() or 1)
