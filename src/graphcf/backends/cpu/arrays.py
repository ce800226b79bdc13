"""Arrays in the form that kernels take."""

import math

import numpy as np

# Kernels get an empty array for an absent one, so that each is compiled once.
EVERY_ROW = np.empty(0, np.int32)
NO_VALUES = np.empty(0, np.float32)
NO_TABLE = np.empty((0, 0), np.float32)

_ALIGNMENT = 64


def aligned(*shape: int, zeroed: bool = True) -> np.ndarray:
    """A float32 array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    raw = (np.zeros if zeroed else np.empty)(size + _ALIGNMENT // 4, np.float32)
    skip = -raw.__array_interface__["data"][0] % _ALIGNMENT // 4
    return raw[skip : skip + size].reshape(shape)


def listed(rows: np.ndarray | None, every: int) -> tuple[np.ndarray, int]:
    """`rows` for a kernel, and how many there are."""
    return (EVERY_ROW, every) if rows is None else (rows, len(rows))


def read_only(*arrays: np.ndarray) -> list[np.ndarray]:
    """Views that cannot be written, so that fresh and memory-mapped models share one kernel."""
    views = [array.view() for array in arrays]
    for view in views:
        view.flags.writeable = False
    return views
