"""Learning on held-out events which columns predict taste, and where new items go in a list."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from graphcf.backends.protocol import Backend
from graphcf.content.affinity import Calibration, event_weights
from graphcf.content.merging import RANK_DECAY
from graphcf.content.term_statistics import TermStatistics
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
_MOST_USERS, _MOST_ITEMS, _NEGATIVES = 2000, 3000, 100
_SIMPLE_USERS = 500
_MODEL_GAIN = 1.25  # what a trained model is taken to have over a simple list, unless measured
_USUALLY_FOR_SALE = 0.5  # where a log cannot tell dead stock from new items
_TOP = 20  # so many of a user's new items are calibrated on
_L2 = 5.0  # the pull towards the defaults, in hits


class Validation(NamedTuple):
    field_weights: np.ndarray
    prior_power: float
    calibration: Calibration
    n_items: int
    """How many items were new on validation."""
    for_sale: float
    """The share of the items without events that is taken to be for sale."""
    is_by_time: bool


class _Parameters(NamedTuple):
    """Of the content score. An item is taken in proportion to score^power."""

    field_weights: np.ndarray
    floor: float
    ceiling: float
    prior_power: float
    power: float


class _Cut(NamedTuple):
    train: Histories
    later: Histories
    """The held-out pairs."""
    new: Histories
    """Those of the items that `train` lacks."""
    hidden: np.ndarray
    """All such items."""
    hit_gains: np.ndarray
    """For each user, what a hit at rank 1 adds to their NDCG. It is 0 with nothing held out."""


def validated(
    backend: Backend,
    data: Interactions,
    histories: Histories,
    terms: Terms,
    repeats: bool,
    ndcg: float | None,
) -> Validation:
    """`ndcg` is the model's NDCG@10 on validation, if that is known.

    New items are those first seen after a cut in time. Without enough, a fifth are hidden.
    """
    size, idle = len(data.all_items), max(len(data.all_items) - len(data.items), 1)
    (_, items, steps, times, _, _), draws = histories, np.random.default_rng(0)
    timed, for_sale, share = False, _USUALLY_FOR_SALE, _HIDDEN_SHARE
    if times is not None and np.ptp(times):
        cuts = np.quantile(times, [1 - _LATER_SHARE, 1 - _LATEST_SHARE])
        is_later, is_latest = times > cuts[:, None]
        cut = _held_out(data, histories, repeats, is_later, ~present(items[~is_later], size))
        timed = int(np.count_nonzero(cut.hit_gains[cut.new.users()])) >= _FEWEST_HITS
        # Of the items that had no events at the cut, only these are known to have been on sale.
        arrived = len(np.unique(cut.new.items)) + 0.5
        for_sale = arrived / (arrived + idle)
        is_new = ~present(items[~is_latest], size)[items[is_latest]]
        share = max(latest := is_new.sum() / max(len(is_new), 1), _LEAST_SHARE)
        if timed:  # a list serves until the next update, by when far fewer have come out
            for_sale *= min(1, (latest + 1e-3) / np.isin(items[is_later], cut.hidden).mean())
    if not timed:
        is_later = draws.random(len(items)) < _RANDOM_SHARE
        if steps is not None and steps.any():
            is_later = steps == 0
        cut = _held_out(data, histories, repeats, is_later, draws.random(size) < _HIDDEN_SHARE)
        for_sale = min(for_sale, _USUALLY_FOR_SALE * min(1, _HIDDEN_SHARE * len(data.items) / idle))
    pool = np.unique(cut.new.items) if timed else cut.hidden[cut.hidden < len(data.items)]
    statistics = TermStatistics(backend, cut.train, terms)
    ndcg = max(ndcg or 0, _MODEL_GAIN * _simple_ndcg(cut, statistics, repeats, draws), 1e-3)
    first_rank = ndcg / (np.arange(1, K + 1) ** -RANK_DECAY / np.log2(np.arange(2, K + 2))).sum()
    sample = _HitSample(cut, statistics, terms, pool, draws)
    fit = sample.fitted()
    level, power = sample.calibrated(fit)
    line = (np.log(first_rank) - level) / RANK_DECAY, power / RANK_DECAY
    # Rounded as the file has them, so that saving changes no list.
    calibration = Calibration(*np.array([fit.floor, fit.ceiling, *line, share], "f4").tolist())
    return Validation(fit.field_weights, fit.prior_power, calibration, len(pool), for_sale, timed)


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
    gains = (later.sizes > 0) * (train.sizes > 0) / ideal_gain(np.maximum(later.sizes, 1), K)
    new = later.select(is_new[later.items])
    return _Cut(_recounted(train), later, new, is_new.nonzero()[0], gains)


def _recounted(histories: Histories) -> Histories:
    """Steps count back from the last event that is left."""
    if histories.steps is None:
        return histories
    last = histories.indptr[1:].repeat(histories.sizes) - 1
    return histories._replace(steps=histories.steps - histories.steps[last])


def _sample(values: np.ndarray, most: int, draws: np.random.Generator) -> np.ndarray:
    return values if len(values) <= most else np.sort(draws.choice(values, most, replace=False))


def _simple_ndcg(
    cut: _Cut, statistics: TermStatistics, repeats: bool, draws: np.random.Generator
) -> float:
    """The better of what is in demand, and of the neighbours of a user's items."""
    users, demand = _sample(cut.hit_gains.nonzero()[0], _SIMPLE_USERS, draws), statistics.demand
    own = to_scipy(event_weights(train := cut.train.take(users)), len(demand))
    near, later = (own @ statistics.neighbours + repeats * own).tocsr(), cut.later.take(users)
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


