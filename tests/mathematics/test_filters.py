"""The filters against their formulas in dense float64."""

from types import SimpleNamespace

import numpy as np
import pytest
from block_data import from_matrix
from kernel_inputs import splitting_backend

from graphcf import Filter
from graphcf.graph import response
from graphcf.scoring import UserBatch

R = (np.random.default_rng(0).random((40, 70)) < 0.15) | np.eye(40, 70, dtype=bool)
R[0, 40:] = True  # so that every item has a user

FILTERS = {
    "linear": {"response": "linear", "degree_power": 0},
    "odd order": {"order": 5, "flatness": 2.5, "degree_power": 0.3},
    "even order": {"order": 8, "flatness": 0.7, "degree_power": -0.2},
    "gf-cf": {"preset": "gf-cf", "rank": 6},
    "chebycf": {"preset": "chebycf", "rank": 6},
    "full rank": {"ideal_weight": 0.4, "rank": 64},
}


def chebyshev_series(order, flatness, X):
    """Σ c_k T_k(X) by the three-term recurrence."""
    steps = np.arange(order + 1)
    x = np.cos(steps * np.pi / order).round(12)
    samples = 0.5 - 0.5 * np.sign(x) * np.abs(x) ** flatness
    angles = (steps + 0.5) * np.pi / (order + 1)
    terms = [np.eye(len(X)), X]
    while len(terms) <= order:
        terms.append(2 * X @ terms[-1] - terms[-2])
    weights = [(2 if k else 1) * np.mean(samples * np.cos(k * angles)) for k in steps]
    return sum(weight * term for weight, term in zip(weights, terms, strict=True))


def dense_filter(s):
    degrees = R.sum(0).astype(float)
    N = R / np.sqrt(R.sum(1))[:, None] / np.sqrt(degrees)
    P = N.T @ N
    if s["response"] == "plateau":
        P = chebyshev_series(s["order"], s["flatness"], np.eye(len(P)) - 2 * P)
    V = np.linalg.svd(N, full_matrices=False)[2][: s["rank"]].T

    def scaled(matrix, power):
        return np.diag(degrees**-power) @ matrix @ np.diag(degrees**power)

    return scaled(P, s["degree_power"]) + s["ideal_weight"] * scaled(V @ V.T, s["ideal_power"])


def all_scores(scorer, backend, pairs):
    everything = np.tile(np.arange(pairs.n_items), (pairs.n_users, 1))
    users = UserBatch(SimpleNamespace(pairs=pairs), np.arange(pairs.n_users, dtype=np.int32))
    return scorer.scores_at(backend, users, everything)


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("name", FILTERS)
def test_exact_scores_follow_the_formula(name, fused):
    model, data, backend = Filter(**FILTERS[name]), from_matrix(R), splitting_backend(3, fused)
    scores = all_scores(model.exact_scorer(data, backend), backend, data.pairs)
    np.testing.assert_allclose(scores, R @ dense_filter(model.settings_for(data)), atol=2e-4)


@pytest.mark.parametrize("neighbours", [1, 9, 500])
@pytest.mark.parametrize("name", ["odd order", "chebycf"])
def test_the_table_keeps_each_items_largest_entries(name, neighbours):
    model, data = Filter(**FILTERS[name], neighbours=neighbours), from_matrix(R)
    backend, table = splitting_backend(3, True), dense_filter(model.settings_for(data))
    np.fill_diagonal(table, 0)
    scorer = model.table_scorer(data, backend)
    indptr, indices, values = scorer.table
    kept = np.zeros_like(table)
    kept[np.repeat(np.arange(70), np.diff(indptr)), indices] = values
    np.testing.assert_allclose(kept, table * (kept != 0), atol=2e-4)
    largest = [np.sort(abs(each), axis=1)[:, -neighbours:] for each in (kept, table)]
    np.testing.assert_allclose(*largest, atol=2e-4)
    assert np.diff(indptr).max() <= neighbours
    np.testing.assert_allclose(all_scores(scorer, backend, data.pairs), R @ kept, atol=1e-5)


def test_the_plateau_passes_smooth_signals_and_stops_rough_ones():
    gains = np.polynomial.polynomial.polyval([-1, 0, 1], response.plateau(8, 2))
    np.testing.assert_allclose(gains, [1, 0.5, 0], atol=0.03)
