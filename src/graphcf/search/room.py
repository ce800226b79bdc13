"""Learning on held-out events which columns foretell taste, and how much room new items get."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from graphcf.backends.protocol import Backend
from graphcf.content.building import Evidence
from graphcf.content.merging import FALL
from graphcf.content.walk import event_weights
from graphcf.data.histories import Histories
from graphcf.data.interactions import Interactions
from graphcf.data.numbering import present
from graphcf.evaluation.metrics import ideal_gain
from graphcf.graph.item_graphs import to_scipy
from graphcf.graph.terms import Terms

K = 10
_LATER_SHARE = 0.4  # a few hits make most of the demand for new items, so it takes a long time
_HIDDEN_SHARE, _RANDOM_SHARE = 0.2, 0.2  # of the items, and of the events that have no order
_LATEST_SHARE, _LEAST_SHARE = 0.1, 0.1
_FEWEST_HITS, _MOST_HITS = 100, 4000
_MOST_USERS, _MOST_ITEMS, _RIVALS = 2000, 3000, 100
_SIMPLE_USERS = 500
_MODEL_GAIN = 1.25  # what a trained model is taken to have over a simple list, unless measured
_ALIVE_UNTOLD = 0.5  # where a log cannot tell dead stock from new items
_TOP = 20  # so many of a user's new items decide the room
_PRIOR_HITS = 5.0  # the pull towards the defaults
_DEFAULTS = 0.0, 0.0, 4.0, 0.7, 1.5  # as `_Walks.fitted` lists them; the first three are logarithms


class Lesson(NamedTuple):
    field_weights: np.ndarray
    floor: float
    ceiling: float
    promise_weight: float
    offset: float
    slope: float
    """An item that is alive belongs at the log rank offset − slope · ln strength."""
    share: float
    """The share of the latest events that new items had. They get no more of a list."""
    tried: int
    """How many items were new on validation."""
    alive: float
    """The share of the items without events that is taken to be for sale."""
    timed: bool


class _Cut(NamedTuple):
    train: Histories
    later: Histories
    """The held-out pairs."""
    new: Histories
    """Those of the items that `train` lacks."""
    hidden: np.ndarray
    """All such items."""
    worth: np.ndarray
    """For each user, what a hit at rank 1 adds to their NDCG. It is 0 with nothing held out."""


def validated(
    backend: Backend,
    data: Interactions,
    histories: Histories,
    terms: Terms,
    repeats: bool,
    ndcg: float | None,
) -> Lesson:
    """`ndcg` is the model's NDCG@10 on validation, if that is known.

    New items are those first seen after a cut in time. Without enough, a fifth are hidden.
    """
    size, idle = len(data.all_items), max(len(data.all_items) - len(data.items), 1)
    (_, items, steps, times, _, _), draws = histories, np.random.default_rng(0)
    timed, alive, share = False, _ALIVE_UNTOLD, _HIDDEN_SHARE
    if times is not None and np.ptp(times):
        cuts = np.quantile(times, [1 - _LATER_SHARE, 1 - _LATEST_SHARE])
        is_later, is_latest = times > cuts[:, None]
        cut = _held_out(data, histories, repeats, is_later, ~present(items[~is_later], size))
        timed = np.count_nonzero(cut.worth[cut.new.users()]) >= _FEWEST_HITS
        # Of the items that had no events at the cut, only these are known to have been alive.
        arrived = len(np.unique(cut.new.items)) + 0.5
        alive = arrived / (arrived + idle)
        is_new = ~present(items[~is_latest], size)[items[is_latest]]
        share = max(is_new.sum() / max(len(is_new), 1), _LEAST_SHARE)
    if not timed:
        is_later = draws.random(len(items)) < _RANDOM_SHARE
        if steps is not None and steps.any():
            is_later = steps == 0
        cut = _held_out(data, histories, repeats, is_later, draws.random(size) < _HIDDEN_SHARE)
        alive = min(alive, _ALIVE_UNTOLD * min(1, _HIDDEN_SHARE * len(data.items) / idle))
    pool = np.unique(cut.new.items) if timed else cut.hidden[cut.hidden < len(data.items)]
    evidence = Evidence(backend, cut.train, terms)
    ndcg = max(ndcg or 0, _MODEL_GAIN * _simple_ndcg(cut, evidence, repeats, draws), 1e-3)
    first_rank = ndcg / (np.arange(1, K + 1) ** -FALL / np.log2(np.arange(2, K + 2))).sum()
    walks = _Walks(cut, evidence, terms, pool, draws)
    *shape, power = walks.fitted()
    level, power = walks.calibrated(*shape, power)
    offset, slope = (np.log(first_rank) - level) / FALL, power / FALL
    return Lesson(*shape, offset, slope, share, len(pool), alive, timed)


def _held_out(
    data: Interactions,
    histories: Histories,
    repeats: bool,
    is_later: np.ndarray,
    is_new: np.ndarray,
) -> _Cut:
    """Training has neither the later events nor any of a new item."""
    is_known = ~is_later & ~is_new[histories.items]
    train, keys = histories.select(is_known), histories.users() << 32 | histories.items
    if (is_target := data.is_target(histories.types)) is None:
        is_target = np.ones(len(keys), bool)
    wanted = np.unique(keys[is_later & is_target])
    if not repeats:
        wanted = wanted[~np.isin(wanted, keys[is_known & is_target])]
    later = Histories(wanted.searchsorted(np.arange(len(train.indptr)) << 32), wanted.astype("i4"))
    worth = (later.sizes > 0) * (train.sizes > 0) / ideal_gain(np.maximum(later.sizes, 1), K)
    new = later.select(is_new[later.items])
    return _Cut(_recounted(train), later, new, is_new.nonzero()[0], worth)


def _recounted(histories: Histories) -> Histories:
    """Steps count back from the last event that is left."""
    if histories.steps is None:
        return histories
    last = histories.indptr[1:].repeat(histories.sizes) - 1
    return histories._replace(steps=histories.steps - histories.steps[last])


def _sample(values: np.ndarray, most: int, draws: np.random.Generator) -> np.ndarray:
    return values if len(values) <= most else np.sort(draws.choice(values, most, replace=False))


def _simple_ndcg(cut: _Cut, evidence: Evidence, repeats: bool, draws: np.random.Generator) -> float:
    """The better of what is in demand, and of the neighbours of a user's items."""
    users, demand = _sample(cut.worth.nonzero()[0], _SIMPLE_USERS, draws), evidence.demand
    own = to_scipy(event_weights(train := cut.train.take(users)), len(demand))
    near, later = (own @ evidence.neighbours + repeats * own).tocsr(), cut.later.take(users)
    popular, totals = np.argsort(-demand)[: min(50 * K, np.count_nonzero(demand))], np.zeros(2)
    discounts = 1 / np.log2(np.arange(2, K + 2))
    for row, wanted in enumerate(np.split(later.items, later.indptr[1:-1])[: len(users)]):
        entries = slice(*near.indptr[row : row + 2])
        for at, items in enumerate(
            [popular, near.indices[entries][(-near.data[entries]).argsort()]]
        ):
            if not repeats:
                items = items[~np.isin(items, train.items[slice(*train.indptr[row : row + 2])])]
            hits = (items[:K, None] == wanted).any(1)
            totals[at] += discounts[: len(hits)] @ hits / discounts[: max(len(wanted), 1)].sum()
    return float(totals.max()) / max(len(users), 1)


