"""Memory follows edges and nodes, never a product of their numbers."""

import re
import tracemalloc

import pytest
import scipy.sparse
from block_data import blocks, from_matrix, quick

from graphcf import TrainingError
from graphcf.backends import open_backend
from graphcf.models import MODELS
from graphcf.models.filter import Filter
from graphcf.models.item_tables import ItemBaseline
from graphcf.training.memory import LIMIT_VARIABLE

GRAPHS = {
    "one edge each": lambda: scipy.sparse.eye(200_000),
    "one user with many items": lambda: scipy.sparse.block_diag(
        [scipy.sparse.coo_array([[1] * 12_000]), [[1]]]
    ),
}
BYTES_PER_NODE, ALLOWANCE = 1000, 30e6


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("name", [n for n in MODELS if not issubclass(MODELS[n], ItemBaseline)])
def test_no_dense_blow_up(name, graph):
    settings = {"dim": 2, "epochs": 1e-6, "negatives": 64, "init": "normal"}
    if name == "ultragcn":
        settings |= {"item_weight": 1, "user_weight": 1}
    model, matrix = quick(name, **settings), GRAPHS[graph]()
    if name == "filter":  # its time does follow items × pairs
        model, matrix = Filter(neighbours=10), matrix.tocsr()[:12_001, :12_001]
    data = from_matrix(matrix)
    model.fit(blocks()[0])  # so that compiling is not counted
    tracemalloc.start()
    try:
        model.fit(data, threads=2).recommend(range(100))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < ALLOWANCE + BYTES_PER_NODE * (len(data.users) + len(data.items))


@pytest.mark.parametrize("settings", [{}, {"ideal_weight": 0.3, "rank": 64}, {"neighbours": 20}])
def test_the_filter_is_refused_with_less_memory_than_it_takes(monkeypatch, settings):
    matrix = scipy.sparse.random(3000, 1200, density=0.01, random_state=0).astype(bool)
    data, model = from_matrix(matrix), Filter("chebycf-polynomial", **settings)
    model.fit(data)
    tracemalloc.start()
    try:
        model.table_scorer(data, open_backend(threads=1))
        gigabytes = tracemalloc.get_traced_memory()[1] / 1e9
    finally:
        tracemalloc.stop()
    monkeypatch.setenv(LIMIT_VARIABLE, str(2 * gigabytes))
    model.fit(data)
    monkeypatch.setenv(LIMIT_VARIABLE, str(0.9 * gigabytes))
    monkeypatch.delattr("graphcf.models.filter.GraphFilter")
    with pytest.raises(TrainingError, match="Training needs about"):
        model.fit(data)


def test_a_refused_filter_names_a_size_that_fits(monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "0.00005")
    with pytest.raises(TrainingError, match=r"fit with neighbours=\d+\. If") as refusal:
        Filter().fit(blocks()[0])
    size = int(re.search(r"neighbours=(\d+)", str(refusal.value))[1])
    assert len(Filter(neighbours=size).fit(blocks()[0]).recommend("u0"))
