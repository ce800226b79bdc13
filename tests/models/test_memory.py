"""Memory follows edges and nodes, never a product of their numbers."""

import tracemalloc

import pytest
import scipy.sparse
from block_data import blocks, from_matrix, quick

from graphcf.models import MODELS
from graphcf.models.filter import Filter

GRAPHS = {
    "one edge each": lambda: scipy.sparse.eye(200_000),
    "one user with many items": lambda: scipy.sparse.block_diag(
        [scipy.sparse.coo_array([[1] * 12_000]), [[1]]]
    ),
}
BYTES_PER_NODE, ALLOWANCE = 1000, 30e6


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("name", MODELS)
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
