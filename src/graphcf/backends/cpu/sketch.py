"""A table in one byte an entry, for inner products with one query.

That work waits on memory, and the sketch is a quarter of the size.
"""

import numpy as np
from numpy import ndarray

from graphcf.backends.cpu.arrays import aligned, read_only
from graphcf.backends.cpu.jit import kernel
from graphcf.backends.cpu.lanes import WIDE, broadcast_wide, load_wide, store_wide

_LARGEST_CODE = 127
_WORST_ROUNDING = 0.51  # of a code: a half, and room for float32's own


class Sketch:
    def __init__(self, table: ndarray) -> None:
        self._size, width = table.shape
        low, high = table.min(0), table.max(0)
        self._steps = np.maximum((high - low) / (2 * _LARGEST_CODE), np.finfo(np.float32).tiny)
        # WIDE items side by side, so that their sums need no reduction across lanes.
        blocks = -(-self._size // WIDE)
        self._codes = aligned(blocks * width, WIDE // 4).view(np.int8)
        _encode(*read_only(table), low, self._steps, self._codes)

    def estimates(self, query: ndarray) -> tuple[ndarray, float]:
        """table @ query less one constant, and the most by which any entry can be wrong."""
        out = np.empty((len(self._codes) // len(query), WIDE), np.float32)
        error = _inner_products(self._codes, query * self._steps, out)
        return out.ravel()[: self._size], _WORST_ROUNDING * error


@kernel
def _encode(table: ndarray, low: ndarray, steps: ndarray, codes: ndarray) -> None:
    size, width = table.shape
    for row in range(size):
        for column in range(width):
            code = np.rint((table[row, column] - low[column]) / steps[column]) - _LARGEST_CODE
            codes[row // WIDE * width + column, row % WIDE] = np.int8(code)


@kernel
def _inner_products(codes: ndarray, weights: ndarray, out: ndarray) -> float:
    """Returns the sum of the weights' magnitudes."""
    width = len(weights)
    for block in range(len(out)):
        sums = broadcast_wide(0.0)
        for column in range(width):
            sums += weights[column] * load_wide(codes, block * width + column, 0)
        store_wide(out, block, 0, sums)
    return float(np.abs(weights).sum())