class _HitSample:
    """A sample of users × a sample of the new items, with the hits among them."""

    def __init__(
        self,
        cut: _Cut,
        statistics: TermStatistics,
        terms: Terms,
        pool: np.ndarray,
        draws: np.random.Generator,
    ) -> None:
        pool, width, self._draws = _sample(pool, _MOST_ITEMS, draws), len(terms.fields), draws
        new = cut.new.select(np.isin(cut.new.items, pool))
        (judged,) = cut.hit_gains.nonzero()
        takers = judged[new.sizes[judged] > 0]
        users = _sample(takers, _MOST_USERS, draws)
        self._n_users = len(users) * len(judged) / max(len(takers), 1)
        """How many users these stand for, with those who took no new item."""
        new = new.take(users)
        self._hits = new.users(), pool.searchsorted(new.items)
        self._gains = cut.hit_gains[users][new.users()]
        self._log_priors = statistics.log_priors()[pool]
        events = to_scipy(event_weights(cut.train.take(users)), len(statistics.demand))
        self._profiles = (events @ to_scipy(statistics.profiles(), width)).astype("f4").tocsc()
        weighted = to_scipy(terms.matrix, width)[pool] * statistics.term_weights
        self._terms, self._fields = weighted.astype("f4").T.tocsr(), terms.fields

    def _affinities(self, field_weights: np.ndarray) -> np.ndarray:
        """Users × items, without the floor."""
        (used,) = (weights := field_weights[self._fields].astype("f4")).nonzero()
        profiles, terms = self._profiles[:, used].tocsr(), self._terms[used] * weights[used, None]
        return (profiles @ terms).toarray()

    def fitted(self) -> _Parameters:
        """They maximise the softmax of power · ln score over each hit and random negatives."""
        from scipy.optimize import minimize

        n_fields, n_items = self._fields.max(initial=-1) + 1, max(len(self._log_priors), 1)
        some = _sample(np.arange(len(self._gains)), _MOST_HITS * 8 // max(n_fields, 8), self._draws)
        users, taken = (side[some] for side in self._hits)
        items = np.column_stack(
            [taken, self._draws.integers(n_items, size=(len(some), _NEGATIVES))]
        )
        parts = [self._affinities(one)[users[:, None], items] for one in np.eye(n_fields)]
        by_field = np.stack([*parts, np.ones(items.shape, np.float32)]).reshape(n_fields + 1, -1)
        log_priors = self._log_priors[items].ravel()
        # The logarithms of the fields' weights, the floor and the ceiling; then the two powers.
        start = np.array([0.0] * (n_fields + 1) + [4.0, 0.7, 1.5])
        bounds = [(-6, 6)] * (n_fields + 1) + [(0, 8), (0, 3), (0.3, 4)]

        def unpacked(x: np.ndarray) -> _Parameters:
            *weights, floor, ceiling = np.exp(x[:-2])
            return _Parameters(np.array(weights), floor, ceiling, *x[-2:])

        def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
            field_weights, floor, ceiling, prior_power, power = unpacked(x)
            weights = np.append(field_weights, floor)
            affinities = weights.astype("f4") @ by_field
            damping = 1 / (1 + affinities / ceiling)
            logs = np.log(affinities * damping) + prior_power * log_priors
            logits = (power * logs).reshape(items.shape)
            chances = np.exp(logits - logits.max(1, keepdims=True))
            chances /= chances.sum(1, keepdims=True)
            value = -np.log(chances[:, 0] + 1e-30).sum() + _L2 * ((x - start) ** 2).sum() / 2
            chances[:, 0] -= 1
            slopes = chances.ravel()
            by_weight = power * weights * (by_field @ (slopes * damping / affinities).astype("f4"))
            others = power * slopes @ (1 - damping), power * slopes @ log_priors, slopes @ logs
            return value, np.append(by_weight, others) + _L2 * (x - start)

        return unpacked(minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 25}).x)

    def calibrated(self, fit: _Parameters) -> tuple[float, float]:
        """By Poisson regression: a and b such that a top item adds exp(a) · score^b to NDCG."""
        if not len(self._gains):
            return -np.log(len(self._fields) + 1e4), fit.power
        affinities = self._affinities(fit.field_weights) + float(fit.floor)
        logs = -np.log(1 / affinities + float(1 / fit.ceiling))
        logs += fit.prior_power * self._log_priors
        count = min(_TOP * len(logs), logs.size)
        best = np.partition(logs.ravel(), -count)[-count:]
        own = logs[self._hits]
        gains, usual = self._gains * (own >= best.min()), self._gains.mean()
        powers = fit.power * np.linspace(0.3, 1.1, 17)
        exposures = np.exp(powers[:, None] * best).sum(1) * self._n_users / len(logs)
        # Half a hit is added, so that new items keep a few places where none had a hit.
        levels = np.log((gains.sum() + usual / 2) / exposures)
        likelihoods = (gains.sum() * levels + powers * (gains @ own)) / usual
        at = (likelihoods - _L2 * (powers / fit.power - 1) ** 2).argmax()
        return levels[at], powers[at]
