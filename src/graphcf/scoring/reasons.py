"""The kinds of reason for a score, and how much of a signal's score each accounts for."""

from typing import NamedTuple

import numpy as np

from graphcf.scoring.base import Signal
from graphcf.scoring.one_user import OneUserRanker
from graphcf.scoring.users import UserBatch

REPEAT, TASTE, ORDER, BASKETS, ATTRIBUTES, POPULAR, TREND = (
    "repeat",
    "taste",
    "order",
    "baskets",
    "attributes",
    "popular",
    "trend",
)


class Gain(NamedTuple):
    """How far one kind of reason lifts an item above the average one."""

    amount: float
    values: np.ndarray | None = None
    """What each of the user's pairs adds to it, if it comes from the history."""


def signal_gains(
    signal: Signal, user: UserBatch, item: int, values: np.ndarray
) -> tuple[dict[str, Gain], float]:
    """The gains by kind, and the item's score. `values` are those of the signal's `explain`."""
    scores = next(signal.blocks(OneUserRanker(), user))[1][:, 0]
    total, is_own = float(scores[item]), user.pairs.indices == item
    biases = _biases(signal)
    repeat = max(float(values[is_own].sum()), 0)
    popular = 0.0 if biases is None else float(biases[item] - biases.mean())
    gains = {REPEAT: Gain(repeat), POPULAR: Gain(popular)}
    if (others := values * ~is_own).max(initial=0) > 0:
        unseen = np.delete(scores, user.pairs.indices)  # the user's own would raise the average
        average = float(unseen.mean()) if len(unseen) > 1 else 0.0
        gains[TASTE] = Gain(total - average - repeat - popular, others)
    return gains, total


def _biases(signal: Signal) -> np.ndarray | None:
    """The part of the scores that is the same for all users. A blend keeps it in a last column."""
    product, vectors = signal.product, signal.vectors
    if product is None or (vectors and not (vectors.user_vectors[:64, -1] == 1).all()):
        return None
    return product.item_vectors[:, -1]
