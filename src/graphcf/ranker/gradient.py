"""The gradient of the ranker's loss, one case at a time while its features are in the cache."""

import numpy as np
from numpy import ndarray

from graphcf.backends.cpu.dense import dot, multiply
from graphcf.backends.cpu.jit import kernel
from graphcf.backends.cpu.lanes import LANES, broadcast, load, store, total, where_less


@kernel
def add_gradient(
    features: ndarray, present: ndarray, wanted: ndarray, cases: ndarray,
    linear: ndarray, hidden: ndarray, biases: ndarray, outer: ndarray,
    d_linear: ndarray, d_hidden: ndarray, d_biases: ndarray, d_outer: ndarray,
) -> None:  # fmt: skip
    """Of −Σ wanted · ln softmax(scores), over each case's `present` places.

    Vectors come as tables of one row, and `d_hidden` is transposed.
    """
    size, count = features.shape[1], hidden.shape[1]
    units, slopes = np.empty((size, count), np.float32), np.empty(size, np.float32)
    for case in cases:
        own, largest = features[case], np.float32(-np.inf)
        multiply(own, hidden, units, np.bool_(False))
        for place in range(size):
            sums = broadcast(0.0)
            for column in range(0, count, LANES):
                inner = load(units, place, column) + load(biases, 0, column)
                inner = where_less(inner, 0.0, 0.0, inner)
                store(units, place, column, inner)
                sums += inner * load(outer, 0, column)
            score = total(sums) + dot(own, place, linear, 0)
            slopes[place] = score if present[case, place] else -np.inf
            largest = max(largest, slopes[place])
        shares = worth = np.float32(0)
        for place in range(size):
            gap = slopes[place] - largest
            slopes[place] = np.exp(gap) if gap > -30 else 0  # subnormal numbers are slow
            shares, worth = shares + slopes[place], worth + wanted[case, place]
        for place in range(size):
            slopes[place] = slopes[place] * (worth / shares) - wanted[case, place]
        for column in range(0, own.shape[1], LANES):
            sums = load(d_linear, 0, column)
            for place in range(size):
                sums += slopes[place] * load(own, place, column)
            store(d_linear, 0, column, sums)
        for column in range(0, count, LANES):
            to_outer, to_biases = load(d_outer, 0, column), load(d_biases, 0, column)
            for place in range(size):
                inner = load(units, place, column)
                through = where_less(0.0, inner, slopes[place] * load(outer, 0, column), 0.0)
                store(units, place, column, through)
                to_outer, to_biases = to_outer + slopes[place] * inner, to_biases + through
            store(d_outer, 0, column, to_outer)
            store(d_biases, 0, column, to_biases)
        multiply(units.T, own, d_hidden, np.bool_(True))
