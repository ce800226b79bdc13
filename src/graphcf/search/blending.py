"""Choosing the weights of a blend on validation data.

The weights are those of a conditional logit: the likelihood of each user's held-out items among the
best few hundred for that user. It is convex, and far less noisy than a search on a ranking metric.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphcf.backends import Backend
from graphcf.backends.blas import one_blas_thread
from graphcf.evaluation.metrics import ideal_gain
from graphcf.scoring import Signal, UserBatch
from graphcf.search.holdout import HeldOut
from graphcf.search.signals import (
    ITEM_SIGNALS,
    REPEAT_SIGNALS,
    SignalSettings,
    blended,
    item_signal,
    repeat_signal,
)
from graphcf.training.loop import K

_CANDIDATES = 200
L2_PRIOR = 0.5  # the pull towards no weight, in held-out items
_LEAST_TOTAL = 0.02


class Weights(NamedTuple):
    parts: list[float]
    signals: SignalSettings


def refitted(
    scorers: Sequence[Signal],
    start: Weights,
    names: Sequence[str],
    held_out: HeldOut,
    backend: Backend,
) -> Weights:
    """New weights for the scorers, which add up to one, and for the signals in `names`."""
    if not held_out.evaluator.n_users:  # they are all on other processes
        return start
    evaluator, history = held_out.evaluator, held_out.train.pairs
    scorer = blended(history, scorers, *start)
    rows, items = map(
        np.concatenate, zip(*evaluator.lists(scorer, backend, _CANDIDATES), strict=True)
    )
    hits = evaluator.hits(rows, items)
    useful = hits.any(1)
    if not useful.any():
        return start
    rows, items, hits = rows[useful], items[useful], hits[useful]
    users, standardized = UserBatch(held_out.train, rows), (each.standardized() for each in scorers)
    parts = [scale * each.scores_at(backend, users, items) for each, scale in standardized]
    signals = _signals_at(held_out, start.signals, rows, items)
    # A signal that stays as it is must keep its proportion to the parts.
    fixed = sum(getattr(start.signals, n) * x for n, x in signals.items() if n not in names)
    features = np.stack([*(part + fixed for part in parts), *map(signals.__getitem__, names)])
    # A hit counts as it does in NDCG.
    worth = hits / ideal_gain(evaluator.n_relevant[rows], K)[:, None]
    weights = _logit(features, items >= 0, worth / worth[hits].mean(), len(parts))
    weights /= max(weights[: len(parts)].sum(), _LEAST_TOTAL)
    if not weights[: len(parts)].any():
        weights[: len(parts)] = 1
    weights[: len(parts)] /= weights[: len(parts)].sum()
    rounded = [round(weight, 3) for weight in weights.tolist()]
    signal_weights = dict(zip(names, rounded[len(parts) :], strict=True))
    return Weights(rounded[: len(parts)], start.signals._signals(**signal_weights))


def _signals_at(
    held_out: HeldOut, signals: SignalSettings, rows: np.ndarray, items: np.ndarray
) -> dict[str, np.ndarray]:
    history = held_out.train.pairs
    names = ITEM_SIGNALS if history.times is not None else ITEM_SIGNALS[:1]
    values = {name: item_signal(name, history, signals).astype("f4")[items] for name in names}
    if signals.repeats:
        own = history.take(rows)
        places = own.find(np.arange(len(rows))[:, None], np.maximum(items, 0))
        terms = repeat_signal(history, signals).terms(own).astype("f4")[:, places] * (places >= 0)
        values |= dict(zip(REPEAT_SIGNALS, terms, strict=True))
    return values


def _logit(features: np.ndarray, present: np.ndarray, worth: np.ndarray, parts: int) -> np.ndarray:
    """Features are kinds × users × candidates. The first `parts` get no negative weight."""
    from scipy.optimize import minimize

    totals, wanted = worth.sum(1), np.einsum("fuc,uc->f", features, worth)
    barred = np.where(present, np.float32(0), -np.inf)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = np.einsum("fuc,f->uc", features, weights) + barred
        tops = scores.max(1)
        shares = np.exp(scores - tops[:, None])
        sums = shares.sum(1)
        value = (totals * (tops + np.log(sums))).sum() - wanted @ weights
        slope = np.einsum("fuc,uc->f", features, shares * (totals / sums)[:, None]) - wanted
        value, slope = value + L2_PRIOR * weights @ weights / 2, slope + L2_PRIOR * weights
        return value / totals.sum(), slope / totals.sum()

    start = (np.arange(len(features)) < parts) / parts
    bounds = [(0 if at < parts else None, None) for at in range(len(features))]
    with one_blas_thread():
        return minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-7).x
