"""Seeded inputs for kernels, and the comparison that their tests share."""

import numpy as np

from graphcf.backends.cpu.backend import CpuBackend
from graphcf.backends.cpu.pool import Pool
from graphcf.backends.protocol import Sparse
from graphcf.data.pairs import Pairs

WIDTHS = 1, 7, 50, 64, 65, 130
HEIGHTS = 1, 5, 63, 65, 96, 97, 400
"""On both sides of a block of 6 rows, a vector of 64 and a tile of 96."""

_FENCE = 256


class _EagerPool(Pool):
    def workers(self, cost):
        return self.threads


def splitting_backend(threads, fused=True):
    """A backend that divides even the smallest job among all of its threads."""
    backend = CpuBackend(threads, fused=fused)
    backend.pool = _EagerPool(threads)
    return backend


def assert_close(actual, expected, tolerance=2e-5, what=""):
    """Equal to within `tolerance` of the largest expected value. A NaN equals nothing."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, what
    bound = tolerance * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual, expected, 0, bound, equal_nan=False, err_msg=what)


def dense(matrix, columns):
    out = np.zeros((len(matrix.indptr) - 1, columns))
    np.add.at(out, (entry_rows(matrix), matrix.indices), matrix.values)
    return out


def entry_rows(matrix):
    return np.repeat(np.arange(len(matrix.indptr) - 1), np.diff(matrix.indptr))


def sparse(array):
    rows, columns = np.nonzero(array)
    indptr = rows.searchsorted(np.arange(len(array) + 1)).astype(np.int64)
    return Sparse(indptr, columns.astype(np.int32), array[rows, columns].astype(np.float32))


def pairs_of(array):
    matrix = sparse(array)
    return Pairs(matrix.indptr, matrix.indices, array.shape[1], matrix.values)


class Inputs:
    """Tables lie between fences of NaN: a stray read poisons a result, and a stray write shows."""

    def __init__(self, seed=0):
        self.rng, self._buffers = np.random.default_rng(seed), []

    def fenced(self, values):
        buffer = np.full(values.size + 2 * _FENCE, np.nan, np.float32)
        self._buffers.append(buffer)
        inside = buffer[_FENCE:-_FENCE].reshape(values.shape)
        inside[:] = values
        return inside

    def fences_stand(self):
        return all(np.isnan([b[:_FENCE], b[-_FENCE:]]).all() for b in self._buffers)

    def normal(self, *shape, scale=1.0):
        return self.fenced(self.rng.normal(0, scale, shape))

    def positive(self, *shape):
        return self.fenced(self.rng.uniform(0.1, 2, shape))

    def matrix(self, rows, columns, longest=9):
        """About a third of the rows are empty, and a column may repeat within a row."""
        sizes = self.rng.integers(1, longest + 1, rows) * (self.rng.random(rows) > 0.3)
        indptr = np.concatenate([[0], sizes.cumsum()]).astype(np.int64)
        indices = self.rng.integers(0, columns, indptr[-1], np.int32)
        return Sparse(indptr, indices, self.normal(len(indices)))

    def some_rows(self, height):
        return np.flatnonzero(self.rng.random(height) < 0.6).astype(np.int32)

    def row_choices(self):
        """(height, rows, the same rows as an index): every row, some, and none at all."""
        for height in HEIGHTS:
            some = self.some_rows(height)
            yield height, None, np.arange(height)
            yield height, some, some
        yield 5, np.empty(0, np.int32), np.empty(0, np.int32)
