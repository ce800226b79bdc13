"""Ranking through byte codes gives the lists of exact scoring, whatever the vectors are like."""

import numpy as np
import pytest
from kernel_inputs import sparse

from graphcf.backends.cpu import backend as cpu
from graphcf.backends.cpu import codes
from graphcf.backends.cpu.lanes import MULTIPLIES_BYTES

pytestmark = pytest.mark.skipif(not MULTIPLIES_BYTES, reason="this processor ranks in floats")


def spiky(table, rng):
    return table * (rng.random(table.shape) < 0.05)


def with_offset(table, rng):
    table[:, 0] = 300 + table[:, 0] / 100
    return table


SHAPES = {
    "normal": lambda table, rng: table,
    "lengths far apart": lambda table, rng: table * np.exp(3 * rng.normal(size=(len(table), 1))),
    "columns far apart": lambda table, rng: table * np.exp(3 * rng.normal(size=table.shape[1])),
    "all in one direction": lambda table, rng: table[:, :1] + table / 1000,
    "largest sums": lambda table, rng: np.sign(table[:, :1]) + 0 * table,
    "copies": lambda table, rng: table[rng.integers(9, size=len(table))],
    "mostly zeros": spiky,
    "an offset": with_offset,
}


@pytest.fixture
def made(monkeypatch):
    """Every batch is encoded, and this collects the codes."""
    found, encoded = [], codes.encoded
    for name in "_QUERIES_TO_ENCODE", "_ITEMS_FOR_A_PLACE", "_NARROWEST_CODES":
        monkeypatch.setattr(cpu, name, 0)
    monkeypatch.setattr(codes, "encoded", lambda *a: found.append(encoded(*a)) or found[-1])
    return found


@pytest.mark.parametrize(("width", "k"), [(3, 1), (64, 5), (257, 60)])
@pytest.mark.parametrize("shape", SHAPES)
def test_no_better_item_is_missed(made, shape, width, k):
    rng = np.random.default_rng(width)
    queries, items = (
        SHAPES[shape](rng.normal(size=(n, width)), rng).astype(np.float32) for n in (150, 3001)
    )
    seen, eligible = rng.random((150, 3001)) < 0.1, rng.random(3001) < 0.9
    rows = rng.permutation(150).astype(np.int32)
    ids, scores = cpu.CpuBackend(1).top_k(queries, items, k, *sparse(seen)[:2], rows, eligible)
    assert made[0] is not None
    exact = np.where(eligible & ~seen, queries.astype(float) @ items.T, -np.inf)[rows]
    best, found = -np.sort(-exact)[:, :k], np.take_along_axis(exact, ids, 1)
    rounding = 4e-7 * width**0.5 * (abs(queries) @ abs(items).max(0))[rows, None]
    assert (abs(found - best) <= rounding).all() and (abs(scores - found) <= rounding).all()
    assert all(len(set(row)) == k for row in ids.tolist())


def test_ties_go_to_the_lower_item(made):
    rng = np.random.default_rng(0)
    queries, items = (rng.integers(-2, 3, (n, 24)).astype(np.float32) for n in (70, 2000))
    rows, nothing = np.arange(70, dtype=np.int32), sparse(np.zeros((70, 2000)))[:2]
    ids, _ = cpu.CpuBackend(1).top_k(queries, items, 9, *nothing, rows)
    assert made[0] and (ids == np.argsort(-queries @ items.T, kind="stable")[:, :9]).all()


@pytest.mark.parametrize("size", [1e-15, 1e15])
def test_vectors_of_extreme_size_are_ranked_in_floats(made, size):
    table = size * np.random.default_rng(0).standard_normal((300, 24), np.float32)
    rows, nothing = np.arange(300, dtype=np.int32), sparse(np.zeros((300, 300)))[:2]
    ids, _ = cpu.CpuBackend(1).top_k(table, table, 1, *nothing, rows)
    assert made == [None] and (ids[:, 0] == (table.astype(float) @ table.T).argmax(1)).all()
