"""The top-k kernels against a stable sort. Small whole numbers make scores exact, and ties many."""

import numpy as np
import pytest
from kernel_inputs import sparse


def assert_best(lists, scores, allowed, k, ties_in_order=True):
    ids, values = lists
    assert ids.shape == values.shape == (len(scores), k)
    for row, each in enumerate(scores):
        best = [c for c in np.argsort(-each, kind="stable").tolist() if allowed[row, c]][:k]
        found = ids[row, : len(best)].tolist()
        assert found == best or not ties_in_order
        assert len(set(found)) == len(best) and allowed[row, found].all()
        assert (ids[row, len(best) :] == -1).all() and (each[found] == each[best]).all()
        assert values[row, : len(best)].tolist() == each[best].tolist()


@pytest.mark.parametrize("filtered", [False, True])
def test_top_k(backend, draw, width, filtered):
    rng = draw.rng
    cases = (0, 9, 3), (1, 1, 1), (5, 97, 200), (6, 96, 0), (6, 95, 2), (65, 200, 20), (150, 9, 7)
    for n_rows, n_items, k in cases:
        queries, items = (draw.fenced(rng.integers(-2, 3, (n, width))) for n in (40, n_items))
        # From a user who has seen nothing to one who has seen everything.
        seen = rng.random((40, n_items)) < np.linspace(0, 1, 40)[:, None]
        rows = rng.integers(0, 40, n_rows, np.int32)
        eligible = rng.random(n_items) < 0.6 if filtered else None
        lists = backend.top_k(queries, items, k, *sparse(seen)[:2], rows, eligible)
        allowed = ~seen[rows] & (eligible if filtered else True)
        assert_best(lists, queries[rows] @ items.T, allowed, k)


@pytest.mark.parametrize("n_rows", [1, 70])
def test_equal_scores_rank_by_item(backend, n_rows):
    nothing_seen, rows = sparse(np.zeros((1, 300)))[:2], np.zeros(n_rows, np.int32)
    ids, _ = backend.top_k(backend.zeros(1, 7), backend.zeros(300, 7), 5, *nothing_seen, rows)
    assert ids.tolist() == [[0, 1, 2, 3, 4]] * n_rows


@pytest.mark.parametrize("keep_self", [False, True])
@pytest.mark.parametrize("k", [1, 4, 55, 100])
@pytest.mark.parametrize("density", [0, 0.05, 0.5, 1])
def test_top_cooccurrences(backend, draw, keep_self, k, density):
    left, right = (
        (draw.rng.random((70, 30)) < density) * draw.rng.integers(1, 3, (70, 30)) for _ in "lr"
    )
    sums, scale = left @ right.T, draw.fenced(draw.rng.integers(1, 4, 70))
    lists = backend.top_of_sums(sparse(left), sparse(right.T), scale, k, None if keep_self else 0)
    allowed = (sums > 0) & (keep_self | ~np.eye(70, dtype=bool))
    assert_best(lists, sums * scale, allowed, k, ties_in_order=k < 50)