class _Walks:
    """A sample of users × a sample of the new items, with the hits among them."""

    def __init__(
        self,
        cut: _Cut,
        evidence: Evidence,
        terms: Terms,
        pool: np.ndarray,
        draws: np.random.Generator,
    ) -> None:
        pool, width, self._draws = _sample(pool, _MOST_ITEMS, draws), len(terms.fields), draws
        new = cut.new.select(np.isin(cut.new.items, pool))
        (judged,) = cut.worth.nonzero()
        takers = judged[new.sizes[judged] > 0]
        users = _sample(takers, _MOST_USERS, draws)
        self._n_users = len(users) * len(judged) / max(len(takers), 1)
        """How many users these stand for, with those who took no new item."""
        new = new.take(users)
        self._hits = new.users(), pool.searchsorted(new.items)
        self._worth, self._promise = cut.worth[users][new.users()], evidence.promise()[pool]
        events = to_scipy(event_weights(cut.train.take(users)), len(evidence.demand))
        self._reached = (events @ to_scipy(evidence.profiles(), width)).astype("f4").tocsc()
        steps = to_scipy(terms.matrix, width)[pool] * evidence.scales
        self._steps, self._fields = steps.astype("f4").T.tocsr(), terms.fields

    def _walk(self, weights: np.ndarray) -> np.ndarray:
        """Users × items, with these weights for the fields."""
        (used,) = (weights := weights[self._fields].astype("f4")).nonzero()
        return (
            self._reached[:, used].tocsr() @ (self._steps[used] * weights[used, None])
        ).toarray()

    def fitted(self) -> tuple[Any, ...]:
        """The fields' weights, the floor, the ceiling, the weight of promise, and a power.

        They maximise the softmax of power · ln strength over each hit and random rivals.
        """
        from scipy.optimize import minimize

        n_fields = self._fields.max(initial=-1) + 1
        start = np.array(_DEFAULTS).repeat([n_fields, 1, 1, 1, 1])
        some = _sample(np.arange(len(self._worth)), _MOST_HITS * 8 // max(n_fields, 8), self._draws)
        users, taken = (side[some] for side in self._hits)
        rivals = self._draws.integers(max(len(self._promise), 1), size=(len(some), _RIVALS))
        items = np.column_stack([taken, rivals])
        parts = [self._walk(one)[users[:, None], items] for one in np.eye(n_fields)]
        walks = np.stack([*parts, np.ones(items.shape, np.float32)]).reshape(n_fields + 1, -1)
        promise = self._promise[items].ravel()

        def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
            weights, (ceiling, promise_weight, power) = np.exp(x[:-3]), x[-3:]
            sums = weights.astype("f4") @ walks
            free = 1 / (1 + sums / np.exp(ceiling))
            logs = np.log(sums * free) + promise_weight * promise
            scores = (power * logs).reshape(items.shape)
            shares = np.exp(scores - scores.max(1, keepdims=True))
            shares /= shares.sum(1, keepdims=True)
            value = -np.log(shares[:, 0] + 1e-30).sum() + _PRIOR_HITS * ((x - start) ** 2).sum() / 2
            shares[:, 0] -= 1
            slopes = shares.ravel()
            by_weight = power * weights * (walks @ (slopes * free / sums).astype("f4"))
            others = power * slopes @ (1 - free), power * slopes @ promise, slopes @ logs
            gradient = np.append(by_weight, others)
            return value, gradient + _PRIOR_HITS * (x - start)

        bounds = [(-6, 6)] * (n_fields + 1) + [(0, 8), (0, 3), (0.3, 4)]
        x = minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 25}).x
        return np.exp(x[:-4]), *np.exp(x[-4:-2]), *x[-2:]

    def calibrated(
        self, weights: np.ndarray, floor: float, ceiling: float, promise_weight: float, power: float
    ) -> tuple[float, float]:
        """a and b such that the best items' worth is exp(a + b · ln strength), by Poisson's law."""
        if not len(self._worth):
            return -np.log(len(self._fields) + 1e4), power
        logs = -np.log(1 / (self._walk(weights) + float(floor)) + float(1 / ceiling))
        logs += promise_weight * self._promise
        count = min(_TOP * len(logs), logs.size)
        best = np.partition(logs.ravel(), -count)[-count:]
        own = logs[self._hits]
        worth, usual = self._worth * (own >= best.min()), self._worth.mean()
        powers = power * np.linspace(0.3, 1.1, 17)
        # Half a hit is added, so that a little room is left where none was seen.
        exposures = np.exp(powers[:, None] * best).sum(1) * self._n_users / len(logs)
        levels = np.log((worth.sum() + usual / 2) / exposures)
        fits = (worth.sum() * levels + powers * (worth @ own)) / usual
        at = (fits - _PRIOR_HITS * (powers / power - 1) ** 2).argmax()
        return levels[at], powers[at]
