"""The sparse primitives against dense float64 algebra."""

import numpy as np
import pytest
from kernel_inputs import HEIGHTS, assert_close, dense, entry_rows, sparse, splitting_backend

from graphcf.backends.rows import rescaled


@pytest.mark.parametrize("term", ["none", "table", "weighted", "out itself"])
def test_product(backend, draw, width, term):
    for height, rows, chosen in draw.row_choices():
        matrix, table = draw.matrix(height, 23), draw.normal(23, width)
        out, other = draw.normal(height, width), draw.normal(height, width)
        add = {"none": None, "out itself": out}.get(term, other)
        weights = draw.normal(height) if term == "weighted" else None
        added = 0 if add is None else add * (1 if weights is None else weights[:, None])
        expected = out.astype(float)
        expected[chosen] = 0.3 * (dense(matrix, 23) @ table + added)[chosen]
        backend.product(matrix, table, out, rows=rows, add=add, add_weights=weights, scale=0.3)
        assert_close(out, expected)


@pytest.mark.parametrize("size", [0, 1e-40, 1e-20, 1, 1e30])
@pytest.mark.parametrize("strips", [1, 3])
def test_a_product_in_half_precision_rounds_only_the_table(draw, monkeypatch, strips, size):
    monkeypatch.setattr("graphcf.backends.cpu.backend._FLOATS_IN_CACHE", 0)
    matrix, table = draw.matrix(400, 23), draw.normal(23, 64 * strips) * np.float32(size)
    out = draw.normal(400, 64 * strips) * np.float32(size)
    expected = dense(matrix, 23) @ table.astype(float) + out
    splitting_backend(3).product(matrix, table, out, add=out, half=True)
    most = dense(matrix.with_values(abs(matrix.values)), 23) @ (abs(table) * 2.0**-7 + 1e-30)
    assert (abs(out - expected) <= most + 1e-6 * abs(expected) + 1e-44).all()
    if size >= 1e-20:  # it did round, and to the nearest
        errors = (out - expected) / size
        assert abs(errors).max() > 1e-3 and abs(errors.mean()) < 0.05 * errors.std()


def test_product_of_few_reads_only_those_rows(backend, draw, width):
    for height in HEIGHTS:
        matrix, rows, table = draw.matrix(height, 23), draw.some_rows(23), draw.normal(23, width)
        table[np.setdiff1d(range(23), rows)], out = np.nan, draw.normal(height, width)
        backend.product_of_few(matrix, table, rows, out)
        assert_close(out, dense(matrix, 23)[:, rows] @ table[rows])


def test_add_transposed(backend, draw, width):
    for height, rows, chosen in draw.row_choices():
        matrix, table = draw.matrix(height, 23), draw.normal(height, width)
        out = draw.normal(23, width)
        expected = out + dense(matrix, 23)[chosen].T @ table[chosen]
        backend.add_transposed(matrix, table, out, rows)
        assert_close(out, expected)


@pytest.mark.parametrize("columns", [1, 2, 700])
def test_add_transposed_with_rows_longer_than_its_queue(backend, draw, columns):
    matrix, table = draw.matrix(6, columns, longest=12_000), draw.normal(6, 7)
    out = backend.zeros(columns, 7)
    backend.add_transposed(matrix, table, out)
    assert_close(out, dense(matrix, columns).T @ table)


def test_a_matrix_without_entries(backend, draw):
    matrix, table, out = sparse(np.zeros((4, 4))), draw.normal(4, 7), draw.normal(4, 7)
    backend.product(matrix, table, out)
    backend.add_transposed(matrix, table, out)
    assert not out.any()
    assert backend.pair_dots(matrix, table, table).shape == (0,)


def test_pair_dots(backend, draw, width):
    for height in HEIGHTS:
        pairs = draw.matrix(height, 23)
        left, right = draw.normal(height, width), draw.normal(23, width)
        expected = (left.astype(float) @ right.T)[entry_rows(pairs), pairs.indices]
        assert_close(backend.pair_dots(pairs, left, right), expected)


@pytest.mark.parametrize("count", [0, 1, 100])
def test_take_rows_in_any_order_with_repeats(backend, draw, count):
    matrix, rows = draw.matrix(30, 23), draw.rng.integers(0, 30, count, np.int32)
    taken = backend.take_rows(matrix, rows)
    np.testing.assert_array_equal(dense(taken, 23), dense(matrix, 23)[rows])
    np.testing.assert_array_equal(taken.row_sizes, matrix.row_sizes[rows])


def test_bincount(backend, draw):
    ids, weights = draw.rng.integers(0, 20, 300, np.int32), draw.normal(300)
    assert_close(backend.bincount(ids, weights, 25), np.bincount(ids, weights, 25))


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize("with_offset", [False, True])
def test_rescaled(either, draw, by_column, with_offset):
    for height in HEIGHTS:
        matrix, by_row = draw.matrix(height, 23), draw.normal(height)
        columns = draw.normal(23) if by_column else None
        offset = draw.normal(height) if with_offset else None
        factor = np.outer(by_row, columns if by_column else np.ones(23))
        expected = dense(matrix, 23) * (factor + (offset[:, None] if with_offset else 0))
        assert_close(dense(rescaled(either, matrix, by_row, columns, offset), 23), expected)
