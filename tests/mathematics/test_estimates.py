"""Losses grouped by user, with shared negatives, estimate the papers' losses."""

import math

import numpy as np
import pytest
import torch
from block_data import from_matrix
from equations.losses import beta, omega
from kernel_inputs import assert_close, dense, splitting_backend
from lockstep import Lockstep, dense_graph, graph_of, sparse_graph, weighted

from graphcf import UltraGCN
from graphcf.graph.graph import EVERY_ROW, ITEMS, USERS
from graphcf.graph.ordering import arranged
from graphcf.objectives.negatives import SharedNegatives, appeals
from graphcf.objectives.neighbours import top_neighbours

APPEALS = {
    "even": np.ones(40),
    "skewed": np.arange(1, 41) ** 0.75,
    "with giants": np.array([1000, 300, *range(1, 39)], float),
}


def frozen_losses(R, settings, steps):
    """The loss of each step with the vectors held still, and those vectors."""
    trainer = Lockstep("mf", R, splitting_backend(1), settings).trainer
    vectors, losses = trainer.encoder.tables, []
    for step in range(steps * trainer.batches.per_epoch):
        sample = trainer.objective.sample(trainer.batches.at(step), step, key=step)
        losses.append(sample.loss(vectors, trainer.graph.tables(7), EVERY_ROW))
    return sum(losses) / steps, *(torch.tensor(each).double() for each in vectors)


def papers_ultragcn(R, scores, lam, gamma, negatives_of):
    """L_O + λ L_C + γ L_I, edge by edge. `negatives_of` gives a user's items and their weight."""
    weights, near, ln = 1 + lam * beta(R), omega(R, 3, "paper"), torch.nn.functional.logsigmoid
    loss = 0
    for u, i in R.nonzero():
        j, share = negatives_of(u)
        loss -= weights[u, i] * ln(scores[u, i]) + share * weights[u, j] @ ln(-scores[u, j])
        loss -= gamma * near[i] @ ln(scores[u])
    return loss


ULTRAGCN = {
    "objective": "ultragcn",
    "w1": 1,
    "w3": 1,
    "w2": 0.6,
    "w4": 0.6,
    "item_weight": 0.8,
    "neighbours": 3,
}
ULTRAGCN |= {"omega": "paper", "user_weight": 0, "negative_weight": 110}


@pytest.mark.parametrize("unseen", [False, True])
def test_an_epoch_of_grouped_ultragcn_with_all_items_is_the_papers_loss(unseen):
    R = sparse_graph()
    grouped = {"batching": "users", "batch_size": 16, "negatives": 110, "unseen_negatives": unseen}
    loss, users, items = frozen_losses(R, ULTRAGCN | grouped, 1)

    def negatives_of(u):
        chosen = np.flatnonzero(R[u] == 0) if unseen else np.arange(110)
        return chosen, 110 / len(chosen)

    assert_close(loss, papers_ultragcn(torch.tensor(R), users @ items.T, 0.6, 0.8, negatives_of))


@pytest.mark.parametrize(
    "sampling",
    [
        {"batching": "pairs"},
        {"batching": "users"},
        {"batching": "users", "sampling_power": 1},
    ],
    ids=str,
)
def test_few_negatives_estimate_ultragcns_loss_without_bias(sampling):
    R = sparse_graph()
    settings = ULTRAGCN | sampling | {"batch_size": 10**6, "negatives": 11, "init_scale": 1}
    loss, users, items = frozen_losses(R, settings, 300)
    exact = papers_ultragcn(torch.tensor(R), users @ items.T, 0.6, 0.8, lambda u: (slice(None), 1))
    assert_close(loss, exact, 3e-3)


