"""The list for a user of whom nothing is known: what is popular now."""

import numpy as np

from graphcf.data.interactions import Interactions
from graphcf.data.outliers import DAY
from graphcf.data.pairs import Pairs

# Parts of the log's length, in the order of preference where validation cannot tell them apart.
_MEMORIES = 1 / 30, 1 / 10, 1 / 100, 1 / 3, 1 / 300, 1, 1 / 1000
_CUTS = 0.7, 0.76, 0.82, 0.88, 0.94, 1
_SAMPLED_PAIRS = 300_000
_FEWEST_NEW_USERS = 10
_DEPTH = 20


def popular_now(data: Interactions) -> np.ndarray:
    """score(i) = Σ over i's users of 1 / ((1 + age / memory)² · √(the user's items))

    Heavy users count for less, because a newcomer is seldom like them. `memory` is the one that
    best foretold what new users took, at several cuts of the log. With no times it is the degree.
    """
    pairs = data.pairs
    if pairs.times is None or (now := int(pairs.times.max())) == pairs.times.min():
        return pairs.item_degrees().astype(np.float32)
    sample = pairs.take(np.arange(0, pairs.n_users, 1 + len(pairs) // _SAMPLED_PAIRS))
    memory, scores = _best_memory(sample, now), np.zeros(pairs.n_items)
    for part in pairs.blocks():
        assert part.times is not None
        votes = _votes(part.user_indices(), now - part.times, [memory])[0]
        scores += np.bincount(part.indices, votes, pairs.n_items)
    return scores.astype(np.float32)


def _votes(users: np.ndarray, ages: np.ndarray, memories: list[float]) -> list[np.ndarray]:
    weights, ages = np.bincount(users)[users].astype("f4") ** -0.5, ages.astype("f4")
    return [weights / np.square(1 + ages / np.float32(memory)) for memory in memories]


def _best_memory(pairs: Pairs, now: int) -> float:
    users, times = pairs.user_indices(), pairs.times
    assert times is not None
    span = max(float(now - np.quantile(times, 0.01)), DAY)
    memories = [span * part for part in _MEMORIES]
    first_times = np.minimum.reduceat(times, pairs.indptr[:-1])
    cuts, totals = np.quantile(times, _CUTS), np.zeros(len(memories))
    discounts = 1 / np.log2(2 + np.arange(min(_DEPTH, pairs.n_items)))
    for cut, end in zip(cuts, [*cuts[1:-1], np.inf], strict=False):
        past, held_out = times < cut, (times >= cut) & (times < end)
        if np.count_nonzero((first_times >= cut) & (first_times < end)) >= _FEWEST_NEW_USERS:
            held_out &= first_times[users] >= cut
        if not (past.any() and held_out.any()):
            continue
        # With one list for everyone, NDCG is a sum over its items of what each is worth.
        wanted = np.bincount(users[held_out])[users[held_out]]
        ideal = discounts.cumsum()[np.minimum(wanted, len(discounts)) - 1]
        worth = np.bincount(pairs.indices[held_out], 1 / ideal, pairs.n_items)
        items, ages = pairs.indices[past], times[past].max() - times[past]
        for at, votes in enumerate(_votes(users[past], ages, memories)):
            scores = np.bincount(items, votes, pairs.n_items)
            top = np.argpartition(-scores, len(discounts) - 1)[: len(discounts)]
            totals[at] += (worth[top[np.argsort(-scores[top])]] * discounts).sum()
    return memories[int(totals.round(6).argmax())]
