"""Long lists go through queues and a radix sort, where short ones go through a heap."""

import numpy as np
import pytest

from graphcf.backends import open_backend

SCORES = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "negative": lambda rng, shape: -rng.exponential(size=shape),
    "ties and both zeros": lambda rng, shape: rng.choice([-1, -0.0, 0.0, 1e-42], shape),
    "extremes": lambda rng, shape: rng.choice([-np.inf, -np.finfo("f4").max, np.inf], shape),
    "rising": lambda rng, shape: np.indices(shape)[0] - 300,
}


@pytest.mark.parametrize("k", [48, 49, 100, 400, 800])
@pytest.mark.parametrize("kind", SCORES)
def test_they_equal_a_stable_sort(kind, k):
    rng = np.random.default_rng(0)
    table = SCORES[kind](rng, (700, 70)).astype("f4")
    seen, eligible = rng.random((70, 700)) < np.linspace(0, 1, 70)[:, None], rng.random(700) < 0.9
    barred = np.append(0, seen.sum(1).cumsum()), seen.nonzero()[1].astype("i4")
    rows = np.arange(70, dtype="i4")
    top, scores = open_backend().top_in_columns(table.copy(), k, *barred, rows, eligible)
    for row, own in enumerate(table.T):
        order = np.argsort(-own, kind="stable")
        best = order[(eligible & ~seen[row] & (own > -np.inf))[order]][:k].tolist()
        assert top[row].tolist() == best + [-1] * (k - len(best))
        assert scores[row, : len(best)].tolist() == own[best].tolist()
