"""A large graph is renumbered for the cache's sake, and nothing outside the trainer can tell."""

import numpy as np
import pytest
from kernel_inputs import assert_close, dense, entry_rows, splitting_backend
from lockstep import Lockstep, graph_of, sparse_graph, weighted

from graphcf.graph.graph import ITEMS, USERS
from graphcf.graph.ordering import arranged

R = weighted(sparse_graph())


@pytest.fixture(autouse=True)
def _renumber_small_graphs(monkeypatch):
    monkeypatch.setattr("graphcf.graph.ordering.FEWEST_NODES", 0)


def test_the_arranged_graph_is_the_same_graph_with_each_row_sorted():
    graph = arranged(graph_of(R))
    inside = dense(graph.by_user, R.shape[1])
    assert not np.array_equal(inside, R)
    np.testing.assert_array_equal(graph.export(ITEMS, graph.export(USERS, inside).T).T, R)
    np.testing.assert_array_equal(graph.adopt(ITEMS, graph.adopt(USERS, R).T).T, inside)
    assert (np.diff(entry_rows(graph.by_user) * R.shape[1] + graph.by_user.indices) > 0).all()


def run_of(model):
    settings = {"objective": "bpr", "batch_size": 64, "l2": 0.1}
    return Lockstep(model, R, splitting_backend(3), settings)


@pytest.mark.parametrize("model", ["lightgcn", "ngcf"])
def test_vectors_and_parameters_come_out_in_the_order_of_the_data(model):
    run = run_of(model)
    scorer = run.trainer.scorer()
    assert not np.array_equal(run.trainer.encoder.tables.users, run.trainer.parameters()["users"])
    vectors = np.vstack([scorer.user_vectors, scorer.item_vectors])
    assert_close(vectors, run.reference.vectors().detach())


@pytest.mark.parametrize("model", ["lightgcn", "ngcf"])
def test_a_restored_trainer_takes_the_same_next_step(model):
    first, second = run_of(model).trainer, run_of(model).trainer
    first.step()
    second.restore(first.state(), first.done)
    assert first.step() == second.step()
    np.testing.assert_equal(first.state(), second.state())
