"""The ranker's gradients beside autograd, and its graphs and features beside plain loops."""

from collections import Counter
from itertools import pairwise

import numpy as np
import polars
import pytest
import torch

import graphcf
from graphcf.backends import open_backend
from graphcf.data.histories import CART, FRESH
from graphcf.graph import item_graphs
from graphcf.graph.graph import EVERY_ROW, Sides
from graphcf.ranker import features
from graphcf.ranker.building import Graphs, layout_for
from graphcf.ranker.likeness import Likeness
from graphcf.ranker.network import Network, fit_network
from graphcf.scoring import Vectors
from graphcf.scoring.base import Normalized
from graphcf.scoring.history_table import HistoryTable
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


@pytest.mark.parametrize("units", [0, 5, 70])
def test_the_networks_gradient_is_autograds(units):
    rng = np.random.default_rng(0)
    shapes = 4, (4, units), units, units, 1
    network = Network(*(rng.standard_normal(shape, "f4") for shape in shapes))
    x, present = (
        rng.standard_normal((6, 7, 4), "f4"),
        np.arange(7) < rng.integers(3, 8, size=(6, 1)),
    )
    wanted, cases = rng.random((6, 7), "f4") * present * (rng.random((6, 7)) < 0.4), [5, 0, 2, 3]
    linear, hidden, biases, outer, offset = leaves = [
        torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in network
    ]
    own = torch.tensor(x).double()
    scores = own @ linear + (own @ hidden + biases).relu() @ outer + offset
    np.testing.assert_allclose(network.scores(x), scores.detach(), 1e-5, 1e-5)
    shares = scores.masked_fill(~torch.tensor(present), -1e30).log_softmax(1)
    (-(torch.tensor(wanted) * shares)[cases].sum()).backward()
    ours = network.gradient(x, present, wanted, np.array(cases))
    for slope, leaf in zip(ours, leaves, strict=True):
        np.testing.assert_allclose(slope, leaf.grad, 1e-4, 1e-4)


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


@pytest.mark.parametrize("seed", range(3))
def test_every_feature_is_its_plain_definition(hot, seed, monkeypatch):
    monkeypatch.setattr(features, "_MOST_EVENTS", 4)
    rng, data = np.random.default_rng(seed), random_log(seed)[1]
    layout, tables = layout_for(data, True), rng.standard_normal((2, ITEMS, 5), "f4")
    layout = layout._replace(graphs=layout.graphs | {"squared cosine": ["all"]})
    layout = layout._replace(likeness=("neighbours", "vectors"))
    made = Graphs(BACKEND, data).features(layout, tuple(tables))
    origins = np.array([FRESH, CART, CART, FRESH], np.uint8)
    fresh = fresh_events(data, np.array([0, 3, 3, 4]), np.array([1, 2, 3, 1], "i4"), origins)
    users = UserBatch(data, np.array([2, 3, -1], np.int32), fresh)
    histories, table = users.histories, HistoryTable(made.graphs["onward"], "recent")
    candidates, scores = rng.integers(ITEMS, size=(3, 6), dtype="i4"), rng.random((3, 6), "f4")
    candidates[0, -1] = -1
    vectors = Vectors(*(rng.standard_normal((n, 70)) for n in data.pairs.shape))
    ours = made.of(histories, candidates, scores, table, Likeness(vectors))
    units = (vectors.item_vectors - vectors.item_vectors.mean(0)) * vectors.user_vectors.std(0)
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    R = data.pairs.to_scipy(np.ones(len(data))).toarray()
    rarity = R.sum(0) ** -0.5
    added = Normalized(table).scores_at(BACKEND, users, candidates.clip(0))
    assert not ours[0, -1].any()
    links = {name: dense(graph) for name, graph in made.graphs.items() if name != "neighbours"}
    links["own"] = np.eye(ITEMS)
    links["attributes"] = links["attributes"] @ links["attributes"].T
    links["squared cosine"] = links["cosine"] ** 2
    for user, items in enumerate(own[own >= 0] for own in candidates):
        own = histories.take(np.array([user]))
        weights = {
            "all": np.ones(len(own.items)),
            "last": own.steps == 0,
            "recent": 0.6**own.steps,
            "lasting": 0.95**own.steps,
            "fresh": own.origins == FRESH,
            "cart": own.origins == CART,
            "context": 1 / np.arange(len(own.items), 0, -1),
        }
        for name in {*layout.readings} - {*weights}:
            weights[name] = 2 ** ((own.times - made.now) / 86_400e6 / float(name.split()[1]))
        for at, (source, name) in enumerate(layout.names):
            if source in links:
                last = slice(None if source == "own" else -4, None)
                sums = weights[name][last] @ links[source][own.items[last]][:, items]
                expected = np.sqrt(sums / max(weights[name].sum() * (source != "own"), 1) ** 0.5)
            elif source == "history":
                expected = np.log1p(own.steps[0] if name == "baskets" else weights[name].sum())
            elif source == "sequence":
                query = weights[name] @ tables[0][own.items]
                expected = tables[1][items] @ query / np.linalg.norm(query)
            elif source == "vectors":
                cosines, sharpness = (
                    units[items] @ units[own.items[-4:]].T,
                    {"near": 8, "nearest": 30},
                )
                expected = cosines.mean(1)
                if name in sharpness:
                    expected = np.log(np.exp(sharpness[name] * cosines).mean(1)) / sharpness[name]
            elif source == "neighbours":
                had, power = (
                    np.bincount(own.items[-4:], minlength=ITEMS),
                    {"sum": 1, "2-norm": 2, "4-norm": 4}[name],
                )
                alike = R @ (rarity * had) / np.sqrt((R @ rarity) * (had @ rarity))
                expected = (alike**power @ R[:, items]) ** (0.5 / power)
            elif source == "item":
                expected = made.statistics[items, layout.statistics.index(name)]
            else:
                expected = (added if name == "table" else scores - added)[user, : len(items)]
            np.testing.assert_allclose(ours[user, : len(items), at], expected, 1e-4, 1e-4)


def test_a_requests_events_follow_the_stored_ones_and_a_cart_is_one_basket(hot):
    users, data = random_log(1)
    origins = np.array([FRESH, FRESH, CART, CART, CART], np.uint8)
    fresh = fresh_events(data, np.array([0, 4, 4, 5]), np.arange(5, dtype="i4"), origins)
    batch = UserBatch(data, np.array([2, 3, -1], np.int32), fresh)
    expected = [[*users[2], [0], [1], [2, 3]], users[3], [[4]]]
    for row, baskets in enumerate(expected):
        steps = sorted((len(baskets) - 1 - n, item) for n, b in enumerate(baskets) for item in b)
        for own in batch.histories.take(np.array([row])), batch[np.array([row])].histories:
            assert sorted(zip(own.steps.tolist(), own.items.tolist(), strict=True)) == steps
        pairs, counts = batch.pairs.take(np.array([row])), Counter(item for _, item in steps)
        assert [*zip(pairs.indices, pairs.repeats + 1, strict=True)] == sorted(counts.items())
