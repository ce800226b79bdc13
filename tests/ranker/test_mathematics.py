"""The ranker's gradients beside autograd, and its graphs and features beside plain loops."""

from itertools import pairwise

import numpy as np
import polars
import pytest
import torch

import graphcf
from graphcf.backends import open_backend
from graphcf.backends.protocol import Sparse
from graphcf.data.histories import CART, FRESH
from graphcf.graph import item_graphs
from graphcf.graph.graph import EVERY_ROW, Sides
from graphcf.ranker import features, kernels
from graphcf.ranker.building import Graphs
from graphcf.ranker.network import Network, fit_network
from graphcf.scoring.users import UserBatch, fresh_events
from graphcf.search.sequence import sequence_trainer
from graphcf.training.job import Job

BACKEND, ITEMS = open_backend(threads=1), 12


def dense(matrix, columns=ITEMS):
    return item_graphs.to_scipy(matrix, columns).toarray()


def random_log(seed):
    """Each user's baskets in order, and the same as shuffled rows with times."""
    rng = np.random.default_rng(seed)
    users = [
        [rng.integers(ITEMS, size=rng.integers(1, 3)).tolist() for _ in range(rng.integers(1, 6))]
        for _ in range(30)
    ]
    rows = [
        (user, item, 1.7e9 + 3600 * step)
        for user, baskets in enumerate(users)
        for step, basket in enumerate(baskets)
        for item in basket
    ]
    frame = polars.DataFrame(rows, ["user", "item", "timestamp"], orient="row")
    tags = polars.DataFrame({"item": range(ITEMS), "name": "x", "tag": list("aabbbccdddde")})
    return users, graphcf.read(frame.sample(fraction=1, shuffle=True, seed=seed), catalog=tags)


@pytest.mark.parametrize("units", [0, 5])
def test_the_networks_gradient_is_autograds(units):
    rng = np.random.default_rng(0)
    shapes = 4, (4, units), units, units, 1
    network = Network(*(rng.normal(size=shape) for shape in shapes))
    x, present = rng.normal(size=(6, 7, 4)), np.arange(7) < rng.integers(3, 8, size=(6, 1))
    wanted = rng.random((6, 7)) * present * (rng.random((6, 7)) < 0.4)
    linear, hidden, biases, outer, offset = leaves = [
        torch.tensor(each, requires_grad=True) for each in network
    ]
    scores = torch.tensor(x) @ linear + (torch.tensor(x) @ hidden + biases).relu() @ outer + offset
    np.testing.assert_allclose(network.scores(x), scores.detach())
    shares = scores.masked_fill(~torch.tensor(present), -1e30).log_softmax(1)
    (-(torch.tensor(wanted) * shares).sum()).backward()
    for ours, leaf in zip(network.gradient(x, present, wanted), leaves, strict=True):
        np.testing.assert_allclose(ours, leaf.grad, atol=1e-10)


def test_only_a_hidden_layer_learns_what_no_weighted_sum_can():
    x = 5 + 3 * np.random.default_rng(0).normal(size=(2000, 8, 3)).astype(np.float32)
    best = abs(x[..., 0] - 5).argmin(1)
    asked = np.ones((2000, 8), bool), np.eye(8)[best], np.arange(1500)
    right = [
        (fit_network(x, *asked, units, 0).scores(x).argmax(1) == best)[1500:].mean()
        for units in (0, 16)
    ]
    assert right[0] < 0.2 < 0.8 < right[1]


