"""Propagation against the dense matrix over all nodes."""

import numpy as np
import pytest
from kernel_inputs import assert_close, pairs_of

from graphcf.backends.cpu.backend import CpuBackend
from graphcf.data.pairs import Pairs
from graphcf.graph.graph import EVERY_ROW, ITEMS, USERS, Graph, Sides

N_USERS, N_ITEMS = 30, 20
NODES = N_USERS + N_ITEMS
FORMS = [(0.5, 0.5, False), (0.5, 0.5, True), (1, 0, True), (0.3, 0.9, False)]
SOME = Sides(np.array([0, 4, 5, 17, 29], np.int32), np.array([1, 2, 19], np.int32))
ROWS = [EVERY_ROW, SOME, SOME._replace(users=None), SOME._replace(items=None)]


@pytest.fixture
def weights(draw):
    array = draw.positive(N_USERS, N_ITEMS) * (draw.rng.random((N_USERS, N_ITEMS)) < 0.3)
    array[4], array[:, 2] = 0, 0
    return array


def propagation_of(backend, weights, form):
    pairs = pairs_of(weights)
    return Graph(backend, pairs, pairs.weights).propagation(*form[:2], self_loops=form[2])


def formula(weights, form):
    adjacency = np.eye(NODES) * form[2]
    adjacency[:N_USERS, N_USERS:], adjacency[N_USERS:, :N_USERS] = weights, weights.T
    degrees = np.maximum(adjacency.sum(1), 1e-9)
    return np.diag(degrees ** -form[0]) @ adjacency @ np.diag(degrees ** -form[1])


def split(table):
    return Sides(table[:N_USERS].astype(np.float32), table[N_USERS:].astype(np.float32))


def is_chosen(rows):
    sizes = zip(rows, (N_USERS, N_ITEMS), strict=True)
    return np.concatenate([np.isin(range(n), range(n) if r is None else r) for r, n in sizes])


def matrices(propagation):
    """M, and Mᵀ as the backward pass applies it."""
    forward, backward = split(np.zeros((NODES, NODES))), split(np.zeros((NODES, NODES)))
    propagation.apply(split(np.eye(NODES)), forward)
    propagation.add_transposed(split(np.eye(NODES)), backward, EVERY_ROW)
    return np.vstack(forward), np.vstack(backward)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rows", ROWS)
class TestProducts:
    def test_apply(self, either, draw, weights, form, rows):
        source, start = draw.normal(NODES, 7), draw.normal(NODES, 7)
        out, result = split(start), 0.4 * (formula(weights, form) @ source + start)
        propagation = propagation_of(either, weights, form)
        propagation.apply(split(source), out, rows=rows, add=out, scale=0.4)
        assert_close(np.vstack(out), np.where(is_chosen(rows)[:, None], result, start))

    def test_add_transposed_reads_only_the_rows(self, either, draw, weights, form, rows):
        source, start, chosen = draw.normal(NODES, 7), draw.normal(NODES, 7), is_chosen(rows)
        source[~chosen], out = np.nan, split(start)
        propagation_of(either, weights, form).add_transposed(split(source), out, rows)
        assert_close(np.vstack(out), start + formula(weights, form)[chosen].T @ source[chosen])


@pytest.mark.parametrize("form", FORMS)
def test_apply_to_few(either, draw, weights, form):
    source, out = draw.normal(NODES, 7) * is_chosen(SOME)[:, None], split(draw.normal(NODES, 7))
    propagation_of(either, weights, form).apply_to_few(split(source), SOME, out)
    assert_close(np.vstack(out), formula(weights, form) @ source)


def test_degrees_count_edges_whatever_their_weights(backend, weights):
    degrees = propagation_of(backend, weights, FORMS[0]).graph.degrees
    assert degrees.users.tolist() == (weights > 0).sum(1).tolist()
    assert degrees.items.tolist() == (weights > 0).sum(0).tolist()


@pytest.mark.parametrize("drop", ["without_edges", "without_nodes"])
def test_dropout_keeps_the_right_share_rescales_it_and_has_a_true_transpose(weights, drop):
    propagation = propagation_of(CpuBackend(1), weights, (1, 0, True))
    whole, kept = formula(weights, (1, 0, True)), []
    off_diagonal = (whole > 0) & ~np.eye(NODES, dtype=bool)
    for key in range(100):
        forward, backward = matrices(getattr(propagation, drop)(key, 0.3))
        assert_close(backward, forward.T)
        assert_close(forward * off_diagonal, whole / 0.7 * (forward > 0) * off_diagonal)
        if drop == "without_nodes":
            assert_close(forward.diagonal(), whole.diagonal())
            sent = ((forward > 0) & off_diagonal).sum(0)
            assert ((sent == 0) | (sent == off_diagonal.sum(0))).all()
        kept.append(forward[off_diagonal] > 0)
    assert np.mean(kept) == pytest.approx(0.7, abs=0.03)
    assert np.abs(np.mean(kept, axis=0) - 0.7).max() < 0.25


def test_an_edge_in_the_last_cell_of_a_large_graph_has_a_64_bit_id(backend):
    size = 50_000
    indptr = np.append(np.zeros(size, np.int64), 1)
    graph = Graph(backend, Pairs(indptr, np.array([size - 1], np.int32), size))
    assert graph.edge_ids(USERS).tolist() == graph.edge_ids(ITEMS).tolist() == [size**2 - 1]