@pytest.mark.parametrize("unseen", [False, True])
def test_each_communitys_own_negatives_estimate_the_same_loss(monkeypatch, unseen):
    monkeypatch.setattr("graphcf.graph.ordering.FEWEST_NODES", 0)
    monkeypatch.setattr("graphcf.graph.ordering._COMMUNITIES", 4)
    data = from_matrix(sparse_graph())
    settings = ULTRAGCN | {"batch_size": 10**6, "init": "normal", "init_scale": 0.3, "dim": 7}
    settings |= {"unseen_negatives": unseen, "shared_by": "community", "offset": 0}

    def mean_loss(negatives, steps):
        trainer = UltraGCN(**settings, negatives=negatives).trainer(data, splitting_backend(1))
        batch, vectors = trainer.batches.at(0), trainer.encoder.tables
        assert np.count_nonzero(np.diff(batch.cuts)) > 1
        samples = (trainer.objective.sample(batch, step, 0) for step in range(steps))
        return np.mean([each.loss(vectors, trainer.graph.tables(7), EVERY_ROW) for each in samples])

    assert_close(mean_loss(25, 300), mean_loss(1000, 1), 3e-3)


def test_a_community_mostly_draws_its_own_items_and_can_draw_any(monkeypatch):
    monkeypatch.setattr("graphcf.graph.ordering.FEWEST_NODES", 0)
    graph = arranged(graph_of(np.kron(np.eye(5), np.ones((20, 10))), splitting_backend(1)))
    rows, starts = appeals(graph, np.ones(50, "f4"), "community"), graph.communities
    for community in np.diff(starts).nonzero()[0]:
        own = graph.pairs.take(np.arange(starts[community], starts[community + 1])).indices
        assert rows[community].min() > 0 and rows[community, np.unique(own)].sum() > 0.8


def test_sampled_softmax_is_the_plain_sum_over_its_negatives_less_a_constant(monkeypatch):
    """Σ_u d_u^q [ln Σ_{j∈J} exp(c(u,j)/τ) − mean_i c(u,i)/τ], less ln |J| in each bracket."""
    R, drawn, at = dense_graph(), [], SharedNegatives.at
    monkeypatch.setattr(SharedNegatives, "at", lambda *a: drawn.append(at(*a)) or drawn[0])
    settings = {"objective": "softmax", "batching": "users", "batch_size": 99, "negatives": 4}
    settings |= {"temperature": 0.2, "activity_power": 0.5, "negative_power": 0.75}
    loss, users, items = frozen_losses(R, settings, 1)
    logits = torch.cosine_similarity(users[:, None], items[None], dim=2).numpy() / 0.2
    brackets = np.log(np.exp(logits[:, drawn[0][0]]).sum(1)) - (logits * R).sum(1) / R.sum(1)
    assert_close(loss, R.sum(1) ** 0.5 @ (brackets - math.log(4)))


@pytest.mark.parametrize("count", [1, 7, 39, 40, 1000])
@pytest.mark.parametrize("name", APPEALS)
def test_shared_negatives_are_distinct_and_each_item_weighs_one_on_average(name, count):
    appeal, steps = APPEALS[name], 2000
    negatives = SharedNegatives(splitting_backend(1), appeal[None], count, key=3)
    times, weight = np.zeros(40), np.zeros(40)
    for step in range(steps):
        items, weights, _ = negatives.at(step, np.array([0, 1]))
        assert len(set(items.tolist())) == len(items) == min(count, 40)
        times[items] += 1
        weight[items] = weights
    # The draws are evenly spread, so each count is within a few of its expectation.
    np.testing.assert_allclose(times[weight > 0], steps / weight[weight > 0], atol=5)
    assert (1 / weight[weight > 0]).sum() == pytest.approx(min(count, 40), abs=2e-3)
    by_chance = (appeal * weight)[weight > 1 + 1e-6]
    np.testing.assert_allclose(by_chance, by_chance.max(initial=0), rtol=1e-5)


@pytest.mark.parametrize("form", ["paper", "code"])
@pytest.mark.parametrize("k", [1, 10, 1000])
@pytest.mark.parametrize("side", [USERS, ITEMS])
@pytest.mark.parametrize("graph", [dense_graph, sparse_graph])
def test_neighbours_are_the_top_of_the_dense_omega(graph, side, k, form):
    R = graph()
    expected = omega(torch.tensor(R if side == ITEMS else R.T), k, form)
    found = top_neighbours(graph_of(weighted(R), splitting_backend(3)), side, k, form)
    assert_close(dense(found, len(expected)), expected)
