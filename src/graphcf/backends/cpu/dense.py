"""The product of two tiles that are already in cache.

BLAS would pack its operands again on each of these small calls, and its thread count is a
process-wide setting that a library should leave alone.
"""

import numpy as np

from graphcf.backends.cpu.jit import inlined, kernel, subroutine
from graphcf.backends.cpu.lanes import (
    LANES,
    WIDE,
    broadcast,
    load,
    load_wide,
    no_sums,
    store,
    total,
)

TILE = 96
"""Rows in a tile: a multiple of the six that `multiply` takes at once."""


@subroutine
def multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray, accumulate: bool) -> None:
    """out[: len(a)] = a @ b, or += with `accumulate`. Only `a` may be strided.

    It takes floats, or pairs of bytes as `Shorts` describes.
    """
    last, (zeros, lanes) = a.shape[0] - 1, no_sums(out)
    for column in range(0, b.shape[1], lanes):
        for first in range(0, last + 1, 6):
            # A short last block repeats its last row, which stores the same sum again.
            r0, r1, r2 = np.uint64(first), _clamp(first + 1, last), _clamp(first + 2, last)
            r3, r4, r5 = _clamp(first + 3, last), _clamp(first + 4, last), _clamp(first + 5, last)
            s0 = s1 = s2 = s3 = s4 = s5 = zeros
            if accumulate:
                s0, s1, s2 = load(out, r0, column), load(out, r1, column), load(out, r2, column)
                s3, s4, s5 = load(out, r3, column), load(out, r4, column), load(out, r5, column)
            for inner in range(np.uint64(a.shape[1])):
                right = load(b, inner, column)
                s0 += a[r0, inner] * right
                s1 += a[r1, inner] * right
                s2 += a[r2, inner] * right
                s3 += a[r3, inner] * right
                s4 += a[r4, inner] * right
                s5 += a[r5, inner] * right
            store(out, r0, column, s0)
            store(out, r1, column, s1)
            store(out, r2, column, s2)
            store(out, r3, column, s3)
            store(out, r4, column, s4)
            store(out, r5, column, s5)


@kernel
def add_product(a: np.ndarray, b: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    for first in range(start, stop, TILE):
        last = min(first + TILE, stop)
        multiply(a[first:last], b, out[first:last], np.bool_(True))


@inlined
def _clamp(row: int, last: int) -> np.uint64:
    # Unsigned, because Numba tests every signed index for a negative value.
    return np.uint64(row if row < last else last)


@inlined
def dot(left: np.ndarray, left_row: int, right: np.ndarray, right_row: int) -> float:
    """left[left_row] · right[right_row]."""
    if left.shape[1] == WIDE:
        return total(load_wide(left, left_row, 0) * load_wide(right, right_row, 0))
    sums = broadcast(0.0)
    for column in range(0, left.shape[1], LANES):
        sums += load(left, left_row, column) * load(right, right_row, column)
    return total(sums)
