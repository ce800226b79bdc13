"""Random draws: the right support, uniform on it, and a function of the key and the id alone."""

import numpy as np
import pytest
from kernel_inputs import sparse, splitting_backend
from scipy.stats import chisquare

from graphcf.backends.keys import derive

KEY = derive(0, "tests")
MATRIX = sparse(np.arange(1, 41).reshape(1, 40) * (np.arange(40) % 3 == 0))


def assert_uniform(values, support):
    found, counts = np.unique(values, return_counts=True)
    assert found.tolist() == list(support)
    assert len(counts) == 1 or chisquare(counts).pvalue > 1e-5


def uniform(backend, key, ids):
    return backend.uniform(key, ids, 70)


def present(backend, key, ids):
    matrix = backend.take_rows(MATRIX, np.zeros(len(ids), np.int32))
    return backend.sample_entries(key, ids, matrix, 70).indices.reshape(-1, 70)


def absent(backend, key, ids):
    return backend.sample_absent(key, ids, MATRIX, np.zeros(len(ids), np.int32), 40, 70)


@pytest.mark.parametrize("sampler", [uniform, present, absent])
def test_a_draw_depends_on_the_key_and_id_and_not_on_its_place(sampler):
    one, three = splitting_backend(1), splitting_backend(3)
    ids = np.array([0, 1, 2, 3, 2**32, 2**32 + 1, 2**40])
    draws, some = sampler(one, KEY, ids), [6, 4, 0, 2]
    np.testing.assert_array_equal(sampler(three, KEY, ids[some]), draws[some])
    assert len(np.unique(np.vstack([draws, sampler(one, derive(KEY), ids)]), axis=0)) == 14


def test_uniform_fills_the_unit_interval(backend, width):
    draws = backend.uniform(KEY, np.arange(4000), width)
    assert (draws.shape, draws.dtype) == ((4000, width), np.float32)
    assert_uniform(np.floor(draws * 20), range(20))


@pytest.mark.parametrize("shift", [(0, 1), (0, 16), (0, 64), (1, 0), (1, 1)])
def test_neighbouring_draws_are_independent(backend, shift):
    cells = np.floor(backend.uniform(KEY, np.arange(1000), 130) * 6)
    assert_uniform(6 * cells + np.roll(cells, shift, (0, 1)), range(36))


def test_sample_entries_is_uniform_in_each_row_and_keeps_the_weights(backend, draw):
    array = draw.positive(8, 12) * (np.arange(12) <= np.arange(8)[:, None])
    drawn = backend.sample_entries(KEY, np.arange(8), sparse(array), 2000)
    assert drawn.row_sizes.tolist() == [2000] * 8
    for row, columns in enumerate(drawn.indices.reshape(8, -1)):
        assert_uniform(columns, range(row + 1))
        np.testing.assert_array_equal(drawn.values.reshape(8, -1)[row], array[row, columns])


def test_sample_absent_is_uniform_for_every_history_over_seven_items(backend):
    seen = (np.arange(128)[:, None] >> np.arange(7)) % 2
    rows = np.arange(128, dtype=np.int32)[::-1].copy()
    drawn = backend.sample_absent(KEY, np.arange(128), sparse(seen), rows, 7, 500)
    assert not drawn[0].any(), "a row that lacks nothing gets column 0"
    for row, columns in zip(rows[1:], drawn[1:], strict=True):
        assert_uniform(columns, np.flatnonzero(seen[row] == 0))


def test_sample_absent_spans_the_largest_catalogue(backend):
    columns = 2**31 - 1
    drawn = backend.sample_absent(KEY, np.arange(1), MATRIX, np.zeros(1, np.int32), columns, 4000)
    assert_uniform(drawn // 2**28, range(8))
