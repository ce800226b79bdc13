"""The ranker's dense products, one case at a time while its numbers are in the cache."""

import numpy as np
from numpy import ndarray

from graphcf.backends.cpu.dense import dot, multiply
from graphcf.backends.cpu.functions import exp
from graphcf.backends.cpu.jit import inlined, kernel, reading_kernel
from graphcf.backends.cpu.lanes import LANES, broadcast, load, store, total, where_less
from graphcf.ranker.likeness import SHARPNESS, TINY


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


@inlined
def _write_unit(table: ndarray, item: int, form: ndarray, out: ndarray, row: int) -> None:
    squares = broadcast(0.0)
    for column in range(0, table.shape[1], LANES):
        own = (load(table, item, column) - load(form, 0, column)) * load(form, 1, column)
        store(out, row, column, own)
        squares += own * own
    inverse = 1 / np.sqrt(total(squares) + TINY)
    for column in range(0, table.shape[1], LANES):
        store(out, row, column, load(out, row, column) * inverse)


@reading_kernel
def write_likeness(
    indptr: ndarray, items: ndarray, most: int, candidates: ndarray, table: ndarray, form: ndarray,
    out: ndarray,
) -> None:  # fmt: skip
    """As `Likeness.write`. Each lane is an event, so LANES of them are first laid side by side."""
    size, width = candidates.shape[1], table.shape[1]
    units, panel = np.empty((size + 1, width), np.float32), np.zeros((width, LANES), np.float32)
    cosines, shares = np.empty((size, LANES), np.float32), np.empty((1, LANES), np.float32)
    for user in range(len(candidates)):
        start, stop = max(indptr[user], indptr[user + 1] - most), indptr[user + 1]
        for place in range(size if start < stop else 0):
            _write_unit(table, max(candidates[user, place], 0), form, units, place)
        for first in range(start, stop, LANES):
            store(shares, 0, 0, broadcast(0.0))
            for lane in range(min(LANES, stop - first)):
                _write_unit(table, items[first + lane], form, units, size)
                shares[0, lane] = 1 / (stop - start)
                for column in range(np.uint64(width)):
                    panel[column, np.uint64(lane)] = units[np.uint64(size), column]
            multiply(units[:size], panel, cosines, np.bool_(False))
            for place in range(size):
                cosine, share = load(cosines, place, 0), load(shares, 0, 0)
                out[user, place, 0] += total(share * cosine)
                out[user, place, 1] += total(share * exp(SHARPNESS[0] * cosine))
                out[user, place, 2] += total(share * exp(SHARPNESS[1] * cosine))
        for place in range(size if start < stop else 0):
            is_there = candidates[user, place] >= 0
            out[user, place, 0] *= is_there
            for at in range(2):
                out[user, place, 1 + at] = (
                    is_there * np.log(out[user, place, 1 + at]) / SHARPNESS[at]
                )
