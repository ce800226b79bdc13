"""Ranking metrics for binary relevance, as trec_eval defines them.

For one user, T is the set of relevant items, and h_r is 1 if the item at rank r (from 1) is in T.
"""

import copy
from collections.abc import Iterator, Sequence

import numpy as np

USER_METRICS = ("recall", "ndcg", "precision", "hit_rate", "map", "mrr")
METRICS = (*USER_METRICS, "coverage")


def user_metrics(
    hits: np.ndarray, n_relevant: np.ndarray, ks: Sequence[int]
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each metric at each k, as ("recall@20", one value per user).

        recall@k    = Σ_{r≤k} h_r / |T|
        ndcg@k      = Σ_{r≤k} h_r / log₂(r+1)  ÷  Σ_{r≤min(k,|T|)} 1 / log₂(r+1)
        precision@k = Σ_{r≤k} h_r / k
        hit_rate@k  = max_{r≤k} h_r
        map@k       = Σ_{r≤k} h_r · precision@r / |T|
        mrr@k       = max_{r≤k} h_r / r

    `hits` is h, users × ranks; ranks past its width are misses. `n_relevant` is |T| ≥ 1.
    """
    n_users = len(hits)
    # Hits are rare, so everything is summed over them alone. They come by user, then by rank.
    user, position = np.nonzero(hits)
    rank = position + 1
    nth = np.arange(1, len(user) + 1) - np.searchsorted(user, user)
    terms = (np.ones(len(user)), _discount(rank), nth / rank, (nth == 1) / rank)
    for k in ks:
        within = rank <= k
        found, gain, precisions, reciprocal = (
            np.bincount(user[within], term[within], minlength=n_users) for term in terms
        )
        yield f"recall@{k}", found / n_relevant
        yield f"ndcg@{k}", gain / ideal_gain(n_relevant, k)
        yield f"precision@{k}", found / k
        yield f"hit_rate@{k}", np.minimum(found, 1.0)
        yield f"map@{k}", precisions / n_relevant
        yield f"mrr@{k}", reciprocal


def ideal_gain(n_relevant: np.ndarray, k: int) -> np.ndarray:
    """NDCG's denominator for each user."""
    found = np.minimum(n_relevant, k)
    return np.cumsum(_discount(np.arange(1, found.max(initial=0) + 1)))[found - 1]


class MetricTotals:
    """Means over users, gathered chunk by chunk, and the one metric of all lists together:

    coverage@k = the share of the training items that are in the first k ranks of any list
    """

    def __init__(self, ks: Sequence[int], n_items: int) -> None:
        self._ks = ks
        self._sums = {f"{name}@{k}": 0.0 for k in ks for name in USER_METRICS}
        self._n_users = 0
        self._best_rank = np.full(n_items, np.iinfo(np.int64).max)

    def add(self, top: np.ndarray, hits: np.ndarray, n_relevant: np.ndarray) -> None:
        """Count the lists `top`, in which -1 is an empty place."""
        self._n_users += len(top)
        for name, values in user_metrics(hits, n_relevant, self._ks):
            self._sums[name] += float(values.sum())
        filled = (top >= 0) & (top < len(self._best_rank))
        np.minimum.at(self._best_rank, top[filled], np.nonzero(filled)[1] + 1)

    def __add__(self, other: "MetricTotals") -> "MetricTotals":
        both = copy.copy(self)
        both._sums = {name: total + other._sums[name] for name, total in self._sums.items()}
        both._n_users += other._n_users
        both._best_rank = np.minimum(self._best_rank, other._best_rank)
        return both

    def means(self) -> dict[str, float]:
        """With no users, every one is NaN."""
        coverage = {f"coverage@{k}": float(np.mean(self._best_rank <= k)) for k in self._ks}
        if not self._n_users:
            return dict.fromkeys(self._sums | coverage, np.nan)
        return {name: total / self._n_users for name, total in self._sums.items()} | coverage


def _discount(rank: np.ndarray) -> np.ndarray:
    return 1 / np.log2(rank + 1)