@pytest.mark.parametrize("some", [None, np.array([0, 3, 4, 20], np.int32)])
def test_the_sequence_models_gradient_is_autograds(some):
    data = random_log(0)[1]
    graphs = Graphs(BACKEND, data)
    encoder = sequence_trainer(Job(data, None, 0, BACKEND, None), graphs).encoder
    rng, histories = np.random.default_rng(0), data.histories
    encoder.parameters["mixing"] += rng.normal(size=encoder.parameters["mixing"].shape)
    leaves = {n: torch.tensor(p, requires_grad=True) for n, p in encoder.parameters.items()}
    summed = leaves["items"] + torch.tensor(dense(graphs.attributes[0], 4)) @ leaves["values"]
    items = summed + torch.tensor(dense(graphs.symmetric_succession())) @ summed
    queries = torch.stack(
        [
            sum(items[histories.items[end - k]] / k for k in range(1, end - start + 1))
            for start, stop in pairwise(histories.indptr)
            for end in range(start + 1, stop)
        ]
    )
    queries, chosen = queries @ leaves["mixing"], slice(None) if some is None else some
    rows, slopes = EVERY_ROW._replace(users=some), encoder.graph.tables(encoder.width)
    vectors = encoder.forward(rows)
    np.testing.assert_allclose(vectors.users[chosen], queries.detach()[chosen], atol=1e-5)
    np.testing.assert_allclose(vectors.items, items.detach(), atol=1e-6)
    slopes.users[chosen] = rng.normal(size=slopes.users[chosen].shape)
    slopes.items[:] = rng.normal(size=slopes.items.shape)
    torch.autograd.backward([queries, items], list(map(torch.tensor, slopes)))
    for name, ours in encoder.backward(Sides(*slopes), rows).items():
        np.testing.assert_allclose(ours, leaves[name].grad, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_the_graphs_count_what_they_say(seed):
    users, data = random_log(seed)
    scale, weights = np.linspace(1, 2, ITEMS), np.linspace(1, 3, len(users))
    after, together = np.zeros((2, ITEMS, ITEMS))
    for baskets, weight in zip(users, weights, strict=True):
        events = [(step, item) for step, basket in enumerate(baskets) for item in basket]
        for (first, i), (second, j) in ((a, b) for a in events for b in events if a[1] != b[1]):
            after[i, j] += 0.8 ** (second - first - 1) * (second > first)
            together[i, j] += weight
    histories = data.histories
    for ours, expected in (
        (item_graphs.succession(BACKEND, histories, scale, 0.8, ITEMS), after),
        (item_graphs.succession(BACKEND, histories, scale, 0.8, ITEMS, back=True), after.T),
        (item_graphs.cooccurrence(BACKEND, histories, weights, scale, ITEMS), together),
    ):
        np.testing.assert_allclose(dense(ours), expected * scale, rtol=0.015)


@pytest.mark.parametrize("add", [features.add_paths, kernels.add_paths])
@pytest.mark.parametrize("seed", range(5))
def test_path_features_are_the_matrix_products(add, seed):
    rng = np.random.default_rng(seed)
    matrices = rng.random((2, ITEMS, 4)) * (rng.random((2, ITEMS, 4)) < 0.4)
    keys = np.array([0, 1, 8192, 16384], np.int32)  # three of them share a slot of the hash table
    left, right = (
        Sparse(np.append(0, (m > 0).sum(1).cumsum()), keys[m.nonzero()[1]], m[m > 0].astype("f4"))
        for m in matrices
    )
    indptr, items = np.array([0, 5, 5, 7]), rng.integers(ITEMS, size=7, dtype="i4")
    weights, candidates = rng.random((7, 3), "f4"), rng.integers(ITEMS, size=(3, 6), dtype="i4")
    out = np.zeros((3, 6, 3), np.float32)
    shared = (features._read_only(each) for each in (*left, *right))
    add(
        indptr,
        features._read_only(items),
        weights,
        np.array([2, 0]),
        4,
        *shared,
        candidates,
        out,
        1,
    )
    for user, events in enumerate([slice(1, 5), slice(5, 5), slice(5, 7)]):
        paths = matrices[1][candidates[user]] @ matrices[0][items[events]].T
        np.testing.assert_allclose(out[user, :, 1:], paths @ weights[events][:, [2, 0]], atol=1e-5)
    assert not out[..., 0].any()


def test_a_requests_events_follow_the_stored_ones_and_a_cart_is_one_basket():
    users, data = random_log(1)
    origins = np.array([FRESH, FRESH, CART, CART, CART], np.uint8)
    fresh = fresh_events(data, np.array([0, 4, 4, 5]), np.arange(5, dtype="i4"), origins)
    batch = UserBatch(data, np.array([2, 3, -1], np.int32), fresh)
    expected = [[*users[2], [0], [1], [2, 3]], users[3], [[4]]]
    for row, baskets in enumerate(expected):
        steps = sorted((len(baskets) - 1 - n, item) for n, b in enumerate(baskets) for item in b)
        for own in batch.histories.take(np.array([row])), batch[np.array([row])].histories:
            assert sorted(zip(own.steps.tolist(), own.items.tolist(), strict=True)) == steps
