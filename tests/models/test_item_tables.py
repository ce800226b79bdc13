"""Item cosine, RP3β and EASE against their equations on dense matrices."""

import numpy as np
import pytest
from block_data import blocks, from_matrix

import graphcf
from graphcf.graph.item_graphs import to_scipy
from graphcf.models import MODELS, item_tables


def cosine(R, shrink, asymmetry):
    norms = np.linalg.norm(R, axis=0)
    return R.T @ R / (norms[:, None] ** (2 - 2 * asymmetry) * norms ** (2 * asymmetry) + shrink)


def rp3beta(R, alpha, beta):
    to_users, to_items = R.T / R.sum(0)[:, None], R / R.sum(1)[:, None]
    return to_users**alpha @ to_items**alpha / R.sum(0) ** beta


def ease(R, regularization):
    """By its definition: a ridge regression of each item on the others."""
    size = R.shape[1]
    table = np.zeros((size, size))
    for item in range(size):
        X = R[:, (others := np.arange(size) != item)]
        gram = X.T @ X + regularization * np.eye(size - 1)
        table[others, item] = np.linalg.solve(gram, X.T @ R[:, item])
    return table


@pytest.mark.parametrize("neighbours", [5, 100])
@pytest.mark.parametrize(
    ("plain", "settings"),
    [
        (cosine, {"shrink": 0, "asymmetry": 0.5}),
        (cosine, {"shrink": 3, "asymmetry": 0.2}),
        (rp3beta, {"alpha": 0.7, "beta": 0.4}),
        (ease, {"regularization": 4}),
    ],
)
def test_the_table_is_the_equations(monkeypatch, plain, settings, neighbours):
    monkeypatch.setattr(item_tables, "block_width", lambda _: 16)
    rng = np.random.default_rng(0)
    R = (rng.random((50, 37)) < 0.3) * rng.uniform(1, 3, (50, 37))
    fixed = {"neighbours": neighbours, "weighting": "linear", "half_life": 0}
    model = MODELS[plain.__name__](**settings | fixed).fit(from_matrix(R), threads=1)
    expected = plain(R / R[R > 0].mean(), **settings) * (1 - np.eye(37))
    expected *= (-abs(expected)).argsort().argsort() < neighbours
    np.testing.assert_allclose(to_scipy(model.scorer.table, 37).toarray(), expected, atol=1e-5)


def test_with_no_time_for_a_search_there_is_one_fit(monkeypatch):
    fits, fit = [], graphcf.EASE._fit
    monkeypatch.setattr(graphcf.EASE, "_fit", lambda *args: fits.append(args) or fit(*args))
    monkeypatch.setattr(graphcf.EASE, "_cost", lambda _: 500e9)
    with pytest.warns(UserWarning, match="cut EASE's search short"):
        graphcf.EASE(budget=1000).fit(blocks()[0], threads=1)
    assert len(fits) == 1


@pytest.mark.parametrize("name", ["cosine", "rp3beta", "ease"])
def test_searched_and_tuned_they_find_the_blocks(name):
    train, test = blocks()
    for model in MODELS[name](), graphcf.tune(train, name, trials=2, threads=1).model:
        assert graphcf.evaluate(model.fit(train, threads=1), test, 1)["recall@1"] == 1
