"""Random draws that depend only on a key, an id and a counter."""

import numpy as np
from numpy import ndarray, uint64

from graphcf.backends.cpu.jit import inlined, kernel
from graphcf.backends.cpu.lanes import LANES, random_lanes, store


@inlined
def stream(key: int, counter: int) -> uint64:
    """The output of SplitMix64 at `counter`."""
    bits = uint64(key) + uint64(counter) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return bits ^ (bits >> uint64(31))


@inlined
def _below(seed: int, counter: int, bound: int) -> np.int64:
    # 33 random bits times a 31-bit bound fit in 64.
    return np.int64((stream(seed, counter) >> uint64(31)) * uint64(bound) >> uint64(33))


@kernel
def uniform(key: int, ids: ndarray, out: ndarray, start: int, stop: int) -> None:
    for at in range(start, stop):
        seed = stream(key, ids[at])
        for column in range(0, out.shape[1], LANES):
            store(out, at, column, random_lanes(seed, column))


@kernel
def sample_entries(
    key: int, ids: ndarray, indptr: ndarray, indices: ndarray, values: ndarray,
    out_indices: ndarray, out_values: ndarray, start: int, stop: int,
) -> None:  # fmt: skip
    for row in range(start, stop):
        seed, first, size = stream(key, ids[row]), indptr[row], indptr[row + 1] - indptr[row]
        for draw in range(out_indices.shape[1]):
            entry = uint64(first + _below(seed, draw, size))
            out_indices[row, draw], out_values[row, draw] = indices[entry], values[entry]


@kernel
def sample_absent(
    key: int, ids: ndarray, indptr: ndarray, indices: ndarray, rows: ndarray, columns: int,
    out: ndarray, start: int, stop: int,
) -> None:  # fmt: skip
    """Draw a rank among the absent columns and then find it, so that no draw is rejected."""
    for at in range(start, stop):
        seed, first = stream(key, ids[at]), indptr[rows[at]]
        size = indptr[rows[at] + 1] - first
        for draw in range(out.shape[1]):
            out[at, draw] = _below(seed, draw, columns - size)
        if not 0 < size < columns:
            continue
        for draw in range(out.shape[1]):
            # indices[first + n] - n absent columns come before the n-th present one.
            rank, passed, span = out[at, draw], 0, size
            while span > 1:
                middle = passed + (span >> 1)
                passed += (span >> 1) * (indices[uint64(first + middle)] - middle <= rank)
                span -= span >> 1
            out[at, draw] = rank + passed + (indices[uint64(first + passed)] - passed <= rank)
